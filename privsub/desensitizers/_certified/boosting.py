"""Gradient boosting whose fitted state is three arrays.

scikit-learn shows its histogram trees only through private attributes, so a saved or exported
model would depend on its version. These trees are oblivious: all the nodes of a level ask the same
question, so a row's leaf is the number that its answers spell in binary.
"""

from typing import NamedTuple, Protocol, TypedDict

import numpy as np
from scipy import sparse

from privsub._input.types import Array, Index

_MOST_TREES = 600
_PATIENCE = 25
_STEP = 0.15
_RIDGE = 5.0
_MOST_SPLIT_ROWS = 12_000
# A tree sees one block of columns, with about this many entries in a row.
_BLOCK_ENTRIES = 40
# With more outputs than this, splits are chosen on a random projection of the gradient.
_MOST_OUTPUTS = 6


class Trees(TypedDict):
    """Level ``d`` of tree ``t`` asks whether ``columns[t, d]`` is above ``thresholds[t, d]``."""

    columns: Array
    thresholds: Array
    leaves: Array


class Loss(Protocol):
    """What is minimised, as a function of the scores of some rows."""

    def value(self, scores: Array, rows: slice) -> float: ...
    def slopes(self, scores: Array, rows: slice) -> tuple[Array, Array]: ...


class _Block(NamedTuple):
    """Some columns in bins. ``entries`` leaves out each column's commonest bin, for speed."""

    entries: sparse.csr_array
    starts: Index
    commonest: Index
    columns: Index
    thresholds: Array


def boost(X: Array, loss: Loss, start: Array, n_train: int, rng: np.random.Generator) -> Trees:
    """Improve ``start`` on the first ``n_train`` rows, for as long as the other rows gain."""
    train, check = slice(n_train), slice(n_train, None)
    depth = int(np.clip(np.log2(n_train / 60), 2, 6))
    blocks = _blocks(X[train], rng)
    scores = start.copy()
    trees: list[tuple[Index, Array, Array]] = []
    best, least = 0, loss.value(scores[check], check)
    while blocks and len(trees) < min(_MOST_TREES, best + _PATIENCE + len(blocks)):
        slope, curvature = loss.slopes(scores[train], train)
        block = blocks[len(trees) % len(blocks)]
        bins = _splits(X, block, slope, curvature, depth, rng)
        leaf = _leaves(X, block.columns[bins], block.thresholds[bins])
        totals = _sums(leaf[train], np.hstack([slope, curvature]), 2**depth)
        slope, curvature = np.hsplit(totals, 2)
        values = -_STEP * slope / (curvature + _RIDGE)
        scores += values[leaf]
        trees.append((block.columns[bins], block.thresholds[bins], values))
        least, best = min((least, best), (loss.value(scores[check], check), len(trees)))
    kept = trees[:best]
    return {
        "columns": np.array([tree[0] for tree in kept], dtype=np.int64).reshape(-1, depth),
        "thresholds": np.array([tree[1] for tree in kept]).reshape(-1, depth),
        "leaves": np.array([tree[2] for tree in kept]).reshape(-1, 2**depth, start.shape[1]),
    }


def add_up(trees: Trees, X: Array) -> Array:
    """The sum of each row's leaves. Columns of ``X`` should be contiguous."""
    total = np.zeros((len(X), trees["leaves"].shape[2]))
    for tree, values in enumerate(trees["leaves"]):
        total += values[_leaves(X, trees["columns"][tree], trees["thresholds"][tree])]
    return total


def _leaves(X: Array, columns: Index, thresholds: Array) -> Array:
    leaf = np.zeros(len(X), dtype=np.uint8)
    for column, threshold in zip(columns, thresholds, strict=True):
        leaf = 2 * leaf + (X[:, column] > threshold)
    return leaf


def _sums(codes: Array, values: Array, size: int) -> Array:
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])


def _splits(
    X: Array, block: _Block, slope: Array, curvature: Array, depth: int, rng: np.random.Generator
) -> Index:
    """The bin after which each level cuts, chosen on a random half of the rows."""
    rows = np.flatnonzero(rng.random(len(slope)) < min(0.5, _MOST_SPLIT_ROWS / len(slope)))
    slope = slope[rows]
    if slope.shape[1] > _MOST_OUTPUTS:
        slope = slope @ rng.normal(size=(slope.shape[1], _MOST_OUTPUTS))
    values = np.column_stack([curvature[rows].mean(axis=1), slope])
    entries = block.entries[rows]
    n_bins, lengths = entries.shape[1], np.diff(entries.indptr)
    earlier_columns = np.searchsorted(block.starts, np.arange(n_bins), side="right") - 1
    leaf = np.zeros(len(rows), dtype=np.int32)
    chosen = np.empty(depth, dtype=np.intp)
    for level in range(depth):
        places = entries.indices + np.repeat(leaf * n_bins, lengths)
        shape = (n_bins * 2**level, len(rows))
        counts = sparse.csc_array((entries.data, places, entries.indptr), shape) @ values
        counts = counts.T.reshape(-1, 2**level, n_bins).copy()
        totals = _sums(leaf, values, 2**level).T[:, :, None]
        counts[:, :, block.commonest] += totals - np.add.reduceat(counts, block.starts, axis=2)
        left = counts.cumsum(axis=2) - earlier_columns * totals
        gain = sum(
            (side[1:] ** 2).sum(axis=0) / (side[0] + _RIDGE) for side in (left, totals - left)
        )
        chosen[level] = best = np.where(
            block.thresholds < np.inf, np.sum(gain, axis=0), -1
        ).argmax()
        leaf = 2 * leaf + (X[rows, block.columns[best]] > block.thresholds[best])
    return chosen


def _blocks(X: Array, rng: np.random.Generator) -> list[_Block]:
    n_bins = 128 if np.count_nonzero(X[:1] != X) < _BLOCK_ENTRIES * len(X) else 32
    n_bins = int(np.clip(len(X) // 50, 8, n_bins))
    edges = {column: _edges(X[:, column], n_bins) for column in rng.permutation(X.shape[1])}
    codes = {
        column: np.searchsorted(own, X[:, column]).astype(np.uint8)
        for column, own in edges.items()
        if len(own) > 1
    }
    if not codes:
        return []
    counts = [np.bincount(own) for own in codes.values()]
    n_entries = sum(1 - own.max() / len(X) for own in counts)
    commonest = np.array([own.argmax() for own in counts])
    names, blocks = np.array(list(codes)), []
    for part in np.array_split(np.arange(len(codes)), np.ceil(n_entries / _BLOCK_ENTRIES)):
        sizes = np.array([len(edges[column]) for column in names[part]])
        starts = np.cumsum(sizes) - sizes
        binned = np.column_stack([codes[column] for column in names[part]])
        rows, columns = np.nonzero(binned != commonest[part])
        places = (rows.astype(np.int32), (starts[columns] + binned[rows, columns]).astype(np.int32))
        blocks.append(
            _Block(
                sparse.csr_array((np.ones(len(rows)), places), (len(X), sizes.sum())),
                starts,
                starts + commonest[part],
                np.repeat(names[part], sizes),
                np.concatenate([edges[column] for column in names[part]]),
            )
        )
    return blocks


def _edges(column: Array, n_bins: int) -> Array:
    """The upper end of each bin. They lie between values, so that rounding moves no row."""
    values, counts = np.unique(column, return_counts=True)
    cuts = np.arange(len(values) - 1)
    if len(values) > n_bins:
        # Capped, or a column that is mostly zero would spend its bins on that one value.
        reached = np.minimum(counts, max(1, (len(column) - counts.max()) // n_bins)).cumsum()
        wanted = reached[-1] * np.arange(1, n_bins) / n_bins
        cuts = np.intersect1d(np.searchsorted(reached, wanted), cuts)
    # Off the middle, which in a column of whole numbers may be a value that these rows lack.
    return np.append(values[cuts] + 0.4999 * np.diff(values)[cuts], np.inf)
