"""Saving classes under their public import paths, so that their files can move."""

from collections.abc import Callable
from typing import Self, TypeVar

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
