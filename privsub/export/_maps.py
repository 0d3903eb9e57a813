"""The desensitizers that are plain arithmetic, in ONNX.

GeneralDesensitizer's own code writes its graph. RDCA and UtilityDesensitizer are written again
here, since in NumPy they have sparse and in-place paths that a graph has no use for. Each works in
the precision of its input, as ``transform`` does, but for ``fourier``.
"""

from typing import cast

import numpy as np

from privsub._input.types import Array, Block
from privsub.desensitizers._general.estimator import GeneralDesensitizer
from privsub.desensitizers._general.maps import map_block
from privsub.desensitizers._identity import NoDesensitizer
from privsub.desensitizers._rdca.estimator import RDCA, RDCADesensitizer
from privsub.desensitizers._utility import snapping
from privsub.desensitizers._utility.estimator import UtilityDesensitizer
from privsub.desensitizers._utility.features import FourierMap
from privsub.desensitizers._utility.snapping import Snapper
from privsub.export._graph import Tensor, side_by_side


def identity(model: NoDesensitizer, x: Tensor) -> Tensor:
    return x


def rdca(model: RDCA | RDCADesensitizer, x: Tensor) -> Tensor:
    centred = centre(x, model.mean_)
    if hasattr(model, "components_"):
        return centred @ model.components_.T
    eraser = model._eraser_
    part = centred @ eraser["filters"] @ eraser["directions"].T
    return part + model.mean_ if eraser["keep"] else x - part


def utility(model: UtilityDesensitizer, x: Tensor) -> Tensor:
    features = x if model._fourier_ is None else fourier(x, model._fourier_)
    z = centre(features, model._map_["mean"]) @ model._map_["weights"]
    parts = []
    done = 0
    for snapper in model._map_["snappers"]:
        start = snapper["start"]
        if done < start:  # the columns of a continuous label, which are not snapped
            parts.append(z.columns(range(done, start)))
        done = start + snapper["means"].shape[1]
        parts.append(_snap(z.columns(range(start, done)), snapper))
    if done < model.n_components_:
        parts.append(z.columns(range(done, model.n_components_)))
    return side_by_side(parts)


def centre(x: Tensor, mean: Array) -> Tensor:
    """float32 cannot hold a large mean exactly; what it drops is taken off afterwards."""
    rest = mean - mean.astype(x.dtype)
    return x - mean - rest if rest.any() else x - mean


def fourier(x: Tensor, features: FourierMap) -> Tensor:
    """The frequencies are nearly all of the file, so they are kept and applied in float32."""
    centred = centre(x, features["centre"])
    if features["reach"] is not None:
        centred = centred.clip(-features["reach"], features["reach"])
    phases = centred.astype(np.float32) @ features["frequencies"]
    return side_by_side([phases.apply("Cos"), phases.apply("Sin")]).astype(x.dtype)


def _snap(z: Tensor, snapper: Snapper) -> Tensor:
    """Where a class is clear, the mix is exactly a 1 among 0s, so no bit of ``z`` gets by."""
    priors = snapper["priors"]
    plain = (z @ snapper["means"].T + 1.0) * priors
    boost = np.maximum(1, priors.max() / (snapping._RARE * priors))
    positive = plain.positive_part()
    raised = plain * boost * (positive.row_sum() / (positive @ boost[:, None]))
    mix = (_sparsemax(plain / snapper["margin"]) + _sparsemax(raised / snapper["margin"])) / 2.0
    return mix @ snapper["means"]


def _sparsemax(scores: Tensor) -> Tensor:
    (n_classes,) = scores.shape
    scores = scores - scores.row_max()
    totals = scores.graph.node("CumSum", [scores.largest(n_classes), np.array(1)])
    levels = (totals - 1.0) / np.arange(1, n_classes + 1)
    return (scores - levels.row_max()).positive_part()


def general(model: GeneralDesensitizer, x: Tensor) -> Tensor:
    return cast(Tensor, map_block(cast(Block, x), model._encoder_))
