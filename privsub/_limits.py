"""Refusing bad parameters, and jobs that cannot fit in memory, before any work starts."""

import os
from collections.abc import Collection, Hashable
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_number(name: str, value: Any, low: float = 0.0, high: float = np.inf) -> None:
    """Require a finite number from ``low`` to ``high``."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and np.isfinite(value) and low <= value <= high):
        span = f"of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {span}; got {value!r}.")


def check_confidence(value: Any) -> None:
    """Require a probability that is neither 0 nor 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95; got {value!r}.")


def check_count(name: str, value: Any, low: int = 1, *, optional: bool = False) -> None:
    """Require a whole number of at least ``low``, or None if it is ``optional``."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ValueError(
            f"{name} must be a whole number of at least {low}{', or None' * optional}; "
            f"got {value!r}."
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of a few values."""
    if not (isinstance(value, Hashable) and value in choices):
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse a job that needs more memory than the machine has."""
    if n_bytes > 2**20 and n_bytes > (limit := total_memory()):
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB. {way_out}"
        )


def total_memory() -> float:
    """Bytes of memory in the machine or its container; 64 GB where the system does not say."""
    limit = 64e9
    with suppress(AttributeError, ValueError, OSError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limit = min(limit, int(Path(path).read_text()))
    return limit
