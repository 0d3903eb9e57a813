"""The one list of attacks, and the way from a user's ``attack`` argument to a trained model.

Each named attack is a classifier for classes and a regressor for a quantity. All are trained with
the classes weighted equally, since leakage is a balanced accuracy: an attacker who always names the
commonest class has learnt nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from privsub._input.containers import count_rows, take_rows
from privsub._input.label import Label
from privsub._input.types import Array, Data, Index
from privsub._persistence.fitting import seeded_clone
from privsub._utils.statistics import (
    shares_of_class,
)
from privsub.attacks import _dbscan, _kernel, _mlp, _standard, _svm
from privsub.attacks._base import BaseAttack, Tuning

AttackName = Literal["kernel", "linear", "svm", "mlp", "dbscan", "knn", "trees"]
OneAttack: TypeAlias = AttackName | Literal["auto"] | BaseEstimator
Attacks: TypeAlias = OneAttack | Sequence[OneAttack]
ALL_ATTACKS: tuple[AttackName, ...] = get_args(AttackName)


class _Family(NamedTuple):
    classifier: type[BaseAttack]
    regressor: type[BaseAttack]
    scales: bool  # whether its time and memory grow no faster than its rows
    variants: Sequence[tuple[object, ...]] = ((),)  # the arguments of each estimator that is tried


_REGISTRY: dict[AttackName, _Family] = {
    "kernel": _Family(_kernel.KernelAttack, _kernel.KernelRegression, True, [(False,), (True,)]),
    "linear": _Family(_standard.LinearAttack, _standard.LinearRegression, True),
    "svm": _Family(_svm.SVMAttack, _svm.SVMRegression, False),
    "mlp": _Family(_mlp.MLPAttack, _mlp.MLPRegression, True, [((300,),), ((600, 300),)]),
    "dbscan": _Family(_dbscan.DBSCANAttack, _dbscan.DBSCANRegression, False),
    "knn": _Family(_standard.NeighboursAttack, _standard.NeighboursRegression, False),
    "trees": _Family(_standard.TreesAttack, _standard.TreesRegression, True),
}
_UNREDUCED = _Family(_standard.UnreducedAttack, _standard.UnreducedRegression, True)
_SCOUT = _Family(_standard.ScoutAttack, _standard.ScoutRegression, True)


@dataclass(frozen=True, eq=False)
class Attacker:
    """One estimator of a named attack, or the user's own."""

    name: str
    estimator: BaseEstimator

    @property
    def scales(self) -> bool:
        """Whether it may be given any number of rows. The user's own is assumed not to."""
        return self._family is not None and self._family.scales

    @property
    def ignores_scale(self) -> bool:
        """Whether centred and standardised columns are all the same to it."""
        return isinstance(self.estimator, _standard.TreesAttack)

    @property
    def picks_columns(self) -> bool:
        """Whether it looks for a few telling columns, which a rotation would spread over all."""
        return self.ignores_scale or (self.is_closed_form and self.estimator.focus)

    @property
    def ignores_rotation(self) -> bool:
        """Whether it sees no more than the distances between rows."""
        return self._family is not None and not self.picks_columns

    @property
    def is_closed_form(self) -> bool:
        """Whether it is the kernel attack, which is cheap to tune and can leave rows out."""
        return isinstance(self.estimator, _kernel.KernelAttack)

    @property
    def is_own(self) -> bool:
        """Whether the user gave an estimator, of which nothing may be assumed."""
        return self.name not in _REGISTRY

    @property
    def is_slow(self) -> bool:
        """Whether one trial costs more than all those of the kernel attack."""
        return self.name in ("svm", "mlp", "dbscan")

    @property
    def is_larger_network(self) -> bool:
        """Whether it is the second of the two networks that go by the name of one attack."""
        return self.name == "mlp" and len(self.estimator.hidden_layer_sizes) > 1

    def suits(self, label: Label) -> bool:
        """Whether it can predict this kind of label."""
        wrong_kind = is_classifier if label.continuous else is_regressor
        return self._family is not None or not wrong_kind(self.estimator)

    def train(
        self,
        X: Data,
        label: Label,
        seed: int,
        tuning: Tuning | None = None,
        groups: Index | None = None,
    ) -> "Trained":
        """A fresh, seeded and class-balanced copy of the estimator, fitted to the rows."""
        if not self.suits(label):
            raise ValueError(
                f"attack {self.name} cannot predict a "
                f"{'continuous' if label.continuous else 'categorical'} private label. Pass an "
                f"attack by name, a {'regressor' if label.continuous else 'classifier'}, or "
                "sensitive_type."
            )
        model = seeded_clone(self.estimator, seed)
        if self._family is None:
            return Trained(_fit_balanced(model, X, label, seed), label.n_classes)
        if label.continuous:
            model = self._family.regressor(**model.get_params())
        model._train(X, label.values, label.weights, tuning, groups)
        return Trained(model, label.n_classes)

    @property
    def _family(self) -> _Family | None:
        families = (*_REGISTRY.values(), _UNREDUCED, _SCOUT)
        return next((one for one in families if type(self.estimator) is one.classifier), None)


@dataclass(frozen=True)
class Trained:
    """A fitted attacker. ``n_classes`` is 0 for a quantity."""

    model: BaseEstimator
    n_classes: int

    @property
    def tuning(self) -> Tuning | None:
        return getattr(self.model, "_tuning_", None)

    def output(self, X: Data) -> Array:
        """A score for every class of the label, even those never met; or the predicted quantity."""
        if not self.n_classes:
            return np.asarray(self.model.predict(X), dtype=float).reshape(count_rows(X))
        scores = np.zeros((count_rows(X), self.n_classes))
        if isinstance(self.model, BaseAttack):
            scores[:, self.model.classes_] = self.model._output(X)
            return scores
        if hasattr(self.model, "predict_proba") and hasattr(self.model, "classes_"):
            scores[:, self.model.classes_] = self.model.predict_proba(X)
        elif hasattr(self.model, "decision_function") and hasattr(self.model, "classes_"):
            margins = self.model.decision_function(X)
            margins = np.c_[-margins, margins] if margins.ndim == 1 else margins
            if margins.shape[1] == len(self.model.classes_):
                scores[:, self.model.classes_] = softmax(margins, axis=1)
        # A model's own guess counts, even where its scores would suggest another.
        guess = np.asarray(self.model.predict(X)).astype(np.intp).ravel()
        scores[np.arange(len(guess)), guess] = scores.max(axis=1) + 1e-9
        return scores / scores.sum(axis=1, keepdims=True)


def _fit_balanced(model: BaseEstimator, X: Data, label: Label, seed: int) -> BaseEstimator:
    """Fit the user's estimator so that each class counts equally, in whatever way it allows."""
    y, weights = label.values, label.row_weights
    parameters = model.get_params().items() if hasattr(model, "get_params") else ()
    balances_itself = any(key.endswith("class_weight") and value for key, value in parameters)
    if not (label.continuous or balances_itself):
        weights = shares_of_class(y, weights)
    if not np.ptp(weights):
        return model.fit(X, y)
    if has_fit_parameter(model, "sample_weight"):
        return model.fit(X, y, sample_weight=weights / weights.mean())
    # Otherwise rows are repeated: the lightest once, as far as four times the rows allow.
    copies = weights * min(1 / weights.min(), 4 / weights.mean())
    copies = np.floor(copies + np.random.default_rng(seed).random(len(y))).astype(np.intp)
    rows = np.repeat(np.arange(len(y)), np.maximum(copies, 1))
    return model.fit(take_rows(X, rows), y[rows])


def attackers(attack: Attacks) -> list[Attacker]:
    """Read a name, an estimator, or a list of them."""
    if isinstance(attack, list | tuple) and attack:
        return [attacker for one in attack for attacker in attackers(one)]
    if isinstance(attack, str) and attack == "auto":
        return attackers(["kernel", "trees"])
    for name, family in _REGISTRY.items():
        if isinstance(attack, str) and attack == name:
            return [Attacker(name, family.classifier(*options)) for options in family.variants]
    if hasattr(attack, "fit") and hasattr(attack, "predict") and not isinstance(attack, type):
        return [Attacker(type(attack).__name__, attack)]
    raise ValueError(
        f"attack must be 'auto', one of {ALL_ATTACKS}, an estimator instance, or a list of "
        f"them; got {attack!r}."
    )


def unreduced_attacker() -> Attacker:
    """The linear attack in the form that takes a sparse table, or every pixel of images."""
    return Attacker("linear", _UNREDUCED.classifier())


def without_slow(chosen: Sequence[Attacker]) -> list[Attacker]:
    """For a side question, on which the kernel attack can stand in for the slow ones."""
    has_kernel = any(attacker.is_closed_form for attacker in chosen)
    return [attacker for attacker in chosen if not (has_kernel and attacker.is_slow)]


def scout() -> Attacker:
    """A cheap stand-in for the tree attack."""
    return Attacker("trees", _SCOUT.classifier())


def left_out_output(
    X: Array, label: Label, groups: Index | None, n_last: int, tuning: Tuning | None
) -> Array:
    """The kernel attack's output for each of the last rows, if it learns from all other groups."""
    model = _kernel.KernelRegression() if label.continuous else _kernel.KernelAttack()
    rows, target = model._prepare(X, label.values)
    model._tuning_ = tuning
    output = model._unscaled(model._leave_out(rows, target, label.row_weights, groups, n_last))
    if label.continuous:
        return output
    scores = np.zeros((n_last, label.n_classes))
    scores[:, model.classes_] = output
    return scores
