"""DisP in PyTorch: the penalty, the encoders, and the estimator that trains them."""

from privsub._optional import require

require("torch", extra="torch")
require("skorch", extra="torch")

from privsub.deep._analysis import (  # noqa: E402
    estimate_tendency,
    private_prediction_information,
    private_target_information,
)
from privsub.deep._augment import RandomWarp  # noqa: E402
from privsub.deep._dispnet import DisPNet  # noqa: E402

# The three classes are here for pickles to name; make_encoder is the way to build them.
from privsub.deep._encoders import (  # noqa: E402, F401
    ConvEncoder,
    MLPEncoder,
    TorchvisionEncoder,
    make_encoder,
)
from privsub.deep._frozen import FrozenEncoder  # noqa: E402
from privsub.deep._loss import DisPLoss, TanhNormalize  # noqa: E402

__all__ = [
    "DisPLoss",
    "DisPNet",
    "FrozenEncoder",
    "RandomWarp",
    "TanhNormalize",
    "estimate_tendency",
    "make_encoder",
    "private_prediction_information",
    "private_target_information",
]
