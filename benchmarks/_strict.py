"""The strict protocol on arrays.

Half of the rows fit the desensitizer, 30% train the attackers and the utility model on its output,
and 20% test them. Leakage is the best balanced accuracy of five attacks on three views.
"""

import numpy as np
from sklearn.svm import SVC

from privsub._input.labels import read_groups, read_labels
from privsub._input.matrix import as_matrix
from privsub._input.sampling import balanced_sample, split_rows
from privsub.attacks._catalogue import attackers
from privsub.attacks._views import make_trials, make_views
from privsub.evaluation._leakage import score_guesses

ATTACKS = ("linear", "svm", "knn", "mlp", "trees")


def split(y, private, seed=0, groups=None, shares=(5, 3, 2)):
    """The fitting, attacking and test rows, stratified by both labels."""
    (y,), (private,) = read_labels(y), read_labels(private)
    strata = private.values * y.n_classes + y.values
    return split_rows(strata, shares, np.random.default_rng(seed), read_groups(groups, None))


def utility(Z, y, train, test):
    """The accuracy of an RBF SVM."""
    Z, y = np.asarray(Z), np.asarray(y)
    return SVC(C=10).fit(Z[train], y[train]).score(Z[test], y[test])


def leakage(Z, X, private, train, test, *, known=None, attacks=ATTACKS, seed=0, max_rows=4000):
    """The best balanced accuracy of any attack on any view of ``Z``.

    ``known`` are the rows on which ``Z`` is mapped back to ``X``, by default those of ``train``.
    With ``X=None`` there is no such view.
    """
    (label,) = read_labels(private)
    train = train[balanced_sample(label.values[train], max_rows, np.random.default_rng(seed))]
    raw = None if X is None else as_matrix(X)
    views = make_views(as_matrix(Z), raw, train if known is None else known)
    return max(
        score_guesses(
            label.take(test), trial.guess(views[trial.view], label, train, test, seed)
        ).leakage
        for trial in make_trials(attackers(list(attacks)), views)
    )


def label_leakage(y, private, train, test):
    """What the true utility label alone gives away."""
    (y,) = read_labels(y)
    return leakage(np.eye(y.n_classes)[y.values], None, private, train, test, attacks=["linear"])
