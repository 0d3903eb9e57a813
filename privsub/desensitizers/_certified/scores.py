"""A model of one label from a table: a linear one, and boosted trees for what it misses."""

import warnings
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from privsub._input.label import Label
from privsub._input.types import Array
from privsub.desensitizers._certified.boosting import Trees, add_up, boost

Matrix: TypeAlias = Array | sparse.csr_array

# The linear model sees values clipped to this many standard deviations.
REACH = 5.0
_MOST_COLUMNS = 2000
_LEAST_TO_CHECK = 10


class Scaling(TypedDict):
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


def fit_scaling(X: Matrix) -> Scaling:
    """Of a very wide table, the columns that vary most are read."""
    columns = np.arange(X.shape[1])
    if len(columns) > _MOST_COLUMNS:
        spread = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
        columns = np.sort(np.argsort(-spread, kind="stable")[:_MOST_COLUMNS])
    X = np.ma.masked_invalid(dense(X[:20_000, columns]), copy=False)
    low, high = X.min(axis=0), X.max(axis=0)
    # A rare category is not scaled up, or it would count for more than a common one.
    scale = np.ma.where(((low == X) | (high == X)).all(axis=0), high - low, X.std(axis=0))
    scale = np.where((high > low).filled(False), scale.filled(1), 1.0)
    return {"columns": columns, "mean": X.mean(axis=0).filled(0), "scale": scale}


def scaled(X: Matrix, scaling: Scaling) -> Array:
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
    loss = _Loss(targets, weights[:, None], label.continuous)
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


class _Loss(NamedTuple):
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
