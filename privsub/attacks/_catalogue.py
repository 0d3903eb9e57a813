"""From a user's ``attack`` argument to attackers that are ready to train."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from privsub._input.types import Array
from privsub._state.fitting import seeded_clone
from privsub.attacks import _standard
from privsub.attacks._base import BaseAttack
from privsub.attacks._dbscan import DBSCANAttack, DBSCANRegression
from privsub.attacks._mlp import MLPAttack, MLPRegression
from privsub.attacks._svm import SVMAttack, SVMRegression

_NAMED: dict[str, list[Any]] = {
    "linear": [_standard.LinearAttack()],
    "svm": [SVMAttack()],
    "mlp": [MLPAttack((300,)), MLPAttack((600, 300))],
    "dbscan": [DBSCANAttack()],
    "knn": [_standard.NeighboursAttack()],
    "trees": [_standard.TreesAttack()],
}
_REGRESSORS: dict[type, type] = {
    _standard.LinearAttack: _standard.LinearRegression,
    SVMAttack: SVMRegression,
    MLPAttack: MLPRegression,
    DBSCANAttack: DBSCANRegression,
    _standard.NeighboursAttack: _standard.NeighboursRegression,
    _standard.TreesAttack: _standard.TreesRegression,
}
ALL_ATTACKS = tuple(_NAMED)


@dataclass(frozen=True)
class Attacker:
    """One estimator of a named attack."""

    name: str
    estimator: BaseEstimator

    @property
    def ignores_scale(self) -> bool:
        """Whether centred and standardised columns are all the same to it."""
        return isinstance(self.estimator, _standard.TreesAttack)

    def train(self, X: Array, y: Array, *, continuous: bool, seed: int) -> Any:
        """A fresh, seeded and class-balanced copy of the estimator, fitted to the rows."""
        model = seeded_clone(self.estimator, seed)
        if continuous and type(model) in _REGRESSORS:
            model = _REGRESSORS[type(model)](**model.get_params())
        if is_classifier(model) if continuous else is_regressor(model):
            raise ValueError(
                f"attack {self.name} cannot predict a "
                f"{'continuous' if continuous else 'categorical'} private label. Pass an attack "
                f"by name, a {'regressor' if continuous else 'classifier'}, or sensitive_type."
            )
        parameters = model.get_params().items() if hasattr(model, "get_params") else ()
        weighted = any(key.endswith("class_weight") and value for key, value in parameters)
        if continuous or weighted or isinstance(model, BaseAttack):
            return model.fit(X, y)
        if has_fit_parameter(model, "sample_weight"):
            return model.fit(X, y, sample_weight=compute_sample_weight("balanced", y))
        members = [np.flatnonzero(y == code) for code in np.unique(y)]
        size = min(max(map(len, members)), 4 * len(y) // len(members))
        rows = np.concatenate([np.resize(own, max(size, len(own))) for own in members])
        return model.fit(X[rows], y[rows])


def attackers(attack: Any) -> list[Attacker]:
    """Read a name, an estimator, or a list of them."""
    if isinstance(attack, list | tuple) and attack:
        return [attacker for one in attack for attacker in attackers(one)]
    if isinstance(attack, str) and attack == "auto":
        return attackers(["svm", "trees"])
    if isinstance(attack, str) and attack in _NAMED:
        return [Attacker(attack, estimator) for estimator in _NAMED[attack]]
    if hasattr(attack, "fit") and hasattr(attack, "predict") and not isinstance(attack, type):
        return [Attacker(type(attack).__name__, attack)]
    raise ValueError(
        f"attack must be 'auto', one of {ALL_ATTACKS}, an estimator instance, or a list of "
        f"them; got {attack!r}."
    )
