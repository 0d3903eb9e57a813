"""The default models of the two labels, whose predictions the rules act on.

The certificate does not depend on their being right. A poor model only costs utility.
"""

import warnings
from typing import NamedTuple, Protocol, TypeAlias, TypedDict

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from privsub._input.label import Label
from privsub._input.types import Array, Index

# --------------------------------------------------------------------------------------------------
# Gradient boosting whose fitted state is three arrays.
#
# scikit-learn shows its histogram trees only through private attributes, so a saved or exported
# model would depend on its version. These trees are oblivious: all the nodes of a level ask the
# same question, so a row's leaf is the number that its answers spell in binary.

_MOST_TREES = 600
_PATIENCE = 25  # trees without a gain on the checking rows, after which boosting stops
_STEP = 0.15  # the learning rate
_RIDGE = 5.0  # on each leaf, in units of curvature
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


class _BinnedColumns(NamedTuple):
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
    X: Array,
    block: _BinnedColumns,
    slope: Array,
    curvature: Array,
    depth: int,
    rng: np.random.Generator,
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


def _blocks(X: Array, rng: np.random.Generator) -> list[_BinnedColumns]:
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
            _BinnedColumns(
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


# --------------------------------------------------------------------------------------------------
# A model of one label from a table: a linear one, and boosted trees for what it misses.

Matrix: TypeAlias = Array | sparse.csr_array

# The linear model sees values clipped to this many standard deviations.
REACH = 5.0
_MOST_COLUMNS = 2000
_MOST_SCALING_ROWS = 20_000
_LEAST_TO_CHECK = 10


class ColumnScaler(TypedDict):
    """The columns that are read, and their units."""

    columns: Array
    mean: Array
    scale: Array


class Scores(TypedDict):
    """The saved form of the model. With two classes there is one score, the second's log odds."""

    weights: Array
    bias: Array
    trees: Trees
    continuous: bool


def fit_scaling(X: Matrix) -> ColumnScaler:
    """Of a very wide table, the columns that vary most are read."""
    columns = np.arange(X.shape[1])
    if len(columns) > _MOST_COLUMNS:
        spread = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
        columns = np.sort(np.argsort(-spread, kind="stable")[:_MOST_COLUMNS])
    rows = np.random.default_rng(0).permutation(X.shape[0])[:_MOST_SCALING_ROWS]
    X = np.ma.masked_invalid(dense(X[rows][:, columns]), copy=False)
    low, high = X.min(axis=0), X.max(axis=0)
    # A rare category is not scaled up, or it would count for more than a common one.
    scale = np.ma.where(((low == X) | (high == X)).all(axis=0), high - low, X.std(axis=0))
    scale = np.where((high > low).filled(False), scale.filled(1), 1.0)
    return {"columns": columns, "mean": X.mean(axis=0).filled(0), "scale": scale}


def scaled(X: Matrix, scaling: ColumnScaler) -> Array:
    """Standardised, in contiguous columns. A gap, which a wrapped model may allow, is the mean."""
    table = np.asfortranarray(
        (dense(X[:, scaling["columns"]]) - scaling["mean"]) / scaling["scale"]
    )
    table[np.isnan(table)] = 0
    return table


def fit_scores(X: Array, label: Label, n_train: int, rng: np.random.Generator) -> Scores:
    """Fit on the first ``n_train`` rows; the others choose the penalty and the number of trees."""
    if not label.usable.all():
        rows = np.flatnonzero(label.usable)
        X, label = np.asfortranarray(X[rows]), label.take(rows)
        n_train = int(np.sum(rows < n_train)) or len(rows)
    weights = label.row_weights / label.row_weights.mean()
    if label.continuous:
        targets = label.values[:, None]
    else:
        targets = label.values[:, None] == np.arange(label.n_classes == 2, label.n_classes)
    loss = _LabelLoss(targets, weights[:, None], label.continuous)
    clipped = X.clip(-REACH, REACH)
    check = slice(n_train, None)
    coefficients, bias = min(
        _linear_models(clipped[:n_train], label.take(slice(n_train)), weights[:n_train]),
        key=lambda model: loss.value(clipped[check] @ model[0] + model[1], check),
    )
    if len(X) - n_train < _LEAST_TO_CHECK:
        X = X[:, :0]
    trees = boost(X, loss, clipped @ coefficients + bias, n_train, rng)
    return {"weights": coefficients, "bias": bias, "trees": trees, "continuous": label.continuous}


def predict(model: Scores, X: Array) -> Array:
    """A column for each class, with its probability; or one column with the quantity."""
    scores = X.clip(-REACH, REACH) @ model["weights"] + model["bias"] + add_up(model["trees"], X)
    return scores if model["continuous"] else probabilities(scores)


def probabilities(scores: Array) -> Array:
    """The softmax. A single column is the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        second = 0.5 + 0.5 * np.tanh(scores / 2)
        return np.hstack([1 - second, second])
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class _LabelLoss(NamedTuple):
    """Squared error for a quantity, and log loss for classes."""

    targets: Array
    weights: Array
    continuous: bool

    def value(self, scores: Array, rows: slice) -> float:
        targets = self.targets[rows]
        if self.continuous:
            return float(np.sum(self.weights[rows] * (scores - targets) ** 2))
        if targets.shape[1] == 1:
            targets = np.hstack([~targets, targets])
        return float(-self.weights[rows, 0] @ np.log(probabilities(scores)[targets] + 1e-12))

    def slopes(self, scores: Array, rows: slice) -> tuple[Array, Array]:
        weights = self.weights[rows]
        if self.continuous:
            return weights * (scores - self.targets[rows]), weights
        chances = probabilities(scores)[:, -scores.shape[1] :]
        return weights * (chances - self.targets[rows]), weights * chances * (1 - chances)


def _linear_models(X: Array, label: Label, weights: Array) -> list[tuple[Array, Array]]:
    """Coefficients and biases, under a strong penalty and under weaker ones."""
    if label.continuous:
        fits = (Ridge(ridge).fit(X, label.values, weights) for ridge in (1000, 30, 1))
        return [(fit.coef_[:, None], np.array([fit.intercept_])) for fit in fits]
    present = np.unique(label.values)
    model = LogisticRegression(max_iter=50, tol=1e-3, warm_start=True)
    found = []
    for cost in (0.01, 0.1, 1.0):
        coefficients = np.zeros((X.shape[1], label.n_classes))
        # A class that these rows lack is as likely as half a row would make it.
        bias = np.full(label.n_classes, -np.log(2 * len(X)))
        bias[present] = 0
        if len(present) > 1:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.set_params(C=cost).fit(X, label.values, weights)
            scored = present[-len(model.coef_) :]
            coefficients[:, scored], bias[scored] = model.coef_.T, model.intercept_
        if label.n_classes == 2:
            coefficients, bias = np.diff(coefficients), np.diff(bias)
        found.append((coefficients, bias))
    return found


def dense(X: Matrix) -> Array:
    """As an array of floats."""
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), dtype=float)
