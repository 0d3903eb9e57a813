"""Rounding a model's output to a few cells, where no limit is set.

A release with few values can be certified, since the best attacker is then a small table that
can be counted.
"""

import warnings
from typing import TypedDict

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV

from privsub._input.blocks import RowBlocks
from privsub._input.label import Label
from privsub._input.types import Array, Data, Index
from privsub._utils.statistics import (
    size_ranks,
)
from privsub.desensitizers._certified import wrapped
from privsub.desensitizers._certified.scores import dense
from privsub.desensitizers._certified.split import Part
from privsub.desensitizers._utility.features import draw_frequencies, fourier_rows

# --------------------------------------------------------------------------------------------------
# Cells chosen for utility: one for each predicted class, split by how sure the prediction is.

# The mean of a smaller cell would be little else than somebody's row.
LEAST_ROWS = 3


class ScoreBins(TypedDict):
    """The saved form of the cells: each class's group, and where each group's score is cut."""

    group_of: Array
    edges: list[Array]


def make_cells(kinds: Array, scores: Array, n_kinds: int, n_cells: int) -> ScoreBins:
    """At most ``n_cells`` cells, each with a few of these rows.

    With fewer cells than classes the rarest share one. With more, the largest are split.
    """
    counts = np.bincount(kinds, minlength=n_kinds)
    n_groups = min(n_cells, max(1, int(np.sum(counts >= LEAST_ROWS))))
    group_of = np.minimum(size_ranks(counts), n_groups - 1)
    groups = group_of[kinds]
    sizes = np.bincount(groups)
    bands = np.ones(n_groups, dtype=int)
    for _ in range(n_cells - n_kinds):
        bands[np.argmax(sizes / bands)] += 1
    edges = [_cuts(scores[groups == group], count) for group, count in enumerate(bands)]
    return {"group_of": group_of, "edges": edges}


def assign_cells(cells: ScoreBins, kinds: Array, scores: Array) -> Array:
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


# --------------------------------------------------------------------------------------------------
# A small model of the utility label, held as plain arrays and with no training row.


class ReadoutInput(TypedDict):
    """How the output becomes the model's features. Without ``frequencies`` the model is linear."""

    mean: Array
    scale: Array | float
    frequencies: Array | None


class Readout(ReadoutInput):
    """The saved form of the model. ``classes`` is None for a quantity."""

    weights: Array
    bias: Array
    classes: Array | None


_N_FREQUENCIES = 1000
_MOST_ROWS = 3000


def fit_readout(Z: Array, label: Label, seed: int) -> Readout:
    """A linear model, unless a kernel one is better by more than noise on held-back rows."""
    order = np.random.default_rng(seed).permutation(len(Z))
    linear = _fit(Z[order], label.take(order), None)
    check, train = np.split(order[:_MOST_ROWS], [min(len(Z), _MOST_ROWS) // 3])
    if len(check) < 30 or np.ptp(label.values[train]) == 0:
        return linear

    def merits(kernel_seed: int | None) -> Array:
        kinds, scores = read_out(_fit(Z[train], label.take(train), kernel_seed), Z[check])
        truth = label.values[check]
        if label.continuous:
            return -((scores - truth) ** 2) / truth.var()
        return (kinds == truth).astype(float)

    plain = merits(None)
    if plain.mean() > (-0.01 if label.continuous else 0.99):
        return linear
    gain = merits(seed) - plain
    if gain.mean() <= max(0.003, gain.std() / np.sqrt(len(gain))):
        return linear
    return _fit(Z[order[: 4 * _MOST_ROWS]], label.take(order[: 4 * _MOST_ROWS]), seed)


def fit_clusters(Z: Array, weights: Array | None, n_clusters: int, seed: int) -> Readout:
    """Without ``y``, a row's class is its nearest k-means centre, which is a linear rule."""
    mean = Z.mean(axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than clusters
        kmeans = KMeans(min(n_clusters, len(Z)), n_init=3, random_state=seed)
        centres = kmeans.fit(Z - mean, sample_weight=weights).cluster_centers_
    return {
        "mean": mean,
        "scale": 1.0,
        "frequencies": None,
        "weights": centres.T,
        "bias": -np.sum(centres**2, axis=1) / 2,
        "classes": np.arange(len(centres)),
    }


def read_out(readout: Readout, Z: Array) -> tuple[Array, Array]:
    """Each row's predicted class and its lead; for a quantity, class 0 and the prediction."""
    rows = _features(Z, readout)
    scores = rows.apply(lambda block: block @ readout["weights"], readout["weights"].shape[1])
    scores += readout["bias"]
    if readout["classes"] is None:
        return np.zeros(len(Z), dtype=np.intp), scores[:, 0]
    if len(readout["classes"]) == 1:
        return np.zeros(len(Z), dtype=np.intp), scores[:, 0]
    if scores.shape[1] == 1:  # two classes
        scores = np.hstack([0 * scores, scores])
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return readout["classes"][scores.argmax(axis=1)], first - second


def _features(Z: Array, readout: ReadoutInput) -> RowBlocks:
    rows = RowBlocks((Z - readout["mean"]) / readout["scale"])
    if readout["frequencies"] is None:
        return rows
    return fourier_rows(
        rows, {"centre": np.zeros(Z.shape[1]), "frequencies": readout["frequencies"], "reach": None}
    )


def _fit(Z: Array, label: Label, kernel_seed: int | None) -> Readout:
    spread = Z.std(axis=0)
    readout: ReadoutInput = {"mean": Z.mean(axis=0), "scale": 1.0, "frequencies": None}
    if kernel_seed is None:
        readout["scale"] = np.where(spread > 0, spread, 1)
        cost = 1.0
    else:
        readout["scale"] = float(np.linalg.norm(spread)) or 1.0
        random_state = np.random.RandomState(kernel_seed)
        count = min(_N_FREQUENCIES, 50 * Z.shape[1])
        readout["frequencies"] = draw_frequencies(Z.shape[1], count, random_state)
        cost = 300 / count
    ridges = np.logspace(-2, 5, 8)
    model = RidgeCV(ridges) if label.continuous else LogisticRegression(max_iter=300)
    weights = label.row_weights / label.row_weights.mean()
    if not label.continuous:
        weights *= cost  # which sets its penalty
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(_features(Z, readout).block(slice(None)), label.values, sample_weight=weights)
    classes = None if label.continuous else model.classes_
    return {
        **readout,
        "weights": np.atleast_2d(model.coef_).T,
        "bias": model.intercept_,
        "classes": classes,
    }


# --------------------------------------------------------------------------------------------------
# Cells where no limit is set: they follow the wrapped model, and ignore the private label.


def fit_rounding(
    model: BaseEstimator, predicts: bool, own: Part, n_cells: int, seed: int
) -> tuple[Readout | None, ScoreBins, Index]:
    """A model of ``y`` unless the wrapped one ``predicts``, the cells, and each row's cell."""
    utility, readout = own.utility, None
    n_kinds = n_cells if utility is None else utility.n_classes or 1
    if utility is not None and predicts:
        seen = _predictions(model, utility.classes, own.X, graded=n_cells > n_kinds)
    else:
        Z = dense(wrapped.output(model, own.X))
        if utility is None:
            readout = fit_clusters(Z, own.private[0].weights, n_cells, seed)
        else:
            readout = fit_readout(Z, utility, seed)
        seen = read_out(readout, Z)
    cells = make_cells(*seen, n_kinds, n_cells)
    return readout, cells, assign_cells(cells, *seen)


def round_rows(
    model: BaseEstimator, readout: Readout | None, cells: ScoreBins, classes: Array | None, X: Data
) -> Index:
    """The number of each row's cell."""
    if readout is not None:
        return assign_cells(cells, *read_out(readout, dense(wrapped.output(model, X))))
    return assign_cells(cells, *_predictions(model, classes, X, any(map(len, cells["edges"]))))


def _predictions(
    model: BaseEstimator, classes: Array | None, X: Data, graded: bool
) -> tuple[Array, Array]:
    """Each row's predicted class, and a score that orders the rows of a class."""
    guess = np.ravel(wrapped.ask(model, "predict", X))
    if classes is None:
        return np.zeros(len(guess), dtype=np.intp), guess.astype(float)
    kinds = wrapped.positions(classes, guess)
    if graded and wrapped.best_method(model, True) == "predict_proba":
        return kinds, np.max(wrapped.ask(model, "predict_proba", X), axis=1)
    return kinds, np.zeros(len(kinds))
