"""Saving a model, and loading one without running any code from its file."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

import privsub
from privsub._system.files import atomic_path
from privsub._system.optional import require
from privsub.cli._columns import Encoding

# Beside what skops trusts itself. Each is rebuilt from plain arrays and containers.
_TRUSTED = {
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    *(f"privsub.{name}" for name in privsub.__all__ if isinstance(getattr(privsub, name), type)),
}


@dataclass(frozen=True)
class Model:
    """A fitted transformer, the columns that it reads, and those that it hides if it knows them."""

    transformer: BaseEstimator
    encoding: Encoding
    private: Sequence[str]

    def input(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns that the transformer reads, in its order and its spellings."""
        return self.encoding.prepared(table)[list(self.transformer.feature_names_in_)]


def save_model(
    pipeline: Pipeline, private: Sequence[str], dates: Sequence[str], path: Path
) -> None:
    """The file is a plain Pipeline, which Python loads with ``skops.io.load``."""
    encode, (name, hide) = pipeline.steps
    shipped = Pipeline([encode, (name, hide.transform_only())])
    shipped.private_columns_ = list(private)
    shipped.date_columns_ = list(dates)
    with atomic_path(path) as scratch:
        require("skops.io", extra="cli").dump(shipped, scratch, compression=zipfile.ZIP_DEFLATED)


def load_model(path: Path) -> Model:
    """Any fitted transformer that was saved with skops, and fitted on named columns."""
    skops = require("skops.io", extra="cli")
    content = path.read_bytes()  # Once, so that what is loaded is what was checked.
    try:
        unknown = skops.get_untrusted_types(data=content)
    except Exception as error:  # Damage surfaces in zipfile and skops as nearly any type of error.
        raise ValueError(
            f"{path} is not a whole skops file. Make one with 'privsub fit'; a pickle is never "
            "loaded, since it can run code."
        ) from error
    if foreign := sorted(set(unknown) - _TRUSTED):
        raise ValueError(
            f"{path} holds {foreign[:5]}, which could run code, so it was not loaded. If you trust "
            "it, load it in Python with skops.io.load."
        )
    transformer = skops.loads(content, trusted=unknown)
    if not (hasattr(transformer, "transform") and hasattr(transformer, "feature_names_in_")):
        raise ValueError(
            f"{path} holds no transformer that knows its columns' names. Make one with 'privsub "
            "fit', or fit yours on a DataFrame and save it up to its desensitizer."
        )
    return Model(
        transformer, _encoding_of(transformer), getattr(transformer, "private_columns_", [])
    )


def _encoding_of(transformer: BaseEstimator) -> Encoding:
    """A column is text if it goes to a one-hot encoder as text, and otherwise a number."""
    names = list(transformer.feature_names_in_)
    first = transformer[0] if isinstance(transformer, Pipeline) else transformer
    steps = (
        [step for _, step, _ in first.transformers_]
        if isinstance(first, ColumnTransformer)
        else [first]
    )
    categories = {}
    for step in steps:
        if isinstance(step, OneHotEncoder) and hasattr(step, "feature_names_in_"):
            for name, known in zip(step.feature_names_in_, step.categories_, strict=True):
                if known.dtype.kind in "OU":
                    categories[name] = [value for value in known if isinstance(value, str)]
    numbers = [name for name in names if name not in categories]
    return Encoding(numbers, categories, dates=getattr(transformer, "date_columns_", None))
