"""Keeping the private label out of a frame's index, which goes wherever the rows go.

``transform`` gets no label, and a shipped model names no class. So ``fit`` keeps which levels of
the index held the label, and an outline of each private column to know it by where it turns up
later. Row numbers and ids must stay, or a ColumnTransformer and the user's joins would break.
"""

import hashlib
from typing import TypedDict

import numpy as np
import pandas as pd
from sklearn.metrics import homogeneity_score

from privsub._cells import spelling_key
from privsub._input import containers
from privsub._input.label import MOST_GUESSED_CLASSES, PRIVATE, Label, as_quantity
from privsub._input.labels import class_key, encode, merge_spellings
from privsub._input.types import Array, Column, Index

_MOST_ROWS = 5000
# Fewer rows than this are a person, of whom nothing is kept.
_LEAST_ROWS = 3


class Outline(TypedDict):
    """One private column: its few classes as digests, and its mean and spread if it is numbers."""

    n_classes: int
    digests: list[int]
    spread: list[float]


class IndexGuard(TypedDict):
    """The levels that held the label at ``fit`` and those that did not, by name or position."""

    held: list[str | int]
    cleared: list[str | int]
    labels: list[Outline]


def private_names(label: Column) -> list[str]:
    """The names of the label's columns, where they have any."""
    if label is None:
        return []
    if containers.kind_of(label) == "dask":  # whose name, if it is an array, is a task's
        names = containers.column_names(label) or [containers.native(label).name] * hasattr(
            label, "index"
        )
    else:
        names = [column.name for column in _columns(label, np.zeros(1, np.intp))]
    return [str(name) for name in names if isinstance(name, str) and name]


def index_guard(X: object, label: Column) -> IndexGuard:
    """What to keep of ``label``, and of its place in the index of ``X``."""
    guard: IndexGuard = {"held": [*private_names(label)], "cleared": [], "labels": []}
    if label is None or containers.kind_of(label) == "dask" or not containers.shape_of(label):
        return guard
    n_rows = containers.count_rows(label)
    rows = _sample(n_rows)
    labels = [x for column in _columns(label, rows) if (x := _read(column)) is not None]
    guard["labels"] = [_outline(x) for x in labels]
    index = containers.row_index(X)
    if index is not None and len(index) == n_rows:
        for key, level in _levels(index, rows):
            if any(_restates(level, x) for x in labels):
                guard["held"].append(key)
            elif _is_told_apart(level, labels) and (isinstance(key, str) or _repeats(level)):
                guard["cleared"].append(key)
    return guard


def joined(a: IndexGuard, b: IndexGuard) -> IndexGuard:
    """The guard of two chunks of rows."""
    labels = a["labels"] or b["labels"]
    if len(a["labels"]) == len(b["labels"]):
        labels = [_joined_outline(x, y) for x, y in zip(a["labels"], b["labels"], strict=True)]
    return {
        "held": list(dict.fromkeys(a["held"] + b["held"])),
        "cleared": list(dict.fromkeys(a["cleared"] + b["cleared"])),
        "labels": labels,
    }


def without_label(output: object, guard: IndexGuard) -> object:
    """``output`` without the levels of its index that hold the private label."""
    names = {spelling_key(key) for key in guard["held"] if isinstance(key, str)}

    def is_named(name: object) -> bool:
        return isinstance(name, str) and spelling_key(name) in names

    frame = containers.native(output)
    if containers.kind_of(output) == "dask" and hasattr(output, "index"):
        return frame.reset_index(drop=True) if is_named(frame.index.name) else output
    index = containers.row_index(output)
    if index is None or (isinstance(index, pd.RangeIndex) and not is_named(index.name)):
        return output
    suspects = {
        key for key, level in _levels(index, _sample(len(index))) if _is_label(key, level, guard)
    }
    dropped = [
        position
        for position, name in enumerate(index.names)
        if is_named(name) or _key(name, position) in suspects
    ]
    if not dropped:
        return output
    if len(dropped) == index.nlevels:
        return frame.set_axis(pd.RangeIndex(len(index)))
    kept = [level for level in range(index.nlevels) if level not in dropped]
    # Built afresh and by position, since levels may have numbers for names.
    levels = [containers.split_columns(index)[level] for level in kept]
    return frame.set_axis(pd.MultiIndex.from_arrays(levels) if kept[1:] else pd.Index(levels[0]))


def _is_label(key: str | int, level: Label, guard: IndexGuard) -> bool:
    """Whether a level is the label, judged without the label."""
    if level.guessed and not _repeats(level):  # ids, unless a quantity was seen here at fit
        alike = any(_has_the_spread(level, outline) for outline in guard["labels"])
        return key in guard["held"] and alike and not _is_row_numbers(level)
    if key in guard["held"]:
        return True
    is_cleared = key in guard["cleared"]
    if is_cleared and isinstance(key, str):
        return False
    return any(
        _has_the_classes(level, outline)
        or _has_the_spread(level, outline)
        or (not is_cleared and _has_the_shape(level, outline))
        for outline in guard["labels"]
    )


def _has_the_classes(level: Label, outline: Outline) -> bool:
    if not outline["digests"] or level.classes is None:
        return False
    known = np.isin([_digest(name) for name in level.classes], outline["digests"])
    return bool(known[level.values[level.known]].mean() >= (0.9 if level.guessed else 0.5))


def _has_the_spread(level: Label, outline: Outline) -> bool:
    if not outline["spread"] or not (level.continuous or level.guessed):
        return False
    mean, deviation = outline["spread"]
    values = _numbers(level)
    near = abs(values.mean() - mean) <= deviation * (0.5 + 3 / np.sqrt(len(values)))
    return bool(near and (len(values) < 20 or deviation / 2 <= values.std() <= 2 * deviation))


def _has_the_shape(level: Label, outline: Outline) -> bool:
    """The label under other codes, or with new people: about as many values, and they repeat."""
    n_classes = outline["n_classes"]
    if n_classes > MOST_GUESSED_CLASSES:
        return 2 * level.n_classes <= len(level.values) and 1 < level.n_classes <= 2 * n_classes
    return 1 < level.n_classes == n_classes <= len(level.values) / 5


def _restates(level: Label, label: Label) -> bool:
    """Whether the label accounts for nearly all of a level, which is not so for an id."""
    both = level.known & label.known
    if np.count_nonzero(both) < 3:
        return False
    level, label = level.take(np.flatnonzero(both)), label.take(np.flatnonzero(both))
    if all(x.continuous or x.guessed for x in (level, label)):
        own, theirs = _numbers(level), _numbers(label)
        if own.std() and theirs.std() and abs(np.corrcoef(own, theirs)[0, 1]) > 0.999:
            return not _is_row_numbers(level)
    own, theirs = (np.unique(x.values, return_inverse=True)[1] for x in (level, label))
    if not (0 < own.max() <= theirs.max() + 2 and max(own.max(), theirs.max()) < 0.75 * len(own)):
        return False
    return bool(homogeneity_score(own, theirs) >= 0.8)


def _is_told_apart(level: Label, labels: list[Label]) -> bool:
    """A chunk of one class cannot show that a level which is constant in it is something else."""
    return all(len(np.unique(x.values)) > 1 for x in labels) or len(np.unique(level.values)) > 1


def _is_row_numbers(level: Label) -> bool:
    """Whole numbers, none twice, that are few or lie as close as a sample of row numbers does."""
    if not level.guessed or _repeats(level):
        return False
    return len(level.values) < 20 or np.ptp(_numbers(level)) < 20 * len(level.values)


def _repeats(level: Label) -> bool:
    return len(np.unique(level.values)) < len(level.values)


def _outline(label: Label) -> Outline:
    digests, spread = [], []
    if label.classes is not None and label.n_classes <= MOST_GUESSED_CLASSES:
        sizes = np.bincount(label.values[label.known], minlength=label.n_classes)
        digests = sorted(_digest(name) for name in label.classes[sizes >= _LEAST_ROWS])
    elif (label.continuous or label.guessed) and np.count_nonzero(label.known) >= _LEAST_ROWS:
        spread = [float(_numbers(label).mean()), float(_numbers(label).std())]
    return {"n_classes": label.n_classes, "digests": digests, "spread": spread}


def _joined_outline(a: Outline, b: Outline) -> Outline:
    digests = sorted({*a["digests"], *b["digests"]})
    n_classes = max(a["n_classes"], b["n_classes"], len(digests))
    kept = digests[:MOST_GUESSED_CLASSES]
    return {"n_classes": n_classes, "digests": kept, "spread": a["spread"] or b["spread"]}


def _digest(name: object) -> int:
    key = class_key(name).encode(errors="replace")
    return int.from_bytes(hashlib.blake2s(key, digest_size=4).digest())


def _numbers(label: Label) -> Array:
    return (label if label.continuous else as_quantity(label)).values[label.known]


def _sample(n_rows: int) -> Index:
    if n_rows <= _MOST_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, _MOST_ROWS, replace=False))


def _key(name: object, position: int) -> str | int:
    return str(name) if isinstance(name, str) else position


def _levels(index: pd.Index, rows: Index) -> list[tuple[str | int, Label]]:
    if isinstance(index, pd.RangeIndex):
        return []
    levels = [_read(column) for column in containers.split_columns(index[rows])]
    keys = [_key(name, position) for position, name in enumerate(index.names)]
    return [(key, level) for key, level in zip(keys, levels, strict=True) if level is not None]


def _columns(label: Column, rows: Index) -> list[pd.Series]:
    """A user's own desensitizer may take a label that privsub cannot read, which is no fault."""
    try:
        return containers.split_columns(containers.take_rows(label, rows))
    except (TypeError, ValueError, LookupError):
        return []


def _read(column: pd.Series) -> Label | None:
    try:
        label = merge_spellings(encode(column, PRIVATE, "auto", PRIVATE, allow_unknown=True))
    except (TypeError, ValueError):
        return None
    return label if label.known.any() else None
