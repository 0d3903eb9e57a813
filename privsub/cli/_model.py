"""A saved model in the command: loading it, giving it a file's columns, and exporting it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import privsub
from privsub._cells import spelling_key
from privsub._cells.dates import as_days
from privsub._cells.reader import ColumnFormat
from privsub._compose.columns import InputColumn, input_columns
from privsub._compose.routing import nested_parts
from privsub._io.models import read_model
from privsub._io.output import check_outputs
from privsub._utils.files import atomic_path

# --------------------------------------------------------------------------------------------------
# A saved model, and how to give it the columns of a file.


class Kinds(TypedDict):
    """How a file's reader is to take the columns that a model reads."""

    fitted: dict[str, ColumnFormat]
    numbers: list[str]
    text: list[str]


class SavedModel:
    """Any fitted transformer that was saved with skops, and fitted on named columns.

    One that begins with a TableEncoder says itself what its columns mean. For any other, that is
    worked out from the steps that read them.
    """

    def __init__(self, path: Path) -> None:
        file = read_model(
            path, [f"privsub.{name}" for name in privsub.__all__ if name[0].isupper()]
        )
        self.transformer: BaseEstimator = file.estimator
        self._mismatch = file.mismatch
        if not all(hasattr(self.transformer, name) for name in ("transform", "feature_names_in_")):
            raise ValueError(
                f"{path} holds no transformer that knows its columns' names. Make one with "
                "'privsub fit', or fit yours on a DataFrame and save it up to its desensitizer."
            )
        first = self.transformer[0] if isinstance(self.transformer, Pipeline) else self.transformer
        self.encoder = first if isinstance(first, privsub.TableEncoder) else None
        # Such a model takes cells as they are written, and needs the private label beside them.
        self.repairs = isinstance(self.transformer, privsub.TableDesensitizer)
        with self.explaining_versions():
            self._inputs = [] if self.encoder else input_columns(self.transformer)
        if self.repairs:
            self._inputs = [InputColumn(one.name) for one in self._inputs]
        self.kinds = Kinds(
            fitted=self.encoder.readings_ if self.encoder else {},
            numbers=[one.name for one in self._inputs if one.kind in ("number", "date", "boolean")],
            text=[one.name for one in self._inputs if one.kind == "text"],
        )
        self.columns = [*self.kinds["fitted"], *(one.name for one in self._inputs)]
        parts = nested_parts(self.transformer)
        names = (name for part in parts for name in getattr(part, "private_columns_", ()))
        self.private = list(dict.fromkeys(names))

    def input(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns that the transformer reads, as it takes them."""
        if self.encoder:
            return table[self.columns]
        return pd.DataFrame(
            {one.name: self._prepared(table[one.name], one) for one in self._inputs}
        )

    def count_unseen(self, X: pd.DataFrame) -> dict[str, int]:
        """For each column of ``input``, how many rows have a category that the model lacks."""
        if self.encoder:
            return self.encoder.count_unseen(X)
        known = {one.name: one.categories for one in self._inputs if one.categories}
        return {name: int((~X[name].dropna().isin(own)).sum()) for name, own in known.items()}

    @contextmanager
    def explaining_versions(self) -> Iterator[None]:
        """Another version's estimator may load, and fail only when it is used."""
        try:
            yield
        except (AttributeError, KeyError, TypeError) as error:
            if self._mismatch is None:
                raise
            raise ValueError(f"The model failed: {error}. {self._mismatch}") from error

    def _prepared(self, cells: pd.Series, column: InputColumn) -> pd.Series:
        if column.kind == "text":
            known = [name for name in column.categories if isinstance(name, str)]
            by_key = {spelling_key(name): name for name in reversed(known)}
            spelt = {cell: by_key.get(spelling_key(cell), cell) for cell in cells.dropna().unique()}
            text = cells.map(spelt | {name: name for name in known}).astype(object)
            return text.where(cells.notna(), column.gap)
        if column.kind is None:
            return cells
        is_date = cells.dtype.kind == "M"
        knows_dates = hasattr(self.transformer, "date_columns_")
        if knows_dates and is_date != (column.kind == "date") and cells.count():
            found, fitted = ("dates", "numbers") if is_date else ("numbers", "dates")
            raise ValueError(
                f"The column {column.name!r} holds {found}, and the model was fitted on {fitted}. "
                f"A spreadsheet can save a date as a serial number: format it as {fitted}."
            )
        numbers = pd.Series(as_days(cells), cells.index) if is_date else cells.astype(float)
        numbers = numbers.mask(numbers.abs() == float("inf"))
        return numbers.astype(bool) if column.kind == "boolean" and not numbers.hasnans else numbers


# --------------------------------------------------------------------------------------------------
# ``privsub export``.


def export(options: argparse.Namespace) -> int:
    """Turn a model into one ONNX file, which runs without Python."""
    check_outputs([options.output], [options.model])
    model = SavedModel(options.model)
    with model.explaining_versions():
        exported = privsub.to_onnx(model.transformer)
    with atomic_path(options.output) as scratch:
        scratch.write_bytes(exported.SerializeToString())
    print(f"Wrote {options.output}.")
    return 0
