"""Which values DisPNet's parameters may take, and what the automatic ones come to."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

import torch

from privsub._input.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_that,
)
from privsub.deep._module import Output
from privsub.deep._user_callbacks import are_callbacks

if TYPE_CHECKING:
    from privsub.deep._dispnet import DisPNet

OptimizerName = Literal["adamw", "adam", "sgd"]
OptimizerFactory = Callable[..., torch.optim.Optimizer]
Schedule = Literal["one_cycle", "plateau", "step", "constant"]
BatchSize = int | Literal["auto"]


def check_params(model: "DisPNet") -> None:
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


def hiding_for(model: "DisPNet") -> float:
    """Resolve ``gamma_hide="auto"``, so that ``gamma`` alone runs from unprotected to protected."""
    return float(10 * model.gamma if model.gamma_hide == "auto" else model.gamma_hide)


def output_for(model: "DisPNet") -> Output:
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
