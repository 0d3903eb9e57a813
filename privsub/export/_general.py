"""GeneralDesensitizer's encoder, line for line."""

import numpy as np

from privsub._linalg.encoder import Prototypes
from privsub.desensitizers._general.estimator import GeneralDesensitizer
from privsub.export._graph import Tensor
from privsub.export._maps import centre


def general(model: GeneralDesensitizer, x: Tensor) -> Tensor:
    encoder = model._encoder_
    scaler = encoder["scaler"]
    network = encoder["network"]
    scaled = (centre(x, scaler["centre"]) * scaler["gain"]).clip(-scaler["limit"], scaler["limit"])
    inputs = scaled @ encoder["axes"] - encoder["offset"]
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
