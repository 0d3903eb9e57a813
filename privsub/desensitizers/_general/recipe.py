"""The sizes and weights of a fit, worked out from ``strength`` and from the data."""

from collections.abc import Sequence

import numpy as np

from privsub.desensitizers._general.private import PrivateColumn

# A pair is the least and the most.
_INPUTS = (50, 200)
_WIDTH = (8, 12)
_WIDENING = 4  # how many times wider the code is at strength 0
_PENALTY = 120.0
_WIDE_PENALTY = 360.0
_NOISE = 0.2
_PROTOTYPES = (8, 512)
_WIDEST_NARROW = 32
_REACH = (1.5, 4.0)
_LEAST_FOR_CELLS = 0.5  # of strength


def allows_cells(n_components: int | str, n_prototypes: int | str | None, strength: float) -> bool:
    """Whether streams get cells: not if the user asks for prototypes, an embedding or less."""
    return n_prototypes == "auto" and not is_wide(n_components) and strength >= _LEAST_FOR_CELLS


def least_merit(n_cells: int, strength: float) -> float:
    """What a further cut must score. Every cell adds to the leak, so the bar rises with them.

    It starts just above what a cut through noise scores, and stops where only a real gap reaches.
    """
    return 1 - (1 - float(np.clip(0.3 + 0.045 * n_cells, 0.52, 0.72))) / strength


def n_inputs(n_rows: int, n_components: int | str) -> int:
    """How many principal components the network reads. With too many it learns rows by heart."""
    count = int(np.clip(n_rows / 5, *_INPUTS))
    return count if isinstance(n_components, str) else max(count, 5 * n_components)


def code_width(n_rows: int, rank: int, strength: float) -> int:
    """As many columns as the rows suffice to match, and more where less is asked for.

    A code as wide as its input could be inverted, so from strength 1 it is at most half as wide.
    """
    slack = max(1 - strength, 0)
    width = np.clip(1.45 * np.log(n_rows), *_WIDTH) * _WIDENING**slack
    return int(min(round(width), np.ceil(rank * (1 + slack) / 2)))


def is_wide(n_components: int | str) -> bool:
    """Whether the user asks for an embedding, which is more than prototypes can cover."""
    return not isinstance(n_components, str) and n_components > _WIDEST_NARROW


def output_whitening(n_components: int | str) -> float:
    """From 0, for the scale of principal components, to 1, for columns of equal variance.

    Halfway, distances follow those in X and the first column does not drown the rest. An
    embedding is white, under which cosines compare its rows best.
    """
    return 1.0 if is_wide(n_components) else 0.5


def batch_size(width: int) -> int:
    """Enough rows to whiten the code."""
    return max(256, 8 * width)


def input_noise(strength: float) -> float:
    """In standard deviations of an average input."""
    return _NOISE * strength**0.5


def penalty_weight(column: PrivateColumn, n_components: int | str, strength: float) -> float:
    """Less for many classes: a batch holds few rows of each, so the gradient is mostly noise."""
    n_contrasts = 2 if column.continuous else max(len(column.sizes) - 1, 1)
    weight = _WIDE_PENALTY if is_wide(n_components) else _PENALTY
    # Even a light penalty hides much, so below strength 1 it fades as the square.
    return weight * strength * min(strength, 1) / n_contrasts**0.4


def n_prototypes(columns: Sequence[PrivateColumn], n_components: int | str, strength: float) -> int:
    """About one for each row of a private class, or 0 for none.

    Classes can be matched only as finely as their rows show their shape. Any finer detail of the
    code has not been checked, and is where an attacker finds the label again.
    """
    if is_wide(n_components):
        return 0
    rows_in_class = min(column.sizes.mean() for column in columns)
    # Many small classes still have a rich structure between them, so all the rows count too.
    count = max(0.75 * rows_in_class, 1.35 * np.sqrt(len(columns[0].strata)))
    count = np.clip(min(count, 2 * rows_in_class), *_PROTOTYPES)
    return max(round(count / max(strength, 1) ** 2), 2)


def reach(count: int, strength: float) -> float:
    """A multiple of the mean squared distance from a code to its nearest prototype.

    It is shorter for few prototypes: a row that reached them all would lose no detail.
    """
    return float(np.clip(np.log2(count) - 3, *_REACH)) / max(strength, 1)
