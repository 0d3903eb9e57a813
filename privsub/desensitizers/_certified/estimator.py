"""The desensitizer that proves a bound on its own leakage."""

import warnings
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_array, check_random_state, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._compose.routing import fit_clone, nested_parts
from privsub._compose.steps import released_steps
from privsub._input.containers import (
    column_names,
    count_rows,
    header,
    in_memory,
    is_single_precision,
    kind_of,
    take_rows,
    to_numeric_array,
)
from privsub._input.features.reduction import averaged_down
from privsub._input.label import Label, intersect
from privsub._input.labels import read_groups, read_private, read_utility, require_y
from privsub._input.parameters import check_confidence, check_count, check_number
from privsub._input.sampling import split_rows
from privsub._input.text_columns import naming_text_columns
from privsub._input.types import Array, Column, Data, Index, LabelKinds, Seed
from privsub._state.fitting import fresh_fit, numbered_names
from privsub._state.naming import public
from privsub.base import BaseDesensitizer
from privsub.desensitizers._certified.cells import Cells, assign_cells, make_cells
from privsub.desensitizers._certified.readout import Readout, fit_clusters, fit_readout, read_out
from privsub.desensitizers._certified.requests import InnerRequests, for_rows
from privsub.desensitizers._certified.shortfall import explain_shortfall
from privsub.desensitizers._utility import UtilityDesensitizer
from privsub.evaluation._certify import bound_leakage, certifiable, check_has_classes

_CELLS_FOR_A_QUANTITY = 8
_CELLS_WITHOUT_Y = 16
_MOST_CELL_ROWS = 20_000


class _Option(NamedTuple):
    """One way to make the cells, and the cell that it gives each held-out row."""

    readout: Readout | None
    cells: Cells
    held_out: Index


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
        If it has ``predict``, the cells follow its predictions. With ``y=None`` they are k-means
        clusters of its output.
    n_cells : int, optional
        The most cells to use. By default, one for each utility class, 8 for a continuous
        ``y``, and 16 without ``y``. Further cells grade how sure the prediction is.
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
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
        sample_weight: Column = None,
        **params: Column,
    ) -> Self:
        """Fit, place the cells and certify them.

        Pass ``groups`` if rows share a person or a recording: without it the bound is too low.
        ``params`` is whatever else the wrapped steps have requested, by metadata routing.
        """
        with fresh_fit(self):
            self._check_parameters()
            requests = InnerRequests(self.desensitizer)
            requests.check(params)
            if sensitive_features is None:
                sensitive_features = requests.aliased("sensitive_features", params)
            metadata = {
                "sensitive_features": sensitive_features,
                "groups": groups,
                "sample_weight": sample_weight,
                **params,
            }
            for_inner_steps = requests.weights_are_not_for(self)
            if sample_weight is None:
                sample_weight = requests.aliased("sample_weight", params)
            X = self._checked(X, reset=True)
            utility = self._read_utility(y, X)
            private = self._read_private(
                sensitive_features, X, None if for_inner_steps else sample_weight
            )
            group_codes = read_groups(groups, X)
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            rng = np.random.default_rng(seed)
            own, held = self._hold_out(private, group_codes, rng)
            self.desensitizer_ = fit_clone(
                self._template(),
                take_rows(X, own),
                take_rows(y, own),
                seed,
                {name: for_rows(value, own, count_rows(X)) for name, value in metadata.items()},
                only_on_request=["sample_weight"] if for_inner_steps else [],
            )
            own = np.sort(rng.permutation(own[private[0].row_weights[own] > 0])[:_MOST_CELL_ROWS])
            weights = private[0].take(own).weights
            sample = take_rows(X, own)
            Z = self._output(sample)
            self._classes_ = None if utility is None else utility.classes
            if utility is None:
                options = self._cluster_options(Z, weights, take_rows(X, held), seed)
            else:
                utility = replace(utility.take(own), weights=weights)
                predicts = hasattr(self.desensitizer_, "predict") and len(np.shape(y)) == 1
                readout = None if predicts else fit_readout(Z, utility, seed)
                options = self._class_options(readout, utility, sample, Z, take_rows(X, held))
            self._choose(
                options, certifiable(private, group_codes, held), take_rows(group_codes, held)
            )
            cells = assign_cells(self._cells_, *self._predictions(self._readout_, sample, Z))
            self.cell_centers_ = _means(Z, cells, private[0].row_weights[own])
        self._warn_of_missing_cells()
        return self

    def apply(self, X: Data) -> Array:
        """The number of each row's cell."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return assign_cells(self._cells_, *self._predictions(self._readout_, X))

    def transform(self, X: Data) -> Array:
        """The centre of each row's cell. No label is needed."""
        cells = self.apply(X)
        return self.cell_centers_.astype(np.float32 if is_single_precision(X) else float)[cells]

    def recertify(
        self,
        X: Data,
        *,
        sensitive_features: Column,
        groups: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Replace ``certificate_`` by one from other rows, which must not have been in the fit.

        A certificate speaks only for data like its rows, so certify again where the data met in
        use differs from the training data. The cells stay as they are.
        """
        private = self._read_private(sensitive_features, X, sample_weight)
        codes = read_groups(groups, X)
        found = bound_leakage(self.apply(X), certifiable(private, codes), codes, self.confidence)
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

    def get_metadata_routing(self) -> MetadataRequest:
        """Request the labels, and whatever the wrapped steps have asked for."""
        return InnerRequests(self.desensitizer).added_to(super().get_metadata_routing())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self.desensitizer
        tags.input_tags.sparse = (
            not hasattr(inner, "__sklearn_tags__") or get_tags(inner).input_tags.sparse
        )
        tags.target_tags.required = inner is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _graded(self) -> bool:
        """Whether a class may get several cells, which takes scores that are not snapped."""
        return self.n_cells is not None or self.max_leakage is not None

    def _template(self) -> BaseEstimator:
        """The desensitizer to fit. Cells that grade a class need an output that is not snapped."""
        if self.desensitizer is None:
            return UtilityDesensitizer(margin=None if self._graded else "auto")
        if not self._graded or not hasattr(self.desensitizer, "get_params"):
            return self.desensitizer
        template = clone(self.desensitizer)
        for part in nested_parts(template):
            if isinstance(part, UtilityDesensitizer) and part.margin == "auto":
                part.set_params(margin=None)
        return template

    def _check_parameters(self) -> None:
        check_count("n_cells", self.n_cells, also=[None])
        check_confidence(self.confidence)
        check_number("holdout", self.holdout, 0.01, 0.99)
        check_number("max_leakage", self.max_leakage, 0, 1, also=[None])

    def _checked(self, X: Data, *, reset: bool) -> Data:
        """Frames, images and text are for the wrapped estimator to judge."""
        if self.desensitizer is None and column_names(X) is None and kind_of(X) != "dask":
            with naming_text_columns(X):
                X = check_array(to_numeric_array(X), accept_sparse="csr", estimator=self)
        validate_data(self, header(X), reset=reset, skip_check_array=True)
        return X

    def _inherited(self, parameter: str) -> LabelKinds:
        """Read the labels as the wrapped desensitizer does."""
        values = (getattr(part, parameter, None) for part in nested_parts(self.desensitizer))
        return next((value for value in values if value is not None), "auto")

    def _read_private(self, sensitive_features: Column, X: Data, weights: Column) -> list[Label]:
        kinds = self._inherited("sensitive_type")
        return read_private(sensitive_features, X, sensitive_type=kinds, sample_weight=weights)

    def _read_utility(self, y: Column, X: Data) -> Label | None:
        if y is None and self.desensitizer is not None:
            return None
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
        check_has_classes(private)
        own, held = split_rows(
            intersect(private).values + 1, (1 - self.holdout, self.holdout), rng, groups
        )
        for label in private:
            found = np.unique(label.values[held[label.usable[held]]])
            if missing := np.delete(np.asarray(label.classes), found).tolist():
                unit = "rows" if groups is None else "groups"
                raise ValueError(
                    f"{len(missing)} class(es) of {label.name}, such as {missing[:3]}, have too "
                    "few "
                    f"{unit} to hold any out, so no bound can cover them. Each class needs two "
                    f"{unit}: add data or merge classes."
                )
        return [own, held]

    def _output(self, X: Data) -> Array:
        Z = to_numeric_array(in_memory(released_steps(self.desensitizer_, guess=True).transform(X)))
        Z = check_array(Z, dtype=float, allow_nd=True, input_name="the desensitizer's output")
        return averaged_down(Z) if Z.ndim > 2 else Z

    def _predictions(
        self, readout: Readout | None, X: Data, Z: Array | None = None
    ) -> tuple[Array, Array]:
        """Each row's predicted class, and a score that orders the rows of a class."""
        if readout is not None:
            return read_out(readout, self._output(X) if Z is None else Z)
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

    def _cell_counts(self, least: int, default: int) -> list[int]:
        if self.max_leakage is None:
            return [self.n_cells or default]
        most = self.n_cells or 8 * least
        return [least * step for step in (1, 2, 4, 8) if least * step < most] + [most]

    def _class_options(
        self, readout: Readout | None, utility: Label, sample: Data, Z: Array, held: Data
    ) -> list[_Option]:
        seen = self._predictions(readout, sample, Z)
        unseen = self._predictions(readout, held)
        counts = self._cell_counts(
            utility.n_classes or 2, utility.n_classes or _CELLS_FOR_A_QUANTITY
        )
        options = [make_cells(*seen, utility.n_classes or 1, count) for count in counts]
        return [_Option(readout, cells, assign_cells(cells, *unseen)) for cells in options]

    def _cluster_options(
        self, Z: Array, weights: Array | None, held: Data, seed: int
    ) -> list[_Option]:
        unseen = self._output(held)
        options = []
        for count in self._cell_counts(_CELLS_WITHOUT_Y // 4, _CELLS_WITHOUT_Y):
            readout = fit_clusters(Z, weights, count, seed)
            cells = make_cells(*read_out(readout, Z), count, count)
            options.append(_Option(readout, cells, assign_cells(cells, *read_out(readout, unseen))))
        return options

    def _choose(self, options: list[_Option], private: list[Label], groups: Array | None) -> None:
        for readout, cells, numbers in reversed(options):
            found = bound_leakage(numbers, private, groups, self.confidence, len(options))
            if self.max_leakage is None or found.bound <= self.max_leakage:
                self._readout_ = readout
                self._cells_ = cells
                self.certificate_ = found
                return
        label = next(x for x in private if x.name == found.label)
        raise ValueError(
            explain_shortfall(found, numbers, label, self.max_leakage or 0.0, self.holdout)
        )

    def _warn_of_missing_cells(self) -> None:
        if self.max_leakage is None and len(self.cell_centers_) < (self.n_cells or 0):
            warnings.warn(
                f"n_cells={self.n_cells} gave only {len(self.cell_centers_)} cell(s): the wrapped "
                "output has too few distinct values, or some utility class is never predicted. For "
                "more, wrap one whose output is graded, such as UtilityDesensitizer(margin=None).",
                UserWarning,
                stacklevel=3,
            )

    def _drop_class_statistics(self) -> None:
        for part in nested_parts(self.desensitizer_):
            is_fitted = any(name.endswith("_") for name in vars(part))
            if is_fitted and isinstance(part, BaseDesensitizer):
                part._drop_class_statistics()


def _means(Z: Array, cells: Index, weights: Array) -> Array:
    """The mean output of each cell."""
    shares = weights / np.bincount(cells, weights)[cells]
    return sparse.csr_array((shares, (cells, np.arange(len(cells))))) @ Z
