"""The desensitizer that proves a bound on its own leakage."""

import warnings
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._input.containers import (
    column_names,
    header,
    is_single_precision,
    kind_of,
    take_rows,
    to_numeric_array,
)
from privsub._input.label import Label, intersect
from privsub._input.labels import read_groups, read_private, read_utility, require_y
from privsub._input.matrix import as_matrix
from privsub._input.parameters import check_confidence, check_count, check_number
from privsub._input.sampling import split_rows
from privsub._input.types import Array, Column, Data, LabelKinds, Seed
from privsub._state.fitting import fresh_fit, numbered_names
from privsub._state.naming import public
from privsub.base import BaseDesensitizer
from privsub.desensitizers._certified.cells import Cells, assign_cells, make_cells
from privsub.desensitizers._certified.readout import fit_readout, read_out
from privsub.desensitizers._certified.shortfall import explain_shortfall
from privsub.desensitizers._utility import UtilityDesensitizer
from privsub.evaluation._certificate import bound_leakage, certifiable
from privsub.evaluation._release import fit_clone, nested_parts, released_steps, run_steps

_CELLS_FOR_A_QUANTITY = 8
_MOST_CELL_ROWS = 20_000


@public("privsub")
class CertifiedDesensitizer(BaseDesensitizer):
    """Round a desensitizer's output to a few cells, and bound their leakage against every attacker.

    Some rows are held out, and play no part in fitting the desensitizer or placing the cells.
    The certificate comes from them, so it speaks for data like those rows, and for an attacker
    who sees one row at a time. ``transform`` gives the mean output of a row's cell.

    Parameters
    ----------
    desensitizer : estimator, optional
        Any desensitizer, or a Pipeline that holds one; :class:`UtilityDesensitizer` by default.
        If it has ``predict``, the cells follow its predictions.
    n_cells : int, optional
        The most cells to use. By default, one for each utility class, or 8 for a continuous
        ``y``. Further cells grade how sure the prediction is.
    confidence : float, default=0.95
    max_leakage : float, optional
        Use the finest cells whose bound stays under this value, or raise. The choice is among
        1, 2, 4 and 8 cells for each class, up to ``n_cells``, and the bound allows for it.
    random_state : int, RandomState or None, default=None
    holdout : float, default=0.3
        The share of the rows that is kept for the certificate.

    Attributes
    ----------
    certificate_ : Certificate
    desensitizer_ : estimator
    cell_centers_ : ndarray of shape (n_cells, n_outputs)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import CertifiedDesensitizer
    >>> X, digit = load_digits(return_X_y=True)
    >>> hide = CertifiedDesensitizer(random_state=0)
    >>> hide = hide.fit(X, digit // 2, sensitive_features=digit % 2)
    >>> len(hide.cell_centers_), hide.certificate_.bound < 0.62
    (5, True)
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "groups": True}

    def __init__(
        self,
        desensitizer: BaseEstimator | None = None,
        *,
        n_cells: int | None = None,
        confidence: float = 0.95,
        max_leakage: float | None = None,
        random_state: Seed = None,
        holdout: float = 0.3,
    ) -> None:
        self.desensitizer = desensitizer
        self.n_cells = n_cells
        self.confidence = confidence
        self.max_leakage = max_leakage
        self.random_state = random_state
        self.holdout = holdout

    def fit(
        self, X: Data, y: Column, *, sensitive_features: Column = None, groups: Column = None
    ) -> Self:
        """Fit, place the cells and certify them.

        Pass ``groups`` if rows share a person or a recording: without it the bound is too low.
        """
        with fresh_fit(self):
            self._check_parameters()
            X = self._checked(X, reset=True)
            utility = self._read_utility(y, X)
            private = read_private(
                sensitive_features, X, sensitive_type=self._inherited("sensitive_type")
            )
            group_codes = read_groups(groups, X)
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            rng = np.random.default_rng(seed)
            own, held = self._hold_out(private, group_codes, rng)
            default = UtilityDesensitizer(margin=None if self._graded else "auto")
            self.desensitizer_ = fit_clone(
                default if self.desensitizer is None else self.desensitizer,
                take_rows(X, own),
                take_rows(y, own),
                seed,
                sensitive_features=take_rows(sensitive_features, own),
                groups=take_rows(groups, own),
            )
            own = np.sort(rng.permutation(own)[:_MOST_CELL_ROWS])
            sample = take_rows(X, own)
            Z = self._output(sample)
            predicts = hasattr(self.desensitizer_, "predict") and np.ndim(y) == 1
            self._readout_ = None if predicts else fit_readout(Z, utility.take(own), seed)
            self._classes_ = utility.classes
            seen, unseen = self._predictions(sample, Z), self._predictions(take_rows(X, held))
            counts = self._cell_counts(utility)
            options = [make_cells(*seen, utility.n_classes or 1, count) for count in counts]
            self._choose(
                options, unseen, [x.take(held) for x in private], take_rows(group_codes, held)
            )
            cells = assign_cells(self._cells_, *seen)
            members = sparse.csr_array(
                (1 / np.bincount(cells)[cells], (cells, np.arange(len(cells))))
            )
            self.cell_centers_ = members @ Z
        return self

    def apply(self, X: Data) -> Array:
        """The number of each row's cell."""
        check_is_fitted(self)
        return assign_cells(self._cells_, *self._predictions(self._checked(X, reset=False)))

    def transform(self, X: Data) -> Array:
        """The centre of each row's cell. No label is needed."""
        cells = self.apply(X)
        return self.cell_centers_.astype(np.float32 if is_single_precision(X) else float)[cells]

    def recertify(self, X: Data, *, sensitive_features: Column, groups: Column = None) -> Self:
        """Replace ``certificate_`` by one from other rows, which must not have been in the fit.

        A certificate speaks only for data like its rows, so certify again where the data met in
        use differs from the training data. The cells stay as they are.
        """
        private = read_private(
            sensitive_features, X, sensitive_type=self._inherited("sensitive_type")
        )
        found = bound_leakage(self.apply(X), private, read_groups(groups, X), self.confidence)
        self.certificate_ = found
        if self.max_leakage is not None and found.bound > self.max_leakage:
            warnings.warn(
                f"The new bound is {found.bound:.3f}, above max_leakage={self.max_leakage}.",
                UserWarning,
                stacklevel=2,
            )
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Number the output columns."""
        check_is_fitted(self)
        return numbered_names(self, self.cell_centers_.shape[1], input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self.desensitizer
        tags.input_tags.sparse = (
            not hasattr(inner, "__sklearn_tags__") or get_tags(inner).input_tags.sparse
        )
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _graded(self) -> bool:
        """Whether a class may get several cells, which takes scores that are not snapped."""
        return self.n_cells is not None or self.max_leakage is not None

    def _check_parameters(self) -> None:
        check_count("n_cells", self.n_cells, also=[None])
        check_confidence(self.confidence)
        check_number("holdout", self.holdout, 0.01, 0.99)
        check_number("max_leakage", self.max_leakage, 0, 1, also=[None])

    def _checked(self, X: Data, *, reset: bool) -> Data:
        """Frames, images and text are for the wrapped estimator to judge."""
        if self.desensitizer is None and column_names(X) is None and kind_of(X) != "dask":
            X = check_array(to_numeric_array(X), accept_sparse="csr", estimator=self)
        validate_data(self, header(X), reset=reset, skip_check_array=True)
        return X

    def _inherited(self, parameter: str) -> LabelKinds:
        """Read the labels as the wrapped desensitizer does."""
        values = (getattr(part, parameter, None) for part in nested_parts(self.desensitizer))
        return next((value for value in values if value is not None), "auto")

    def _read_utility(self, y: Column, X: Data) -> Label:
        require_y(self, y)
        labels = read_utility(y, X, self._inherited("utility_type"))
        if len(labels) > 1 and any(label.continuous for label in labels):
            raise ValueError(
                "y may have several columns only if all are classes. Cut the continuous ones into "
                "bands, for instance with pandas.qcut."
            )
        return intersect(labels)

    def _hold_out(
        self, private: list[Label], groups: Array | None, rng: np.random.Generator
    ) -> list[Array]:
        # Stratifying by y as well would make the held-out rows depend on each other.
        finest = certifiable(private)[-1]
        own, held = split_rows(finest.values, (1 - self.holdout, self.holdout), rng, groups)
        missing = np.delete(np.asarray(finest.classes), np.unique(finest.values[held])).tolist()
        if missing:
            unit = "rows" if groups is None else "groups"
            raise ValueError(
                f"{len(missing)} class(es) of {finest.name}, such as {missing[:3]}, have too few "
                f"{unit} to hold any out, so no bound can cover them. Each class needs two "
                f"{unit}: add data or merge classes."
            )
        return [own, held]

    def _output(self, X: Data) -> Array:
        Z = run_steps(released_steps(self.desensitizer_, guess=True), X)
        return as_matrix(check_array(Z, allow_nd=True, input_name="the desensitizer's output"))

    def _predictions(self, X: Data, Z: Array | None = None) -> tuple[Array, Array]:
        """Each row's predicted class, and a score that orders the rows of a class."""
        if self._readout_ is not None:
            return read_out(self._readout_, self._output(X) if Z is None else Z)
        model = self.desensitizer_
        guess = np.asarray(model.predict(X))
        if self._classes_ is None:
            return np.zeros(len(guess), dtype=np.intp), guess.astype(float)
        kinds = pd.Index(self._classes_).get_indexer(guess)
        if (kinds < 0).any():
            raise ValueError(
                "The desensitizer predicts values that are not in y; pass it without its model."
            )
        if self._graded and hasattr(model, "predict_proba"):
            return kinds, np.max(model.predict_proba(X), axis=1)
        return kinds, np.zeros(len(kinds))

    def _cell_counts(self, utility: Label) -> list[int]:
        if self.max_leakage is None:
            return [self.n_cells or utility.n_classes or _CELLS_FOR_A_QUANTITY]
        least = utility.n_classes or 2
        most = self.n_cells or 8 * least
        return [least * step for step in (1, 2, 4, 8) if least * step < most] + [most]

    def _choose(
        self,
        options: list[Cells],
        unseen: tuple[Array, Array],
        private: list[Label],
        groups: Array | None,
    ) -> None:
        for cells in reversed(options):
            numbers = assign_cells(cells, *unseen)
            found = bound_leakage(numbers, private, groups, self.confidence, len(options))
            if self.max_leakage is None or found.bound <= self.max_leakage:
                self._cells_, self.certificate_ = cells, found
                return
        label = next(x for x in certifiable(private) if x.name == found.label)
        raise ValueError(
            explain_shortfall(found, numbers, label, self.max_leakage or 0.0, self.holdout)
        )

    def _drop_class_statistics(self) -> None:
        for part in nested_parts(self.desensitizer_):
            if isinstance(part, BaseDesensitizer) and any(
                name.endswith("_") for name in vars(part)
            ):
                part._drop_class_statistics()
