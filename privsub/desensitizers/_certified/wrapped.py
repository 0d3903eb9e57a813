"""What the estimator inside a ``CertifiedDesensitizer`` says of a row."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from privsub._compose.steps import Steps, holds_a_desensitizer, released_steps
from privsub._input.containers import in_memory, kind_of, shape_of, split_columns, to_numeric_array
from privsub._input.features.reduction import averaged_down
from privsub._input.text_columns import naming_text_columns
from privsub._input.types import Array, Data, Index
from privsub.desensitizers._certified.scores import Matrix, probabilities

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
    methods: list[Method] = ["predict_proba", "decision_function"] if has_classes else []
    methods.append("predict")
    return next((method for method in methods if hasattr(model, method)), "transform")


def says(model: BaseEstimator | None, method: Method, classes: Array | None, X: Data) -> Matrix:
    """Its features, its predicted quantity, or a probability for each of ``classes``."""
    if model is None or method == "transform":
        return output(model, X)
    result = np.asarray(getattr(model, method)(X))
    if classes is None:
        return check_array(result.reshape(-1, 1), dtype=float, input_name="the model's prediction")
    if method == "predict":
        return np.eye(len(classes))[positions(classes, result.ravel())]
    result = result.reshape(len(result), -1).astype(float)
    if method == "decision_function":
        result = probabilities(2 * result)
    return result @ np.eye(len(classes))[positions(classes, getattr(model, "classes_", classes))]


def positions(classes: Array, predicted: Array) -> Index:
    """Where each predicted class is among those of ``y``."""
    found = pd.Index(classes).get_indexer(predicted)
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
    for depth in range(len(first_steps(model, 100).named) + 1):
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
