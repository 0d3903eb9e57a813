"""What can be wrong with a label that was read without fault, or with its place beside X."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._input.containers import column_names, count_rows, native, row_index, split_columns
from privsub._input.label import MOST_GUESSED_CLASSES, PRIVATE, Label, describe
from privsub._input.types import Column, Data
from privsub._system.errors import Setting, SettingError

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
