"""What a fitted GeneralDesensitizer does to a row, as plain operations in any array library.

There is one map for each kind of fit: ``embeddings``, ``network`` and ``streams``. None needs
torch. ``map_block`` is also run on an ONNX tensor, which writes the exported graph, so the file and
``transform`` have one source.
"""

from typing import Literal, TypeAlias, TypedDict, TypeVar, cast

import numpy as np

from privsub._input.blocks import RowBlocks
from privsub._input.containers import like, namespace
from privsub._input.types import Array, Block

# --------------------------------------------------------------------------------------------------
# The map of ``GeneralDesensitizer(output="features")``, in any array library.

# Added to a squared length, so that a row of zeros stays one.
_TINY = 1e-30

_Block = TypeVar("_Block", bound=Block)


class Shear(TypedDict):
    """Matches the spreads of one label's classes.

    ``softmax(x @ slopes + bias)`` guesses the class. ``amounts`` has a row for each class, which
    says how much to shrink along each of ``directions``, about ``offset``.
    """

    slopes: Array
    bias: Array
    directions: Array
    offset: Array
    amounts: Array


class Transport(TypedDict):
    """Scale the columns, project ``removed`` out, apply the shears, and scale back.

    With ``unit``, rows have length 1 and get it back, and each gain is 1 or 0.
    """

    kind: Literal["features"]
    centre: Array
    gain: Array
    spread: Array
    unit: bool
    removed: Array
    shears: list[Shear]


def move(block: Block, transport: Transport) -> Block:
    """Apply a ``Transport``."""
    centre, removed = like(transport["centre"], block), like(transport["removed"], block)

    def projected(rows: Block) -> Block:
        return rows - rows @ removed @ removed.T if transport["removed"].size else rows

    rows = (block - centre) * like(transport["gain"], block)
    if transport["unit"]:
        rows = unit_rows(rows)
    kept = projected(rows)
    if transport["unit"]:
        kept = unit_rows(kept)
    moved = kept
    for shear in transport["shears"]:
        moved = moved - _shift(rows, kept, shear)
    # Rounding leaves a trace of the removed part, which an attacker could scale up again.
    moved = projected(moved) * like(transport["spread"], block)
    return unit_rows(moved * _squared_lengths(rows)) if transport["unit"] else moved + centre


def unit_rows(block: _Block) -> _Block:
    """Scale each row to length 1."""
    return block / namespace(block).sqrt(_squared_lengths(block) + _TINY)


def _squared_lengths(block: Block) -> Block:
    return namespace(block).sum(block * block, axis=1, keepdims=True)


def _shift(rows: Block, kept: Block, shear: Shear) -> Block:
    xp = namespace(rows)
    logits = rows @ like(shear["slopes"], rows) + like(shear["bias"], rows)
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    amounts = odds / xp.sum(odds, axis=1, keepdims=True) @ like(shear["amounts"], rows)
    directions = like(shear["directions"], rows)
    return (kept @ directions - like(shear["offset"], rows)) * amounts @ directions.T


# --------------------------------------------------------------------------------------------------
# The fitted maps of ``GeneralDesensitizer``, as plain array operations in any array library.

_BLOCK_VALUES = 2**21
_BLOCK_ROWS = (16, 2048)


class Scaler(TypedDict):
    """``clip((x - centre) * gain, -limit, limit)``. A constant column has a gain of zero."""

    centre: Array
    gain: Array
    limit: float


class EncoderWeights(TypedDict):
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
    network: EncoderWeights
    mean: Array
    prototypes: Prototypes | None


class NearestStateMap(TypedDict):
    """``points[argmax(scale(x) @ slopes + bias)]``."""

    kind: Literal["cells"]
    scaler: Scaler
    slopes: Array
    bias: Array
    points: Array


GeneralMap: TypeAlias = Encoder | NearestStateMap | Transport


def apply_map(rows: RowBlocks, encoder: GeneralMap) -> Block:
    """Apply a map, in the rows' own precision and on their own device."""
    result = rows.empty(n_outputs_of(encoder))
    for part in rows.slices(block_size(rows.n_columns)):
        block = rows.block(part)
        rows.check_finite(block)
        result[part, :] = map_block(block, encoder)
    return result


def map_block(block: Block, encoder: GeneralMap) -> Block:
    """Apply a map to some rows at once."""
    if encoder["kind"] == "code":
        return _code(block, encoder)
    if encoder["kind"] == "cells":
        return _cell_points(block, encoder)
    return move(block, encoder)


def n_outputs_of(encoder: GeneralMap) -> int:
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


def forward(inputs: _Block, network: EncoderWeights) -> _Block:
    """Apply the network."""
    linear = inputs @ like(network["linear"], inputs)
    if not network["hidden"].size:
        return linear
    hidden = inputs @ like(network["hidden"], inputs) + like(network["hidden_bias"], inputs)
    return linear + _clip(hidden, 0.0, None) @ like(network["output"], inputs)


def settle(code: Block, prototypes: Prototypes) -> Block:
    """Replace each row by a weighted mean of the prototypes nearest to it.

    A prototype's weight falls to zero as its squared distance exceeds the nearest one's by
    ``reach``. So the map is continuous, and yet it has no inverse: a row with a single prototype
    in reach becomes exactly that point, and one with two falls on the line between them.
    """
    xp = namespace(code)
    points = like(prototypes["points"], code)
    # The row's own squared length is the same for every prototype, so it drops out.
    nearness = code @ points.T * 2.0 - like(np.sum(prototypes["points"] ** 2, axis=1), code)
    behind = nearness - xp.max(nearness, axis=1, keepdims=True)
    weights = _clip(behind + prototypes["reach"], 0.0, None)
    settled = (weights / xp.sum(weights, axis=1, keepdims=True)) @ points
    if prototypes["share"] == 1:
        return settled
    return code + (settled - code) * prototypes["share"]


def _code(block: Block, encoder: Encoder) -> Block:
    inputs = scale(block, encoder["scaler"]) @ like(encoder["axes"], block)
    code = forward(inputs - like(encoder["offset"], block), encoder["network"])
    code = code - like(encoder["mean"], block)
    return code if encoder["prototypes"] is None else settle(code, encoder["prototypes"])


def _cell_points(block: Block, cells: NearestStateMap) -> Block:
    xp = namespace(block)
    scores = scale(block, cells["scaler"]) @ like(cells["slopes"], block)
    chosen = xp.argmax(scores + like(cells["bias"], block), axis=1)
    return xp.take(like(cells["points"], block), chosen, axis=0)


def _clip(block: _Block, low: float, high: float | None) -> _Block:
    # array_api_compat's version for NumPy goes through masks, and is many times slower.
    if isinstance(block, np.ndarray):
        return cast(_Block, np.clip(block, low, high))
    return namespace(block).clip(block, low, high)
