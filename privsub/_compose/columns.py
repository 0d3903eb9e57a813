"""What a fitted model shows of the columns that it reads: their kinds and their categories."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from privsub._input.types import Array
from privsub._state.onnx_hooks import transform_owner

Kind: TypeAlias = Literal["number", "text", "boolean", "date"]
Selection: TypeAlias = str | int | slice | Sequence[str] | Sequence[int] | Array


@dataclass
class InputColumn:
    """One column of a model's input.

    ``kind`` is None if the column is dropped, or goes to code that could take anything. ``gap`` is
    the value that the model takes for an empty cell. ``readers`` are the steps that see the column
    as it came, each with its position among that step's inputs.
    """

    name: str
    kind: Kind | None = None
    categories: list[object] = field(default_factory=list)
    gap: object = np.nan
    readers: list[tuple[BaseEstimator, int]] = field(default_factory=list)


def input_columns(model: BaseEstimator) -> list[InputColumn]:
    """In the order of the fit. Columns without names are ``x0``, ``x1`` and so on."""
    first = model
    while isinstance(first, Pipeline):
        first = next(step for _, step in first.steps if step not in (None, "passthrough"))
    names = getattr(first, "feature_names_in_", None)
    if names is None:
        names = [f"x{j}" for j in range(getattr(first, "n_features_in_", 0))]
    columns = [InputColumn(str(name)) for name in names]
    _follow(model, columns)
    for column in columns:
        _settle(column)
        # The command's older models take their dates as days since 1970.
        if column.name in getattr(model, "date_columns_", ()):
            column.kind = "date"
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
