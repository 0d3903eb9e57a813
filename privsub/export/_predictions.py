"""The predictions that a ``CertifiedDesensitizer``'s cells follow, where it wraps a whole model."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from privsub._state.onnx_hooks import transform_owner
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.export import _borrowed, _networks
from privsub.export._cells import Prediction
from privsub.export._graph import Tensor
from privsub.export._preprocessing import look_up
from privsub.export._table import Table

_TIE = 1e-6


def predict(certified: CertifiedDesensitizer, model: BaseEstimator, x: Tensor) -> Prediction:
    """Each row's class and how sure ``model`` is of it, or else the predicted quantity."""
    classes = certified._classes_
    if classes is None:
        return Prediction(None, _borrowed.outputs(model, Table([x]))[0].reshape(1))
    if transform_owner(type(model)) == "privsub.DisPNet":
        logits, _ = _networks.logits_and_bottleneck(model, x)
        codes = pd.Index(classes).get_indexer(model.classes_).astype(np.int64)
        kinds = logits.row_argmax().pick(codes)
        probabilities = logits.apply("Softmax", axis=1)
    else:
        guess, *others = _borrowed.outputs(model, Table([x]))
        kinds = look_up(guess.reshape(1), classes, np.arange(len(classes)), default=0)
        if not hasattr(model, "predict_proba"):
            return Prediction(kinds, None)
        probabilities = others[0]
        # A forest's votes often tie. NumPy then takes the first class, and float32 may take any.
        leading = probabilities.apply("Greater", probabilities.row_max() - _TIE).astype(np.float32)
        codes = pd.Index(classes).get_indexer(model.classes_).astype(np.int64)
        tied = leading.row_sum().apply("Greater", 1.0)
        kinds = kinds.replace(tied, leading.row_argmax().pick(codes))
    return Prediction(kinds, probabilities.row_max() if certified._graded else None)
