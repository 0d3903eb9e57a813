"""The strict protocol on arrays.

The benchmarks release features by methods that are not all estimators, so they call the engine
behind ``audit`` directly: its split, its attacks on fresh rows, and its utility model.
"""

import numpy as np
from sklearn.svm import SVC

from privsub._input.labels import read_groups, read_labels
from privsub._input.sampling import split_rows
from privsub.attacks._registry import attackers
from privsub.evaluation._checks.finding import attack_utility, utility_matrix
from privsub.evaluation._engine import Engine, Target, worst
from privsub.evaluation._release import Release
from privsub.evaluation._splits import Fold, sampled_fold
from privsub.evaluation._utility import UtilityJudge
from privsub.evaluation._views import make_views

ATTACKS = ("linear", "svm", "knn", "mlp", "trees")


def split(y, private, seed=0, groups=None, shares=(5, 3, 2)):
    """The fitting, attacking and test rows, stratified by both labels."""
    (y,), (private,) = read_labels(y), read_labels(private)
    strata = private.values * y.n_classes + y.values
    return split_rows(strata, shares, np.random.default_rng(seed), read_groups(groups, None))


def utility_scores(Z, y, train, test, model=None):
    """Accuracy, balanced accuracy and ROC AUC of ``model``, or of the audit's own."""
    fold = Fold(np.random.default_rng(0).permutation(train), test)
    return UtilityJudge({}, model, 0).scores(Release.of(Z), read_labels(y)[0], fold)


def utility(Z, y, train, test):
    """The accuracy of an RBF SVM, which is the papers' utility model."""
    return utility_scores(Z, y, train, test, SVC(C=10))["accuracy"]


def leakage(Z, X, private, train, test, *, known=None, attacks=ATTACKS, seed=0):
    """The best balanced accuracy of any attack on any view of ``Z``.

    ``known`` are the rows on which ``Z`` is mapped back to ``X``, by default those of ``train``.
    With ``X=None`` there is no such view.
    """
    views = make_views(Release.of(Z, X), train if known is None else known)
    target, fold = _target(private, train, test, seed)
    return worst(Engine(seed).attack(attackers(list(attacks)), views, target, fold)).leakage.value


def label_leakage(y, private, train, test):
    """What the true utility label alone gives away."""
    target, fold = _target(private, train, test, 0)
    return worst(
        attack_utility(Engine(0), utility_matrix(read_labels(y)), target, fold)
    ).leakage.value


def _target(private, train, test, seed):
    (label,) = read_labels(private)
    sizes = (len(train), len(test))
    return Target(label), sampled_fold(label, train, test, sizes, np.random.default_rng(seed))
