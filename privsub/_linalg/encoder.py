"""The fitted maps of ``GeneralDesensitizer``, as plain array operations in any array library."""

from typing import Literal, TypeAlias, TypedDict, TypeVar, cast

import numpy as np

from privsub._input.blocks import RowBlocks
from privsub._input.containers import like, namespace
from privsub._input.types import Array, Block
from privsub._linalg.transport import Transport, move

_BLOCK_VALUES = 2**21
_BLOCK_ROWS = (16, 2048)

_Block = TypeVar("_Block", bound=Block)


class Scaler(TypedDict):
    """``clip((x - centre) * gain, -limit, limit)``. A constant column has a gain of zero."""

    centre: Array
    gain: Array
    limit: float


class Network(TypedDict):
    """``x @ linear + relu(x @ hidden + hidden_bias) @ output``."""

    linear: Array
    hidden: Array
    hidden_bias: Array
    output: Array


class Prototypes(TypedDict):
    """Points that a code is moved to, by the ``share`` of the way; see ``settle``."""

    points: Array
    reach: float
    share: float


class Encoder(TypedDict):
    """The saved form: the scaler, ``@ axes - offset``, the network, ``- mean``, the prototypes."""

    kind: Literal["code"]
    scaler: Scaler
    axes: Array
    offset: Array
    network: Network
    mean: Array
    prototypes: Prototypes | None


class Cells(TypedDict):
    """``points[argmax(scale(x) @ slopes + bias)]``."""

    kind: Literal["cells"]
    scaler: Scaler
    slopes: Array
    bias: Array
    points: Array


GeneralMap: TypeAlias = Encoder | Cells | Transport


def encode(rows: RowBlocks, encoder: GeneralMap) -> Block:
    """Apply a map, in the rows' own precision and on their own device."""
    result = rows.empty(output_width(encoder))
    for part in rows.slices(block_size(rows.n_columns)):
        block = rows.block(part)
        rows.check_finite(block)
        if encoder["kind"] == "code":
            result[part, :] = _code(block, encoder)
        elif encoder["kind"] == "cells":
            result[part, :] = _cell_points(block, encoder)
        else:
            result[part, :] = move(block, encoder)
    return result


def output_width(encoder: GeneralMap) -> int:
    if encoder["kind"] == "cells":
        return encoder["points"].shape[1]
    return len(encoder["mean"] if encoder["kind"] == "code" else encoder["centre"])


def count_points(encoder: GeneralMap) -> int:
    """The number of cells or prototypes."""
    if encoder["kind"] == "cells":
        return len(encoder["points"])
    if encoder["kind"] == "code" and encoder["prototypes"] is not None:
        return len(encoder["prototypes"]["points"])
    return 0


def block_size(n_columns: int) -> int:
    """Few enough rows that neither a wide table nor the distances to prototypes take much room."""
    return int(np.clip(_BLOCK_VALUES // n_columns, *_BLOCK_ROWS))


def scale(block: _Block, scaler: Scaler) -> _Block:
    """Apply a ``Scaler``."""
    scores = (block - like(scaler["centre"], block)) * like(scaler["gain"], block)
    return _clip(scores, -scaler["limit"], scaler["limit"])


def forward(inputs: _Block, network: Network) -> _Block:
    """Apply a ``Network``."""
    hidden = inputs @ like(network["hidden"], inputs) + like(network["hidden_bias"], inputs)
    bent = _clip(hidden, 0.0, None) @ like(network["output"], inputs)
    return inputs @ like(network["linear"], inputs) + bent


def settle(code: Block, prototypes: Prototypes) -> Block:
    """Replace each row by a weighted mean of the prototypes nearest to it.

    A prototype's weight falls to zero as its squared distance exceeds the nearest one's by
    ``reach``. So the map is continuous, and yet it has no inverse: a row with a single prototype
    in reach becomes exactly that point, and one with two falls on the line between them.
    """
    xp = namespace(code)
    points = like(prototypes["points"], code)
    # The row's own squared length is the same for every prototype, so it drops out.
    nearness = 2 * (code @ points.T) - xp.sum(points * points, axis=1)
    behind = xp.max(nearness, axis=1, keepdims=True) - nearness
    weights = _clip(prototypes["reach"] - behind, 0.0, None)
    settled = (weights / xp.sum(weights, axis=1, keepdims=True)) @ points
    if prototypes["share"] == 1:
        return settled
    return code + prototypes["share"] * (settled - code)


def _code(block: Block, encoder: Encoder) -> Block:
    inputs = scale(block, encoder["scaler"]) @ like(encoder["axes"], block)
    code = forward(inputs - like(encoder["offset"], block), encoder["network"])
    code = code - like(encoder["mean"], block)
    return code if encoder["prototypes"] is None else settle(code, encoder["prototypes"])


def _cell_points(block: Block, cells: Cells) -> Block:
    xp = namespace(block)
    scores = scale(block, cells["scaler"]) @ like(cells["slopes"], block)
    chosen = xp.argmax(scores + like(cells["bias"], block), axis=1)
    return xp.take(like(cells["points"], block), chosen, axis=0)


def _clip(block: _Block, low: float, high: float | None) -> _Block:
    # array_api_compat's version for NumPy goes through masks, and is many times slower.
    if isinstance(block, np.ndarray):
        return cast(_Block, np.clip(block, low, high))
    return namespace(block).clip(block, low, high)
