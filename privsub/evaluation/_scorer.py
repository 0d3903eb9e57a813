"""The scikit-learn scorer that attacks what an estimator would release."""

import warnings
from typing import ClassVar, Literal, get_args

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED, MetadataRequest

from privsub._compose.steps import Steps, released_steps
from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.labels import ROUTING_FIX, read_attacked, read_groups
from privsub._input.parameters import check_choice, check_count
from privsub._input.types import Array, Column, Data, LabelKinds, Seed
from privsub._measures.estimate import Avoidance
from privsub._measures.measures import privacy_of
from privsub._state.naming import public
from privsub.attacks._registry import Attacks, attackers
from privsub.evaluation._engine import Engine, Result, Target, fair_output
from privsub.evaluation._release import release_rows
from privsub.evaluation._splits import cross_folds, rows_of, too_few_rows
from privsub.evaluation._views import make_views

Metric = Literal["privacy", "neg_balanced_accuracy", "neg_accuracy"]


class MissingPrivateLabel(BaseException):
    """The scorer was not given the private label.

    A search turns any ``Exception`` into a NaN score and then returns its first candidate, which
    may be the unprotected one. This class is outside that family so that it stops the search.
    """


@public("privsub")
class PrivacyAttackScorer(BaseEstimator):
    """Score an estimator by attacking the features that it would release. Greater is more private.

    Attackers are trained and tested by three-fold cross-fitting inside the rows being scored,
    on the same views as in :func:`audit`. The worst attack on the worst private column counts.
    A high score is evidence, never proof, and is a mean: ``audit`` also measures what it hides.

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
    max_rows : int, default=4000
        An attacker trains on at most this many rows, taken from the largest classes last, and
        cross-fitting stops once as many have been tested. An attacker with more may do better.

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
        max_rows: int = 4000,
    ) -> None:
        self.attack = attack
        self.metric = metric
        self.step = step
        self.random_state = random_state
        self.sensitive_type = sensitive_type
        self.max_rows = max_rows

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

        With ``groups``, no attacker is tested on a group that it was trained on.
        """
        if sensitive_features is None:
            raise MissingPrivateLabel(
                f"PrivacyAttackScorer was not given sensitive_features. {ROUTING_FIX} "
                "A prefixed name such as step__sensitive_features never reaches a scorer."
            )
        self._check_parameters()
        labels = read_attacked(sensitive_features, X, self.sensitive_type, sample_weight)
        group_codes = read_groups(groups, X)
        steps = released_steps(estimator, self.step)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        for label in labels:
            if label.continuous and self.metric != "privacy":
                raise ValueError(
                    f"metric={self.metric!r} needs classes, and {label.name} is continuous. "
                    "Use metric='privacy'."
                )
        return min(self._score_one(steps, X, Target(label, group_codes), seed) for label in labels)

    def get_metadata_routing(self) -> MetadataRequest:
        """Request the labels. A search asks before it fits, so a bad parameter stops it here."""
        self._check_parameters()
        return super().get_metadata_routing()

    def _check_parameters(self) -> None:
        attackers(self.attack)
        check_choice("metric", self.metric, get_args(Metric))
        check_count("max_rows", self.max_rows, 10)

    def _score_one(self, steps: Steps, X: Data, target: Target, seed: int) -> float:
        rng = np.random.default_rng(seed)
        folds, note = cross_folds(target.label, target.groups, self.max_rows, rng)
        if note:
            warnings.warn(note, UserWarning, stacklevel=2)
        # Only rows that an attacker will meet are transformed.
        rows = rows_of(folds)
        release = release_rows(steps, take_rows(X, rows), len(folds[0].train), rng)
        results = Engine(seed, self.max_rows).cross_fit(
            attackers(self.attack),
            lambda fold: make_views(release, fold.train),
            target.take(rows),
            [fold.among(rows) for fold in folds],
        )
        truth = target.take(np.concatenate([fold.test for fold in folds]))
        _warn_if_unreliable(truth, results)
        output = fair_output(results)
        if self.metric == "neg_accuracy":
            return -_accuracy(truth.label, output, target.label)
        leakage = truth.leakage(output)
        if self.metric == "neg_balanced_accuracy":
            return -leakage.value
        return privacy_of(leakage.value, leakage.chance)


def _accuracy(truth: Label, output: Array, everyone: Label) -> float:
    """Plain accuracy, at the class shares of all the rows and not of those sampled."""
    known = everyone.take(np.flatnonzero(everyone.known))
    wanted, sampled = (np.bincount(x.values, x.row_weights)[truth.values] for x in (known, truth))
    hits = truth.values == output.argmax(axis=1)
    return float(np.average(hits, weights=truth.row_weights * wanted / sampled))


def _warn_if_unreliable(truth: Target, results: list[Result]) -> None:
    name = truth.label.name
    if detail := too_few_rows(truth.label, truth.groups):
        warnings.warn(
            f"This fold is too small for its privacy score on {name} to mean much: {detail}. "
            "A weakly trained attacker makes features look more private than they are. Use fewer "
            "folds or more data.",
            UserWarning,
            stacklevel=2,
        )
    if any(isinstance(result.leakage, Avoidance) for result in results):
        warnings.warn(
            f"An attack on {name} scored far below chance. That is a leak, and is counted "
            "as one. It happens on the rows that fitted the desensitizer: score other rows.",
            UserWarning,
            stacklevel=2,
        )
