"""Refusing a job that cannot fit in memory, before any work starts."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse a job that needs more memory than the machine has."""
    if n_bytes > 2**20 and n_bytes > (limit := total_memory()):
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB. {way_out}"
        )


@cache
def total_memory() -> float:
    """Bytes of memory in the machine or its container; 64 GB where the system does not say."""
    limit = 64e9
    with suppress(AttributeError, ValueError, OSError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limit = min(limit, int(Path(path).read_text()))
    return limit
