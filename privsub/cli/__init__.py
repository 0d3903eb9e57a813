"""The ``privsub`` command, a thin layer over the public names."""

from privsub.cli._main import main

__all__ = ["main"]
