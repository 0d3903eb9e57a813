"""The columns as the user knows them, each with the numbers that attackers read from it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from privsub._input.features import AttackerInput
from privsub._input.types import Array, Index

_SEPARATOR = re.compile(r"[_=:\[.]")
_NUMBERED = re.compile(r"x?\d+")


def proxy_table(released: AttackerInput, raw: AttackerInput | None) -> AttackerInput:
    """The released table, unless it has lost all the user's columns, as components have."""
    if raw is None:
        return released
    own = {name for name in raw.names if not _NUMBERED.fullmatch(name)}
    if any({_plain(name), *_stems(_plain(name))} & own for name in released.names):
        return released
    # Numbered columns are the same ones only if most of their cells are.
    is_same = (
        released.values.shape == raw.values.shape and (released.values == raw.values).mean() > 0.5
    )
    return released if is_same else raw


def users_columns(features: AttackerInput, rows: Index) -> dict[str, tuple[Array, Array]]:
    """Each column's values and details on these rows. Dummies go under the name that they share."""
    values = features.values[rows]
    details = values[:, :0] if features.details is None else features.details[rows]
    columns = {}
    for position, name in enumerate(features.names):
        own = (
            values[:, features.value_sources == position],
            details[:, features.detail_sources == position],
        )
        columns[f"{name}[{position}]" if name in columns else name] = own
    flags = {name: flag for name, (own, _) in columns.items() if (flag := _flag(own)) is not None}
    for stem, names in [*_named_dummies(flags), *_numbered_dummies(flags)]:
        name = f"{names[0]} to {names[-1]}" if stem in columns or not stem else stem
        for member in names:
            del columns[member]
        columns[name] = np.column_stack([flags[member] for member in names]) * 1.0, values[:, :0]
    return columns


def _flag(values: Array) -> Array | None:
    """Where a column of two values has the greater one."""
    if values.shape[1] != 1 or not ((values == values.min()) | (values == values.max())).all():
        return None
    return values[:, 0] > values.min()


def _plain(name: str) -> str:
    """Without the prefix that a ColumnTransformer gives."""
    return name.rpartition("__")[2]


def _stems(name: str) -> list[str]:
    """Each beginning that could be the name of the column whose dummy this is."""
    return [name[: found.start()] for found in _SEPARATOR.finditer(name) if found.start()]


def _named_dummies(flags: Mapping[str, Array]) -> Iterator[tuple[str, list[str]]]:
    """Flags that begin alike and are never on together."""
    families = defaultdict(list)
    for name in flags:
        for stem in _stems(_plain(name)):
            families[stem].append(name)
    taken: set[str] = set()
    for stem in sorted(families, key=len):
        names = [name for name in families[stem] if name not in taken]
        if len(names) > 1 and _exclude_each_other([flags[name] for name in names]):
            taken.update(names)
            shared = [one for one in _stems(_plain(names[0])) if set(names) <= set(families[one])]
            # is_married and is_single share no column's name.
            yield "" if shared[-1] in ("is", "has") else shared[-1], names


def _numbered_dummies(flags: Mapping[str, Array]) -> Iterator[tuple[str, list[str]]]:
    """Runs of flags with no names, of which exactly one is on in every row."""
    names = [name for name in flags if _NUMBERED.fullmatch(name)]
    start = 0
    while start < len(names):
        end, n_on = start + 1, flags[names[start]].astype(int)
        while end < len(names) and not n_on[flags[names[end]]].any():
            n_on += flags[names[end]]
            end += 1
        if n_on.all():
            yield "", names[start:end]
        start = end if n_on.all() else start + 1


def _exclude_each_other(flags: Sequence[Array]) -> bool:
    """Rare flags can miss each other by luck, so there must have been room to meet."""
    counts = np.sum(flags, axis=1)
    meetings = (counts.sum() ** 2 - counts @ counts) / 2 / len(flags[0])
    return bool(np.sum(flags, axis=0).max() == 1 and meetings >= 3)
