"""The scikit-learn steps on numbers that skl2onnx converts only in part, or not at all.

It may round their offsets to float32, and its imputer has no indicator columns.
"""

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
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

from privsub._compose.routing import nested_parts
from privsub._input.types import Array
from privsub.export._categories import look_up
from privsub.export._graph import TEXT, Tensor, side_by_side
from privsub.export._table import Table, Unsupported, joined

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
