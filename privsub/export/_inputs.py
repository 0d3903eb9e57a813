"""Reading a model's inputs off a sample of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from privsub._input import containers
from privsub._input.types import Array, Data
from privsub.export._graph import TEXT, Graph
from privsub.export._table import Table

_MOST_ROWS = 32
_NUMBERS = {"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"}


@dataclass(frozen=True)
class Sample:
    """A few rows as the user holds them, and as the ONNX inputs of these names take them."""

    rows: Data
    feeds: dict[str, Array]
    is_frame: bool

    def declare(self, graph: Graph) -> Table:
        blocks = [graph.input(name, x.dtype, x.shape[1:]) for name, x in self.feeds.items()]
        return Table(blocks, list(self.feeds) if self.is_frame else None)


def read_sample(X: Data) -> Sample:
    """An array of numbers is one input, ``X``. Any other table has an input for each column."""
    if containers.kind_of(X) == "list":
        X = np.array(X, dtype=None if np.asarray(X).dtype.kind in "biuf" else object)
    shape = containers.shape_of(X)
    if len(shape) < 2 or not containers.count_rows(X):
        raise ValueError(
            f"X must hold at least one row of the model's input, as in X[:1]; got shape {shape}."
        )
    rows = containers.take_rows(X, np.arange(min(containers.count_rows(X), _MOST_ROWS)))
    if (names := containers.column_names(rows)) is not None:
        return Sample(rows, _by_column(rows, [str(name) for name in names]), is_frame=True)
    is_sparse = containers.kind_of(rows) == "sparse"
    values = containers.to_host(rows.toarray() if is_sparse else rows)
    if values.dtype.kind not in "biuf":
        names = [f"x{position}" for position in range(shape[1])]
        return Sample(rows, _by_column(values, list(map(str, names))), is_frame=False)
    single = values.ndim > 2 or values.dtype == np.float32
    return Sample(rows, {"X": values.astype(np.float32 if single else np.float64)}, is_frame=False)


def _by_column(rows: Data, names: list[str]) -> dict[str, Array]:
    if "" in names or len(set(names)) < len(names):
        bad = next(name for name in names if not name or names.count(name) > 1)
        raise ValueError(
            f"Each column of X becomes an ONNX input, which needs a name of its own; {bad!r} is "
            "empty or repeated. Rename the column."
        )
    columns = containers.split_columns(rows)
    return {name: _values(column)[:, None] for name, column in zip(names, columns, strict=True)}


def _values(column: pd.Series) -> Array:
    """Whole numbers become floats too, which lets any of them be missing."""
    known = column.dtype.categories if column.dtype == "category" else column
    if pd.api.types.infer_dtype(known) in _NUMBERS:
        dtype = np.float32 if containers.is_single_precision(column) else np.float64
        return column.astype(object).where(column.notna(), np.nan).to_numpy(dtype)
    return np.array(["" if pd.isna(value) else str(value) for value in column], dtype=TEXT)
