"""What a fitted model shows of the columns that it reads: their kinds and their categories.

An export needs to know which inputs are text and which are numbers, and should not need a row of
data for that. So each column is followed through the Pipeline to the steps that read it, and they
are asked what they learnt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from privsub._compose.steps import Steps
from privsub._input.types import Array
from privsub._persistence.onnx_hooks import transform_owner

Kind: TypeAlias = Literal["number", "text", "boolean", "date", "vector"]
Selection: TypeAlias = str | int | slice | Sequence[str] | Sequence[int] | Array
# Where steps keep a value from amid those of each column.
_CENTRES = ("statistics_", "center_", "mean_", "data_min_", "quantiles_", "cluster_centers_")


@dataclass
class InputColumn:
    """One column of a model's input.

    ``kind`` is None if the column is dropped, or goes to code that could take anything. ``gap`` is
    the value that the model takes for an empty cell. ``readers`` are the steps that see the column
    as it came, each with its position among that step's inputs. ``in_days`` says that the model
    takes this date as its days since 1970. ``typical`` is a value amid the training values, and
    ``typicals`` has one for each number of a vector.
    """

    name: str
    kind: Kind | None = None
    categories: list[object] = field(default_factory=list)
    gap: object = np.nan
    in_days: bool = False
    unit: str = ""
    typical: float | None = None
    typicals: Sequence[float] = ()
    readers: list[tuple[BaseEstimator, int]] = field(default_factory=list)


def input_columns(model: BaseEstimator, steps: Steps | None = None) -> list[InputColumn]:
    """In the order of the fit, and as far as ``steps`` show them, if those are given.

    Columns without names are ``x0``, ``x1`` and so on.
    """
    chain = model if steps is None else Pipeline(list(steps.named))
    first = chain
    while isinstance(first, Pipeline):
        first = next(step for _, step in first.steps if step not in (None, "passthrough"))
    names = getattr(first, "feature_names_in_", None)
    if names is None:
        names = [f"x{j}" for j in range(getattr(first, "n_features_in_", 0))]
    columns = [InputColumn(str(name)) for name in names]
    _follow(chain, columns)
    for column in columns:
        _settle(column)
        if column.name in getattr(model, "date_columns_", ()):
            column.kind, column.in_days = "date", True
    return columns


def selected(transformer: ColumnTransformer, selection: Selection) -> list[int]:
    """The positions, in the order of the fit, of the columns that one of its branches takes."""
    names = getattr(transformer, "feature_names_in_", None)
    places = pd.Series(np.arange(transformer.n_features_in_), index=names)
    keys = [selection.start, selection.stop] if isinstance(selection, slice) else selection
    by_name = any(isinstance(key, str) for key in np.array(keys, dtype=object, ndmin=1))
    chosen = selection if isinstance(selection, slice) else list(np.atleast_1d(selection))
    return (places.loc[chosen] if by_name else places.iloc[chosen]).tolist()


def _follow(step: BaseEstimator | str | None, columns: list[InputColumn]) -> list[InputColumn]:
    """Note ``step`` as a reader, and return its output: columns that it has changed are new."""
    if step == "drop":
        return []
    if step is None or isinstance(step, str) or hasattr(step, "fit_resample"):
        return columns
    if isinstance(step, FrozenEstimator):
        return _follow(step.estimator, columns)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            columns = _follow(inner, columns)
        return columns
    if len(columns) != getattr(step, "n_features_in_", len(columns)):
        return []  # An earlier step gave columns that could not be counted.
    for name in ("best_estimator_", "desensitizer_"):
        if name in vars(step):
            result = _follow(vars(step)[name], columns)
            return result if name == "best_estimator_" else []
    if isinstance(step, FeatureUnion):
        return [one for _, inner in step.transformer_list for one in _follow(inner, columns)]
    if isinstance(step, ColumnTransformer):
        return _follow_branches(step, columns)
    if isinstance(step, FunctionTransformer) and step.func is None:
        return columns
    for position, column in enumerate(columns):
        column.readers.append((step, position))
    if isinstance(step, SimpleImputer):
        kept = [c for c, fill in zip(columns, step.statistics_, strict=True) if pd.notna(fill)]
        return kept + _new(len(step.indicator_.features_) if step.indicator_ else 0)
    return columns if transform_owner(type(step)) == "privsub.NoDesensitizer" else []


def _follow_branches(step: ColumnTransformer, columns: list[InputColumn]) -> list[InputColumn]:
    outputs = []
    for name, inner, selection in step.transformers_:
        if positions := selected(step, selection):
            found = _follow(inner, [columns[position] for position in positions])
            place = step.output_indices_[name]
            width = place.stop - place.start
            outputs += found if len(found) == width else _new(width)
    return outputs


def _new(count: int) -> list[InputColumn]:
    return [InputColumn("") for _ in range(count)]


def _settle(column: InputColumn) -> None:
    """Work out the kind, the categories and the gap from what the readers have learnt."""
    seen: list[object] = []
    gaps: list[object] = []
    for step, position in column.readers:
        if transform_owner(type(step)) == "privsub.TableEncoder":
            _ask_table_encoder(step, position, column)
            continue
        if column.typical is None:
            column.typical = _centre(step, position)
        if isinstance(step, SimpleImputer | MissingIndicator):
            gaps.append(step.missing_values)
            if isinstance(step, SimpleImputer) and step.statistics_.dtype == object:
                seen.append(step.statistics_[position])
        elif hasattr(step, "categories_"):
            column.categories += step.categories_[position].tolist()
        elif hasattr(step, "vocabulary_"):
            column.kind = "text"
        elif hasattr(step, "n_features_in_") and not isinstance(step, FunctionTransformer):
            column.kind = column.kind or "number"
    gaps += [one for one in column.categories if pd.isna(one)]
    gaps += [one for one in column.categories if isinstance(one, str) and not one]
    known = [one for one in column.categories if pd.notna(one)]
    if any(isinstance(one, str) for one in known or seen):
        column.kind = "text"
        column.gap = next((one for one in gaps if pd.isna(one) or one == ""), np.nan)
    elif known and all(isinstance(one, bool | np.bool_) for one in known):
        column.kind = "boolean"
    elif known or gaps:
        column.kind = column.kind or "number"


def _centre(step: BaseEstimator, position: int) -> float | None:
    for values in map(vars(step).get, _CENTRES):
        if isinstance(values, np.ndarray) and values.shape[-1:] == (step.n_features_in_,):
            value = values[:, position].mean() if values.ndim > 1 else values[position]
            if not isinstance(value, str) and pd.notna(value):
                return float(value)
    return None


def _ask_table_encoder(encoder: BaseEstimator, position: int, column: InputColumn) -> None:
    names = getattr(encoder, "feature_names_in_", None)
    name = f"x{position}" if names is None else names[position]
    if name in encoder.categories_:
        column.kind = "text"
        column.categories += encoder.categories_[name]
    elif name in encoder.widths_:
        reading = encoder.readings_[name]
        start = sum(encoder.widths_[one] for one in takewhile(name.__ne__, encoder.widths_))
        column.typicals = encoder.fill_[start : start + encoder.widths_[name]].tolist()
        column.typical = column.typicals[0]
        column.unit = "fraction" if reading["unit"] == "%" else reading["unit"]  # 45% is 0.45
        column.unit = "seconds" if name in encoder.durations_ else column.unit
        kinds: dict[str, Kind] = {"numbers": "number", "dates": "date", "vectors": "vector"}
        column.kind = "boolean" if name in encoder.booleans_ else kinds[reading["kind"]]
