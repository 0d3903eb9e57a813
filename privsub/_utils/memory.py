"""Refusing a job that cannot fit in memory, before any work starts."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse a job that needs more memory than the machine has, or than the process may take."""
    if n_bytes <= 2**20:
        return
    total, room = total_memory(), _room_under_limits()
    if n_bytes > min(total, room):
        holder = "this machine has" if total <= room else "the limit on this process leaves"
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {holder} "
            f"{min(total, room) / 1e9:,.1f} GB. {way_out}"
        )


@cache
def total_memory() -> float:
    """Bytes of memory in the machine, its container or its batch job; 64 GB if none will say."""
    limit = 64e9
    with suppress(AttributeError, ValueError, OSError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    groups = {Path()}
    with suppress(OSError):  # A scheduler such as Slurm puts its limit on a group further down.
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {own, *own.parents}
    for group in groups:
        for path in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
            with suppress(ValueError, OSError):
                limit = min(limit, int((_GROUPS / path).read_text()))
    return limit


def _room_under_limits() -> float:
    """What ``ulimit -v`` and ``ulimit -d`` still allow. Both the limits and the use can change."""
    if sys.platform == "win32":
        return math.inf
    import resource

    room = math.inf
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit, used = resource.getrlimit(kind)[0], 0
        if limit != resource.RLIM_INFINITY:
            with suppress(OSError):
                pages = int(Path("/proc/self/statm").read_text().split()[field])
                used = pages * resource.getpagesize()
            room = min(room, max(limit - used, 0))
    return room
