"""The desensitizer for tasks that are not yet known."""

from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from privsub._input.labels import read_private
from privsub._input.parameters import check_count, check_flag, check_number
from privsub._input.tables import open_table, table_tags
from privsub._input.types import Array, Column, Data, LabelKinds, Seed
from privsub._linalg.encoder import encode
from privsub._state.fitting import fresh_fit, numbered_names
from privsub._state.naming import public
from privsub._system.optional import require
from privsub.base import BaseDesensitizer
from privsub.desensitizers._general.fitting import Settings, fit_encoder
from privsub.desensitizers._general.private import private_column, warn_of_small_classes
from privsub.desensitizers._general.sample import draw_sample


@public("privsub")
class GeneralDesensitizer(BaseDesensitizer):
    """Hide the private label from non-linear attackers, in features for tasks not yet known.

    A small network learns a code that keeps the structure which all private classes share, and
    that is distributed alike in each of them. The code is then moved onto prototypes, which
    discards the detail that was too fine to match. It never reads ``y``; if you know the task,
    :class:`UtilityDesensitizer` keeps more and leaks less.

    Columns may be in any units. Fitting needs the ``torch`` extra, and trains on at most 20,000
    rows, drawn from all of them. A fitted model needs no torch.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of output columns. ``"auto"`` is from 8 to 12, by the number of rows, and at
        most half the rank of ``X``. As ``strength`` falls from 1 to 0 it grows fourfold. More
        than 32 asks for an embedding: its columns have equal variance, and no prototypes.
    strength : float, default=1.0
        Trades utility for privacy. At 0 the output is principal components of the standardised
        columns, and by about 8 little is left of either.
    random_state : int, RandomState or None, default=None
    n_prototypes : int, "auto" or None, default="auto"
        The most prototypes to use; fewer are more private, and None releases the network's own
        code. ``"auto"`` is from 8 to 512, by the rows in a private class, and falls as
        ``strength`` passes 1.
    n_steps : int, default=1000
        The number of training batches.
    sensitive_type : {"auto", "categorical", "continuous"} or list, default="auto"
        How to read each private column. ``"auto"`` reads floats as continuous unless they are
        all whole numbers.
    device : str, default="auto"
        Where to train: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. ``"auto"`` takes a GPU if there
        is one.
    progress : bool, optional
        Show a progress bar. By default it shows in terminals and notebooks.

    Attributes
    ----------
    n_components_ : int
        The number of output columns.
    n_prototypes_ : int
        The number of prototypes, or 0 for none.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import GeneralDesensitizer
    >>> X, digit = load_digits(return_X_y=True)
    >>> hide = GeneralDesensitizer(n_steps=50, random_state=0)
    >>> hide.fit(X[:500], sensitive_features=digit[:500] % 2).transform(X).shape
    (1797, 9)
    """

    def __init__(
        self,
        *,
        n_components: int | Literal["auto"] = "auto",
        strength: float = 1.0,
        random_state: Seed = None,
        n_prototypes: int | Literal["auto"] | None = "auto",
        n_steps: int = 1000,
        sensitive_type: LabelKinds = "auto",
        device: str = "auto",
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.strength = strength
        self.random_state = random_state
        self.n_prototypes = n_prototypes
        self.n_steps = n_steps
        self.sensitive_type = sensitive_type
        self.device = device
        self.progress = progress

    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Learn to hide each column of ``sensitive_features``. ``y`` is ignored."""
        with fresh_fit(self):
            settings = self._settings()
            table = open_table(self, X, reset=True)
            labels = read_private(
                sensitive_features,
                table.keys(),
                sensitive_type=self.sensitive_type,
                sample_weight=sample_weight,
            )
            if settings.strength > 0:
                require("torch", extra="torch")
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            sample = draw_sample(table, labels, rng)
            columns = [private_column(label) for label in sample.labels]
            self._encoder_ = fit_encoder(sample, columns, settings, rng)
            prototypes = self._encoder_["prototypes"]
            self.n_components_ = len(self._encoder_["mean"])
            self.n_prototypes_ = 0 if prototypes is None else len(prototypes["points"])
        for column in columns:
            warn_of_small_classes(column)
        return self

    def transform(self, X: Data) -> Data:
        """Desensitize rows. No label is needed."""
        check_is_fitted(self)
        function = partial(encode, encoder=self._encoder_)
        return open_table(self, X, reset=False).map(function, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Number the output columns."""
        check_is_fitted(self)
        return numbered_names(self, self.n_components_, input_features)

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())

    def _settings(self) -> Settings:
        check_count("n_components", self.n_components, also=["auto"])
        check_number("strength", self.strength, 0, 1000)
        check_count("n_prototypes", self.n_prototypes, 2, also=["auto", None])
        check_count("n_steps", self.n_steps)
        check_flag("progress", self.progress, also=[None])
        return Settings(
            n_components=self.n_components,
            strength=float(self.strength),
            n_prototypes=self.n_prototypes,
            n_steps=self.n_steps,
            device=self.device,
            progress=self.progress,
        )
