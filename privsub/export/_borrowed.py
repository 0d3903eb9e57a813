"""Handing a step to skl2onnx, and running the result to see what it gives."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx
import onnxruntime
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from skl2onnx.common.exceptions import MissingConverter, MissingShapeCalculator
from sklearn.base import BaseEstimator

from privsub._input.types import Array
from privsub.export._graph import (
    ML_DOMAIN,
    ML_OPSET,
    OPSET,
    TEXT,
    Table,
    Tensor,
    Unsupported,
    side_by_side,
)

# --------------------------------------------------------------------------------------------------
# Running a model on made-up rows.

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


# --------------------------------------------------------------------------------------------------
# Steps that privsub has no converter for, which it hands to skl2onnx one at a time.

_TYPES = {"float32": FloatTensorType, "float64": DoubleTensorType, "object": StringTensorType}


def transformer(step: BaseEstimator, table: Table) -> Table:
    # A clusterer gives its labels first, and what transform gives last.
    result = outputs(step, table)[-1]
    if result.dtype == TEXT:
        return Table([result])
    single = all(block.dtype == np.float32 for block in table.blocks)
    return Table([result.astype(np.float32 if single else np.float64)])


def outputs(step: BaseEstimator, table: Table) -> list[Tensor]:
    """All that skl2onnx's model gives: for a classifier, the labels and then the probabilities."""
    inputs = list(table.blocks)
    if len({block.dtype == TEXT for block in inputs}) == 1:
        inputs = [side_by_side(inputs)]
    try:
        results = _include(step, inputs)
    except Unsupported:
        if not any(x.dtype == np.float64 for x in inputs):
            raise
        # Many of ONNX's operators for machine learning take float32 only.
        results = _include(step, [x if x.dtype == TEXT else x.astype(np.float32) for x in inputs])
    if not table.has_text:
        _refuse_alike(step, inputs[0])
    return results


def _refuse_alike(step: BaseEstimator, x: Tensor) -> None:
    """skl2onnx checks no input, so the step is tried on the values that steps refuse."""
    method = step.predict if hasattr(step, "predict") else step.transform

    def takes(value: float) -> bool:
        try:
            with quiet():
                method(np.full((2, *x.shape), value, x.dtype))
        except ValueError:
            return False
        return True

    if not takes(1):
        return
    if not takes(np.nan):
        x.graph.refuse(x.apply("IsNaN"))
    if not takes(np.inf):
        x.finite(allow_nan=True)
    if not takes(-1):
        x.graph.refuse(x.apply("Less" if takes(0) else "LessOrEqual", 0.0))


def _include(step: BaseEstimator, inputs: Sequence[Tensor]) -> list[Tensor]:
    named = {f"input{position}": x for position, x in enumerate(inputs)}
    blanks = {
        name: np.full((2, *x.shape), "" if x.dtype == TEXT else 1, x.dtype)
        for name, x in named.items()
    }
    try:
        model = _convert(step, named)
        # This shows that the runtime has the operators, and what the outputs look like.
        examples = run(model, blanks)
    except (MissingConverter, MissingShapeCalculator):
        raise Unsupported(
            "neither privsub nor skl2onnx has a converter for it. Replace it, or register one "
            "with skl2onnx.update_registered_converter"
        ) from None
    except Exception as error:  # The two libraries raise many classes, with no other common base.
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise Unsupported(f"skl2onnx could not convert it: {reason}") from error
    graph = onnx.shape_inference.infer_shapes(model).graph
    if any(map(_is_single, [*graph.input, *graph.value_info, *graph.output])):
        inputs[0].graph.rounding_steps.append(type(step).__name__)
    return inputs[0].graph.include(model, [named[x.name] for x in model.graph.input], examples)


def _is_single(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def _convert(step: BaseEstimator, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    convert = partial(
        skl2onnx.convert_sklearn,
        step,
        initial_types=[
            (name, _TYPES[x.dtype.name]([None, *x.shape])) for name, x in inputs.items()
        ],
        target_opset={"": OPSET, ML_DOMAIN: ML_OPSET},
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # of the attributes that skl2onnx reads
        model = convert()
        # Most classifiers give probabilities as dictionaries, and only they accept this option.
        if any(node.op_type == "ZipMap" for node in model.graph.node):
            model = convert(options={id(step): {"zipmap": False}})
    # A function declares the oldest opset that it could do with, and is then not inlined.
    for function in model.functions:
        for opset in function.opset_import:
            if not opset.domain:
                opset.version = next(own.version for own in model.opset_import if not own.domain)
    return model
