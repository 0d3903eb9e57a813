"""The two figures that leakage is read against: utility, and what the utility label gives away."""

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.svm import SVC, SVR

from privsub._input.label import Label, intersect
from privsub._input.types import Array
from privsub.attacks._catalogue import attackers
from privsub.attacks._views import CENTRED, STANDARDISED, Trial
from privsub.evaluation._leakage import score_guesses


def measure_utility(
    views: dict[str, Array], label: Label, train: Array, test: Array
) -> dict[str, float]:
    """An RBF SVM's scores, by metric. ``train`` must be in random order.

    Columns are standardised only if that is clearly better on a part of the training rows.
    """

    def guess(view: str, fit: Array, rows: Array) -> Array:
        X, y = views[view], label.values[fit]
        if np.ptp(y) == 0:
            return np.full(len(rows), y[0])
        if not label.continuous:
            return SVC(C=10).fit(X[fit], y).predict(X[rows])
        model = SVR(C=10).fit(X[fit], (y - y.mean()) / y.std())
        return model.predict(X[rows]) * y.std() + y.mean()

    metric = r2_score if label.continuous else accuracy_score
    fit, check = np.array_split(train[:1200], 2)
    plain, scaled = (
        metric(label.values[check], guess(v, fit, check)) for v in (CENTRED, STANDARDISED)
    )
    truth, found = (
        label.values[test],
        guess(STANDARDISED if scaled > plain + 0.03 else CENTRED, train, test),
    )
    if label.continuous:
        return {"R squared": float(r2_score(truth, found))}
    balanced = score_guesses(label.take(test), found).value
    return {"accuracy": float(accuracy_score(truth, found)), "balanced accuracy": balanced}


def measure_label_leakage(
    utility: list[Label], private: Label, train: Array, test: Array, seed: int
) -> float:
    """The leakage of releasing the true utility label and nothing else."""
    columns = [
        label.values[:, None] / (label.values.std() or 1) for label in utility if label.continuous
    ]
    names = ["linear", "trees"] if columns else ["linear"]
    if classes := [label for label in utility if not label.continuous]:
        codes = intersect(classes).values
        columns.append((codes[:, None] == np.unique(codes[train])).astype(float))
    features = np.hstack(columns)
    guesses = (
        Trial(one, CENTRED).guess(features, private, train, test, seed) for one in attackers(names)
    )
    scores = [score_guesses(private.take(test), guess) for guess in guesses]
    return max(max(score.value, score.chance) for score in scores)
