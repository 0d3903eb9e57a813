"""scikit-learn's encoders, which skl2onnx gets wrong on gaps and on unknown categories."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from privsub._input.types import Array
from privsub.export._graph import TEXT, Tensor
from privsub.export._table import Table, Unsupported

_UNKNOWN = -1


def one_hot_encoder(encoder: OneHotEncoder, table: Table) -> Table:
    blocks = []
    for j, column in enumerate(_columns(encoder, table)):
        slots, unknown_slot = _slots(encoder, j)
        slot = look_up(column, encoder.categories_[j], slots, unknown_slot)
        if encoder.handle_unknown == "error":
            slot.graph.refuse(slot.apply("Equal", _UNKNOWN))
        kept = np.unique(slots)
        if encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None:
            kept = kept[kept != slots[encoder.drop_idx_[j]]]
        if len(kept):
            blocks.append(slot.apply("Equal", kept).astype(_float(encoder.dtype)))
    return Table(blocks)


def ordinal_encoder(encoder: OrdinalEncoder, table: Table) -> Table:
    # Rare and missing categories have rules of their own, so the encoder is asked for each code.
    longest = max(map(len, encoder.categories_))
    every = [pd.Series(np.resize(one, longest), dtype=one.dtype) for one in encoder.categories_]
    frame = pd.concat(every, axis=1, keys=getattr(encoder, "feature_names_in_", None))
    codes: Array = np.asarray(encoder.transform(frame), dtype=_float(encoder.dtype))
    refuses = encoder.handle_unknown == "error"
    blocks = []
    for j, position in enumerate(_positions(encoder, table)):
        n_known = len(encoder.categories_[j])
        if refuses:
            position.graph.refuse(position.apply("Equal", n_known))
        values = [*codes[:n_known, j], np.nan if refuses else encoder.unknown_value]
        blocks.append(position.pick(np.array(values, dtype=codes.dtype)))
    return Table(blocks)


def target_encoder(encoder: TargetEncoder, table: Table) -> Table:
    means = np.atleast_1d(encoder.target_mean_)
    blocks = []
    for j, position in enumerate(_positions(encoder, table)):
        encodings = encoder.encodings_[j * len(means) : (j + 1) * len(means)]
        blocks.append(position.reshape().pick(np.vstack([np.transpose(encodings), means])))
    return Table(blocks)


def k_bins_discretizer(bins: KBinsDiscretizer, table: Table) -> Table:
    x = table.numbers().finite()
    blocks = []
    for edges, column in zip(bins.bin_edges_, Table([x]).each_column(), strict=True):
        passed = column.astype(np.float64).apply("GreaterOrEqual", np.r_[edges[1:-1], np.inf])
        number = passed.astype(np.int64).row_sum()
        if bins.encode != "ordinal":
            number = number.apply("Equal", np.arange(len(edges) - 1))
        blocks.append(number.astype(bins.dtype or x.dtype))
    return Table(blocks)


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
    column = column.astype(np.float64)
    numbers = np.array([*known, np.nan], dtype=float)
    if len(np.unique(numbers)) < len(numbers):
        raise Unsupported("it has categories with more digits than a float holds. Make them text")
    matches = column.apply("Equal", numbers).astype(np.float32)
    found = matches @ (np.array([*known.values(), default])[:, None] - default) + default
    return found.replace(column.apply("IsNaN"), gap).astype(np.int64)


def _columns(encoder: OneHotEncoder | OrdinalEncoder | TargetEncoder, table: Table) -> list[Tensor]:
    columns = table.each_column()
    for j, (column, categories) in enumerate(zip(columns, encoder.categories_, strict=True)):
        known = categories[pd.notna(categories)]
        wanted = str if column.dtype == TEXT else (int, float, np.number, np.bool_)
        if categories.dtype.kind in "mM" or not all(isinstance(one, wanted) for one in known):
            name = j if table.names is None else table.names[j]
            raise Unsupported(
                f"the categories of column {name!r} must be all text or all numbers, as in X"
            )
        if column.dtype != TEXT:
            column.finite(allow_nan=True)
    return columns


def _positions(encoder: OrdinalEncoder | TargetEncoder, table: Table) -> Iterator[Tensor]:
    """Each cell's place among its column's categories. An unknown one comes after them all."""
    for column, categories in zip(_columns(encoder, table), encoder.categories_, strict=True):
        yield look_up(column, categories, np.arange(len(categories)), len(categories))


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


def _float(dtype: type) -> type:
    return np.float32 if dtype == np.float32 else np.float64
