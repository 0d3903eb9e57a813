"""Running a model on made-up rows."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime

from privsub._input.types import Array

_FATAL_ONLY = 4


def run(model: onnx.ModelProto, feeds: Mapping[str, Array]) -> list[Array]:
    """The model's outputs. Feeds that it has no input for are left out."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY  # Errors are raised as well as logged.
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})


@contextmanager
def quiet() -> Iterator[None]:
    """For calls on made-up rows, whose warnings say nothing of the user's data."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
