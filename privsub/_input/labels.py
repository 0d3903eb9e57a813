"""The one place that reads and encodes a label, be it the private or the utility one.

A label is read once, at the public call, and travels down as a ``Label``. So every method and every
attack agrees on which rows are unknown, and on whether numbers are classes or a quantity.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from privsub._cells.values import tidied
from privsub._input import label_checks
from privsub._input.containers import count_rows, in_memory, kind_of, split_columns
from privsub._input.label import PRIVATE, Label, as_quantity, describe, intersect
from privsub._input.label_checks import check_no_copy
from privsub._input.types import Array, Column, Data, Index, LabelKind, LabelKinds

ROUTING_FIX = (
    "Call sklearn.set_config(enable_metadata_routing=True) and pass the label by its plain "
    "name, as in search.fit(X, y, sensitive_features=label)."
)
# A spelling with fewer rows than this, beside a commoner one in another case, is a typo.
_LEAST_ROWS_TO_A_SPELLING = 10


def read_private(
    sensitive_features: Column,
    X: Data | None = None,
    *,
    sensitive_type: LabelKinds = "auto",
    sample_weight: Column = None,
    chunk: bool = False,
    allow_copies: bool = False,
    measured: bool = False,
) -> list[Label]:
    """Read the private label, one ``Label`` a column, and check it against the user's ``X``.

    Pass ``X`` as the user gave it, since its index and column names are checked. A ``chunk``
    is only part of the rows, so it may hold one class, or a different class in each row, and its
    caller must ``check_few_enough`` for all chunks together. ``allow_copies`` is for a model that
    deals with a column that restates the label, or that leaves the check to an inner one.

    ``"F"`` and ``"f"`` may be one class, or two as ``"AA"`` and ``"Aa"`` are. Hiding them apart is
    safe either way. Unless they are declared classes, a label that is ``measured`` has them merged,
    and apart in its ``by_case``.
    """
    if sensitive_features is None:
        raise ValueError(
            "sensitive_features is missing: pass the private label, as in "
            "fit(X, y, sensitive_features=label). y is never used in its place. "
            f"In a Pipeline or a search: {ROUTING_FIX}"
        )
    sensitive_features = in_memory(sensitive_features)
    labels = _weighted_private(
        sensitive_features, X, sensitive_type, sample_weight, chunk, measured
    )
    label_checks.check_not_in_features(sensitive_features, X)
    if X is not None and not allow_copies:
        for label in labels:
            check_no_copy(label, X, chunk=chunk)
    return labels


def read_attacked(
    sensitive_features: Column,
    X: Data | None,
    sensitive_type: LabelKinds = "auto",
    sample_weight: Column = None,
) -> list[Label]:
    """Read the private label to measure its leakage, for which ``X`` may well contain it."""
    sensitive_features = in_memory(sensitive_features)
    labels = _weighted_private(sensitive_features, X, sensitive_type, sample_weight, False, True)
    label_checks.check_no_rows_lost(sensitive_features, X, PRIVATE)
    return labels


def _weighted_private(
    data: Column,
    X: Data | None,
    kinds: LabelKinds,
    sample_weight: Column,
    chunk: bool,
    measured: bool,
) -> list[Label]:
    labels = [merge_spellings(x, class_key) for x in _encode_columns(data, X, PRIVATE, kinds, True)]
    weights = read_weights(sample_weight, X)
    weighted = []
    for label, kind in zip(labels, _kind_of_each(kinds, len(labels), PRIVATE), strict=True):
        is_open = kind == "auto" and not chunk
        label = merge_spellings(label, rare_only=True) if is_open else label
        merged, label = merge_spellings(label).weighted(weights), label.weighted(weights)
        if is_open and measured and 1 < merged.n_classes < label.n_classes:
            label = replace(merged, by_case=replace(label, name=f"{label.name} by letter case"))
        weighted.append(label)
    for label in [] if chunk else weighted:
        label_checks.check_varies(label)
        label_checks.check_few_enough(label.name, label.n_classes, label.guessed, PRIVATE)
    label_checks.warn_of_unknown_rows(labels)
    return weighted


def read_weights(sample_weight: Column, X: Data | None) -> Array | None:
    """One finite weight of at least 0 for each row, or None. One number stands for all."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(count_rows(X), float(sample_weight))
    column, *others = _matching_columns(sample_weight, X, "sample_weight")
    column = _with_natural_dtype(column)
    if others or column.dtype.kind not in "biuf":
        raise ValueError("sample_weight must be one column of numbers, with one for each row.")
    weights = column.to_numpy(dtype=float, na_value=np.nan)
    _refuse_rows(
        ~(np.isfinite(weights) & (weights >= 0)), "sample_weight is negative or not finite"
    )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; give some rows a weight above zero.")
    return weights


def require_y(estimator: BaseEstimator, y: Column) -> None:
    """Refuse a missing ``y``, in the words that scikit-learn's checks expect."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def read_utility(
    y: Column,
    X: Data | None = None,
    utility_type: LabelKinds = "auto",
    *,
    argument: str = "y",
    allow_unknown: bool = False,
) -> list[Label]:
    """Read the utility label. Numbers that seldom repeat are a quantity, even if they are whole."""
    labels = _encode_columns(y, X, argument, utility_type, allow_unknown)
    for position, kind in enumerate(_kind_of_each(utility_type, len(labels), argument)):
        # A task may well be to tell "a" from "A", and "categorical" says so.
        label = merge_spellings(labels[position]) if kind == "auto" else labels[position]
        if label.guessed and label.n_classes > max(20, np.count_nonzero(label.known) / 10):
            label = as_quantity(label)
        if argument == "y":  # No parameter says what other tasks are, and they hide nothing.
            label_checks.check_few_enough(label.name, label.n_classes, label.guessed, argument)
        labels[position] = label
    return labels


def read_labels(
    data: Column,
    X: Data | None = None,
    *,
    argument: str = PRIVATE,
    label_type: LabelKinds = "auto",
    allow_unknown: bool = False,
) -> list[Label]:
    """Encode each column of ``data``; ``argument`` is its name in error messages.

    A private label follows its own rules. In any other, such as a classifier's ``y``, each whole
    number and each spelling is a class.
    """
    labels = _encode_columns(data, X, argument, label_type, allow_unknown)
    if not argument.startswith(PRIVATE):
        return labels
    labels = [merge_spellings(label, class_key) for label in labels]
    for label in labels:
        label_checks.check_few_enough(label.name, label.n_classes, label.guessed, PRIVATE)
    return labels


def read_groups(groups: Column, X: Data | None) -> Index | None:
    """Encode ``groups`` as codes from 0, or pass None through."""
    if groups is None:
        return None
    columns = _matching_columns(groups, X, "groups")
    labels = [encode(column, "groups", "categorical", "groups") for column in columns]
    return intersect([merge_spellings(label) for label in labels]).values


def class_key(name: object) -> str:
    """What two classes share if they are surely one, whatever their spaces or type of number."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, bool) or (isinstance(name, float) and name.is_integer()):
        name = int(name)
    return tidied(str(name))


def caseless_key(name: object) -> str:
    """``class_key``, whatever the letter case too."""
    return class_key(name).casefold()


def merge_spellings(
    label: Label, key: Callable[[object], str] = caseless_key, *, rare_only: bool = False
) -> Label:
    """One class, under its commonest spelling, for those that have one ``key``."""
    if label.classes is None or label.classes.dtype.kind not in "OSUT":
        return label
    merged, keys = pd.factorize(np.array([key(name) for name in label.classes], object))
    if len(keys) == label.n_classes:
        return label
    sizes = np.bincount(label.values[label.known], minlength=label.n_classes)
    by_size = np.argsort(-sizes, kind="stable")
    targets = by_size[np.unique(merged[by_size], return_index=True)[1]][merged]
    if rare_only:
        targets = np.where(sizes < _LEAST_ROWS_TO_A_SPELLING, targets, np.arange(len(sizes)))
    kept, codes = np.unique(targets, return_inverse=True)
    return replace(label, values=np.append(codes, -1)[label.values], classes=label.classes[kept])


def _encode_columns(
    data: Column, X: Data | None, argument: str, label_type: LabelKinds, allow_unknown: bool
) -> list[Label]:
    columns = _matching_columns(data, X, argument)
    kinds = _kind_of_each(label_type, len(columns), argument)
    labels: list[Label] = []
    for position, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if isinstance(column.name, str) and column.name:
            name = column.name
        else:
            name = argument if len(columns) == 1 else f"{argument}[{position}]"
        if any(name == label.name for label in labels):
            name = f"{name}[{position}]"
        labels.append(encode(column, name, kind, argument, allow_unknown))
    return labels


def _kind_of_each(label_type: LabelKinds, n_columns: int, argument: str) -> Sequence[LabelKind]:
    kinds = [label_type] * n_columns if isinstance(label_type, str) else label_type
    known = get_args(LabelKind)
    if isinstance(kinds, Sequence) and len(kinds) == n_columns and all(k in known for k in kinds):
        return kinds
    parameter = "sensitive_type" if argument == PRIVATE else "utility_type"
    raise ValueError(
        f"{parameter} must be one of {known}, or a list with one of them for each of "
        f"the {n_columns} column(s) of {argument}; got {label_type!r}."
    )


def _matching_columns(data: Column, X: Data | None, argument: str) -> list[pd.Series]:
    """The columns of ``data``, once it is known to have a value for each row of ``X``."""
    if isinstance(data, str | bytes | dict | set) or np.isscalar(data):
        raise TypeError(
            f"{argument} must hold one value for each row, as an array, a Series or a frame; "
            f"got a {type(data).__name__}. To use a column of a frame, pass frame[name]."
        )
    if kind_of(data) == "sparse":
        raise TypeError(f"{argument} is a sparse matrix; pass one dense column for each label.")
    data = in_memory(data)
    columns = split_columns(data, argument)
    if not columns or not len(columns[0]):
        raise ValueError(f"{argument} is empty (0 samples); pass one value for each row.")
    label_checks.check_rows_match(data, len(columns[0]), X, argument)
    return columns


def encode(
    column: pd.Series, name: str, kind: LabelKind, argument: str, allow_unknown: bool = False
) -> Label:
    """One column as a label. Under ``"auto"``, whole numbers are classes that are ``guessed``."""
    if kind == "auto" and column.name in column.attrs.get("continuous", ()):
        kind = "continuous"  # as the data sets mark ages
    what = describe(name, argument)
    missing = column.isna().to_numpy()
    if not allow_unknown:
        _refuse_rows(missing, f"{what} is missing (NaN, None or NA)")
    if not missing.any():
        return _encode_known(column, name, kind, what)
    label = _encode_known(column[~missing], name, kind, what)
    values = np.full(len(column), np.nan if label.continuous else -1, dtype=label.values.dtype)
    values[~missing] = label.values
    return replace(label, values=values)


def _encode_known(column: pd.Series, name: str, kind: LabelKind, what: str) -> Label:
    if kind == "auto" and isinstance(column.dtype, pd.CategoricalDtype):
        kind = "categorical"
    column = _with_natural_dtype(column)
    # Two values are two classes, whatever they are.
    is_binary = (
        kind == "auto" and column.dtype.kind in "fmM" and column.nunique() == 2 < len(column)
    )
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {what}; pass classes or real numbers.")
    if column.dtype.kind in "mM" and (kind == "categorical" or is_binary):
        column = column.astype(str)
    elif column.dtype.kind in "mM":
        column = _as_seconds(column)
        kind = "continuous"
    if column.dtype.kind == "f":
        values = column.to_numpy(dtype=float)
        _refuse_rows(np.isinf(values), f"{what} is infinity")
        if kind == "auto" and not is_binary and (values != np.round(values)).any():
            kind = "continuous"
    if kind == "continuous":
        if len(column) and column.dtype.kind not in "biuf":
            raise ValueError(
                f"{what} cannot be continuous, as it holds other things than numbers. "
                "Convert it to numbers, or treat it as 'categorical'."
            )
        return Label(name, column.to_numpy(dtype=float))
    try:
        codes, classes = pd.factorize(column, sort=True)
    except TypeError as error:
        raise TypeError(
            f"{what} holds values that cannot be classes ({error}); use strings or numbers."
        ) from error
    guessed = kind == "auto" and column.dtype.kind in "iuf"
    return Label(name, codes.astype(np.intp), np.asarray(classes), guessed=guessed)


def _with_natural_dtype(column: pd.Series) -> pd.Series:
    """Numbers and dates that are held as objects, categories or Arrow's types, as plain ones."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype | pd.ArrowDtype) or column.dtype == object:
        column = column.astype(object).infer_objects()
    held = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if held in ("decimal", "mixed-integer-float"):
        return column.astype(float)
    if held in ("date", "datetime"):
        return pd.to_datetime(column, utc=held == "datetime")
    return column


def _as_seconds(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    return column.dt.total_seconds()


def _refuse_rows(bad: Array, problem: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad)
        raise ValueError(
            f"{problem} in {len(rows)} of {len(bad)} rows, first at positions "
            f"{rows[:5].tolist()}. Drop those rows, or give them a value of their own."
        )
