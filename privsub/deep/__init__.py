"""DisP in PyTorch: the penalty, the encoders, and the estimator that trains them.

What needs torch is imported on first use, so the paper's formulas work without it.
"""

import importlib
from typing import TYPE_CHECKING

from privsub._utils.errors import require
from privsub.deep._analysis import (
    estimate_tendency,
    private_prediction_information,
    private_target_information,
)

if TYPE_CHECKING:
    from privsub.deep._augment import RandomWarp
    from privsub.deep._dispnet import DisPNet
    from privsub.deep._encoders import make_encoder
    from privsub.deep._frozen import FrozenEncoder
    from privsub.deep._kernel_penalty import KernelPenalty
    from privsub.deep._loss import DisPLoss, TanhNormalize

__all__ = [
    "DisPLoss",
    "DisPNet",
    "FrozenEncoder",
    "KernelPenalty",
    "RandomWarp",
    "TanhNormalize",
    "estimate_tendency",
    "make_encoder",
    "private_prediction_information",
    "private_target_information",
]

_MODULE_OF = {
    "DisPLoss": "_loss",
    "DisPNet": "_dispnet",
    "FrozenEncoder": "_frozen",
    "KernelPenalty": "_kernel_penalty",
    "RandomWarp": "_augment",
    "TanhNormalize": "_loss",
    "make_encoder": "_encoders",
    # These are here for pickles to name; make_encoder is the way to build them.
    "ConvEncoder": "_encoders",
    "MLPEncoder": "_encoders",
    "TorchvisionEncoder": "_encoders",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'privsub.deep' has no attribute {name!r}")
    require("torch", extra="torch")
    require("skorch", extra="torch")
    return getattr(importlib.import_module(f"privsub.deep.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
