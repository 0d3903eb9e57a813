"""GeneralDesensitizer's maps, line for line."""

import numpy as np

from privsub._linalg.encoder import Encoder, Prototypes, Scaler
from privsub._linalg.transport import TINY, Shear, Transport
from privsub.desensitizers._general.estimator import GeneralDesensitizer
from privsub.export._graph import Tensor
from privsub.export._maps import centre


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
