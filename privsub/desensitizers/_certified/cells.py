"""Cells chosen for utility: one for each predicted class, split by how sure the prediction is."""

from typing import TypedDict

import numpy as np

from privsub._input.types import Array

# The mean of a smaller cell would be little else than somebody's row.
LEAST_ROWS = 3


class Cells(TypedDict):
    """The saved form of the cells: each class's group, and where each group's score is cut."""

    group_of: Array
    edges: list[Array]


def make_cells(kinds: Array, scores: Array, n_kinds: int, n_cells: int) -> Cells:
    """At most ``n_cells`` cells, each with a few of these rows.

    With fewer cells than classes the rarest share one. With more, the largest are split.
    """
    counts = np.bincount(kinds, minlength=n_kinds)
    n_groups = min(n_cells, max(1, int(np.sum(counts >= LEAST_ROWS))))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    group_of = np.minimum(ranks, n_groups - 1)
    groups = group_of[kinds]
    sizes = np.bincount(groups)
    bands = np.ones(n_groups, dtype=int)
    for _ in range(n_cells - n_kinds):
        bands[np.argmax(sizes / bands)] += 1
    edges = [_cuts(scores[groups == group], count) for group, count in enumerate(bands)]
    return {"group_of": group_of, "edges": edges}


def assign_cells(cells: Cells, kinds: Array, scores: Array) -> Array:
    """The number of each row's cell."""
    groups = cells["group_of"][kinds]
    numbers = np.empty(len(kinds), dtype=np.intp)
    start = 0
    for group, edges in enumerate(cells["edges"]):
        numbers[groups == group] = start + np.searchsorted(edges, scores[groups == group])
        start += len(edges) + 1
    return numbers


def _cuts(scores: Array, n_bands: int) -> Array:
    """Lloyd's one-dimensional quantiser, started from the quantiles."""
    edges = np.quantile(scores, np.arange(1, n_bands) / n_bands)
    # Scores that differ by rounding alone must share a cell, or the cell would leak their low bits.
    largest = np.abs(scores).max() or 1
    scores = np.round(scores / largest, 9) * largest
    for step in range(20):
        _, bands, counts = np.unique(
            np.searchsorted(edges, scores), return_inverse=True, return_counts=True
        )
        means = np.bincount(bands, scores) / counts
        moved = (means[1:] + means[:-1]) / 2
        if step and np.bincount(np.searchsorted(moved, scores)).min() < LEAST_ROWS:
            break
        edges = moved
    used = np.flatnonzero(np.bincount(np.searchsorted(edges, scores)) >= LEAST_ROWS)
    return edges[used[:-1]]
