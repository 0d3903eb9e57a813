"""The strict protocol for features that were made elsewhere, through ``audit``.

``audit`` deals the ``train`` and ``test`` rows out afresh, 60 to 40 as ``split`` does, so pass
``groups`` wherever the rows have any.
"""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.svm import SVC

from privsub import audit

ATTACKS = ("kernel", "linear", "svm", "knn", "mlp", "trees")


def split(y, private, seed=0, groups=None, shares=(5, 3, 2)):
    """The fitting, attacking and test rows, stratified by both labels, with groups kept whole."""
    units = np.arange(len(y)) if groups is None else _codes(groups)
    first = np.unique(units, return_index=True)[1]
    luck = np.random.default_rng(seed).random(len(first))
    order = np.lexsort((luck, _codes(y)[first], _codes(private)[first]))
    # Steps of the golden ratio spread any run of units evenly between 0 and 1.
    places = np.empty(len(first))
    places[order] = np.arange(len(first)) * (np.sqrt(5) - 1) / 2 % 1
    parts = np.searchsorted(np.cumsum(shares) / np.sum(shares), places)[units]
    return [np.flatnonzero(parts == part) for part in range(len(shares))]


def utility_scores(Z, y, train, test, model=None, *, groups=None):
    """Accuracy, balanced accuracy and ROC AUC of ``model``, or of the audit's own."""
    Z, y = np.asarray(Z), _codes(y)
    if model is None:
        rows = np.concatenate([train, test])
        coin = np.random.default_rng(0).integers(2, size=len(y))
        report = _audit(None, Z, y, coin, rows, groups, attack=DummyClassifier())
        table = report.to_frame("utility").reset_index()
        return dict(zip(table["metric"], table["after"], strict=True))
    model = clone(model).fit(Z[train], y[train])
    guess = model.predict(Z[test])
    scores = (getattr(model, "predict_proba", None) or model.decision_function)(Z[test])
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    areas = [
        roc_auc_score(y[test] == code, column)
        for code, column in zip(model.classes_, scores.T, strict=True)
        if code in y[test]
    ]
    return {
        "accuracy": accuracy_score(y[test], guess),
        "balanced accuracy": balanced_accuracy_score(y[test], guess),
        "ROC AUC": np.mean(areas),
    }


def utility(Z, y, train, test):
    """The accuracy of an RBF SVM, which is the papers' utility model."""
    Z, y = np.asarray(Z), _codes(y)
    return SVC(C=10).fit(Z[train], y[train]).score(Z[test], y[test])


def leakage(Z, X, private, train, test, *, known=None, attacks=ATTACKS, seed=0, groups=None):
    """The best balanced accuracy of any attack on any view of ``Z``.

    ``known`` are the rows on which ``Z`` is mapped back to ``X``, by default those that train the
    attackers. With ``X=None`` there is no such view.
    """
    if X is not None and known is not None:
        # Given this in place of X, the audit finds the very same map from its own rows.
        X = _mapped_back(np.asarray(Z, dtype=float), np.asarray(X, dtype=float), known)
    given, X = (None, Z) if X is None else (Z, X)
    rows, options = np.concatenate([train, test]), {"attack": list(attacks), "random_state": seed}
    return _audit(given, X, None, _codes(private), rows, groups, **options).leakage


def label_leakage(y, private, train, test, *, groups=None):
    """What the true utility label alone gives away."""
    indicators = pd.get_dummies(_codes(y)).to_numpy(dtype=float)
    return leakage(indicators, None, private, train, test, attacks=["linear"], groups=groups)


def _mapped_back(Z, X, known):
    Z = (Z - Z[known].mean(axis=0)) / np.where(np.ptp(Z[known], axis=0), Z[known].std(axis=0), 1)
    return Z @ np.linalg.lstsq(Z[known], X[known] - X[known].mean(axis=0), rcond=1e-5)[0]


def _audit(Z, X, y, private, rows, groups, **options):
    Z, X, y, private, groups = (
        None if part is None else np.asarray(part)[rows] for part in (Z, X, y, private, groups)
    )
    kinds = {"sensitive_type": "categorical", "utility_type": "categorical"}
    return audit(
        Z, X, y, sensitive_features=private, groups=groups, progress=False, **kinds, **options
    )


def _codes(label):
    return np.unique(np.asarray(label), return_inverse=True)[1].ravel()
