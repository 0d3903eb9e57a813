"""The scikit-learn steps that skl2onnx converts only in part.

Its scalers may round their offsets to float32, its imputer has no indicator columns, and its
encoder takes no missing category.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from privsub._input.types import Array
from privsub.export._graph import TEXT, Tensor
from privsub.export._table import Table, Unsupported, joined

_UNKNOWN = -1
_UFUNCS = {np.log: "Log", np.exp: "Exp", np.sqrt: "Sqrt", np.abs: "Abs", np.tanh: "Tanh"}


def standard_scaler(scaler: StandardScaler, table: Table) -> Table:
    x = table.numbers()
    if scaler.with_mean:
        x = x - scaler.mean_
    if scaler.with_std:
        x = x / scaler.scale_
    return Table([x])


def robust_scaler(scaler: RobustScaler, table: Table) -> Table:
    x = table.numbers()
    if scaler.with_centering:
        x = x - scaler.center_
    if scaler.with_scaling:
        x = x / scaler.scale_
    return Table([x])


def min_max_scaler(scaler: MinMaxScaler, table: Table) -> Table:
    x = table.numbers() * scaler.scale_ + scaler.min_
    if scaler.clip:  # Runtimes differ on whether clipping keeps a NaN.
        x = x.clip(*scaler.feature_range).replace(x.apply("IsNaN"), np.nan)
    return Table([x])


def function_transformer(transformer: FunctionTransformer, table: Table) -> Table:
    """A fitted ColumnTransformer holds ``"passthrough"`` as one of these, with no function."""
    if transformer.func is None:
        return table
    if transformer.func is np.log1p:
        return Table([(table.numbers() + 1.0).apply("Log")])
    for function, operator in _UFUNCS.items():
        if transformer.func is function:
            return Table([table.numbers().apply(operator)])
    names = ", ".join(function.__name__ for function in [np.log1p, *_UFUNCS])
    raise Unsupported(
        f"it runs Python code, and of NumPy's functions only {names} are known. Apply it before "
        "the Pipeline"
    )


def simple_imputer(imputer: SimpleImputer, table: Table) -> Table:
    parts = table.each_column() if table.has_text else [table.numbers()]
    fills = np.split(imputer.statistics_, len(parts))
    gaps = [_is_missing(part, imputer.missing_values) for part in parts]
    filled = Table([x.replace(gap, fill) for x, gap, fill in zip(parts, gaps, fills, strict=True)])
    # A column that was empty in the fit has no statistic, and is dropped.
    filled = filled.select(np.flatnonzero(pd.notna(imputer.statistics_)).tolist())
    if imputer.indicator_ is None or not len(imputer.indicator_.features_):
        return filled
    dtype = np.float64 if table.has_text else parts[0].dtype
    indicators = Table([gap.astype(dtype) for gap in gaps])
    return joined([filled, indicators.select(imputer.indicator_.features_.tolist())])


def one_hot_encoder(encoder: OneHotEncoder, table: Table) -> Table:
    dtype = np.float32 if encoder.dtype == np.float32 else np.float64
    blocks = []
    for j, column in enumerate(table.each_column()):
        categories = encoder.categories_[j]
        slots, unknown_slot = _slots(encoder, j)
        kept = np.unique(slots)
        if encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None:
            kept = kept[kept != slots[encoder.drop_idx_[j]]]
        if not len(kept):
            continue
        if (column.dtype == TEXT) != any(isinstance(one, str) for one in categories):
            name = j if table.names is None else table.names[j]
            raise Unsupported(
                f"column {name!r} of X is not of the same type as its categories. They must be "
                "text or numbers, and X needs a row in which that column is filled"
            )
        slot = look_up(column, categories, slots, unknown_slot)
        hot = slot.apply("Equal", kept).astype(dtype)
        if encoder.handle_unknown == "error":  # A graph cannot raise.
            hot = hot.replace(slot.apply("Equal", _UNKNOWN), np.nan)
        blocks.append(hot)
    return Table(blocks)


def _slots(encoder: OneHotEncoder, j: int) -> tuple[Array, int]:
    """The output column of each category and of an unknown one. Rare ones share the last."""
    categories = pd.Index(encoder.categories_[j])
    rare = getattr(encoder, "infrequent_categories_", None)
    if rare is None or rare[j] is None:
        return np.arange(len(categories)), _UNKNOWN
    common = ~categories.isin(rare[j])
    last = int(common.sum())
    slots = np.where(common, np.cumsum(common) - 1, last)
    return slots, last if encoder.handle_unknown in ("infrequent_if_exist", "warn") else _UNKNOWN


def look_up(column: Tensor, keys: Sequence[object] | Array, codes: Array, default: int) -> Tensor:
    """The code of each value's key. A missing key stands for NaN, or for the empty string."""
    missing = pd.isna(np.asarray(keys, dtype=object))
    pairs = list(zip(keys, codes.tolist(), missing, strict=True))
    known = {key: code for key, code, is_missing in pairs if not is_missing}
    gap = next((code for _, code, is_missing in pairs if is_missing), default)
    if column.dtype == TEXT:
        by_text = {"": gap} | {str(key): code for key, code in known.items()}
        return column.graph.node(
            "LabelEncoder",
            [column],
            keys_strings=list(by_text),
            values_int64s=list(by_text.values()),
            default_int64=default,
        )
    # LabelEncoder would round its keys to float32, so numbers are compared with each key in turn.
    column = column if column.dtype.kind == "f" else column.astype(np.float64)
    matches = column.apply("Equal", np.array(list(known))).astype(np.float32)
    found = matches @ (np.array(list(known.values()))[:, None] - default) + default
    return found.replace(column.apply("IsNaN"), gap).astype(np.int64)


def _is_missing(x: Tensor, marker: str | float | None) -> Tensor:
    if x.dtype == TEXT:
        return look_up(x, [marker], np.array([1]), 0).astype(bool)
    if marker is None or pd.isna(marker):
        return x.apply("IsNaN")
    if isinstance(marker, str):  # which no number equals
        return x.apply("Equal", np.nan)
    return x.apply("Equal", marker)
