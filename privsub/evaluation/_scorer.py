"""The scikit-learn scorer that attacks what an estimator would release."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.label_checks import check_varies
from privsub._input.labels import ROUTING_FIX, read_groups, read_labels
from privsub._input.parameters import check_choice, check_count
from privsub._input.sampling import balanced_sample, split_rows
from privsub._input.types import Array, Column, Data, LabelKinds, Seed
from privsub._state.naming import public
from privsub.attacks._catalogue import attackers
from privsub.attacks._views import Trial, make_trials, make_views
from privsub.evaluation._leakage import (
    Score,
    attackable_rows,
    privacy_of,
    score_guesses,
    shortlist,
    strata_of,
    too_few_rows,
)
from privsub.evaluation._release import release_with_probes, released_steps

_METRICS = ("privacy", "neg_balanced_accuracy", "neg_accuracy")
_N_FOLDS = 3


class MissingPrivateLabel(BaseException):
    """The scorer was not given the private label.

    A search turns any ``Exception`` into a NaN score and then returns its first candidate, which
    may be the unprotected one. This class is outside that family so that it stops the search.
    """


@dataclass(frozen=True)
class _Outcome:
    score: Score
    accuracy: float


@public("privsub")
class PrivacyAttackScorer(BaseEstimator):
    """Score an estimator by attacking the features that it would release. Greater is more private.

    Attackers are trained and tested by three-fold cross-fitting inside the rows being scored,
    on three views: centred, standardised, and mapped back to ``X`` by least squares. The worst
    attack on the worst private column counts. A high score is evidence, never proof.

    Turn metadata routing on, and ``sensitive_features`` and ``groups`` reach the scorer unasked.

    Parameters
    ----------
    attack : str, estimator or list of them, default="auto"
        ``"linear"``, ``"svm"``, ``"mlp"``, ``"dbscan"``, ``"knn"`` or ``"trees"``. ``"auto"`` is
        ``["svm", "trees"]``.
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
        "estimator": UNUSED,
    }

    def __init__(
        self,
        attack: Any = "auto",
        *,
        metric: str = "privacy",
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
    ) -> float:
        """The same as :meth:`score`."""
        return self.score(estimator, X, y, sensitive_features=sensitive_features, groups=groups)

    def score(
        self,
        estimator: BaseEstimator,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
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
        labels = read_labels(sensitive_features, X, label_type=self.sensitive_type)
        groups, steps = read_groups(groups, X), released_steps(estimator, self.step)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        for label in labels:
            check_varies(label)
            if label.continuous and self.metric != "privacy":
                raise ValueError(
                    f"metric={self.metric!r} needs classes, and {label.name} is continuous. "
                    "Use metric='privacy'."
                )
        outcomes = [x for label in labels for x in self._attack(steps, X, label, groups, seed)]
        if self.metric == "privacy":
            return min(privacy_of(x.score.leakage, x.score.chance) for x in outcomes)
        if self.metric == "neg_accuracy":
            return -max(x.accuracy for x in outcomes)
        return -max(x.score.leakage for x in outcomes)

    def get_metadata_routing(self) -> Any:
        """Request the labels. A search asks before it fits, so a bad parameter stops it here."""
        self._check_parameters()
        return super().get_metadata_routing()

    def _check_parameters(self) -> None:
        attackers(self.attack)
        check_choice("metric", self.metric, _METRICS)
        check_count("max_rows", self.max_rows, 10)

    def _attack(
        self, steps: list[tuple[str, Any]], X: Data, label: Label, groups: Array | None, seed: int
    ) -> list[_Outcome]:
        rng = np.random.default_rng(seed)
        folds = self._folds(label, groups, rng)
        # Only rows that an attacker will meet are transformed.
        rows = np.unique(np.concatenate([part for fold in folds for part in fold]))
        folds = [(np.searchsorted(rows, a), np.searchsorted(rows, b)) for a, b in folds]
        shares = None if label.continuous else np.bincount(label.values)
        X, label, groups = take_rows(X, rows), label.take(rows), take_rows(groups, rows)
        released, raw, probes = release_with_probes(steps, X, len(folds[0][0]), rng)

        guesses: dict[Trial, list[Array]] = {}
        scores: dict[Trial, Score] = {}
        tested = np.zeros(0, dtype=np.intp)
        for train, test in folds:
            views = make_views(released, raw, train, probes)
            trials = shortlist(scores) or make_trials(attackers(self.attack), views)
            tested = np.concatenate([tested, test])
            scores = {}
            for trial in trials:
                own = guesses.setdefault(trial, [])
                own.append(trial.guess(views[trial.view], label, train, test, seed))
                scores[trial] = score_guesses(
                    label.take(tested), np.concatenate(own), take_rows(groups, tested)
                )
        truth = label.take(tested)
        _warn_if_unreliable(truth, list(scores.values()))
        return [
            _Outcome(score, _accuracy(truth, np.concatenate(guesses[trial]), shares))
            for trial, score in scores.items()
        ]

    def _folds(
        self, label: Label, groups: Array | None, rng: np.random.Generator
    ) -> list[tuple[Array, Array]]:
        rows, note = attackable_rows(label, groups)
        if note:
            warnings.warn(note, UserWarning, stacklevel=2)
        strata = strata_of(label)
        parts = split_rows(strata[rows], np.ones(_N_FOLDS), rng, take_rows(groups, rows))
        folds: list[tuple[Array, Array]] = []
        for part in parts:
            train, test = (
                own[balanced_sample(strata[own], self.max_rows, rng)]
                for own in (np.delete(rows, part), rows[part])
            )
            if len(test) and len(np.unique(label.values[train])) > 1:
                folds.append((train, test))
            if sum(len(test) for _, test in folds) >= self.max_rows:
                break
        if not folds or len(rows) < 2 * _N_FOLDS:
            raise ValueError(
                f"There are too few rows ({len(rows)}) or groups to train and test an attacker on "
                f"{label.name}. Use fewer folds or more data."
            )
        return folds


def _accuracy(truth: Label, guess: Array, shares: Array | None) -> float:
    """Plain accuracy, at the class shares of all the rows and not of those sampled."""
    if shares is None:
        return np.nan
    weights = shares[truth.values] / np.bincount(truth.values)[truth.values]
    return float(np.average(truth.values == guess, weights=weights))


def _warn_if_unreliable(truth: Label, scores: list[Score]) -> None:
    if detail := too_few_rows(truth, scores[0]):
        warnings.warn(
            f"This fold is too small for its privacy score on {truth.name} to mean much: {detail}. "
            "A weakly trained attacker makes features look more private than they are. Use fewer "
            "folds or more data.",
            UserWarning,
            stacklevel=2,
        )
    if any(score.far_below_chance for score in scores):
        warnings.warn(
            f"An attack on {truth.name} scored far below chance. That is a leak, and is counted "
            "as one. It happens on the rows that fitted the desensitizer: score other rows.",
            UserWarning,
            stacklevel=2,
        )
