"""Choosing each step's converter, and walking the estimators that hold other steps.

A converter takes a fitted step and a ``Table`` of tensors, and gives the step's output. A step with
no converter here goes to skl2onnx.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from privsub._compose.columns import Selection, selected
from privsub._compose.steps import SideBySide, Steps
from privsub._persistence.onnx_hooks import transform_owner
from privsub.export import _borrowed, _maps, _networks, _preprocessing
from privsub.export._certified import certified
from privsub.export._graph import Path, Table, Tensor, joined, naming
from privsub.export._table_encoder import table_encoder

Converter: TypeAlias = Callable[[BaseEstimator, Table, Path], Table]
_Step = TypeVar("_Step")


def convert_steps(steps: Steps, table: Table, path: Path = ()) -> Table:
    """Write one step after another into the table's graph."""
    for name, step in steps.named:
        if hasattr(step, "transform"):  # A sampler has none, and lets rows pass.
            table = convert(step, table, (*path, name))
    return table


def convert(step: BaseEstimator, table: Table, path: Path) -> Table:
    """Write ``step.transform`` into the table's graph."""
    # These two have their transform from a private class.
    kind = type(step)
    owner = f"sklearn.{kind.__name__}" if kind in (KMeans, PCA) else transform_owner(kind)
    converter = _CONVERTERS.get(owner, _plain(_borrowed.transformer))
    with naming(step, path):
        result = converter(step, table, path)
    # Whatever is computed from a certified cell alone stays within its bound.
    return replace(result, certificate=result.certificate or table.certificate)


def _plain(function: Callable[[_Step, Table], Table]) -> Converter:
    """For a step that holds no others."""
    return lambda step, table, path: function(step, table)


def _numeric(function: Callable[[_Step, Tensor], Tensor]) -> Converter:
    """For a step of privsub's that maps finite numbers to numbers."""

    def converter(step: _Step, table: Table, path: Path) -> Table:
        return Table([function(step, table.numbers().finite())])

    return converter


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
    positions = selected(transformer, selection)
    if names is None or table.names is None:
        return positions
    return [at for name in names[positions] for at in table.places[name]]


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


# By name, since importing the classes that hold a network would load torch.
_CONVERTERS: dict[str, Converter] = {
    "privsub.CertifiedDesensitizer": partial(certified, convert_steps),
    "privsub.DisPNet": _numeric(_networks.dispnet),
    "privsub.FrozenEncoder": _numeric(_networks.frozen_encoder),
    "privsub.GeneralDesensitizer": _numeric(_maps.general),
    "privsub.NoDesensitizer": _numeric(_maps.identity),
    "privsub.RDCA": _numeric(_maps.rdca),
    "privsub.RDCADesensitizer": _numeric(_maps.rdca),
    "privsub.SideBySide": _ensemble,
    "privsub.TableEncoder": _plain(table_encoder),
    "privsub.UtilityDesensitizer": _numeric(_maps.utility),
    "imblearn.Pipeline": _pipeline,
    "sklearn.Binarizer": _plain(_preprocessing.binarizer),
    "sklearn.ColumnTransformer": _column_transformer,
    "sklearn.FeatureUnion": _feature_union,
    "sklearn.FrozenEstimator": _frozen,
    "sklearn.FunctionTransformer": _plain(_preprocessing.function_transformer),
    "sklearn.KBinsDiscretizer": _plain(_preprocessing.k_bins_discretizer),
    "sklearn.KMeans": _plain(_preprocessing.k_means),
    "sklearn.MaxAbsScaler": _plain(_preprocessing.max_abs_scaler),
    "sklearn.MinMaxScaler": _plain(_preprocessing.min_max_scaler),
    "sklearn.Normalizer": _plain(_preprocessing.normalizer),
    "sklearn.OneHotEncoder": _plain(_preprocessing.one_hot_encoder),
    "sklearn.OrdinalEncoder": _plain(_preprocessing.ordinal_encoder),
    "sklearn.PCA": _plain(_preprocessing.pca),
    "sklearn.Pipeline": _pipeline,
    "sklearn.PolynomialFeatures": _plain(_preprocessing.polynomial_features),
    "sklearn.PowerTransformer": _plain(_preprocessing.power_transformer),
    "sklearn.RBFSampler": _plain(_preprocessing.rbf_sampler),
    "sklearn.RobustScaler": _plain(_preprocessing.robust_scaler),
    "sklearn.SimpleImputer": _plain(_preprocessing.simple_imputer),
    "sklearn.StandardScaler": _plain(_preprocessing.standard_scaler),
    "sklearn.TargetEncoder": _plain(_preprocessing.target_encoder),
}
