"""The estimator inside a CertifiedDesensitizer: what it is given, and what it says of a row."""

import copy
import sys
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import MetadataRequest

from privsub._compose.routing import nested_parts, requests_of
from privsub._compose.steps import Steps, holds_a_desensitizer, released_steps
from privsub._input.blocks import naming_text_columns
from privsub._input.containers import (
    count_rows,
    in_memory,
    kind_of,
    native,
    shape_of,
    split_columns,
    take_rows,
    to_numeric_array,
)
from privsub._input.features import averaged_down
from privsub._input.types import Array, Column, Data, Index, LabelKinds
from privsub._utils.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._certified.scores import Matrix, probabilities
from privsub.desensitizers._utility.estimator import UtilityDesensitizer
from privsub.preprocessing._encoder import TableEncoder

# --------------------------------------------------------------------------------------------------
# Passing metadata on to the wrapped steps that have asked for it.


class _Request(NamedTuple):
    parameter: str
    key: str  # the name that it is asked for by: the parameter's own, or an alias
    by_desensitizer: bool


class InnerRequests:
    """What the steps inside a wrapped estimator have asked for, in so many words."""

    def __init__(self, wrapped: BaseEstimator | None) -> None:
        self._requests = [
            _Request(
                name,
                request if isinstance(request, str) else name,
                isinstance(part, BaseDesensitizer),
            )
            for part in nested_parts(wrapped)
            for name, request in requests_of(part).items()
            if request is True or isinstance(request, str)
        ]

    def added_to(self, own: MetadataRequest) -> MetadataRequest:
        """The wrapper's own request, with these too.

        A router would also pass on the steps' unset requests, and so fail for weights that are
        meant for a later step of a Pipeline.
        """
        both = copy.deepcopy(own)
        for parameter, key, _ in self._requests:
            if key != parameter or not both.fit.requests.get(parameter):
                both.fit.add_request(param=key, alias=True)
        return both

    def check(self, params: Mapping[str, Column]) -> None:
        """Refuse what nothing has asked for, which is usually a misspelt argument."""
        if unknown := set(params) - {request.key for request in self._requests}:
            raise TypeError(
                f"CertifiedDesensitizer.fit got the unexpected argument(s) {sorted(unknown)}, "
                "which no wrapped step has asked for with set_fit_request."
            )

    def aliased(self, parameter: str, params: Mapping[str, Column]) -> Column:
        """What the wrapped desensitizer gets for ``parameter`` under another name, or None."""
        for request in self._requests:
            if request.parameter == parameter and request.key in params and request.by_desensitizer:
                return params[request.key]
        return None

    def weights_are_not_for(self, wrapper: BaseEstimator) -> bool:
        """Whether routing brought weights only because, say, a wrapped scaler asked for them."""
        if not get_config()["enable_metadata_routing"] or requests_of(wrapper)["sample_weight"]:
            return False
        askers = [request for request in self._requests if request.parameter == "sample_weight"]
        return bool(askers) and not any(request.by_desensitizer for request in askers)


def for_rows(value: Column, rows: Index, n_rows: int) -> Column:
    """As in scikit-learn, metadata is sliced only if it has an entry for each row."""
    is_single = value is None or isinstance(value, str | dict) or not shape_of(value)
    return value if is_single or count_rows(value) != n_rows else take_rows(value, rows)


# --------------------------------------------------------------------------------------------------
# What the estimator inside a ``CertifiedDesensitizer`` says of a row.

Method = Literal["predict_proba", "decision_function", "predict", "transform"]


def releases_features(model: BaseEstimator | None) -> bool:
    """Whether it is or holds a desensitizer or a transformer, and is not just a predictor."""
    return model is not None and (holds_a_desensitizer(model) or not hasattr(model, "predict"))


def output(model: BaseEstimator | None, X: Data) -> Matrix:
    """The features that it releases. With no model, ``X`` itself."""
    if model is None:
        with naming_text_columns(X):
            return _table(X)
    Z = _table(released_steps(model, guess=True).transform(X), "the desensitizer's output")
    return averaged_down(Z) if Z.ndim > 2 else Z


def best_method(model: BaseEstimator | None, has_classes: bool) -> Method:
    """The one that says most of the utility label."""
    if has_classes and _is_a_lottery(_last_step(model)):
        return "predict_proba"
    methods: list[Method] = ["predict_proba", "decision_function"] if has_classes else []
    methods.append("predict")
    return next((method for method in methods if hasattr(model, method)), "transform")


def model_output(
    model: BaseEstimator | None, method: Method, classes: Array | None, X: Data
) -> Matrix:
    """Its features, its predicted quantity, or a probability for each of ``classes``."""
    if model is None or method == "transform":
        return output(model, X)
    result = ask(model, method, X)
    if classes is None:
        return check_array(result.reshape(-1, 1), dtype=float, input_name="the model's prediction")
    if method == "predict":
        return np.eye(len(classes))[positions(classes, result.ravel())]
    result = result.reshape(len(result), -1).astype(float)
    if method == "decision_function":
        result = probabilities(2 * result)
    return result @ np.eye(len(classes))[positions(classes, getattr(model, "classes_", classes))]


def ask(model: BaseEstimator, method: Method, X: Data) -> Array:
    """What the method gives, but the same for a row each time.

    fairlearn's ``ExponentiatedGradient`` draws one of its predictors for each answer, so that
    asking twice tells more than asking once. Here they vote, on its classes 0 and 1 or a quantity.
    """
    if not _is_a_lottery(last := _last_step(model)):
        return np.asarray(getattr(model, method)(X))
    rows = first_steps(model, sys.maxsize).transform(X)
    mean = sum(
        share * last.predictors_[at].predict(rows) for at, share in last.weights_.items() if share
    )
    mean = np.asarray(mean)
    if is_regressor(last.estimator):
        return mean
    return np.column_stack([1 - mean, mean]) if method == "predict_proba" else 1 * (mean > 0.5)


def _last_step(model: BaseEstimator | None) -> BaseEstimator:
    if isinstance(model, FrozenEstimator):
        return _last_step(model.estimator)
    return model[-1] if isinstance(model, Pipeline) else model


def _is_a_lottery(model: BaseEstimator) -> bool:
    return hasattr(model, "predictors_") and hasattr(model, "weights_")


def positions(classes: Array, predicted: Array) -> Index:
    """Where each predicted class is among those of ``y``."""
    found = pd.Index(classes).get_indexer(predicted)
    if (found < 0).any():  # XGBoost answers 0 and 1 for False and True.
        codes = {name: code for code, name in enumerate(classes.tolist())}
        found = np.array([codes.get(name, -1) for name in np.asarray(predicted).tolist()])
    if (found < 0).any():
        raise ValueError(
            "The wrapped model predicts values that are not classes of y. If y is a quantity, "
            "pass utility_type='continuous'; otherwise pass the desensitizer without its model."
        )
    return found


def first_steps(model: BaseEstimator | None, depth: int) -> Steps:
    """The first ``depth`` steps of the Pipeline that it is, that it freezes, or that it chose."""
    if isinstance(model, FrozenEstimator):
        return first_steps(model.estimator, depth)
    if (chosen := getattr(model, "best_estimator_", None)) is not None:
        return first_steps(chosen, depth)
    named = model.steps if isinstance(model, Pipeline) else []
    return Steps(tuple(pair for pair in named if hasattr(pair[1], "transform"))[:depth])


def table_depth(model: BaseEstimator | None, X: Data) -> int | None:
    """After how many steps the rows are first a table of numbers, if they ever are."""
    for depth in range(len(first_steps(model, sys.maxsize).named) + 1):
        if is_numeric_table(first_steps(model, depth).transform(X)):
            return depth
    return None


def table_at(model: BaseEstimator | None, depth: int, X: Data) -> Matrix:
    """The rows after that many steps. Whether they may have gaps is for the model to say."""
    return _table(first_steps(model, depth).transform(X), allow_nan=True)


def is_numeric_table(X: Data) -> bool:
    """Codes in a categorical column are not numbers."""
    if sparse.issparse(X):
        return True
    if len(shape_of(X) if kind_of(X) != "list" else np.array(X, dtype=object).shape) != 2:
        return False
    if kind_of(X) == "array" and native(X).dtype != object:
        return native(X).dtype.kind in "biuf"
    return all(column.infer_objects().dtype.kind in "biuf" for column in split_columns(X))


def _table(X: Data, name: str = "X", *, allow_nan: bool = False) -> Matrix:
    table = check_array(
        to_numeric_array(in_memory(X)),
        accept_sparse="csr",
        dtype=float,
        allow_nd=name != "X",
        ensure_all_finite="allow-nan" if allow_nan else True,
        input_name=name,
    )
    return sparse.csr_array(table) if sparse.issparse(table) else table


# --------------------------------------------------------------------------------------------------
# The estimator that a ``CertifiedDesensitizer`` fits, and how it reads the labels.

_KINDS = ("sensitive_type", "utility_type")


def to_fit(wrapper: BaseEstimator, X: Data) -> BaseEstimator | None:
    """None where the search's own models can read ``X`` as it is."""
    inner = wrapper.desensitizer
    if inner is None:
        encoder = None if is_numeric_table(X) else TableEncoder()
        if wrapper.max_leakage is not None:
            return encoder
        inner = UtilityDesensitizer()
        inner = inner if encoder is None else make_pipeline(encoder, inner)
    has_parameters = hasattr(inner, "get_params")
    inner = clone(inner) if has_parameters else inner
    if not wrapper.fresh_rows:
        _check_unfitted(inner)
    if not has_parameters:
        return inner
    graded = wrapper.n_cells is not None or wrapper.max_leakage is not None
    for part in _unfitted_parts(inner):
        # Cells that grade a class need an output that is not snapped.
        if graded and isinstance(part, UtilityDesensitizer) and part.margin == "auto":
            part.set_params(margin=None)
        for name in _KINDS:
            if getattr(part, name, None) == "auto":
                part.set_params(**{name: getattr(wrapper, name)})
    return inner


def label_kinds(wrapper: BaseEstimator, parameter: str) -> LabelKinds:
    """As the wrapper says, or else as the wrapped estimator reads the label."""
    for part in nested_parts(wrapper)[:1] + nested_parts(wrapper.desensitizer):
        kinds: LabelKinds = getattr(part, parameter, "auto")
        if kinds != "auto":
            return kinds
    if parameter == "utility_type" and hasattr(inner := wrapper.desensitizer, "__sklearn_tags__"):
        if is_classifier(inner):
            return "categorical"
        if is_regressor(inner):
            return "continuous"
    return "auto"


def _check_unfitted(copy: BaseEstimator) -> None:
    """What is still fitted in a clone may have learnt the very rows that are to certify it."""
    parts = nested_parts(copy)
    # A FunctionTransformer may hold a method of a fitted model.
    held = [getattr(value, "__self__", None) for part in parts for value in vars(part).values()]
    for part in (*parts, *(inner for one in held for inner in nested_parts(one))):
        if isinstance(part, FrozenEstimator) or {"n_features_in_", "classes_"} & set(vars(part)):
            raise SettingError(
                f"The wrapped {type(part).__name__} is fitted already. If it has seen these rows, "
                "it is surer of them than of new ones, and their certificate would be false. Wrap "
                "an unfitted model; or pass rows that it has never seen, and say so with ",
                Setting("fresh_rows", True),
                ".",
            )


def _unfitted_parts(estimator: BaseEstimator) -> list[BaseEstimator]:
    """A clone shares what is frozen with the user's own estimator, which must not change."""
    parts = (part for part in nested_parts(estimator) if not isinstance(part, FrozenEstimator))
    return [part for part in parts if not any(n[-1] == "_" for n in vars(part))]
