"""Finding a column of X that restates the private label, under any name and in any units.

A copy is a function of the label that can be undone: the label recoded, scaled or ranked, or the
dummy of a class. A column that only predicts the label, however well, is a desensitizer's job.
"""

import math

import numpy as np
from scipy.special import gammaln

from privsub._input import containers
from privsub._input.label import PRIVATE, SURELY_CLASSES, Label, describe
from privsub._input.types import Array, Data, Index

_FIRST_LOOK = 64
_MOST_ROWS = 4000
_BATCH = 512
# A match counts only if chance would make one in fewer tables than this.
_CHANCE = 1e-4


def check_no_copy(label: Label, X: Data, *, chunk: bool = False) -> None:
    """Refuse an ``X`` with a copy of ``label``. A long table is judged on a sample of its rows."""
    rows = np.flatnonzero(label.usable)
    if containers.kind_of(X) == "dask" or containers.is_images(X) or len(rows) < 2:
        return
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    codes = np.unique(label.values[rows], return_inverse=True)[1]
    # In a chunk of sorted rows, whatever else changes between two people looks like the label.
    if not codes.any() or (chunk and np.count_nonzero(np.diff(codes)) == codes.max()):
        return
    order = np.argsort(codes, kind="stable")
    found = _copies(X, rows[order], codes[order], label.continuous)
    if not found:
        return
    names = containers.column_names(X)
    columns = found if names is None else [names[position] for position in found]
    shown = f"{columns[:10]}{' and more' * (len(columns) > 10)}"
    raise ValueError(
        f"{describe(label.name, PRIVATE)} is still in X, as a copy or as dummies: see the "
        f"column(s) {shown}. An attacker can read it back after any linear map. Drop them first."
    )


def _copies(X: Data, rows: Index, codes: Index, continuous: bool) -> list[int]:
    """The positions of the copies. ``rows`` come in the order of their ``codes``."""
    sizes = np.bincount(codes)
    # Values that seldom repeat are trivially the same within a class, so they need an order.
    by_order = continuous and 2 * len(sizes) > len(rows)
    if containers.kind_of(X) == "sparse":
        table = containers.native(containers.take_rows(X, rows)).tocsc()
        stored = np.asarray((table != 0).sum(axis=0)).ravel()
        suspects = np.flatnonzero(np.isin(stored, [*sizes, *(len(rows) - sizes), len(rows)]))
        suspects = suspects[stored[suspects] > 1]
    else:
        # Neighbours share a class wherever they can, so a few pairs clear most columns.
        starts = np.linspace(0, len(rows) - 2, _FIRST_LOOK // 2).astype(np.intp)
        few = np.unique(np.r_[starts, starts + 1])
        look = _numbers(X, rows[few])
        suspects = np.flatnonzero(_follows(look, codes[few], by_order))
        if not len(suspects):
            return []
        table = _numbers(X, rows)
    needed = math.log(table.shape[1] / _CHANCE)
    orders = gammaln(len(rows) + 1) - gammaln(sizes + 1).sum()
    # Classes match a recoding in any order, and a quantity must rise or fall with its copy.
    can_tell = orders - (math.log(2) if continuous else gammaln(len(sizes) + 1)) > needed
    choices = gammaln(len(rows) + 1) - gammaln(sizes + 1) - gammaln(len(rows) - sizes + 1)
    firsts = np.cumsum(sizes) - sizes
    copies, dummies = [], {}
    for batch in np.split(suspects, range(_BATCH, len(suspects), _BATCH)):
        block = table[:, batch]
        block = block if isinstance(block, np.ndarray) else block.toarray().astype(float)
        follows = _follows(block, codes, by_order)
        for position, by_class in zip(batch[follows], block[firsts][:, follows].T, strict=True):
            values, first, counts = np.unique(by_class, return_index=True, return_counts=True)
            # Rounding to float32 may join a few neighbours of a quantity.
            if can_tell and len(values) >= (0.9 if continuous else 1) * len(sizes):
                if not continuous or _is_monotone(by_class[:, None])[0]:
                    copies.append(int(position))
            elif len(values) == 2 and counts.min() == 1:
                own = first[counts.argmin()]
                if choices[own] > needed + math.log(len(sizes)):
                    dummies[int(position)] = own
    # Among many people, a trait that one alone has is no dummy of theirs.
    covered = np.unique(np.array(list(dummies.values()), dtype=np.intp))
    if len(sizes) <= SURELY_CLASSES or 2 * sizes[covered].sum() >= len(rows):
        copies += dummies
    return sorted(copies)


def _follows(block: Array, codes: Index, by_order: bool) -> Array:
    """Which columns are the same in rows of one class, and rise or fall ``by_order``."""
    tied = np.flatnonzero(np.diff(codes) == 0)
    follows = (block[tied] == block[tied + 1]).all(axis=0) & np.isfinite(block).all(axis=0)
    return follows & _is_monotone(block) if by_order else follows


def _is_monotone(block: Array) -> Array:
    return np.all(block[1:] >= block[:-1], axis=0) | np.all(block[1:] <= block[:-1], axis=0)


def _numbers(X: Data, rows: Index) -> Array:
    """These rows as floats. What is no table of numbers has no columns here, and its own error."""
    ascending = np.argsort(rows)  # as a file on disk wants them
    try:
        part = containers.to_numeric_array(containers.take_rows(X, rows[ascending]))
        table = np.asarray(part, dtype=float)[np.argsort(ascending)]
    except (TypeError, ValueError):
        return np.empty((len(rows), 0))
    return table if table.ndim == 2 else np.empty((len(rows), 0))
