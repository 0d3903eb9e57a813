"""The scikit-learn scorer that attacks what an estimator would release.

A search gives it a fitted estimator and a held-out fold. It releases that fold, trains attackers on
one part of it, and scores them on the other. So no attacker is scored on a row that it, or the
desensitizer, has seen. This module reads the arguments, and ``_cross_fitting`` does the attacking.
"""

from dataclasses import replace
from typing import ClassVar, Literal, get_args

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED, MetadataRequest

from privsub._compose.steps import released_steps
from privsub._input.label import MOST_GUESSED_CLASSES, Label, second_reading
from privsub._input.labels import ROUTING_FIX, read_attacked, read_groups, read_labels, read_utility
from privsub._input.parameters import check_choice, check_count
from privsub._input.types import Column, Data, LabelKind, LabelKinds, Seed
from privsub._measures import privacy_of
from privsub._persistence.versions import public
from privsub._utils.errors import SettingError
from privsub.attacks._registry import Attacks, attackers
from privsub.evaluation._attack import (
    Target,
)
from privsub.evaluation._cross_fitting import CrossFitter
from privsub.evaluation._split import (
    groups_are_the_label,
)

Metric = Literal["privacy", "neg_balanced_accuracy", "neg_accuracy"]


class MissingPrivateLabel(BaseException):
    """The scorer was not given the private label.

    A search turns any ``Exception`` into a NaN score and then returns its first candidate, which
    may be the unprotected one. This class is outside that family so that it stops the search.
    """


@public("privsub")
class PrivacyAttackScorer(BaseEstimator):
    """A scorer for searches, which attacks what an estimator releases. Greater is more private.

    Attackers are trained and tested by cross-fitting inside the rows being scored, on the same
    views as in :func:`audit`. The worst attack on the worst private column counts. A high score is
    evidence, never proof, and is a mean: ``audit`` also measures what it hides.

    Turn metadata routing on, and ``sensitive_features`` and ``groups`` reach the scorer unasked.
    For weights, call ``set_score_request(sample_weight=True)``.

    Parameters
    ----------
    attack : str, estimator or list of them, default="auto"
        ``"kernel"``, ``"linear"``, ``"svm"``, ``"mlp"``, ``"dbscan"``, ``"knn"`` or ``"trees"``.
        ``"auto"`` is ``["kernel", "trees"]``.
    metric : {"privacy", "neg_balanced_accuracy", "neg_accuracy"}, default="privacy"
        Privacy is ``1 - (leakage - chance) / (1 - chance)``, clipped to [0, 1]. Leakage is
        balanced accuracy, or R squared for a continuous label.
    step : str or int, optional
        The Pipeline step whose output is released. By default, the last top-level step that is
        or contains a desensitizer.
    random_state : int, RandomState or None, default=0
    sensitive_type : {"auto", "categorical", "continuous"} or list of them, default="auto"
    max_rows : int, optional
        The most rows that an attacker trains on, taken from the largest classes last, and that
        are tested. By default the kernel, linear, MLP and tree attacks train on up to 20,000, the
        others on 4,000, and 4,000 are tested.
    pool : int, default=1
        How many rows of one person the attacker sees together. ``groups`` says whose they are;
        without it, each private class is taken for one person.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from privsub import NoDesensitizer, PrivacyAttackScorer
    >>> X, grower = load_wine(return_X_y=True)
    >>> scorer = PrivacyAttackScorer("linear")
    >>> scorer(NoDesensitizer().fit(X), X, sensitive_features=grower) < 0.1
    True
    """

    __metadata_request__score: ClassVar = {
        "sensitive_features": True,
        "groups": True,
        "sample_weight": False,
        "estimator": UNUSED,
    }

    def __init__(
        self,
        attack: Attacks = "auto",
        *,
        metric: Metric = "privacy",
        step: str | int | None = None,
        random_state: Seed = 0,
        sensitive_type: LabelKinds = "auto",
        max_rows: int | None = None,
        pool: int = 1,
    ) -> None:
        self.attack = attack
        self.metric = metric
        self.step = step
        self.random_state = random_state
        self.sensitive_type = sensitive_type
        self.max_rows = max_rows
        self.pool = pool

    def __call__(
        self,
        estimator: BaseEstimator,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
        sample_weight: Column = None,
    ) -> float:
        """The same as :meth:`score`."""
        return self.score(
            estimator,
            X,
            y,
            sensitive_features=sensitive_features,
            groups=groups,
            sample_weight=sample_weight,
        )

    def score(
        self,
        estimator: BaseEstimator,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
        sample_weight: Column = None,
    ) -> float:
        """Attack a fitted estimator on rows that did not fit it.

        With ``groups``, no attacker is tested on a group that it was trained on. If the groups
        are the private label itself, it learns from each person's earlier rows of each class of
        ``y``, and names their later ones.
        """
        if sensitive_features is None:
            raise MissingPrivateLabel(
                f"PrivacyAttackScorer was not given sensitive_features. {ROUTING_FIX} "
                "A prefixed name such as step__sensitive_features never reaches a scorer."
            )
        self._check_parameters()
        labels = _read_private(sensitive_features, X, self.sensitive_type, sample_weight)
        group_codes = read_groups(groups, X)
        for label in labels:
            if label.continuous and self.metric != "privacy":
                raise ValueError(
                    f"metric={self.metric!r} needs classes, and {label.name} is continuous. "
                    "Use metric='privacy'."
                )
            if label.continuous and self.pool > 1 and groups is None:
                raise MissingPrivateLabel(
                    f"pool={self.pool} needs groups to say whose rows are whose, since "
                    f"{label.name} is continuous. Pass groups=person beside sensitive_features."
                )
        fitter = CrossFitter(
            attackers(self.attack),
            released_steps(estimator, self.step),
            X,
            {"sensitive_features": sensitive_features, "groups": groups, "y": y},
            self.max_rows,
            self.pool,
            check_random_state(self.random_state).randint(2**31 - 1),
        )
        return min(self._score_one(fitter, Target(label, group_codes), y) for label in labels)

    def get_metadata_routing(self) -> MetadataRequest:
        """Request the labels. A search asks before it fits, so a bad parameter stops it here."""
        self._check_parameters()
        return super().get_metadata_routing()

    def _check_parameters(self) -> None:
        attackers(self.attack)
        check_choice("metric", self.metric, get_args(Metric))
        check_count("max_rows", self.max_rows, 10, also=[None])
        check_count("pool", self.pool, 1)

    def _score_one(self, fitter: CrossFitter, target: Target, y: Column | None) -> float:
        label = target.label
        is_who = groups_are_the_label(label, target.groups)
        if is_who:
            found = fitter.name_new_people(label, _read_activities(y, fitter.X))
        else:
            found = fitter.attack(target)
        if self.metric == "neg_accuracy":
            return -found.accuracy(label)
        if self.metric == "neg_balanced_accuracy":
            return -found.leakage.value
        leakages = [found.leakage]
        other = None if is_who else second_reading(label)
        if other is not None and found.may_be_outdone_by(other):
            leakages.append(fitter.attack(Target(other, target.groups), warn=False).leakage)
        return min(privacy_of(leakage.value, leakage.chance) for leakage in leakages)


def _read_private(
    private: Column, X: Data, kinds: LabelKinds, weights: Column | None
) -> list[Label]:
    """Many whole numbers are attacked both ways: to a search, a refusal is only a NaN."""
    try:
        return read_attacked(private, X, kinds, weights)
    except SettingError:
        read = read_labels(
            private, argument="the private label", label_type=kinds, allow_unknown=True
        )
    # Numbers that seldom repeat cannot be learnt as classes.
    told: list[LabelKind] = [
        "continuous"
        if one.guessed and one.n_classes > max(MOST_GUESSED_CLASSES, np.sum(one.known) / 3)
        else one.kind
        for one in read
    ]
    return [
        replace(label, guessed=one.guessed and not label.continuous)
        for label, one in zip(read_attacked(private, X, told, weights), read, strict=True)
    ]


def _read_activities(y: Column | None, X: Data) -> list[Label]:
    """``y`` only says how to halve each person's rows, so it is no loss if its kind is unclear."""
    try:
        return [] if y is None else read_utility(y, X, allow_unknown=True)
    except SettingError:
        return []
