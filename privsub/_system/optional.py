"""Importing what only an extra installs."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import ``module``, or raise an ImportError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This part of privsub needs {module}, which comes with the '{extra}' extra. "
            f'In a clone of privsub, run: pip install ".[{extra}]"'
        ) from error
