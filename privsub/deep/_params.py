"""Checking DisPNet's parameters, and reading those that have an automatic value."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback

from privsub._limits import check_choice

_Rule = tuple[Callable[[Any], bool], str]


def _number(test: Callable[[Any], bool], words: str, kind: Any = Real) -> _Rule:
    return (
        lambda v: isinstance(v, kind) and not isinstance(v, bool) and v < math.inf and test(v),
        words,
    )


def _or(other: Any, rule: _Rule) -> _Rule:
    test, words = rule
    return (
        lambda v: (isinstance(v, type(other)) and v == other) or test(v),
        f"{words}, or {other!r}",
    )


def _is_callback(item: Any) -> bool:
    item = item[1] if isinstance(item, tuple) and len(item) == 2 else item
    return isinstance(item, Callback) or (isinstance(item, type) and issubclass(item, Callback))


_WEIGHT = _number(lambda v: v >= 0, "a number of at least 0")
_POSITIVE = _number(lambda v: v > 0, "a number above 0")
_COUNT = _number(lambda v: v >= 1, "an integer of at least 1", Integral)
_FLAG: _Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")

_RULES: dict[str, _Rule] = {
    "gamma": _WEIGHT,
    "gamma_mem": _or(None, _WEIGHT),
    "gamma_batch": _or(None, _WEIGHT),
    "eta": _WEIGHT,
    "beta": _number(lambda v: 0 < v <= 1, "a number in (0, 1]"),
    "balance": _FLAG,
    "oversample": _number(lambda v: 0 <= v <= 1, "a number from 0 to 1"),
    "augment": _or(None, (callable, "a function or module that takes a batch")),
    "logit_scale": _POSITIVE,
    "max_epochs": _COUNT,
    "batch_size": _or("auto", _COUNT),
    "lr": _POSITIVE,
    "momentum": _number(lambda v: 0 <= v < 1, "a number in [0, 1)"),
    "weight_decay": _WEIGHT,
    "patience": _COUNT,
    "min_lr": _WEIGHT,
    "validation_fraction": _or(None, _number(lambda v: 0 < v < 1, "a number between 0 and 1")),
    "restore_best": _FLAG,
    "callbacks": _or(
        None,
        (
            lambda v: isinstance(v, list | tuple) and all(map(_is_callback, v)),
            "a list of skorch callbacks",
        ),
    ),
    "checkpoint": _or(
        None,
        (lambda v: isinstance(v, str | os.PathLike) and not os.path.isfile(v), "a folder's path"),
    ),
    "mixed_precision": _or("auto", _FLAG),
    "num_workers": _number(lambda v: v >= 0, "an integer of at least 0", Integral),
}


def check_params(params: dict[str, Any]) -> None:
    """Refuse the first parameter that breaks its rule."""
    for name, (test, words) in _RULES.items():
        if name in params and not test(params[name]):
            raise ValueError(f"{name} must be {words}; got {params[name]!r}.")
    if "schedule" in params:
        check_choice("schedule", params["schedule"], ("one_cycle", "plateau", "constant"))
    if "optimizer" in params and not callable(params["optimizer"]):
        check_choice("optimizer", params["optimizer"], ("adamw", "adam", "sgd"))
    if params.get("schedule") == "plateau" and params["lr"] < params["min_lr"]:
        raise ValueError(
            f"lr={params['lr']} is below min_lr={params['min_lr']}, where training stops. "
            "Lower min_lr."
        )


def batch_size_for(batch_size: int | str, n_rows: int) -> int:
    """Resolve ``"auto"``: small tables get small batches, so that an epoch has enough steps."""
    return min(max(n_rows // 16, 16), 128) if isinstance(batch_size, str) else int(batch_size)


def optimizer_factory(
    optimizer: Any, *, momentum: float, weight_decay: float
) -> Callable[..., torch.optim.Optimizer]:
    """A function of ``(parameters, lr=...)``. The user's own is given nothing else."""
    if callable(optimizer):
        return optimizer
    return partial(_named_optimizer, optimizer, float(momentum), float(weight_decay))


def _named_optimizer(
    name: str, momentum: float, weight_decay: float, parameters: Iterable[Any], *, lr: float
) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD(parameters, lr, momentum=momentum, weight_decay=weight_decay)
    kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return kind(parameters, lr, betas=(momentum, 0.999), weight_decay=weight_decay, fused=True)
