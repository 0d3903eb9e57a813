"""DisPNet's parameters: their presets, the values that they may take, and the automatic ones.

They lie in a base class of DisPNet, so that the training code can read them without importing the
estimator that calls it.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from privsub._input.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_that,
)
from privsub._input.types import LabelKinds, Seed
from privsub.base import BaseDesensitizer
from privsub.deep._augment import RandomWarp
from privsub.deep._callbacks import NamedCallback, are_callbacks
from privsub.deep._encoders import Activation, Weights
from privsub.deep._module import Output

# --------------------------------------------------------------------------------------------------
# Named sets of DisPNet's parameters.

Preset = Literal["biased_mnist", "celeba", "sfr", "biased_mnist_cpu", "biased_mnist_balanced"]

# For reproduction, and not for a release: the paper's penalty alone hides nothing.
_PAPER: dict[str, object] = {
    "gamma_hide": 0,
    "activation": "relu",
    "optimizer": "sgd",
    "lr": 0.1,
    "momentum": 0.9,
    "logit_scale": 1.0,
}
# The paper names neither momentum nor a late cut for this one; its authors' code has both.
_BIASED_MNIST: dict[str, object] = _PAPER | {
    "weight_decay": 1e-4,
    "batch_size": 100,
    "schedule": "step",
    "max_epochs": 50,
}
# The paper trains until the learning rate is too small; max_epochs is only a backstop.
_UNTIL_PLATEAU: dict[str, object] = _PAPER | {
    "schedule": "plateau",
    "min_lr": 1e-3,
    "max_epochs": 1000,
}

PRESETS: dict[Preset, dict[str, Any]] = {
    "biased_mnist": {**_BIASED_MNIST, "encoder": "conv"},
    "celeba": {
        **_UNTIL_PLATEAU,
        "encoder": "resnet18",
        "weight_decay": 1e-5,
        "batch_size": 100,
        "patience": 10,
        "validation_fraction": 0.11,
    },
    "sfr": {
        **_UNTIL_PLATEAU,
        "encoder": "densenet121",
        "weight_decay": 1e-4,
        "batch_size": 16,
        "patience": 5,
        "validation_fraction": 0.057,
    },
    "biased_mnist_cpu": {**_BIASED_MNIST, "encoder": "small_conv"},
    # Only one image in a hundred has another digit's colour. Strong decay and warps keep the
    # network from learning those few by heart.
    "biased_mnist_balanced": {
        "encoder": "medium_conv",
        "batch_size": 100,
        "max_epochs": 16,
        "lr": 5e-3,
        "weight_decay": 0.3,
        "balance": True,
        "oversample": 0.5,
        "augment": RandomWarp(degrees=20, stretch=0.25, shear=0.3, shift=0.1),
    },
}


# --------------------------------------------------------------------------------------------------
# Which values DisPNet's parameters may take, and what the automatic ones come to.

OptimizerName = Literal["adamw", "adam", "sgd"]
OptimizerFactory = Callable[..., torch.optim.Optimizer]
Schedule = Literal["one_cycle", "plateau", "step", "constant"]
BatchSize = int | Literal["auto"]


class DisPParams(BaseDesensitizer):
    """The parameters of DisPNet, which describes them. The training code needs no more of it."""

    def __init__(
        self,
        encoder: str | nn.Module = "mlp",
        *,
        gamma: float = 0.1,
        gamma_mem: float | None = None,
        gamma_batch: float | None = None,
        gamma_hide: float | Literal["auto"] = "auto",
        output: Output | Literal["auto"] = "auto",
        eta: float = 1.0,
        beta: float = 0.1,
        balance: bool = False,
        oversample: float = 0.0,
        augment: Callable[[Tensor], Tensor] | None = None,
        weights: Weights = None,
        activation: Activation = "tanh",
        logit_scale: float = 8.0,
        max_epochs: int = 30,
        batch_size: BatchSize = "auto",
        optimizer: OptimizerName | OptimizerFactory = "adamw",
        lr: float = 3e-3,
        momentum: float = 0.9,
        weight_decay: float = 0.05,
        schedule: Schedule = "one_cycle",
        patience: int = 10,
        min_lr: float = 1e-5,
        validation_fraction: float | None = None,
        restore_best: bool = True,
        callbacks: Sequence[NamedCallback] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        sensitive_type: LabelKinds = "auto",
        device: str = "auto",
        mixed_precision: bool | Literal["auto"] = "auto",
        num_workers: int = 0,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.encoder = encoder
        self.gamma = gamma
        self.gamma_mem = gamma_mem
        self.gamma_batch = gamma_batch
        self.gamma_hide = gamma_hide
        self.output = output
        self.eta = eta
        self.beta = beta
        self.balance = balance
        self.oversample = oversample
        self.augment = augment
        self.weights = weights
        self.activation = activation
        self.logit_scale = logit_scale
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.lr = lr
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.patience = patience
        self.min_lr = min_lr
        self.validation_fraction = validation_fraction
        self.restore_best = restore_best
        self.callbacks = callbacks
        self.checkpoint = checkpoint
        self.sensitive_type = sensitive_type
        self.device = device
        self.mixed_precision = mixed_precision
        self.num_workers = num_workers
        self.verbose = verbose
        self.random_state = random_state


def check_params(model: DisPParams) -> None:
    """Refuse the first parameter that is out of range."""
    for name in ("gamma", "eta", "weight_decay", "min_lr"):
        check_number(name, getattr(model, name))
    for name in ("gamma_mem", "gamma_batch"):
        check_number(name, getattr(model, name), also=[None])
    check_number("gamma_hide", model.gamma_hide, also=["auto"])
    for name in ("logit_scale", "lr"):
        check_number(name, getattr(model, name), ends="()")
    check_number("beta", model.beta, 0, 1, ends="(]")
    check_number("oversample", model.oversample, 0, 1)
    check_number("momentum", model.momentum, 0, 1, ends="[)")
    check_number("validation_fraction", model.validation_fraction, 0, 1, ends="()", also=[None])
    check_count("max_epochs", model.max_epochs)
    check_count("patience", model.patience)
    check_batching(model.batch_size, model.num_workers)
    check_flag("balance", model.balance)
    check_flag("restore_best", model.restore_best)
    check_flag("mixed_precision", model.mixed_precision, also=["auto"])
    check_choice("activation", model.activation, get_args(Activation))
    check_choice("schedule", model.schedule, get_args(Schedule))
    check_choice("output", model.output, ("auto", *get_args(Output)))
    if not callable(model.optimizer):
        check_choice("optimizer", model.optimizer, get_args(OptimizerName))
    if model.augment is not None:
        what = "a function or module that takes a batch, or None"
        check_that("augment", model.augment, callable(model.augment), what)
    if (callbacks := model.callbacks) is not None:
        holds = are_callbacks(callbacks)
        check_that("callbacks", callbacks, holds, "a list of skorch callbacks, or None")
    if (folder := model.checkpoint) is not None:
        holds = isinstance(folder, str | os.PathLike) and not os.path.isfile(folder)
        check_that("checkpoint", folder, holds, "a folder's path, or None")
    if model.schedule == "plateau" and model.lr < model.min_lr:
        raise ValueError(
            f"lr={model.lr} is below min_lr={model.min_lr}, where training stops. Lower min_lr."
        )


def check_batching(batch_size: BatchSize, num_workers: int) -> None:
    """The two parameters that say how batches are read."""
    check_count("batch_size", batch_size, also=["auto"])
    check_count("num_workers", num_workers, 0)


def batch_size_for(batch_size: BatchSize, n_rows: int, *, hiding: bool = False) -> int:
    """Resolve ``"auto"``: small tables get small batches, so that an epoch has enough steps."""
    if batch_size != "auto":
        return int(batch_size)
    if hiding:  # The kernel penalty compares distributions within one batch.
        return min(max(n_rows // 10, 64), 256)
    return min(max(n_rows // 16, 16), 128)


def hiding_for(model: DisPParams) -> float:
    """Resolve ``gamma_hide="auto"``, so that ``gamma`` alone runs from unprotected to protected."""
    return float(10 * model.gamma if model.gamma_hide == "auto" else model.gamma_hide)


def output_for(model: DisPParams) -> Output:
    """Resolve ``"auto"``: the kernel penalty can clear a few columns, but not a wide bottleneck."""
    if model.output != "auto":
        return model.output
    return "log_odds" if hiding_for(model) else "bottleneck"


def optimizer_factory(
    optimizer: OptimizerName | OptimizerFactory, *, momentum: float, weight_decay: float
) -> OptimizerFactory:
    """A function of ``(parameters, lr=...)``. The user's own is given nothing else."""
    if callable(optimizer):
        return optimizer
    return partial(_named_optimizer, optimizer, float(momentum), float(weight_decay))


def _named_optimizer(
    name: OptimizerName,
    momentum: float,
    weight_decay: float,
    parameters: Iterable[torch.Tensor],
    *,
    lr: float,
) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD(parameters, lr, momentum=momentum, weight_decay=weight_decay)
    kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return kind(parameters, lr, betas=(momentum, 0.999), weight_decay=weight_decay, fused=True)
