"""What can be wrong with a label that was read without fault.

It may not line up with the rows of X, or X may still hold a copy of it. Either mistake would
give a model that looks fine and hides nothing, so both are refused before any fit.
"""

import math
import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaln

from privsub._input import containers
from privsub._input.containers import column_names, count_rows, native, row_index, split_columns
from privsub._input.label import MOST_GUESSED_CLASSES, PRIVATE, SURELY_CLASSES, Label, describe
from privsub._input.types import Array, Column, Data, Index
from privsub._utils.errors import Setting, SettingError

# --------------------------------------------------------------------------------------------------
# What can be wrong with a label that was read without fault, or with its place beside X.

# Twice the people of CelebA. Time and memory grow with the square of the classes, or faster.
MOST_CLASSES = 20_000
_NEARLY_ALL = 0.95


class UnknownLabelWarning(UserWarning):
    """Some rows have no private label. A class of its own lets an inner fit keep quiet."""


def check_varies(label: Label) -> None:
    """``check_hideable`` for a label whose rows are all at hand."""
    values = label.values[label.usable]
    if not len(values):
        raise ValueError(
            f"{describe(label.name, PRIVATE)} is missing (NaN, None or NA) in every row that "
            "counts, so nothing can be learnt of it. Give it for at least some rows of each class."
        )
    check_hideable(label.name, len(values), len(np.unique(values)), label.continuous)


def check_hideable(name: str, n_rows: int, n_distinct: int, continuous: bool) -> None:
    """Refuse a private label that is constant, or that has a class for every row."""
    what = describe(name, PRIVATE)
    if n_distinct < 2:
        samples = "1 sample" if n_rows == 1 else f"{n_rows} samples"
        raise ValueError(
            f"{what} holds one {'value' if continuous else 'class'} in {samples}, so there is "
            "nothing to tell apart. Give rows from at least two private classes; in "
            "cross-validation, shuffle the folds."
        )
    if not continuous and n_distinct == n_rows:
        raise SettingError(
            f"{what} has a different class in each of its {n_rows} rows, like a row id. "
            "If it is a quantity, pass ",
            _kind_setting(name, PRIVATE, "continuous"),
            "; otherwise merge its classes.",
        )


def check_few_enough(name: str, n_classes: int, guessed: bool, argument: str) -> None:
    """Refuse too many classes. Many whole numbers may be ages or ids, and either guess leaks."""
    if guessed and n_classes > MOST_GUESSED_CLASSES:
        raise SettingError(
            f"{describe(name, argument)} holds {n_classes:,} different whole numbers, which may "
            "be a quantity or classes. For a quantity, such as an age, pass ",
            _kind_setting(name, argument, "continuous"),
            ". For classes, such as numbered people, pass ",
            _kind_setting(name, argument, "categorical"),
            ".",
        )
    if n_classes > MOST_CLASSES:
        raise SettingError(
            f"{describe(name, argument)} has {n_classes:,} classes, and the limit is "
            f"{MOST_CLASSES:,}. Merge them or fit on fewer, or for a quantity pass ",
            _kind_setting(name, argument, "continuous"),
            ".",
        )


def _kind_setting(name: str, argument: str, kind: str) -> Setting:
    parameter = "sensitive_type" if argument == PRIVATE else "utility_type"
    return Setting(parameter, kind, None if name.startswith(PRIVATE) else name)


def check_not_in_features(sensitive_features: Column, X: Data | None) -> None:
    """Refuse an ``X`` that still has a column named as the private label is."""
    names = column_names(X)
    if names is None:
        return
    # A ColumnTransformer prefixes the names that it passes on.
    unprefixed = {name.rpartition("__")[2] for name in names if isinstance(name, str)}
    for column in split_columns(sensitive_features):
        if isinstance(column.name, str):
            found = column.name in unprefixed or column.name in names
        else:  # Numbered columns share their names by accident, so the values must agree too.
            found = column.name in names and np.array_equal(native(X)[column.name], column)
        if found:
            raise ValueError(
                f"The private column {column.name!r} of sensitive_features is still a column of "
                "X, and an attacker can read it back after any linear map. Drop it first: "
                f"X.drop(columns={column.name!r})."
            )


def check_rows_match(data: Column, n_rows: int, X: Data | None, argument: str) -> None:
    """Refuse ``data`` if its rows do not line up with those of ``X``."""
    if X is None:
        return
    if count_rows(X) != n_rows:
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: {count_rows(X)} and "
            f"{n_rows}. Pass one value for each row of X."
        )
    theirs, own = row_index(X), row_index(data)
    if theirs is None or own is None or theirs.equals(own):
        return
    # Plain row numbers say nothing of which row is which: a Pipeline's earlier step gives them to
    # X whatever the label has. Nearly the same keys, though, are one table shuffled or shifted.
    if not (_is_plain(theirs) or _is_plain(own)) or _shared(theirs, own) >= _NEARLY_ALL:
        _refuse_indexes(theirs, own, argument)
    if _is_plain(own):
        check_no_rows_lost(data, X, argument)


def check_no_rows_lost(data: Column, X: Data | None, argument: str) -> None:
    """Refuse two indexes that look like one table's, from which each side lost other rows."""
    theirs, own = row_index(X), row_index(data)
    if theirs is None or own is None or theirs.equals(own):
        return
    if (
        theirs.is_monotonic_increasing
        and own.is_monotonic_increasing
        and _shared(theirs, own) > 0.5
    ):
        _refuse_indexes(theirs, own, argument)


def _is_plain(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _shared(theirs: pd.Index, own: pd.Index) -> float:
    """The least share of one's keys that the other has too."""
    theirs, own = theirs.to_flat_index(), own.to_flat_index()
    return min(theirs.isin(own).mean(), own.isin(theirs).mean())


def _refuse_indexes(theirs: pd.Index, own: pd.Index, argument: str) -> None:
    if _shared(theirs, own) == 1:
        fault = "the same index in a different order"
        remedy = f"Align them with {argument}.loc[X.index]"
    else:
        fault = "different indexes"
        remedy = f"Keep the rows that both have, with X.align({argument}, join='inner', axis=0)"
    raise ValueError(
        f"X and {argument} have {fault}, so their rows may be mismatched. {remedy}, or pass "
        f"{argument}.to_numpy() if they already match by position."
    )


def warn_of_unknown_rows(labels: Sequence[Label]) -> None:
    """One warning, with the count for each column."""
    counts = [
        f"{describe(label.name, PRIVATE)} is unknown in {n_unknown:,} of {len(label.values):,} rows"
        for label in labels
        if (n_unknown := np.count_nonzero(~label.known))
    ]
    if counts:
        warnings.warn(
            f"{'; '.join(counts)}. The label is learnt and measured on the known rows alone, so "
            "those must be typical of the rest.",
            UnknownLabelWarning,
            stacklevel=6,
        )


# --------------------------------------------------------------------------------------------------
# Finding a column of X that restates the private label, under any name and in any units.
#
# A copy is a function of the label that can be undone: the label recoded, scaled or ranked, or the
# dummy of a class. A column that only predicts the label, however well, is a desensitizer's job.

_FIRST_LOOK = 64
MOST_ROWS = 4000
_BATCH = 512
# A match counts only if chance would make one in fewer tables than this.
_CHANCE = 1e-4


def check_no_copy(label: Label, X: Data, *, chunk: bool = False) -> None:
    """Refuse an ``X`` with a copy of ``label``. A long table is judged on a sample of its rows."""
    rows = np.flatnonzero(label.usable)
    if containers.kind_of(X) == "dask" or containers.is_images(X) or len(rows) < 2:
        return
    if len(rows) > MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))
    codes = np.unique(label.values[rows], return_inverse=True)[1]
    # Between the few people of a sorted chunk, whatever changes looks like the label. Such chunks
    # are judged together, by ``copies_in_moments``.
    if not codes.any() or (chunk and np.count_nonzero(np.diff(codes)) == codes.max()):
        return
    order = np.argsort(codes, kind="stable")
    found = _copies(X, rows[order], codes[order], label.continuous)
    refuse_copies(label.name, found, containers.column_names(X))


def copies_in_moments(counts: Array, sums: Array, squares: Array, eps: float) -> list[int]:
    """The copies of a label, from each class's weight and its sums of the centred columns."""
    counts, sums = counts[counts > 0], sums[counts > 0]
    means = sums / counts[:, None]
    explained = counts @ means**2
    copies = []
    for position in np.flatnonzero((squares > 0) & (explained >= (1 - 100 * eps) * squares)):
        sizes = np.unique(
            (means[:, position] / np.ptp(means[:, position])).round(4), return_counts=True
        )[1]
        is_dummy = len(sizes) == 2 and sizes.min() == 1 and len(counts) <= SURELY_CLASSES
        if is_dummy or len(sizes) == len(counts):
            copies.append(int(position))
    return copies


def refuse_copies(name: str, found: list[int], names: Sequence[Hashable] | None) -> None:
    """Raise if any column was ``found`` to be a copy of the label of this ``name``."""
    if not found:
        return
    columns = found if names is None else [str(names[position]) for position in found]
    shown = f"{columns[:10]}{' and more' * (len(columns) > 10)}"
    raise ValueError(
        f"{describe(name, PRIVATE)} is still in X, as a copy or as dummies: see the "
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
