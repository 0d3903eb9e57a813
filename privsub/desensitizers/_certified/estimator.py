"""The desensitizer that proves a bound on its own leakage.

It checks its arguments and keeps the result. ``fitting`` does the work. Everything that it releases
is looked up from a row's cell, so no output can say more than the cell that was certified.
"""

import warnings
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._compose.routing import fit_clone, nested_parts
from privsub._input import containers
from privsub._input.containers import count_rows, take_rows
from privsub._input.label import Label, intersect
from privsub._input.labels import read_groups, read_private, read_utility, require_y
from privsub._input.parameters import check_confidence, check_count, check_flag, check_number
from privsub._input.tables import read_numbers
from privsub._input.types import Array, Column, Data, Index, LabelKinds, Seed
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.versions import public
from privsub._utils.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._certified import fitting, wrapped
from privsub.desensitizers._certified.fitting import (
    FitInputs,
    Fitted,
    class_names,
    meet_limit,
    round_output,
)
from privsub.desensitizers._certified.reader import read
from privsub.desensitizers._certified.rounding import round_rows
from privsub.desensitizers._certified.rules import assign
from privsub.desensitizers._certified.search import check_same_classes, recheck
from privsub.desensitizers._certified.split import Part, share_to_hold_out
from privsub.desensitizers._certified.wrapped import InnerRequests, for_rows
from privsub.evaluation._bound import CertifyingRows, bound_leakage
from privsub.evaluation._certify import InferredGroups, certifiable, check_has_classes, infer_groups

_CELLS_FOR_A_QUANTITY = 8
_CELLS_WITHOUT_Y = 16


def _predicts(model: "CertifiedDesensitizer") -> bool:
    return getattr(model, "_answers_", ...) is not None


def _classifies(model: "CertifiedDesensitizer") -> bool:
    return _predicts(model) and getattr(model, "_classes_", ...) is not None


@public("privsub")
class CertifiedDesensitizer(BaseDesensitizer):
    """Release a decision or a score, with a proof of how little any attacker can read.

    Every row becomes one of a few outputs, which the parameters call cells. With ``max_leakage``,
    it finds the most useful outputs that meet that limit. Without, it rounds the wrapped
    estimator's output, and reports the bound.

    The proof comes from held-out rows. It speaks for data like them, and for an attacker who sees
    one row's output and nothing else.

    Parameters
    ----------
    desensitizer : estimator, optional
        A desensitizer, a classifier, a regressor, or a Pipeline of them. If it predicts, the
        cells follow its predictions. By default, it is :class:`UtilityDesensitizer`; with
        ``max_leakage``, a linear model and boosted trees. Either reads a frame with text.
    n_cells : int, optional
        The most cells to use. By default, one for each utility class, 8 for a continuous
        ``y``, and 16 without ``y``. Further cells grade how sure the prediction is.
    confidence : float, default=0.95
    max_leakage : float, optional
        The most balanced accuracy that any attacker may reach on any private column. Utility is
        given up as far as that takes. Without ``y``, the cells keep as much of ``X`` as they can.
    random_state : int, RandomState or None, default=None
    holdout : float or "auto", default="auto"
        The share of the rows that is kept for the certificate. ``"auto"`` is 0.3, or 0.5 where the
        rows are few for the limit.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list, default="auto"
        How to read each column of the two labels. ``"auto"`` follows the wrapped estimator.
    fresh_rows : bool, default=False
        Say that no row given to ``fit`` helped to fit a frozen model inside ``desensitizer``.
        Nothing else can show that, so such a model is refused without it.

    Attributes
    ----------
    certificate_ : Certificate
    desensitizer_ : estimator or None
    cell_centers_ : ndarray of shape (n_cells, n_outputs)
        What ``transform`` gives: the cell's mean output of a wrapped desensitizer; otherwise its
        probability of each class but the first, its mean ``y``, or without ``y`` its mean row.
    classes_ : ndarray
    holdout_ : float
        The share of the rows that was held out.
    front_ : dict
        With ``max_leakage``, the releases that were tried, as columns for ``pandas.DataFrame``:
        their ``utility`` by ``metric`` and their ``observed`` leakage on the held-out rows,
        ``n_cells``, and which was ``chosen``. ``bound`` is the lowest limit that reaches each, and
        is proved for a limit that is set beforehand. ``joint_bound`` holds for all at once.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import CertifiedDesensitizer
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.integers(2, size=6000)
    >>> X = rng.normal(size=(6000, 3)) + np.outer(sex, [2, 0, 0])
    >>> y = X[:, 0] + 2 * X[:, 1] > 1  # which gives sex away in two rows of three
    >>> hide = CertifiedDesensitizer(max_leakage=0.55, random_state=0)
    >>> hide.fit(X, y, sensitive_features=sex).certificate_.bound
    0.55
    >>> bool(np.mean(hide.predict(X) == y) > 0.8)
    True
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
        holdout: float | Literal["auto"] = "auto",
        sensitive_type: LabelKinds = "auto",
        utility_type: LabelKinds = "auto",
        fresh_rows: bool = False,
    ) -> None:
        self.desensitizer = desensitizer
        self.n_cells = n_cells
        self.confidence = confidence
        self.max_leakage = max_leakage
        self.random_state = random_state
        self.holdout = holdout
        self.sensitive_type = sensitive_type
        self.utility_type = utility_type
        self.fresh_rows = fresh_rows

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

        Pass ``groups`` if rows share a person or a recording. Without it, they are taken from a
        column or an index whose values plainly show people, or from rows that are plainly copies.
        ``params`` is whatever else the wrapped steps have requested, by metadata routing.

        The certificate is for new rows. To release these ones, use :meth:`fit_transform`.
        """
        _, cells, evidence = self._fit(X, y, sensitive_features, groups, sample_weight, params)
        if (
            excess := fitting.excess(cells, evidence, self.certificate_)
        ) > self.certificate_.margin:
            warnings.warn(
                f"The model knows its fitting rows so well that they leak {excess:.3f} more than "
                "the certified bound. Release those rows with fit_transform, and never with "
                "transform or predict.",
                UserWarning,
                stacklevel=3,
            )
        return self

    def fit_transform(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
        sample_weight: Column = None,
        **params: Column,
    ) -> Array:
        """Fit, and release the same rows within the certified bound.

        A model may be surer of its own rows than of new ones. If they leak more than the bound,
        each gets its cell from a copy of the model that has not seen it. If they still do, just
        enough of them swap cells at random. They then differ from what :meth:`transform` gives.
        """
        job, cells, evidence = self._fit(X, y, sensitive_features, groups, sample_weight, params)
        predicts = job.method(self.desensitizer_) != "transform"
        if predicts and fitting.excess(cells, evidence, self.certificate_) > 0:
            cells = fitting.cross_fitted(job, self._assign)
        return self._centres(fitting.within_bound(cells, evidence, self.certificate_), X)

    def _fit(
        self,
        X: Data,
        y: Column,
        sensitive_features: Column,
        groups: Column,
        sample_weight: Column,
        params: dict[str, Column],
    ) -> tuple[FitInputs, Index, list[CertifyingRows]]:
        """Fit, and give each row's cell, with the private labels to judge them by."""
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
            columns = self._read_utility(y, X)
            private, units = self._read_private(
                sensitive_features, X, groups, None if for_inner_steps else sample_weight
            )
            utility = replace(intersect(columns), weights=private[0].weights) if columns else None
            self._classes_ = None if utility is None else utility.classes
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            inner = wrapped.to_fit(self, X)
            optional = ["sample_weight"] if for_inner_steps else []

            def fit_model(rows: Index) -> BaseEstimator | None:
                if utility is not None and not np.ptp(utility.values[rows]):
                    raise ValueError(
                        "y holds one class or value on the rows that are not held out, so there "
                        "is nothing to keep. It needs more rows or groups with another."
                    )
                if inner is None:
                    return None
                own = {name: for_rows(one, rows, count_rows(X)) for name, one in metadata.items()}
                return fit_clone(inner, take_rows(X, rows), take_rows(y, rows), seed, own, optional)

            n_cells = _CELLS_WITHOUT_Y if utility is None else utility.n_classes
            evidence = certifiable(private, units.codes)
            auto = share_to_hold_out(evidence, self.max_leakage, self.confidence)
            self.holdout_ = auto if self.holdout == "auto" else self.holdout
            job = FitInputs(
                whole=Part(X, utility, private, units.codes),
                units=units,
                names=None if utility is None else class_names(columns, utility),
                fit_model=fit_model,
                is_default=self.desensitizer is None,
                n_cells=self.n_cells or n_cells or _CELLS_FOR_A_QUANTITY,
                holdout=self.holdout_,
                confidence=self.confidence,
                seed=seed,
            )
            limit = self.max_leakage
            self._keep(round_output(job) if limit is None else meet_limit(job, limit))
            self._remember_private(X, sensitive_features)
            cells = self._assign(X)
            # A column that was taken for an id may be a job, and new rows then have known values.
            if (
                units.remark
                and fitting.excess(cells, evidence, self.certificate_) > self.certificate_.margin
            ):
                raise ValueError(
                    f"The fitting rows leak more than the held-out ones.{units.remark}"
                )
        self._warn_of_missing_cells()
        return job, cells, evidence

    def apply(self, X: Data) -> Array:
        """The number of each row's cell."""
        self._check_certified()
        return self._assign(self._checked(X, reset=False))

    def transform(self, X: Data) -> Array:
        """The centre of each row's cell. No label is needed."""
        return self._centres(self.apply(X), X)

    @available_if(_predicts)
    def predict(self, X: Data) -> Array:
        """The likeliest class in each row's cell, or its mean ``y``. No label is needed."""
        cells = self.apply(X)
        assert self._answers_ is not None
        return self._answers_["predictions"][cells]

    @available_if(_classifies)
    def predict_proba(self, X: Data) -> Array:
        """The share of each of ``classes_`` in each row's cell."""
        cells = self.apply(X)
        assert self._answers_ is not None
        return self._answers_["means"][cells]

    @property
    def classes_(self) -> Array:
        if self._classes_ is None:
            raise AttributeError("This model was not fitted on classes.")
        return self._classes_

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

        Under ``max_leakage`` there are three answers. If the limit holds, the certificate is
        replaced. If the rows are too few to tell, this raises and the model goes on as it was. If
        the limit is broken, this raises and the model releases no row until a check passes. All
        of one model's checks share one risk, so each needs somewhat more rows than the last.
        """
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        private, units = self._read_private(sensitive_features, X, groups, sample_weight)
        if self.max_leakage is not None and len(private) < len(self.private_columns_):
            raise ValueError(
                f"max_leakage is a limit on each of {self.private_columns_}, so recertify needs "
                "them all. To bound one alone, use certify(model.apply(X), column)."
            )
        cells, evidence = self._assign(X), certifiable(private, units.codes)
        if self.max_leakage is None:
            self.certificate_ = bound_leakage(cells, evidence, self.confidence)
            return self
        check_same_classes(evidence[: len(private)], self.certificate_)
        self._n_checks_ += 1
        self.certificate_ = recheck(
            cells, evidence, self.max_leakage, self.confidence, self._n_checks_
        )
        self._check_certified()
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
        tags.target_tags.required = inner is None and self.max_leakage is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.classifier_tags = ClassifierTags()
        if hasattr(self, "_answers_") and _classifies(self):
            tags.estimator_type = "classifier"  # or scorers would not ask for probabilities
        return tags

    def _check_parameters(self) -> None:
        check_count("n_cells", self.n_cells, also=[None])
        check_confidence(self.confidence)
        check_number("holdout", self.holdout, 0.01, 0.99, also=["auto"])
        check_flag("fresh_rows", self.fresh_rows)
        check_number("max_leakage", self.max_leakage, 0, 1, also=[None])

    def _check_certified(self) -> None:
        """Every way of releasing rows comes through here."""
        check_is_fitted(self)
        found = self.certificate_
        if self.max_leakage is not None and not found.bound <= self.max_leakage:
            raise SettingError(
                f"The certified bound on {found.label} is {found.bound:.4f} ({found.observed:.4f} "
                f"on {found.n_rows:,} rows, and {found.margin:.4f} for their sampling), which is "
                "above ",
                Setting("max_leakage", self.max_leakage),
                ", so this model releases no rows. Fit it again on data like those rows.",
            )

    def _checked(self, X: Data, *, reset: bool) -> Data:
        """Frames, images and text are for the wrapped estimator to judge."""
        is_plain = containers.column_names(X) is None and containers.kind_of(X) != "dask"
        if self.desensitizer is None and is_plain:
            return read_numbers(self, X, reset=reset, accept_sparse="csr")
        validate_data(self, containers.header(X), reset=reset, skip_check_array=True)
        return X

    def _read_private(
        self, sensitive_features: Column, X: Data, groups: Column, weights: Column
    ) -> tuple[list[Label], InferredGroups]:
        kinds = wrapped.label_kinds(self, "sensitive_type")
        private = read_private(
            sensitive_features,
            X,
            sensitive_type=kinds,
            sample_weight=weights,
            allow_copies=True,
            measured=True,
        )
        check_has_classes(private)
        if groups is None:
            return private, infer_groups(X, sensitive_features, private)
        return private, InferredGroups(read_groups(groups, X))

    def _read_utility(self, y: Column, X: Data) -> list[Label]:
        if y is None and (self.desensitizer is not None or self.max_leakage is not None):
            return []
        require_y(self, y)
        labels = read_utility(y, X, wrapped.label_kinds(self, "utility_type"))
        if len(labels) > 1 and any(label.continuous for label in labels):
            raise ValueError(
                "y may have several columns only if all are classes. Cut the continuous ones into "
                "bands, for instance with pandas.qcut."
            )
        return labels

    def _keep(self, fitted: Fitted) -> None:
        self.desensitizer_, self.certificate_ = fitted.model, fitted.certificate
        self.cell_centers_, self._answers_ = fitted.centres, fitted.answers
        self._cells_, self._readout_, self._search_ = fitted.cells, fitted.readout, fitted.search
        self._n_checks_ = 0
        if fitted.front is not None:
            self.front_ = fitted.front

    def _centres(self, cells: Index, X: Data) -> Array:
        single = containers.is_single_precision(X)
        return self.cell_centers_.astype(np.float32 if single else float)[cells]

    def _assign(self, X: Data, predictor: BaseEstimator | None = None) -> Index:
        model, classes = self.desensitizer_, self._classes_
        if self._search_ is not None:
            return assign(
                self._search_["rule"], read(self._search_["reader"], model, classes, X, predictor)
            )
        assert self._cells_ is not None
        return round_rows(
            model if predictor is None else predictor, self._readout_, self._cells_, classes, X
        )

    def _warn_of_missing_cells(self) -> None:
        if self.max_leakage is None and len(self.cell_centers_) < (self.n_cells or 0):
            warnings.warn(
                f"n_cells={self.n_cells} gave only {len(self.cell_centers_)} cell(s): the wrapped "
                "output has too few distinct values, or some utility class is seldom predicted. "
                "For more, wrap one whose output is graded, such as "
                "UtilityDesensitizer(margin=None).",
                UserWarning,
                stacklevel=5,
            )

    def _drop_class_statistics(self) -> None:
        for part in nested_parts(self.desensitizer_):
            is_fitted = any(name.endswith("_") for name in vars(part))
            if is_fitted and isinstance(part, BaseDesensitizer):
                part._drop_class_statistics()
