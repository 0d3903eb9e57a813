"""Choosing each step's converter, and walking the estimators that hold other steps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from privsub._compose.steps import SideBySide, Steps, released_steps
from privsub._input.types import Array
from privsub._state.onnx_hooks import transform_owner
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.export import _borrowed, _general, _maps, _networks, _preprocessing
from privsub.export._cells import Prediction, cell_centres, read_out
from privsub.export._graph import Tensor
from privsub.export._predictions import predict
from privsub.export._table import Table, Unsupported, joined

# The names of the steps that lead to a step, from the outside in.
Path: TypeAlias = tuple[str, ...]
Converter: TypeAlias = Callable[[BaseEstimator, Table, Path], Table]
Selection: TypeAlias = str | int | slice | Sequence[str] | Sequence[int] | Array
_Step = TypeVar("_Step")


def convert_steps(steps: Steps, table: Table, path: Path = ()) -> Table:
    """Write one step after another into the table's graph."""
    for name, step in steps.named:
        if hasattr(step, "transform"):  # A sampler has none, and lets rows pass.
            table = convert(step, table, (*path, name))
    return table


def convert(step: BaseEstimator, table: Table, path: Path) -> Table:
    """Write ``step.transform`` into the table's graph."""
    converter = _CONVERTERS.get(transform_owner(type(step)), _plain(_borrowed.transformer))
    with _naming(step, path):
        result = converter(step, table, path)
    # Whatever is computed from a certified cell alone stays within its bound.
    return replace(result, certificate=result.certificate or table.certificate)


@contextmanager
def _naming(step: BaseEstimator, path: Path) -> Iterator[None]:
    try:
        yield
    except Unsupported as reason:
        name = type(step).__name__
        if path != (name,):
            name = f"The step {' > '.join(path)!r} ({name})"
        raise TypeError(f"{name} cannot be exported to ONNX: {reason}.") from reason.__cause__


def _plain(function: Callable[[_Step, Table], Table]) -> Converter:
    """For a step that holds no others."""
    return lambda step, table, path: function(step, table)


def _numeric(function: Callable[[_Step, Tensor], Tensor]) -> Converter:
    """For a step of privsub's that maps finite numbers to numbers."""

    def converter(step: _Step, table: Table, path: Path) -> Table:
        x = table.numbers()
        return Table([_blank_unless_finite(function(step, x), x)])

    return converter


def _blank_unless_finite(result: Tensor, x: Tensor) -> Tensor:
    """Where ``transform`` would raise, give a row of NaN, and not one that looks like an answer."""
    flat = x if len(x.shape) == 1 else x.reshape(int(np.prod(x.shape)))
    bad = (flat - flat).row_sum().apply("IsNaN")
    if len(result.shape) > 1:
        bad = bad.reshape(*[1] * len(result.shape))
    return result.replace(bad, np.nan)


def _pipeline(pipeline: Pipeline, table: Table, path: Path) -> Table:
    return convert_steps(Steps(tuple(pipeline.steps)), table, path)


def _frozen(frozen: FrozenEstimator, table: Table, path: Path) -> Table:
    return convert(frozen.estimator, table, path)


def _ensemble(ensemble: SideBySide, table: Table, path: Path) -> Table:
    raise TypeError(
        f"This model holds {len(ensemble.copies)} fitted copies of "
        f"{ensemble.copies[0].describe()}, and an ONNX file releases one output. Export one of "
        "them, or put the desensitizer in front of the ensemble, in a Pipeline."
    )


def _feature_union(union: FeatureUnion, table: Table, path: Path) -> Table:
    parts = [(name, step, table) for name, step in union.transformer_list]
    return _branches(parts, union.transformer_weights, path)


def _column_transformer(transformer: ColumnTransformer, table: Table, path: Path) -> Table:
    parts = []
    for name, step, selection in transformer.transformers_:
        if step != "drop" and (positions := _positions(transformer, selection, table)):
            parts.append((name, step, table.select(positions)))
    return _branches(parts, transformer.transformer_weights, path)


def _positions(transformer: ColumnTransformer, selection: Selection, table: Table) -> list[int]:
    """Where the chosen columns are. A frame need not have them in the order of the fit."""
    names = getattr(transformer, "feature_names_in_", None)
    places = pd.Series(np.arange(transformer.n_features_in_), index=names)
    keys = [selection.start, selection.stop] if isinstance(selection, slice) else selection
    by_name = any(isinstance(key, str) for key in np.array(keys, dtype=object, ndmin=1))
    if not isinstance(selection, slice):
        selection = list(np.atleast_1d(selection))
    chosen = places.loc[selection] if by_name else places.iloc[selection]
    if names is None or table.names is None:
        return chosen.tolist()
    return [table.names.index(name) for name in chosen.index]


def _branches(
    parts: Sequence[tuple[str, BaseEstimator, Table]], weights: dict[str, float] | None, path: Path
) -> Table:
    results = []
    for name, step, table in parts:
        if step == "drop":
            continue
        result = table if step == "passthrough" else convert(step, table, (*path, name))
        if weights and name in weights:
            result = replace(result, blocks=[result.numbers() * weights[name]])
        results.append(result)
    return joined(results)


def _certified(model: CertifiedDesensitizer, table: Table, path: Path) -> Table:
    inner = model.desensitizer_
    if model._readout_ is None:
        prediction, seen = _predict(model, inner, table, path)
    else:
        seen = convert_steps(released_steps(inner, guess=True), table, path).numbers()
        prediction = read_out(seen, model._readout_)
    single = all(block.dtype == np.float32 for block in table.blocks)
    centres = cell_centres(model, prediction, np.dtype(np.float32 if single else np.float64))
    return Table([_blank_unless_finite(centres, seen)], certificate=model.certificate_)


def _predict(
    certified: CertifiedDesensitizer, model: BaseEstimator, table: Table, path: Path
) -> tuple[Prediction, Tensor]:
    """As ``CertifiedDesensitizer._predictions``, with the rows that the last step is given."""
    if isinstance(model, FrozenEstimator):
        return _predict(certified, model.estimator, table, path)
    if hasattr(model, "best_estimator_"):
        return _predict(certified, model.best_estimator_, table, path)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        table = convert_steps(Steps(tuple(before)), table, path)
        return _predict(certified, last, table, (*path, name))
    with _naming(model, path):
        x = table.numbers()
        return predict(certified, model, x), x


# By name, since importing the classes that hold a network would load torch.
_CONVERTERS: dict[str, Converter] = {
    "privsub.CertifiedDesensitizer": _certified,
    "privsub.DisPNet": _numeric(_networks.dispnet),
    "privsub.FrozenEncoder": _numeric(_networks.frozen_encoder),
    "privsub.GeneralDesensitizer": _numeric(_general.general),
    "privsub.NoDesensitizer": _numeric(_maps.identity),
    "privsub.RDCA": _numeric(_maps.rdca),
    "privsub.RDCADesensitizer": _numeric(_maps.rdca),
    "privsub.SideBySide": _ensemble,
    "privsub.UtilityDesensitizer": _numeric(_maps.utility),
    "imblearn.Pipeline": _pipeline,
    "sklearn.ColumnTransformer": _column_transformer,
    "sklearn.FeatureUnion": _feature_union,
    "sklearn.FrozenEstimator": _frozen,
    "sklearn.FunctionTransformer": _plain(_preprocessing.function_transformer),
    "sklearn.MinMaxScaler": _plain(_preprocessing.min_max_scaler),
    "sklearn.OneHotEncoder": _plain(_preprocessing.one_hot_encoder),
    "sklearn.Pipeline": _pipeline,
    "sklearn.RobustScaler": _plain(_preprocessing.robust_scaler),
    "sklearn.SimpleImputer": _plain(_preprocessing.simple_imputer),
    "sklearn.StandardScaler": _plain(_preprocessing.standard_scaler),
}
