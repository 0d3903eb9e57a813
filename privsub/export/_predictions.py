"""What the model inside a ``CertifiedDesensitizer`` predicts."""

import numpy as np
from sklearn.base import BaseEstimator

from privsub._input.types import Array
from privsub._state.onnx_hooks import transform_owner
from privsub.desensitizers._certified.wrapped import Method, positions
from privsub.export import _networks
from privsub.export._cells import Prediction
from privsub.export._graph import Tensor
from privsub.export._models import Classified, classify, regress, softmax
from privsub.export._rule import probabilities
from privsub.export._table import Unsupported


def predict(model: BaseEstimator, classes: Array | None, x: Tensor) -> Prediction:
    """Each row's class and how sure ``model`` is of it, or else the predicted quantity."""
    if classes is None:
        return Prediction(None, regress(model, x))
    found = _classify(model, x)
    kinds = found.positions.pick(positions(classes, model.classes_).astype(np.int64))
    return Prediction(kinds, None if found.probabilities is None else found.probabilities.row_max())


def says(model: BaseEstimator, method: Method, classes: Array | None, x: Tensor) -> Tensor:
    """As ``wrapped.says``."""
    if classes is None:
        return regress(model, x)
    one_hot = np.eye(len(classes))[positions(classes, model.classes_)]
    if method == "decision_function":
        if not hasattr(model, "coef_") or hasattr(model, "support_vectors_"):
            raise Unsupported("only a linear decision_function can be. Use one with predict_proba")
        margins = x.astype(np.float64).finite() @ np.atleast_2d(model.coef_).T + model.intercept_
        return probabilities(margins * 2.0) @ one_hot
    found = _classify(model, x)
    if found.probabilities is None:
        return found.positions.reshape().pick(one_hot)
    return found.probabilities @ one_hot


def _classify(model: BaseEstimator, x: Tensor) -> Classified:
    if transform_owner(type(model)) != "privsub.DisPNet":
        return classify(model, x)
    logits, _ = _networks.logits_and_bottleneck(model, x.finite())
    return Classified(logits.row_argmax(), softmax(logits.astype(np.float64)))
