"""Choosing and weighting the rows to train on, so that a fit's cost does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input.blocks import RowBlocks
from privsub._input.containers import to_host
from privsub._input.label import Label
from privsub._input.tables import FeatureTable
from privsub._input.types import Array, Index
from privsub._linalg.encoder import block_size
from privsub._system.memory import check_memory

# A wide table gives fewer rows, within these limits.
_MOST_VALUES = 2**24
_MOST_ROWS = (2000, 20_000)


@dataclass(frozen=True)
class Sample:
    """Dense rows, their private labels, and weights that sum to 1."""

    X: Array
    labels: Sequence[Label]
    weights: Array
    # Where each row is in the table.
    rows: Index


def draw_sample(
    table: FeatureTable, labels: Sequence[Label], importance: Array, rng: np.random.Generator
) -> Sample:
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
    # The mask travels as a label, because a Dask table deals labels out to its parts.
    X = table.summarise(_chosen_rows, [Label("chosen", chosen)], _stack)
    return Sample(X, [label.take(rows) for label in labels], weights / weights.sum(), rows)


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


def _chosen_rows(rows: RowBlocks, masks: Sequence[Label]) -> Array:
    parts = []
    for part in rows.slices(block_size(rows.n_columns)):
        block = rows.block(part)
        rows.check_finite(block)
        parts.append(to_host(block)[masks[0].values[part]])
    return np.vstack(parts)


def _stack(first: Array, second: Array) -> Array:
    return np.vstack([first, second])
