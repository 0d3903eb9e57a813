"""The one place that reads and encodes a label, be it the private or the utility one."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PRIVATE = "sensitive_features"
LABEL_TYPES = ("auto", "categorical", "continuous")

ROUTING_FIX = (
    "Call sklearn.set_config(enable_metadata_routing=True) and pass the label by its plain "
    "name, as in search.fit(X, y, sensitive_features=label)."
)


@dataclass(frozen=True)
class Label:
    """One label column: codes into ``classes``, or floats where ``classes`` is None."""

    name: str
    values: NDArray[Any]
    classes: NDArray[Any] | None = None

    @property
    def continuous(self) -> bool:
        return self.classes is None

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 for a continuous label."""
        return 0 if self.classes is None else len(self.classes)

    def take(self, rows: Any) -> "Label":
        """The same label on some of the rows, with its codes unchanged."""
        return Label(self.name, self.values[rows], self.classes)


def read_private(
    sensitive_features: Any,
    X: Any = None,
    *,
    sensitive_type: str | Sequence[str] = "auto",
    chunk: bool = False,
) -> list[Label]:
    """Read the private label, one ``Label`` a column, and check it against the user's ``X``.

    Pass ``X`` as the user gave it, since its index and column names are checked. A ``chunk``
    is only part of the rows, so it may hold one class, or a different class in each row.
    """
    if sensitive_features is None:
        raise ValueError(
            "sensitive_features is missing: pass the private label, as in "
            "fit(X, y, sensitive_features=label). y is never used in its place. "
            f"In a Pipeline or a search: {ROUTING_FIX}"
        )
    labels = read_labels(sensitive_features, X, argument=PRIVATE, label_type=sensitive_type)
    check_not_in_features(sensitive_features, X)
    for label in labels:
        _warn_of_misspelt_classes(label)
        if not chunk:
            check_varies(label)
    return labels


def read_utility(y: Any, X: Any = None, utility_type: str | Sequence[str] = "auto") -> list[Label]:
    """Read the utility label. Numbers that seldom repeat are a quantity, even if they are whole."""
    labels = read_labels(y, X, argument="y", label_type=utility_type)
    types = [utility_type] * len(labels) if isinstance(utility_type, str) else utility_type
    for position, (label, kind) in enumerate(zip(labels, types, strict=True)):
        many = label.n_classes > max(20, len(label.values) / 10)
        if (
            kind == "auto"
            and many
            and label.classes is not None
            and label.classes.dtype.kind in "iuf"
        ):
            labels[position] = Label(label.name, label.classes[label.values].astype(float))
    return labels


def read_labels(
    data: Any, X: Any = None, *, argument: str = PRIVATE, label_type: str | Sequence[str] = "auto"
) -> list[Label]:
    """Encode each column of ``data``; ``argument`` is its name in error messages."""
    columns = _split_columns(data, argument)
    check_rows_match(data, len(columns[0]), X, argument)
    types = [label_type] * len(columns) if isinstance(label_type, str) else label_type
    if not (
        isinstance(types, Sequence)
        and len(types) == len(columns)
        and all(kind in LABEL_TYPES for kind in types)
    ):
        parameter = "sensitive_type" if argument == PRIVATE else "utility_type"
        raise ValueError(
            f"{parameter} must be one of {LABEL_TYPES}, or a list with one of them for each of "
            f"the {len(columns)} column(s) of {argument}; got {label_type!r}."
        )
    labels: list[Label] = []
    for position, (column, kind) in enumerate(zip(columns, types, strict=True)):
        name = argument if len(columns) == 1 else f"{argument}[{position}]"
        name = column.name if isinstance(column.name, str) and column.name else name
        name = f"{name}[{position}]" if any(name == label.name for label in labels) else name
        labels.append(_encode(column, name, kind, argument))
    return labels


def read_groups(groups: Any, X: Any) -> NDArray[np.intp] | None:
    """Encode ``groups`` as codes from 0, or pass None through."""
    if groups is None:
        return None
    columns = _split_columns(groups, "groups")
    check_rows_match(groups, len(columns[0]), X, "groups")
    return intersect([_encode(c, "groups", "categorical", "groups") for c in columns]).values


def intersect(labels: Sequence[Label]) -> Label:
    """One categorical label with a class for each combination of classes that occurs."""
    if len(labels) == 1:
        return labels[0]
    codes = np.zeros(len(labels[0].values), dtype=np.intp)
    for label in labels:
        _, first, codes = np.unique(
            codes * label.n_classes + label.values, return_index=True, return_inverse=True
        )
    parts = [np.asarray(label.classes)[label.values[first]] for label in labels]
    classes = np.array([" & ".join(map(str, row)) for row in zip(*parts, strict=True)], object)
    return Label(" & ".join(label.name for label in labels), codes, classes)


def count_rows(X: Any) -> int:
    """The number of rows of an array, a frame, a sparse matrix or a list."""
    shape = getattr(X, "shape", None)
    if shape is None:
        return len(X) if hasattr(X, "__len__") else len(np.asarray(X))
    return int(shape[0])


def check_varies(label: Label) -> None:
    """``check_hideable`` for a label whose rows are all at hand."""
    n_distinct = label.n_classes or 1 + int(np.ptp(label.values) > 0)
    check_hideable(label.name, len(label.values), n_distinct, label.continuous)


def check_hideable(name: str, n_rows: int, n_distinct: int, continuous: bool) -> None:
    """Refuse a private label that is constant, or that has a class for every row."""
    what = _describe(name, PRIVATE)
    if n_distinct < 2:
        raise ValueError(
            f"{what} holds one {'value' if continuous else 'class'} in {n_rows} "
            f"sample{'s' * (n_rows != 1)}, so there is nothing to tell apart. "
            "Give rows from at least two private classes; in cross-validation, shuffle the folds."
        )
    if not continuous and n_distinct == n_rows:
        raise ValueError(
            f"{what} has a different class in each of its {n_rows} rows, like a row id. "
            "If it is a quantity, pass sensitive_type='continuous'; otherwise merge its classes."
        )


def check_not_in_features(sensitive_features: Any, X: Any) -> None:
    """Refuse an ``X`` that still has a column named as the private label is."""
    if not hasattr(X, "columns"):
        return
    # A ColumnTransformer prefixes the names that it passes on.
    names = {name.rpartition("__")[2] for name in X.columns if isinstance(name, str)}
    for column in _split_columns(sensitive_features, PRIVATE):
        if isinstance(column.name, str):
            found = column.name in names or column.name in list(X.columns)
        else:  # Numbered columns share their names by accident, so the values must agree too.
            found = column.name in list(X.columns) and np.array_equal(X[column.name], column)
        if found:
            raise ValueError(
                f"The private column {column.name!r} of sensitive_features is still a column of "
                "X, and an attacker can read it back after any linear map. Drop it first: "
                f"X.drop(columns={column.name!r})."
            )


def _describe(name: str, argument: str) -> str:
    return name if name.startswith(argument) else f"{argument} (column {name!r})"


def _split_columns(data: Any, argument: str) -> list[pd.Series]:
    if isinstance(data, str | bytes | dict | set) or np.isscalar(data):
        raise TypeError(
            f"{argument} must hold one value for each row, as an array, a Series or a frame; "
            f"got a {type(data).__name__}. To use a column of a frame, pass frame[name]."
        )
    if hasattr(data, "toarray"):
        raise TypeError(f"{argument} is a sparse matrix; pass one dense column for each label.")
    if isinstance(data, pd.DataFrame):
        columns = [data.iloc[:, position] for position in range(data.shape[1])]
    elif hasattr(data, "get_columns"):  # a polars frame
        columns = [_split_columns(column, argument)[0] for column in data.get_columns()]
    elif isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        columns = [pd.Series(data)]
    elif hasattr(data, "to_numpy") and hasattr(data, "name"):  # a polars Series
        columns = [pd.Series(data.to_numpy(), name=data.name or None)]
    else:
        columns = _split_array(data, argument)
    if not columns or not len(columns[0]):
        raise ValueError(f"{argument} is empty (0 samples); pass one value for each row.")
    return columns


def _split_array(data: Any, argument: str) -> list[pd.Series]:
    if hasattr(data, "cpu"):  # a tensor, perhaps on a GPU
        data = data.detach().cpu()
    # As objects, a list keeps its NaN among strings and the type of each column.
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must have one or two dimensions (rows, then labels); "
            f"got shape {array.shape}."
        )
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    return [pd.Series(column) for column in (array.T if array.ndim == 2 else [array])]


def check_rows_match(data: Any, n_rows: int, X: Any, argument: str) -> None:
    """Refuse ``data`` if its rows do not line up with those of ``X``."""
    if X is None:
        return
    if count_rows(X) != n_rows:
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: {count_rows(X)} and "
            f"{n_rows}. Pass one value for each row of X."
        )
    frames = (pd.Series, pd.DataFrame)
    if (
        isinstance(X, frames)
        and isinstance(data, frames)
        and not X.index.equals(data.index)
        and X.index.isin(data.index).all()
        and data.index.isin(X.index).all()
    ):
        raise ValueError(
            f"X and {argument} have the same index in a different order, so their rows would be "
            f"mismatched. Align them with {argument}.loc[X.index], or pass "
            f"{argument}.to_numpy() if they already match by position."
        )


def _encode(column: pd.Series, name: str, kind: str, argument: str) -> Label:
    what = _describe(name, argument)
    _refuse_rows(column.isna().to_numpy(), f"{what} is missing (NaN, None or NA)")
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if declared or column.dtype == object:
        column = column.astype(object).infer_objects()
    if column.dtype == object and pd.api.types.infer_dtype(column) in _MIXED_NUMBERS:
        column = column.astype(float)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {what}; pass classes or real numbers.")
    if column.dtype.kind in "mM":
        if kind == "categorical" or (declared and kind == "auto"):
            column = column.astype(str)
        else:
            start = 0 if column.dtype.kind == "m" else pd.Timestamp(0, tz=column.dt.tz)
            column, kind = (column - start if start else column).dt.total_seconds(), "continuous"
    if column.dtype.kind == "f":
        values = column.to_numpy(dtype=float)
        _refuse_rows(np.isinf(values), f"{what} is infinity")
        if kind == "auto" and not declared and (values != np.round(values)).any():
            kind = "continuous"
    if kind == "continuous":
        if column.dtype.kind not in "biuf":
            raise ValueError(
                f"{what} cannot be continuous, as it holds values such as {column.iloc[0]!r}. "
                "Convert it to numbers, or treat it as 'categorical'."
            )
        return Label(name, column.to_numpy(dtype=float))
    try:
        codes, classes = pd.factorize(column, sort=True)
    except TypeError as error:
        raise TypeError(
            f"{what} holds values that cannot be classes ({error}); use strings or numbers."
        ) from error
    return Label(name, codes.astype(np.intp), np.asarray(classes))


_MIXED_NUMBERS = ("decimal", "mixed-integer-float")


def _refuse_rows(bad: NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad)
        raise ValueError(
            f"{problem} in {len(rows)} of {len(bad)} rows, first at positions "
            f"{rows[:5].tolist()}. Drop those rows, or give them a value of their own."
        )


def _warn_of_misspelt_classes(label: Label) -> None:
    if label.classes is None or label.classes.dtype.kind not in "OU":
        return
    spellings = defaultdict(list)
    for name in label.classes:
        spellings[str(name).strip().casefold()].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        warnings.warn(
            f"{_describe(label.name, PRIVATE)} has classes that differ only in case or spaces: "
            f"{alike[:5]}. They count as different classes; clean the label if they are one.",
            UserWarning,
            stacklevel=4,
        )
