"""Errors that say what would mend them: a parameter to set, or an extra to install."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

# --------------------------------------------------------------------------------------------------
# Errors that know which parameter would mend them, so that the command can name its flag.


@dataclass(frozen=True)
class Setting:
    """A value for a parameter. ``column`` is the column that it is meant for, if there is one."""

    parameter: str
    value: object = ...
    column: str | None = None

    def __str__(self) -> str:
        return self.parameter if self.value is ... else f"{self.parameter}={self.value!r}"


class SettingError(ValueError):
    """A refusal made of text and of the settings that it names."""

    def __init__(self, *parts: str | Setting) -> None:
        super().__init__(*parts)

    def worded(self, spell: Callable[[Setting], str]) -> str:
        """The message, with each setting as ``spell`` writes it."""
        return "".join(part if isinstance(part, str) else spell(part) for part in self.args)

    def __str__(self) -> str:
        return self.worded(str)


# --------------------------------------------------------------------------------------------------
# Importing what only an extra installs.


def require(module: str, *, extra: str) -> ModuleType:
    """Import ``module``, or raise an ImportError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This part of privsub needs {module}, which comes with the '{extra}' extra. "
            f'In a clone of privsub, run: pip install ".[{extra}]"'
        ) from error
