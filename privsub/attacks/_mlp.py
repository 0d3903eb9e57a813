"""The supervised attack of the DisP paper."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.neural_network import MLPClassifier, MLPRegressor

from privsub._input.parameters import check_count
from privsub._input.types import Array, Seed
from privsub._state.naming import public
from privsub.attacks._base import BaseAttack

_PATIENCE = 6
_LEAST_STEPS = 15


class _MLP(BaseAttack):
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (300,),
        *,
        max_epochs: int = 50,
        random_state: Seed = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.max_epochs = max_epochs
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, seed: int) -> None:
        check_count("max_epochs", self.max_epochs)
        X, rng = X.astype(np.float32), np.random.default_rng(seed)
        y = y.astype(np.float32) if self._continuous else y
        train, check = self._folds(y, 7, seed, len(y))[0]
        batch_size = int(np.clip(len(train) // _LEAST_STEPS, 32, 200))
        network = (MLPRegressor if self._continuous else MLPClassifier)(
            hidden_layer_sizes=self.hidden_layer_sizes,
            batch_size=batch_size,
            learning_rate_init=2e-3,
            shuffle=False,
            random_state=seed,
        )
        classes = {} if self._continuous else {"classes": np.arange(len(self.classes_))}
        chances = self._weights(y[train]) / len(train)
        best, lowest_loss, waited = -np.inf, np.inf, 0
        for self.n_epochs_ in range(1, self.max_epochs + 1):  # noqa: B020
            rows = rng.choice(train, max(len(train), _LEAST_STEPS * batch_size), p=chances)
            with warnings.catch_warnings():
                # scikit-learn turns Ctrl-C into this warning and carries on.
                warnings.filterwarnings("error", "Training interrupted")
                try:
                    network.partial_fit(X[rows], y[rows], **classes)
                except UserWarning as warning:
                    if "interrupted" in str(warning):
                        raise KeyboardInterrupt from None
                    raise
            merit, loss = (
                self._merit(y[check], network.predict(X[check])),
                self._loss(network, X[check], y[check]),
            )
            waited = 0 if merit > best or loss < lowest_loss else waited + 1
            lowest_loss = min(loss, lowest_loss)
            if merit >= best:
                best, weights = merit, copy.deepcopy((network.coefs_, network.intercepts_))
            if waited == _PATIENCE or (merit == 1 and waited + self.n_epochs_ >= _PATIENCE):
                break
        network.coefs_, network.intercepts_ = weights
        self._network_ = network

    def _loss(self, network: Any, X: Array, y: Array) -> float:
        if self._continuous:
            return np.inf
        right = network.predict_proba(X)[np.arange(len(y)), y]
        return float(np.average(-np.log(right + 1e-9), weights=self._weights(y)))

    def _predict(self, X: Array) -> Array:
        return self._network_.predict(X.astype(np.float32))


@public("privsub.attacks")
class MLPAttack(ClassifierMixin, _MLP):
    """A multi-layer perceptron, trained by Adam on class-balanced batches.

    A seventh of the rows is held back to pick the best epoch, so that the attack does not fail
    merely by memorising its training rows.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(300,)
        The DisP paper uses ``(300,)`` and ``(600, 300)``.
    max_epochs : int, default=50
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    n_epochs_ : int
        The number of epochs run.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from privsub.attacks import MLPAttack
    >>> X, private = make_moons(600, noise=0.1, random_state=0)
    >>> MLPAttack(random_state=0).fit(X[:400], private[:400]).score(X[400:], private[400:]) > 0.9
    True
    """


class MLPRegression(RegressorMixin, _MLP):
    """The MLP attack on a continuous label."""
