"""The public call."""

import warnings

import numpy as np
import onnx
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from privsub._compose.steps import Steps, released_steps
from privsub._input.containers import kind_of, to_host, to_numeric_array
from privsub._input.types import Array, Data
from privsub._state.naming import public
from privsub.export._graph import Graph
from privsub.export._inputs import read_sample
from privsub.export._metadata import describe
from privsub.export._runtime import run
from privsub.export._steps import convert_steps

# The check is for a wrong conversion, so it lies far above any rounding.
_TOLERANCE = 1e-3
# Rounding may move a row that lies on the very edge of its cell.
_SHARE_ON_AN_EDGE = 0.1


@public("privsub")
def to_onnx(model: BaseEstimator, X: Data) -> onnx.ModelProto:
    """Turn a fitted desensitizer, or a Pipeline up to one, into a self-contained ONNX model.

    The model takes any number of rows, and its one output, ``released``, is what ``transform``
    gives. It is run on the first rows of ``X`` and compared with ``transform`` before it is
    returned. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        A Pipeline, or a search over one, is exported up to its released step: the last that is
        or holds a desensitizer, as in :func:`audit`.
    X : array-like or frame
        One row of input or more, none of which is stored. An array gives one input, ``X``. A frame
        gives an input of shape ``(rows, 1)`` for each column that the model reads. Text is
        ``string``, float32 and images are ``float``, and all other numbers are ``double``.

    Returns
    -------
    onnx.ModelProto
        Its metadata holds the column names, privsub's version and any certificate.

    Raises
    ------
    TypeError
        If a step cannot be exported. The message names it.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn.datasets import load_wine
    >>> from privsub import RDCADesensitizer, to_onnx
    >>> X, grower = load_wine(return_X_y=True)
    >>> exported = to_onnx(RDCADesensitizer().fit(X, sensitive_features=grower), X[:1])
    >>> session = onnxruntime.InferenceSession(exported.SerializeToString())
    >>> session.run(None, {"X": X})[0].shape
    (178, 11)
    """
    check_is_fitted(model)
    steps = released_steps(model, guess=True)
    if not steps.transformers:
        raise TypeError("This Pipeline has no step that transforms, so it releases no features.")
    sample = read_sample(X)
    # This comes first so that a wrong X gets the model's own message.
    expected = _transform(steps, sample.rows)
    graph = Graph()
    table = convert_steps(steps, sample.declare(graph))
    if table.has_text:
        raise TypeError(
            f"The step {steps.named[-1][0]!r} cannot be exported to ONNX: it releases text beside "
            "its numbers. Encode or drop the text columns."
        )
    exported = graph.finish(table.numbers(), "released")
    describe(exported, steps, sample, table.certificate)
    _check_agreement(run(exported, sample.feeds)[0], expected, steps)
    return exported


def _transform(steps: Steps, rows: Data) -> Array:
    with warnings.catch_warnings():
        # An array is the way to ask for one input, even of a model that was fitted on a frame.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        result = steps.transform(rows)
    return result.toarray() if kind_of(result) == "sparse" else to_host(to_numeric_array(result))


def _check_agreement(found: Array, expected: Array, steps: Steps) -> None:
    """A file that desensitizes otherwise than the audited model must not be shipped."""
    expected = expected.astype(float)
    if found.shape == expected.shape:
        scale = np.max(np.abs(expected), where=np.isfinite(expected), initial=1)
        close = np.isclose(found, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True)
        if np.mean(~close.reshape(len(close), -1).all(axis=1)) <= _SHARE_ON_AN_EDGE:
            return
    raise ValueError(
        f"The ONNX model of {steps.describe()} does not give what transform gives on X. Either "
        "float32 is too coarse for these rows, so pass X as float64, or skl2onnx converts a step "
        "wrongly, so replace that step."
    )
