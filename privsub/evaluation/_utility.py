"""What a release keeps: how well the utility label is learnt from it, or neighbours are found.

No one model suits every table, and a poor one would make a release look useless. So a few are
tried, and one is chosen on the training rows alone. The raw and the released features each get
their own choice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from privsub._compose.routing import fit_clone
from privsub._input import containers
from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.parameters import check_that
from privsub._input.types import Array, Data, Index
from privsub._measures import BALANCED_ACCURACY, R_SQUARED, ROC_AUC, Estimate, IndependentDraws
from privsub.evaluation._release import Release
from privsub.evaluation._split import Fold
from privsub.report._records import UtilityRecord

# --------------------------------------------------------------------------------------------------
# Neighbour recall: whether a search among released rows finds what it found among raw ones.

_NEAREST = 10
# Recall falls as the rows searched grow, so their number is fixed where the data allows.
_MOST_ROWS = 2000


def neighbour_records(release: Release, rows: Index) -> list[UtilityRecord]:
    """The share of each row's nearest, by cosine, that stay so; for vectors of one width."""
    if release.raw is None or len(rows) <= 2 * _NEAREST:
        return []
    shape = containers.shape_of(release.raw.data)
    if len(shape) != 2 or shape[1] < 2 or containers.shape_of(release.data)[1:] != shape[1:]:
        return []
    before, after = (_likeness(one.data, rows[:_MOST_ROWS]) for one in (release.raw, release))
    if before is None or after is None:
        return []
    found = np.argpartition(-after, _NEAREST, axis=1)[:, :_NEAREST]
    # A row that ties with the last true neighbour is as good as it.
    least = np.partition(before, -_NEAREST, axis=1)[:, [-_NEAREST]]
    recall = float(np.mean(np.take_along_axis(before, found, axis=1) >= least - 1e-9))
    return [
        {
            "label": f"{_NEAREST} nearest rows",
            "metric": "neighbour recall",
            "before": 1.0,
            "after": recall,
            "task": "neighbours",
        }
    ]


def _likeness(data: Data, rows: Index) -> Array | None:
    """The cosine of each pair of rows, or None unless all cells are finite numbers."""
    own = containers.take_rows(data, rows)
    if containers.kind_of(own) == "sparse":
        vectors = sparse.csr_array(own, dtype=float)
        numbers = vectors.data
    else:
        columns = containers.split_columns(own)
        if any(column.dtype.kind not in "biuf" for column in columns):
            return None
        numbers = vectors = np.column_stack([x.to_numpy(float, na_value=np.nan) for x in columns])
    if not np.isfinite(numbers).all():
        return None
    likeness = cosine_similarity(vectors)
    np.fill_diagonal(likeness, -np.inf)
    return likeness


# --------------------------------------------------------------------------------------------------
# How well a model learns the utility label from features, before or after desensitizing.

Scorer: TypeAlias = Callable[..., float]
Scoring: TypeAlias = str | Scorer | Sequence[str] | Mapping[str, str | Scorer] | None

_LEAST_SCORED = 4
_CHOOSING_ROWS = 1800
# Boosting is tried while it has no more (column, tree) pairs than this.
_MOST_BOOSTED = 600


def read_scoring(scoring: Scoring) -> dict[str, Scorer]:
    """The user's metrics by name, in any form that scikit-learn's ``scoring=`` takes."""
    if scoring is None:
        return {}
    if isinstance(scoring, str) or callable(scoring):
        name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
        return {name: get_scorer(scoring)}
    holds = isinstance(scoring, Mapping | list | tuple | set) and len(scoring) > 0
    check_that("scoring", scoring, holds, "a scorer or its name, or a list or a dict of them")
    named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
    return {name: get_scorer(scorer) for name, scorer in named.items()}


@dataclass(frozen=True)
class UtilityJudge:
    """Trains one model on a fold's training rows, which must be in random order, and scores it."""

    scorers: Mapping[str, Scorer]
    model: BaseEstimator | None
    seed: int

    def scores(self, release: Release, label: Label, fold: Fold) -> dict[str, float]:
        """By metric: the user's first, and then the usual ones."""
        # The user's own model or metric may name a class, so they get the label as it was given.
        y = label.decoded() if self.scorers or self.model is not None else label.values
        X, model = self._fitted(release, label, y, fold)
        test, truth = take_rows(X, fold.test), label.take(fold.test)
        weights = {} if truth.weights is None else {"sample_weight": truth.weights}
        with config_context(enable_metadata_routing=False):
            own = {
                name: float(f(model, test, y[fold.test], **weights))
                for name, f in self.scorers.items()
            }
        known = pd.Index(np.arange(label.n_classes) if y is label.values else label.classes)
        return own | {
            name: x
            for name, x in _usual_scores(model, test, truth, known).items()
            if name not in own
        }

    def estimate(
        self, release: Release, label: Label, fold: Fold, groups: Index | None
    ) -> Estimate:
        """Accuracy or R squared, with its sampling error."""
        X, model = self._fitted(release, label, label.values, fold)
        truth, own = label.take(fold.test), take_rows(groups, fold.test)
        guess = np.ravel(model.predict(take_rows(X, fold.test)))
        if label.continuous:
            return R_SQUARED.estimate(truth, guess, own)
        hits, weights = guess == truth.values, np.full(len(guess), 1 / len(guess))
        influence = weights * (hits - hits.mean())
        return IndependentDraws(weights, own).share(hits.mean(), 0.0, influence, len(hits))

    def _fitted(
        self, release: Release, label: Label, y: Array, fold: Fold
    ) -> tuple[Data, BaseEstimator]:
        """The form of the release that the model takes, and the model."""
        X: Data = release.features.values
        if self.model is None:
            X, template = self._choose(release.features.values, label, fold.train)
            template = self._with_probabilities(template, label, fold)
            return X, self._fit(template, X, y, label, fold.train)
        try:
            return release.data, self._fit(self.model, release.data, y, label, fold.train)
        except (TypeError, ValueError):  # Raw text, say, and a model that takes numbers.
            return X, self._fit(self.model, X, y, label, fold.train)

    def _fit(
        self, template: BaseEstimator, X: Data, y: Array, label: Label, rows: Index
    ) -> BaseEstimator:
        if np.ptp(label.values[rows]) == 0:
            template = DummyRegressor() if label.continuous else DummyClassifier()
        weights = label.take(rows).weights
        weights = None if weights is None else weights / (weights.mean() or 1)
        return fit_clone(
            template, take_rows(X, rows), y[rows], self.seed, {"sample_weight": weights}
        )

    def _choose(self, values: Array, label: Label, train: Index) -> tuple[Array, BaseEstimator]:
        """The first candidate, unless a later one is clearly better on held-back training rows."""
        rows = train[:_CHOOSING_ROWS]
        check, fit = np.split(rows, [len(rows) // 3])
        best = None
        for X, template in _candidates(values, label, train):
            model = self._fit(template, X, label.values, label, fit)
            scores = _usual_scores(
                model, X[check], label.take(check), pd.RangeIndex(label.n_classes)
            )
            merit = float(
                np.mean([scores[name] for name in scores if name != BALANCED_ACCURACY.name])
            )
            if best is None or merit > best[0] + 0.25 / np.sqrt(len(check)):
                best = merit, X, template
        assert best is not None
        return best[1], best[2]

    def _with_probabilities(self, model: BaseEstimator, label: Label, fold: Fold) -> BaseEstimator:
        """The user's metric may want probabilities, which an SVM does not give by itself."""
        if self.scorers and isinstance(model, SVC):
            counts = np.unique(label.values[fold.train], return_counts=True)[1]
            if counts.min() >= 3:
                return CalibratedClassifierCV(model, cv=StratifiedKFold(3), ensemble=False)
        return model


def utility_records(
    judge: UtilityJudge, release: Release, tasks: Sequence[Label], n_seen: int, everyone: Fold
) -> list[UtilityRecord]:
    """The first ``n_seen`` tasks are ``y``'s. Each is scored on the rows that have it."""
    records: list[UtilityRecord] = []
    for position, label in enumerate(tasks):
        fold = Fold(*(part[label.known[part]] for part in (everyone.train, everyone.test)))
        if min(len(fold.train), len(fold.test)) < _LEAST_SCORED:
            continue
        before = {} if release.raw is None else judge.scores(release.raw, label, fold)
        records += [
            {
                "label": label.name,
                "metric": metric,
                "before": before.get(metric),
                "after": after,
                "task": "y" if position < n_seen else "other",
            }
            for metric, after in judge.scores(release, label, fold).items()
        ]
    return records + neighbour_records(release, np.concatenate([everyone.test, everyone.train]))


def _candidates(values: Array, label: Label, train: Index) -> Iterator[tuple[Array, BaseEstimator]]:
    """An RBF SVM on three scalings, boosting and a linear model. None suits every table."""
    known = values[train]
    centred = values - known.mean(axis=0)
    svm = SVC(C=10)
    if label.continuous:
        svm = TransformedTargetRegressor(
            SVR(C=10), transformer=StandardScaler(), check_inverse=False
        )
    tried: list[Array] = []
    # By range, a rare indicator stays small; by spread, a column with a long tail stays visible.
    for scale in (np.ones(values.shape[1]), np.ptp(known, axis=0), known.std(axis=0)):
        scale = np.where(scale > 0, scale, scale.max() or 1)
        if not any((scale / other).max() < 1.5 * (scale / other).min() for other in tried):
            tried.append(scale)
            yield centred / scale, svm
    n_trees = label.n_classes if label.n_classes > 2 else 1
    if values.shape[1] * n_trees <= _MOST_BOOSTED:
        boosted = (
            HistGradientBoostingRegressor if label.continuous else HistGradientBoostingClassifier
        )
        yield centred, boosted(max_iter=60, max_leaf_nodes=12, early_stopping=False)
    # Shrinking the columns strengthens the penalty, which noisy labels need.
    yield centred / (5 * scale), Ridge() if label.continuous else LogisticRegression(max_iter=200)


def _usual_scores(
    model: BaseEstimator, X: Data, truth: Label, classes: pd.Index
) -> dict[str, float]:
    """Accuracy, balanced accuracy and ROC AUC; or R squared. ``classes`` decodes the model's."""
    truth = Label(
        truth.name, truth.values, truth.classes, truth.weights if truth.row_weights.any() else None
    )
    guess = np.ravel(model.predict(X))
    if truth.continuous:
        return {R_SQUARED.name: R_SQUARED.estimate(truth, guess).value}
    guessed = classes.get_indexer(guess)[:, None] == np.arange(truth.n_classes)
    hits = guessed[np.arange(len(guess)), truth.values]
    scores = {"accuracy": float(np.average(hits, weights=truth.row_weights))}
    if len(np.unique(truth.values)) < 2:
        return scores
    scores[BALANCED_ACCURACY.name] = BALANCED_ACCURACY.estimate(truth, guessed).value
    method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    if method is not None:
        own = method(X)
        output = np.zeros(guessed.shape)
        output[:, classes.get_indexer(model.classes_)] = np.c_[-own, own] if own.ndim == 1 else own
        scores[ROC_AUC.name] = ROC_AUC.estimate(truth, output).value
    return scores
