"""The fitted map of ``GeneralDesensitizer``, as plain array operations in any array library."""

from typing import TypedDict

import numpy as np

from privsub._input.blocks import RowBlocks
from privsub._input.containers import like, namespace
from privsub._input.types import Array, Block

_BLOCK_VALUES = 2**21
_BLOCK_ROWS = (16, 2048)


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

    scaler: Scaler
    axes: Array
    offset: Array
    network: Network
    mean: Array
    prototypes: Prototypes | None


def encode(rows: RowBlocks, encoder: Encoder) -> Block:
    """Apply an ``Encoder``, in the rows' own precision and on their own device."""
    axes, offset, mean = (
        like(part, rows.template) for part in (encoder["axes"], encoder["offset"], encoder["mean"])
    )
    result = rows.empty(len(encoder["mean"]))
    for part in rows.slices(block_size(rows.n_columns)):
        block = rows.block(part)
        rows.check_finite(block)
        code = forward(scale(block, encoder["scaler"]) @ axes - offset, encoder["network"]) - mean
        if encoder["prototypes"] is not None:
            code = settle(code, encoder["prototypes"])
        result[part, :] = code
    return result


def block_size(n_columns: int) -> int:
    """Few enough rows that neither a wide table nor the distances to prototypes take much room."""
    return int(np.clip(_BLOCK_VALUES // n_columns, *_BLOCK_ROWS))


def scale(block: Block, scaler: Scaler) -> Block:
    """Apply a ``Scaler``."""
    scores = (block - like(scaler["centre"], block)) * like(scaler["gain"], block)
    return _clip(scores, -scaler["limit"], scaler["limit"])


def forward(inputs: Block, network: Network) -> Block:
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


def _clip(block: Block, low: float, high: float | None) -> Block:
    # array_api_compat's version for NumPy goes through masks, and is many times slower.
    if isinstance(block, np.ndarray):
        return np.clip(block, low, high)
    return namespace(block).clip(block, low, high)
