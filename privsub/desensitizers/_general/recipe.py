"""What a fit trains on: the form of each private column, the rows, and the sizes and weights.

``strength`` is the user's one knob, and the functions at the end turn it into the settings of each
method. Their constants are empirical. ``benchmarks/general.py`` and ``benchmarks/streams.py`` show
what a change to one does.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from privsub._input.label import PRIVATE, Label, banded, describe
from privsub._input.tables import FeatureTable, chosen_rows, stacked
from privsub._input.types import Array, Index
from privsub._utils.memory import check_memory
from privsub._utils.statistics import (
    standardised,
)

# --------------------------------------------------------------------------------------------------
# The forms in which training needs a private column, be it classes or a quantity.

_N_BANDS = 8
# A class with fewer rows than this shows where it lies, and nothing of its shape.
_FEW_ROWS = 5


@dataclass(frozen=True)
class PrivateColumn:
    """``strata`` are classes, or bands of a quantity, and -1 where the label is unknown.

    ``values`` are what the penalty compares: the same classes, or the quantity itself.
    """

    name: str
    strata: Index
    values: Array
    continuous: bool

    @property
    def known(self) -> Array:
        return self.strata >= 0

    @property
    def sizes(self) -> Index:
        """The number of rows in each stratum."""
        return np.bincount(self.strata[self.known])

    @property
    def large_strata(self) -> Index:
        """``strata``, with -1 also where one has too few rows to have a shape."""
        return np.where(self.sizes[self.strata] >= _FEW_ROWS, self.strata, -1)


def private_column(label: Label) -> PrivateColumn:
    known = label.known
    groups = label.values[known]
    values = np.zeros(len(known))
    if label.continuous:
        even = np.full(len(groups), 1 / len(groups))
        # Ranks resolve the bulk of a skewed quantity, and its own scale the tail.
        mixed = standardised(rankdata(groups), even) + standardised(
            groups / (np.ptp(groups) or 1), even
        )
        values[known] = standardised(mixed, even)
        groups = banded(label, np.arange(1, _N_BANDS) / _N_BANDS).values[known]
    strata = np.full(len(known), -1, dtype=np.intp)
    strata[known] = np.unique(groups, return_inverse=True)[1]
    return PrivateColumn(
        label.name, strata, values if label.continuous else strata, label.continuous
    )


def warn_of_small_classes(column: PrivateColumn) -> None:
    sizes = column.sizes
    small = sizes[sizes < _FEW_ROWS]
    if not column.continuous and small.sum() > sizes.sum() / 2:
        warnings.warn(
            f"{len(small):,} of the {len(sizes):,} classes of {describe(column.name, PRIVATE)} "
            f"have fewer than {_FEW_ROWS} training rows, too few to show how a class is "
            "distributed. The fit can only drop what differs between classes, and round the rest "
            "coarsely. Check the result with audit. If the label is a quantity, pass "
            "sensitive_type='continuous'.",
            UserWarning,
            stacklevel=5,
        )


# --------------------------------------------------------------------------------------------------
# Choosing and weighting the rows to train on, so that a fit's cost does not grow with them.

# A wide table gives fewer rows, within these limits.
_MOST_VALUES = 2**24
_MOST_ROWS = (2000, 20_000)


@dataclass(frozen=True)
class TrainingRows:
    """Dense rows, their private labels, and weights that sum to 1."""

    X: Array
    labels: Sequence[Label]
    weights: Array
    # Where each row is in the table.
    rows: Index


def draw_sample(
    table: FeatureTable, labels: Sequence[Label], importance: Array, rng: np.random.Generator
) -> TrainingRows:
    """Read the table once, and keep a bounded number of its rows."""
    size = sample_size(table)
    check_memory(
        32 * min(size, table.n_rows) * table.n_columns,
        f"Training on rows of {table.n_columns:,} columns",
        "Reduce the columns first, for example with TruncatedSVD.",
    )
    rows, weights = draw_rows(importance, size, rng)
    chosen = np.zeros(table.n_rows, dtype=bool)
    chosen[rows] = True
    X = table.summarise(chosen_rows, [Label("chosen", chosen)], stacked)
    return TrainingRows(X, [label.take(rows) for label in labels], weights / weights.sum(), rows)


def sample_size(table: FeatureTable) -> int:
    return int(np.clip(_MOST_VALUES // table.n_columns, *_MOST_ROWS))


def draw_rows(weights: Array, size: int, rng: np.random.Generator) -> tuple[Index, Array]:
    """At most ``size`` distinct rows, in order, with new weights that stand for all the rows.

    This is priority sampling: a heavy row is likelier to be drawn, and keeps its own weight.
    Drawing with replacement would not do, since the penalty takes a row's copy for a classmate.
    """
    if np.count_nonzero(weights) <= size:
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    priorities = weights / (1 - rng.random(len(weights)))
    ranked = np.argpartition(-priorities, size)
    rows = np.sort(ranked[:size])
    return rows, np.maximum(weights[rows], priorities[ranked[size]])


def balanced_importance(labels: Sequence[Label]) -> Array:
    """Half as the user weighs the rows, and half spread evenly over each label's classes.

    Leakage is a balanced accuracy, so a rare class has to be hidden as well as a common one.
    """
    weights = labels[0].row_weights
    importance = weights / weights.sum()
    for label in labels:
        even = weights * label.known
        if not label.continuous:
            codes = np.maximum(label.values, 0)
            totals = np.bincount(codes, even)[codes]
            np.divide(even, totals, out=even, where=totals > 0)
        importance += even / even.sum() / len(labels)
    return importance


# --------------------------------------------------------------------------------------------------
# The sizes and weights of a fit, worked out from ``strength`` and from the data.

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
