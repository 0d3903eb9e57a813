"""The closed-form desensitizers in ONNX. Each function has a twin in NumPy beside its estimator."""

import numpy as np

from privsub._input.types import Array
from privsub.desensitizers._general.estimator import GeneralDesensitizer
from privsub.desensitizers._general.maps import TINY, Encoder, Prototypes, Scaler, Shear, Transport
from privsub.desensitizers._identity import NoDesensitizer
from privsub.desensitizers._rdca.estimator import RDCA, RDCADesensitizer
from privsub.desensitizers._utility import snapping
from privsub.desensitizers._utility.estimator import UtilityDesensitizer
from privsub.desensitizers._utility.features import FourierMap
from privsub.desensitizers._utility.snapping import Snapper
from privsub.export._graph import Tensor, side_by_side

# --------------------------------------------------------------------------------------------------
# RDCA and UtilityDesensitizer, line for line.
#
# Each works in the precision of its input, as ``transform`` does. Only ``fourier`` does not.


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


# --------------------------------------------------------------------------------------------------
# GeneralDesensitizer's maps, line for line.


def general(model: GeneralDesensitizer, x: Tensor) -> Tensor:
    encoder = model._encoder_
    if encoder["kind"] == "code":
        return _code(x, encoder)
    if encoder["kind"] == "features":
        return _move(x, encoder)
    scores = _scale(x, encoder["scaler"]) @ encoder["slopes"] + encoder["bias"]
    points = encoder["points"].astype(x.dtype)
    return scores.row_argmax().pick(points).reshape(points.shape[1])


def _scale(x: Tensor, scaler: Scaler) -> Tensor:
    return (centre(x, scaler["centre"]) * scaler["gain"]).clip(-scaler["limit"], scaler["limit"])


def _code(x: Tensor, encoder: Encoder) -> Tensor:
    network = encoder["network"]
    inputs = _scale(x, encoder["scaler"]) @ encoder["axes"] - encoder["offset"]
    code = inputs @ network["linear"]
    if network["hidden"].size:
        hidden = inputs @ network["hidden"] + network["hidden_bias"]
        code = code + hidden.positive_part() @ network["output"]
    code = code - encoder["mean"]
    return code if encoder["prototypes"] is None else _settle(code, encoder["prototypes"])


def _settle(code: Tensor, prototypes: Prototypes) -> Tensor:
    points = prototypes["points"]
    nearness = code @ (2 * points.T) - np.sum(points * points, axis=1)
    weights = (nearness - nearness.row_max() + prototypes["reach"]).positive_part()
    settled = weights / weights.row_sum() @ points
    if prototypes["share"] == 1:
        return settled
    return code + (settled - code) * prototypes["share"]


def _move(x: Tensor, transport: Transport) -> Tensor:
    removed = transport["removed"]

    def project(rows: Tensor) -> Tensor:
        return rows - rows @ removed @ removed.T if removed.size else rows

    rows = centre(x, transport["centre"]) * transport["gain"]
    if transport["unit"]:
        rows = _unit_rows(rows)
    kept = _unit_rows(project(rows)) if transport["unit"] else project(rows)
    moved = kept
    for shear in transport["shears"]:
        moved = moved - _shift(rows, kept, shear)
    moved = project(moved) * transport["spread"]
    if transport["unit"]:
        return _unit_rows(moved * (rows * rows).row_sum())
    return moved + transport["centre"]


def _unit_rows(rows: Tensor) -> Tensor:
    return rows / ((rows * rows).row_sum() + TINY).apply("Sqrt")


def _shift(rows: Tensor, kept: Tensor, shear: Shear) -> Tensor:
    guess = (rows @ shear["slopes"] + shear["bias"]).apply("Softmax", axis=1)
    directions = shear["directions"]
    return (kept @ directions - shear["offset"]) * (guess @ shear["amounts"]) @ directions.T
