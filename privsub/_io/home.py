"""Where the cache lives."""

import os
from pathlib import Path

import pooch

StrPath = str | os.PathLike[str]


def cache_folder(data_home: StrPath | None, name: str) -> Path:
    """The folder ``name`` under ``data_home``, ``$PRIVSUB_DATA`` or the user's cache folder."""
    home = data_home or os.environ.get("PRIVSUB_DATA") or pooch.os_cache("privsub")
    return Path(home).expanduser().resolve() / name
