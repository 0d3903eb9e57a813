"""The supervised attack of the DisP paper."""

import copy
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.neural_network import MLPClassifier, MLPRegressor

from privsub._input.parameters import check_count
from privsub._input.types import Array, Seed
from privsub._persistence.versions import public
from privsub.attacks._base import AttackClassifier, BaseAttack

_PATIENCE = 6
_LEAST_STEPS = 15
# A gain below this is no reason to train on.
_TRIFLE = 1e-3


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

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        check_count("max_epochs", self.max_epochs)
        rng = np.random.default_rng(seed)
        X = X.astype(np.float32)
        y = y.astype(np.float32) if self._continuous else y
        train, check = self._folds(y, 7, seed, len(y))[0]
        batch_size = int(np.clip(len(train) // _LEAST_STEPS, 32, 200))
        self._network_ = (MLPRegressor if self._continuous else MLPClassifier)(
            hidden_layer_sizes=self.hidden_layer_sizes,
            batch_size=batch_size,
            learning_rate_init=2e-3,
            shuffle=False,
            random_state=seed,
        )
        chances = self._balanced(y[train], weights[train]) / len(train)
        best, lowest_loss, waited = -np.inf, np.inf, 0
        for epoch in range(1, self.max_epochs + 1):
            rows = rng.choice(train, max(len(train), _LEAST_STEPS * batch_size), p=chances)
            self._run_epoch(X[rows], y[rows])
            output = self._score_rows(X[check])
            merit = self._merit(y[check], weights[check], output)
            loss = self._loss(y[check], weights[check], output)
            gained = merit > best + _TRIFLE or loss < lowest_loss - _TRIFLE
            waited = 0 if gained else waited + 1
            lowest_loss = min(loss, lowest_loss)
            if merit >= best:
                best = merit
                kept = copy.deepcopy((self._network_.coefs_, self._network_.intercepts_))
            if waited == _PATIENCE or (merit == 1 and waited + epoch >= _PATIENCE):
                break
        self.n_epochs_ = epoch
        self._network_.coefs_, self._network_.intercepts_ = kept

    def _run_epoch(self, X: Array, y: Array) -> None:
        classes = {} if self._continuous else {"classes": np.arange(len(self.classes_))}
        with warnings.catch_warnings():
            # scikit-learn turns Ctrl-C into this warning and carries on.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                self._network_.partial_fit(X, y, **classes)
            except UserWarning as warning:
                if "interrupted" in str(warning):
                    raise KeyboardInterrupt from None
                raise
        # The weights of dead units decay to denormal numbers, which slow every product many times.
        for weights in self._network_.coefs_:
            weights[np.abs(weights) < 1e-12] = 0

    def _loss(self, y: Array, weights: Array, output: Array) -> float:
        """The log loss, which often still falls while accuracy stands still."""
        if self._continuous:
            return np.inf
        right = output[np.arange(len(y)), y]
        return float(np.average(-np.log(right + 1e-9), weights=self._balanced(y, weights)))

    def _score_rows(self, X: Array) -> Array:
        X = X.astype(np.float32, copy=False)
        if self._continuous:
            return self._network_.predict(X).astype(float)
        output = self._network_.predict_proba(X).astype(float)
        return output / output.sum(axis=1, keepdims=True)


@public("privsub.attacks")
class MLPAttack(AttackClassifier, _MLP):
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
