"""The format version of everything that privsub saves, and the one place that upgrades it."""

from privsub._state.migrations import MIGRATIONS, State

__all__ = ["FORMAT_VERSION", "LIBRARY_VERSION", "State", "Versioned", "upgraded"]

LIBRARY_VERSION = "0.3.0"
FORMAT_VERSION = 3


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
