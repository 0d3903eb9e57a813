"""What lets a saved object load in any later release: its public name and its format version.

A pickle names a class by its import path. Only public paths are written, so modules are free to
move. The state carries its format version, and ``migrations`` brings older state up to date.
"""

from collections.abc import Callable
from typing import Self, TypeVar

from privsub._persistence.migrations import MIGRATIONS, State

# --------------------------------------------------------------------------------------------------
# Saving classes under their public import paths, so that their files can move.

_T = TypeVar("_T")


class _PublicModule(str):
    """A class's ``__module__`` that reads as the public path and looks up the defining module.

    pickle and skops write this text into a file. ``inspect.getsource``, a notebook's ``??`` and
    ``typing.get_type_hints`` use it as a key of ``sys.modules`` instead, and need the module that
    holds the code. There is no plainer way to the same files: neither side has a hook, and skops
    reads ``__module__`` itself and ignores ``copyreg``, so the one attribute has to serve both.
    """

    defining: str

    def __new__(cls, public: str, defining: str) -> Self:
        name = super().__new__(cls, public)
        name.defining = defining
        return name

    def __hash__(self) -> int:
        return hash(self.defining)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.defining)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def public(module: str) -> Callable[[_T], _T]:
    """Make saved files name a class or a function as a member of the public ``module``."""

    def rename(definition: _T) -> _T:
        if not isinstance(definition, type):
            definition.__module__ = module  # a function's code knows its own file
            return definition
        first_line = vars(definition).get("__firstlineno__")
        definition.__module__ = _PublicModule(module, definition.__module__)
        if first_line is not None:  # Python 3.13 forgets it when __module__ is set.
            setattr(definition, "__firstlineno__", first_line)  # noqa: B010
        return definition

    return rename


# --------------------------------------------------------------------------------------------------
# The format version of everything that privsub saves, and the one place that upgrades it.

__all__ = ["FORMAT_VERSION", "LIBRARY_VERSION", "State", "Versioned", "upgraded"]

LIBRARY_VERSION = "0.4.0"
FORMAT_VERSION = 4


def upgraded(state: State, version: object, name: str) -> State:
    """The state that format ``version`` saved for ``name``, as the present format holds it."""
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise ValueError(
            f"This {name} was saved in format version {version!r}, and this privsub reads "
            f"versions up to {FORMAT_VERSION}. Upgrade privsub to open it."
        )
    for older in range(version, FORMAT_VERSION):
        if migrate := MIGRATIONS.get(name, {}).get(older):
            state = migrate(state)
    return state


class Versioned:
    """Stamps an object's saved state with the format version, and upgrades it on loading."""

    def __getstate__(self) -> State:
        state = super().__getstate__()
        # Python gives None for an object without attributes.
        attributes = state if isinstance(state, dict) else {}
        return {**attributes, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop("_format_version", None)
        # A user's subclass holds the state of the privsub class that it derives from.
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.split(".")[0] == "privsub")
        self.__dict__.update(upgraded(state, version, ours.__name__))
