"""scikit-learn's preprocessing steps in ONNX, where skl2onnx's own conversion will not do."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from privsub._compose.routing import nested_parts
from privsub._input.types import Array
from privsub.export._graph import TEXT, Table, Tensor, Unsupported, joined, side_by_side

# --------------------------------------------------------------------------------------------------
# scikit-learn's encoders, which skl2onnx gets wrong on gaps and on unknown categories.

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


# --------------------------------------------------------------------------------------------------
# The scikit-learn steps on numbers that skl2onnx converts only in part, or not at all.
#
# It may round their offsets to float32, and its imputer has no indicator columns.

_UFUNCS = {np.log: "Log", np.exp: "Exp", np.sqrt: "Sqrt", np.abs: "Abs", np.tanh: "Tanh"}


def standard_scaler(scaler: StandardScaler, table: Table) -> Table:
    x = table.numbers().finite(allow_nan=True)
    if scaler.with_mean:
        x = x - scaler.mean_
    if scaler.with_std:
        x = x / scaler.scale_
    return Table([x])


def robust_scaler(scaler: RobustScaler, table: Table) -> Table:
    x = table.numbers().finite(allow_nan=True)
    if scaler.with_centering:
        x = x - scaler.center_
    if scaler.with_scaling:
        x = x / scaler.scale_
    return Table([x])


def min_max_scaler(scaler: MinMaxScaler, table: Table) -> Table:
    x = table.numbers().finite(allow_nan=True) * scaler.scale_ + scaler.min_
    return Table([_clipped(x, *scaler.feature_range) if scaler.clip else x])


def max_abs_scaler(scaler: MaxAbsScaler, table: Table) -> Table:
    x = table.numbers().finite(allow_nan=True) / scaler.scale_
    return Table([_clipped(x, -1, 1) if getattr(scaler, "clip", False) else x])


def _clipped(x: Tensor, low: float, high: float) -> Tensor:
    """Runtimes differ on whether clipping keeps a NaN."""
    return x.clip(low, high).replace(x.apply("IsNaN"), np.nan)


def normalizer(step: Normalizer, table: Table) -> Table:
    x = table.numbers().finite()
    if step.norm == "l2":
        norm = (x * x).row_sum().apply("Sqrt")
    else:
        norm = x.apply("Abs").row_sum() if step.norm == "l1" else x.apply("Abs").row_max()
    return Table([x / norm.replace(norm.apply("Less", 10 * np.finfo(x.dtype).eps), 1.0)])


def binarizer(step: Binarizer, table: Table) -> Table:
    x = table.numbers().finite()
    return Table([x.apply("Greater", step.threshold).astype(x.dtype)])


def polynomial_features(step: PolynomialFeatures, table: Table) -> Table:
    x = table.numbers().finite()
    # Each output is a product of equally many factors, some of which are this column of ones.
    padded = side_by_side([x, x.columns([0]) * 0.0 + 1.0])
    factors = np.full((len(step.powers_), max(1, step.powers_.sum(axis=1).max())), x.shape[0])
    for row, powers in zip(factors, step.powers_, strict=True):
        row[: powers.sum()] = np.repeat(np.arange(len(powers)), powers)
    return Table([reduce(Tensor.__mul__, map(padded.columns, factors.T))])


def rbf_sampler(step: RBFSampler, table: Table) -> Table:
    x = table.numbers().finite()
    # Runtimes may have no cosine in float64, so whole turns are taken off before the rounding.
    turns = (x.astype(np.float64) @ step.random_weights_ + step.random_offset_) / (2 * np.pi)
    phases = ((turns - turns.apply("Round")) * (2 * np.pi)).astype(np.float32)
    return Table([phases.apply("Cos").astype(x.dtype) * np.sqrt(2 / step.n_components)])


def power_transformer(step: PowerTransformer, table: Table) -> Table:
    given = table.numbers().finite(allow_nan=True)
    x = given.astype(np.float64)
    if step.method == "box-cox":
        x.graph.refuse(x.apply("LessOrEqual", 0.0))
        y = _power(x.apply("Log"), step.lambdas_)
    else:
        logarithm = _log1p(x.apply("Abs"))
        negative = _power(logarithm, 2 - step.lambdas_).apply("Neg")
        y = _power(logarithm, step.lambdas_).replace(x.apply("Less", 0.0), negative)
    for scaler in nested_parts(step)[1:]:  # It has one if it standardises.
        y = standard_scaler(scaler, Table([y])).numbers()
    return Table([y.astype(given.dtype)])


def _power(logarithm: Tensor, exponents: Array) -> Tensor:
    """``(x ** exponent - 1) / exponent``, which tends to the logarithm as the exponent vanishes."""
    vanishes = np.abs(exponents) < 1e-8
    safe = np.where(vanishes, 1, exponents)
    power = ((logarithm * safe).apply("Exp") - 1.0) / safe
    return logarithm.graph.node("Where", [vanishes, logarithm, power])


def k_means(step: KMeans, table: Table) -> Table:
    given = table.numbers().finite()
    middle = step.cluster_centers_.mean(axis=0, dtype=float)
    x, centres = given.astype(np.float64) - middle, step.cluster_centers_ - middle
    squares = (x * x).row_sum() - x @ (2 * centres.T) + np.sum(centres**2, axis=1)
    return Table([squares.positive_part().apply("Sqrt").astype(given.dtype)])


def pca(step: PCA, table: Table) -> Table:
    x = (table.numbers().finite() - step.mean_) @ step.components_.T
    if step.whiten:
        x = x / np.maximum(np.sqrt(step.explained_variance_), np.finfo(step.mean_.dtype).eps)
    return Table([x])


def function_transformer(transformer: FunctionTransformer, table: Table) -> Table:
    """A fitted ColumnTransformer holds ``"passthrough"`` as one of these, with no function."""
    if transformer.validate:
        table.numbers().finite()
    if transformer.func is None:
        return table
    if transformer.func is np.log1p:
        return Table([_log1p(table.numbers())])
    for function, operator in _UFUNCS.items():
        if transformer.func is function:
            return Table([table.numbers().apply(operator)])
    names = ", ".join(function.__name__ for function in [np.log1p, *_UFUNCS])
    raise Unsupported(
        f"it runs Python code, and of NumPy's functions only {names} are known. Apply it before "
        "the Pipeline"
    )


def _log1p(x: Tensor) -> Tensor:
    """Adding one rounds a small value off, so the logarithm is scaled by what was lost."""
    rounded = x + 1.0
    plain = rounded.apply("Log")
    small = (plain * (x / (rounded - 1.0))).replace(rounded.apply("Equal", 1.0), x)
    return small.replace(x.apply("Greater", 1.0), plain)


def simple_imputer(imputer: SimpleImputer, table: Table) -> Table:
    parts = table.each_column() if table.has_text else [table.numbers()]
    if not table.has_text:
        parts[0].finite(allow_nan=pd.isna(imputer.missing_values))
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


def _is_missing(x: Tensor, marker: str | float | None) -> Tensor:
    if x.dtype == TEXT:
        return look_up(x, [marker], np.array([1]), 0).astype(bool)
    if marker is None or pd.isna(marker):
        return x.apply("IsNaN")
    if isinstance(marker, str):  # which no number equals
        return x.apply("Equal", np.nan)
    return x.apply("Equal", marker)
