"""Keeping the private label out of a frame's index, which goes wherever the rows go.

``transform`` gets no label, so the matter is settled at ``fit``: the levels that restate the label
there are dropped from then on, as is any level with the label's own name. Row numbers and ids
stay, or a ColumnTransformer and the user's joins would break. The audit attacks what stays.
"""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import homogeneity_score

from privsub._cells import spelling_key
from privsub._input import containers
from privsub._input.label import PRIVATE, Label
from privsub._input.labels import encode, merge_spellings
from privsub._input.types import Column, Index

# A level of an index: by its name, or by its position if it has none.
Level = str | int

_MOST_ROWS = 5000
# A level restates a quantity above this rank correlation, and classes above this share of entropy.
_SAME_ORDER = 0.999
_SAME_CLASSES = 0.8
# A recoding may have a few more values than the label has classes, as Mr, Mrs and Ms do.
_MORE_VALUES = 2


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


def private_levels(X: object, label: Column) -> list[Level]:
    """The label's own names, and the levels of the index of ``X`` that restate it."""
    found: list[Level] = [*private_names(label)]
    index = containers.row_index(X)
    if index is None or containers.is_row_numbers(index) or containers.kind_of(label) == "dask":
        return found
    if label is None or containers.shape_of(label)[:1] != (len(index),):
        return found
    rows = np.sort(np.random.default_rng(0).permutation(len(index))[:_MOST_ROWS])
    labels = list(filter(None, map(_read, _columns(label, rows))))
    levels = map(_read, containers.split_columns(index[rows]))
    for key, level in zip(_keys(index), levels, strict=True):
        if level is not None and any(_restates(level, one) for one in labels):
            found.append(key)
    return found


def without_levels(output: object, private: list[Level]) -> object:
    """``output`` without these levels of its index."""
    names = {spelling_key(key) if isinstance(key, str) else key for key in private}

    def is_private(key: Level) -> bool:
        return (spelling_key(key) if isinstance(key, str) else key) in names

    frame = containers.native(output)
    if containers.kind_of(output) == "dask" and hasattr(output, "index"):
        is_named = isinstance(frame.index.name, str) and is_private(frame.index.name)
        return frame.reset_index(drop=True) if is_named else output
    index = containers.row_index(output)
    if index is None or (isinstance(index, pd.RangeIndex) and index.name is None):
        return output
    kept = [position for position, key in enumerate(_keys(index)) if not is_private(key)]
    if len(kept) == index.nlevels:
        return output
    if not kept:
        return frame.set_axis(pd.RangeIndex(len(index)))
    # Built afresh and by position, since levels may have numbers for names.
    levels = [containers.split_columns(index)[level] for level in kept]
    return frame.set_axis(pd.MultiIndex.from_arrays(levels) if kept[1:] else pd.Index(levels[0]))


def _restates(level: Label, label: Label) -> bool:
    """Whether the label accounts for nearly all of a level, which is not so for an id."""
    both = np.flatnonzero(level.known & label.known)
    if len(both) < 3:
        return False
    level, label = level.take(both), label.take(both)
    own, theirs = (np.unique(x.values, return_inverse=True)[1] for x in (level, label))
    if not (own.any() and theirs.any()):
        # In a chunk of one class, nothing shows that a constant level is something else.
        return not (own.any() or theirs.any())
    are_numbers = all(x.continuous or x.guessed for x in (level, label))
    if are_numbers and abs(spearmanr(own, theirs).statistic) > _SAME_ORDER:
        return True
    # Values that seldom repeat account for anything.
    repeats = max(own.max(), theirs.max()) < 0.75 * len(own)
    if not repeats or own.max() > theirs.max() + _MORE_VALUES:
        return False
    return bool(homogeneity_score(own, theirs) >= _SAME_CLASSES)


def _keys(index: pd.Index) -> list[Level]:
    return [name if isinstance(name, str) else at for at, name in enumerate(index.names)]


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
