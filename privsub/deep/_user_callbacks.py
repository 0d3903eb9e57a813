"""The callbacks that a user passes: their names, their parameters and the copies that run."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from skorch.callbacks import Callback, LoadInitState

# As in skorch, a class stands for its default instance, and None switches a callback off.
Entry: TypeAlias = Callback | type[Callback] | None
NamedCallback: TypeAlias = Callback | type[Callback] | tuple[str, Entry]

PREFIX = "callbacks__"


def are_callbacks(callbacks: object) -> bool:
    """Whether this is a list such as skorch takes."""
    return isinstance(callbacks, list | tuple) and all(map(_is_item, callbacks))


def _is_item(item: object) -> bool:
    if isinstance(item, tuple) and len(item) == 2:
        item = item[1]
        if item is None:
            return True
    return isinstance(item, Callback) or (isinstance(item, type) and issubclass(item, Callback))


def named(callbacks: Sequence[NamedCallback] | None) -> list[tuple[str, Entry]]:
    """Each callback under skorch's name for it: its own, or its class's, numbered if shared."""
    classes = [item if isinstance(item, type) else type(item) for item in callbacks or ()]
    totals = Counter(kind.__name__ for kind in classes)
    seen: Counter[str] = Counter()
    pairs: list[tuple[str, Entry]] = []
    for item, kind in zip(callbacks or (), classes, strict=True):
        name = kind.__name__
        seen[name] += 1
        if isinstance(item, tuple):
            pairs.append(item)
        else:
            pairs.append((name if totals[name] == 1 else f"{name}_{seen[name]}", item))
    return pairs


def nested_params(callbacks: Sequence[NamedCallback] | None) -> dict[str, object]:
    """What ``get_params`` lists: ``callbacks__name`` and ``callbacks__name__parameter``."""
    params: dict[str, object] = {}
    for name, entry in named(callbacks) if are_callbacks(callbacks) else ():
        params[PREFIX + name] = entry
        if isinstance(entry, Callback):
            params |= {f"{PREFIX}{name}__{key}": value for key, value in entry.get_params().items()}
    return params


def with_params(
    callbacks: Sequence[NamedCallback] | None, params: dict[str, object]
) -> list[NamedCallback]:
    """Set such parameters. A callback changes in place, as a nested estimator does."""
    items = list(callbacks or ())
    names = [name for name, _ in named(items)]
    # Sorted, so that a callback is replaced before its parameters are set.
    for key in sorted(params):
        name, _, parameter = key.removeprefix(PREFIX).partition("__")
        entry = dict(zip(names, (entry for _, entry in named(items)), strict=True)).get(name)
        if name not in names or (parameter and entry is None):
            raise ValueError(
                f"Invalid parameter {key!r}: there is no callback {name!r}, or it is None. "
                f"The callbacks are named {names}."
            )
        position = names.index(name)
        if not parameter:
            items[position] = (name, params[key])
            continue
        if isinstance(entry, type):
            entry = entry()
            items[position] = (name, entry)
        assert entry is not None
        entry.set_params(**{parameter: params[key]})
    return items


def working_copies(callbacks: Sequence[NamedCallback] | None) -> list[tuple[str, Callback]]:
    """Instances for one run, so that the user's own never change."""
    pairs = [
        (name, entry() if isinstance(entry, type) else entry)
        for name, entry in named(callbacks)
        if entry is not None
    ]
    # A logger's writer or connection cannot be copied, so the copy shares it.
    held = (value for _, callback in pairs for value in vars(callback).values())
    pairs = copy.deepcopy(pairs, {id(value): value for value in held if not _can_copy(value)})
    for _, callback in pairs:
        if isinstance(callback, LoadInitState):
            # In skorch the run that wrote the files has done this; here, only to a copy.
            callback.checkpoint.initialize()
    return pairs


def _can_copy(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except Exception:
        return False
    return True
