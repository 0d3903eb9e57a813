"""The map of ``GeneralDesensitizer(output="features")``, in any array library."""

from typing import Literal, TypedDict, TypeVar

from privsub._input.containers import like, namespace
from privsub._input.types import Array, Block

# Added to a squared length, so that a row of zeros stays one.
TINY = 1e-30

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
    rows = (block - centre) * like(transport["gain"], block)
    if transport["unit"]:
        rows = unit_rows(rows)
    kept = rows - rows @ removed @ removed.T
    if transport["unit"]:
        kept = unit_rows(kept)
    moved = kept
    for shear in transport["shears"]:
        moved = moved - _shift(rows, kept, shear)
    # Rounding leaves a trace of the removed part, which an attacker could scale up again.
    moved = (moved - moved @ removed @ removed.T) * like(transport["spread"], block)
    return unit_rows(moved * _squared_lengths(rows)) if transport["unit"] else moved + centre


def unit_rows(block: _Block) -> _Block:
    """Scale each row to length 1."""
    return block * namespace(block).pow(_squared_lengths(block) + TINY, -0.5)


def _squared_lengths(block: Block) -> Block:
    return namespace(block).sum(block * block, axis=1, keepdims=True)


def _shift(rows: Block, kept: Block, shear: Shear) -> Block:
    xp = namespace(rows)
    logits = rows @ like(shear["slopes"], rows) + like(shear["bias"], rows)
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    amounts = odds / xp.sum(odds, axis=1, keepdims=True) @ like(shear["amounts"], rows)
    directions = like(shear["directions"], rows)
    return (kept @ directions - like(shear["offset"], rows)) * amounts @ directions.T
