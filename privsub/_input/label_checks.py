"""What can be wrong with a label that was read without fault, or with its place beside X."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._input.containers import column_names, count_rows, row_index, split_columns
from privsub._input.label import PRIVATE, Label, describe
from privsub._input.types import Column, Data

# More whole numbers than this are seldom the codes of classes.
_MANY = 30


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
        raise ValueError(
            f"{what} has a different class in each of its {n_rows} rows, like a row id. "
            "If it is a quantity, pass sensitive_type='continuous'; otherwise merge its classes."
        )


def check_not_in_features(sensitive_features: Column, X: Data) -> None:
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
            found = column.name in names and np.array_equal(X[column.name], column)
        if found:
            raise ValueError(
                f"The private column {column.name!r} of sensitive_features is still a column of "
                "X, and an attacker can read it back after any linear map. Drop it first: "
                f"X.drop(columns={column.name!r})."
            )


def check_rows_match(data: Data, n_rows: int, X: Data, argument: str) -> None:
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
    if theirs.isin(own).all() and own.isin(theirs).all():
        raise ValueError(
            f"X and {argument} have the same index in a different order, so their rows would be "
            f"mismatched. Align them with {argument}.loc[X.index], or pass "
            f"{argument}.to_numpy() if they already match by position."
        )
    warnings.warn(
        f"X and {argument} have different indexes, and their rows are paired by position. If that "
        f"is right, pass {argument}.to_numpy(); if not, align them with {argument}.loc[X.index].",
        UserWarning,
        stacklevel=5,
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
            stacklevel=4,
        )


def warn_if_a_quantity(label: Label) -> None:
    """Ages and incomes are often whole numbers, which are read as classes."""
    if label.classes is not None and label.classes.dtype.kind in "iuf" and label.n_classes > _MANY:
        warnings.warn(
            f"{describe(label.name, PRIVATE)} holds {label.n_classes:,} different whole numbers, "
            "each of which is read as a class. If it is a quantity, such as an age, pass "
            "sensitive_type='continuous'. If they are ids, sensitive_type='categorical' says so.",
            UserWarning,
            stacklevel=5,
        )


def warn_if_in_index(label: Label, X: Data) -> None:
    """A frame's index goes wherever its rows go, past any desensitizer."""
    index = row_index(X)
    if index is None or isinstance(index, pd.RangeIndex):
        return
    for level in split_columns(index):
        if level.name == label.name or _determine_each_other(level, label):
            warnings.warn(
                f"The index of X holds the private label {label.name!r}, and pandas output would "
                "ship it beside the desensitized columns. Drop it first: X.reset_index(drop=True).",
                UserWarning,
                stacklevel=4,
            )
            return


def _determine_each_other(level: pd.Series, label: Label) -> bool:
    keys, values = level[label.known].to_numpy(), label.values[label.known]
    if label.continuous:  # Any two columns of distinct values would determine each other.
        return keys.dtype.kind in "iuf" and np.array_equal(keys, values)
    codes, distinct = pd.factorize(keys)
    pairs = np.unique(codes * label.n_classes + values)
    return len(pairs) == len(distinct) == label.n_classes < len(values)


def warn_of_misspelt_classes(label: Label) -> None:
    """Name the classes that differ only in case or in the spaces around them."""
    if label.classes is None or label.classes.dtype.kind not in "OU":
        return
    spellings = defaultdict(list)
    for name in label.classes:
        spellings[str(name).strip().casefold()].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        warnings.warn(
            f"{describe(label.name, PRIVATE)} has classes that differ only in case or spaces: "
            f"{alike[:5]}. They count as different classes; clean the label if they are one.",
            UserWarning,
            stacklevel=4,
        )
