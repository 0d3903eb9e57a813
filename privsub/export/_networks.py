"""The estimators that hold a PyTorch module. torch is loaded only when one of them is met."""

from typing import TYPE_CHECKING

import numpy as np

from privsub.export._graph import OPSET, Tensor, Unsupported

if TYPE_CHECKING:
    from torch import nn

    from privsub.deep import DisPNet, FrozenEncoder


def dispnet(model: "DisPNet", x: Tensor) -> Tensor:
    logits, bottleneck = logits_and_bottleneck(model, x)
    if model._layout_["module"]["output"] == "bottleneck":
        return bottleneck
    return logits.columns(range(1, logits.shape[0])) - logits.columns([0])


def logits_and_bottleneck(model: "DisPNet", x: Tensor) -> list[Tensor]:
    # The "mlp" encoder standardises first, in float64, where a large offset costs no precision.
    standardizes = model._layout_["encoder"] == "mlp"
    results = _include(model.net_.module_, x if standardizes else x.astype(np.float32))
    return [result.astype(_output_dtype(x)) for result in results]


def frozen_encoder(model: "FrozenEncoder", x: Tensor) -> Tensor:
    (features,) = _include(model.encoder_, x.astype(np.float32))
    return features.reshape(model._n_features_out_).astype(_output_dtype(x))


def _output_dtype(x: Tensor) -> np.dtype:
    return x.dtype if len(x.shape) == 1 else np.dtype(np.float32)


def _include(module: "nn.Module", x: Tensor) -> list[Tensor]:
    from privsub.deep._onnx import export_module

    try:
        model, examples = export_module(module, x.shape, x.dtype, OPSET)
    except ValueError as error:
        raise Unsupported(error) from error
    return x.graph.include(model, [x], examples)
