"""Tracing a fitted module into ONNX."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from privsub._input.types import Array
from privsub._utils.errors import require
from privsub.deep._devices import HOST, torch_defaults
from privsub.deep._own_modules import copied

if TYPE_CHECKING:
    import onnx


def export_module(
    module: nn.Module, shape: Sequence[int], dtype: np.dtype, opset: int
) -> tuple["onnx.ModelProto", list[Array]]:
    """A model for any number of rows of this shape, and an example of each of its outputs."""
    require("onnxscript", extra="onnx")
    module = copied(module).to("cpu").eval()
    # Zeros keep the user's rows out of the trace, and one row would fix the batch size at one.
    batch = torch.from_numpy(np.zeros((2, *shape), dtype))
    try:
        with _quiet(), torch_defaults(HOST):
            program = torch.onnx.export(
                module,
                (batch,),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=opset,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:300].rstrip(".")
        raise ValueError(f"torch.onnx could not trace its encoder: {reason}") from error
    assert program is not None
    with torch_defaults(HOST), torch.no_grad():
        outputs = module(batch)
    examples = outputs if isinstance(outputs, tuple) else (outputs,)
    return program.model_proto, [example.numpy() for example in examples]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs and warns of torch's own internals, which a user can do nothing about."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        logger.setLevel(level)
