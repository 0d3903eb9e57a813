"""Where the cache lives, and writing to it so that no reader sees half a file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pooch

StrPath = str | os.PathLike[str]


def cache_folder(data_home: StrPath | None, name: str) -> Path:
    """The folder ``name`` under ``data_home``, ``$PRIVSUB_DATA`` or the user's cache folder."""
    home = data_home or os.environ.get("PRIVSUB_DATA") or pooch.os_cache("privsub")
    return Path(home).expanduser().resolve() / name


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Give a scratch path to write, which replaces ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
