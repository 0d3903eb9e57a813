"""A small model of the utility label, held as plain arrays and with no training row."""

import warnings
from typing import TypedDict

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV

from privsub._input.blocks import RowBlocks
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._linalg.fourier import draw_frequencies, fourier_rows


class Scaling(TypedDict):
    """How the output becomes the model's features. Without ``frequencies`` the model is linear."""

    mean: Array
    scale: Array | float
    frequencies: Array | None


class Readout(Scaling):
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


def _features(Z: Array, readout: Scaling) -> RowBlocks:
    rows = RowBlocks((Z - readout["mean"]) / readout["scale"])
    if readout["frequencies"] is None:
        return rows
    return fourier_rows(
        rows, {"centre": np.zeros(Z.shape[1]), "frequencies": readout["frequencies"], "reach": None}
    )


def _fit(Z: Array, label: Label, kernel_seed: int | None) -> Readout:
    spread = Z.std(axis=0)
    readout: Scaling = {"mean": Z.mean(axis=0), "scale": 1.0, "frequencies": None}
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
