"""Errors that know which parameter would mend them, so that the command can name its flag."""

from collections.abc import Callable
from dataclasses import dataclass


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
