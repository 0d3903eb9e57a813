"""A model's inputs, and rows both as ``transform`` and as the ONNX file take them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from privsub._cells.dates import as_days
from privsub._compose.columns import InputColumn, Kind
from privsub._input import containers
from privsub._input.types import Array, Data
from privsub.export._graph import TEXT, Graph, Table

_MOST_ROWS = 32
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True)
class Inputs:
    """Rows are held as one matrix of floats, with NaN for a gap.

    A date is its days since 1970, and a text is its position in that column's ``texts``.
    A column of vectors is repeated, once for each of its numbers.
    ``shape`` is that of a row where there is one input, ``X``, and None where each column has its
    own. ``example`` has the user's first rows, or no row at all.
    """

    columns: Sequence[InputColumn]
    dtypes: Sequence[np.dtype]
    texts: dict[int, list[object]]
    example: Array
    shape: tuple[int, ...] | None = None
    is_frame: bool = False

    def declare(self, graph: Graph) -> Table:
        if self.shape is not None:
            return Table([graph.input("X", self.dtypes[0], self.shape)])
        blocks = [graph.input(name, self.dtypes[js[0]], [len(js)]) for name, js in self._runs()]
        return Table(blocks, [column.name for column in self.columns] if self.is_frame else None)

    def for_onnx(self, rows: Array) -> dict[str, Array]:
        if self.shape is not None:
            return {"X": rows.astype(self.dtypes[0]).reshape(-1, *self.shape)}
        feeds = {}
        for name, js in self._runs():
            if js[0] in self.texts:
                cells = _or_none(self._text(rows, js[0]))
                feeds[name] = np.array([["" if one is None else str(one)] for one in cells], TEXT)
            else:
                feeds[name] = rows[:, js].astype(self.dtypes[js[0]])
        return feeds

    def for_python(self, rows: Array) -> Data:
        if self.shape is not None:
            return self.for_onnx(rows)["X"]
        frame = {}
        for name, js in self._runs():
            column, values = self.columns[js[0]], rows[:, js[0]]
            if column.kind == "text":
                frame[name] = pd.Series(self._text(rows, js[0]), dtype=object)
            elif column.kind == "vector":
                frame[name] = pd.Series(list(rows[:, js]))
            elif column.kind == "date" and not column.in_days:
                frame[name] = pd.to_datetime(pd.Series(values), unit="D", utc=True)
            else:
                frame[name] = values.astype(self.dtypes[js[0]])
        return pd.DataFrame(frame) if self.is_frame else pd.DataFrame(frame).to_numpy(object)

    def _runs(self) -> Iterator[tuple[str, list[int]]]:
        for name, js in groupby(range(len(self.columns)), key=lambda j: self.columns[j].name):
            yield name, list(js)

    def _text(self, rows: Array, j: int) -> Array:
        options = pd.Series([*self.texts[j], self.columns[j].gap], dtype=object).to_numpy()
        return options[np.nan_to_num(rows[:, j], nan=-1).astype(int)]


def first_rows(X: Data) -> Data:
    """The rows of the example that are used."""
    if containers.kind_of(X) == "list":
        X = np.array(X, dtype=None if np.asarray(X).dtype.kind in "biuf" else object)
    shape = containers.shape_of(X)
    if len(shape) < 2 or not containers.count_rows(X):
        raise ValueError(
            f"X must hold at least one row of the model's input, as in X[:1]; got shape {shape}."
        )
    return containers.take_rows(X, np.arange(min(containers.count_rows(X), _MOST_ROWS)))


def inputs_of_model(known: Sequence[InputColumn], has_names: bool) -> Inputs:
    """Without an example, the inputs are those of the fit, in float64."""
    if not known:
        raise ValueError("This model does not say what its input is. Pass a row of it as X.")
    if has_names or any(column.kind in ("text", "date", "vector") for column in known):
        return _by_column(known, [pd.Series([], dtype=float)] * len(known), has_names)
    return _as_one(known, np.empty((0, len(known))))


def inputs_of_rows(known: Sequence[InputColumn], rows: Data) -> Inputs:
    """An array of numbers is one input, ``X``. Any other table has an input for each column."""
    if (names := containers.column_names(rows)) is not None:
        by_name = {column.name: column for column in known}
        labels = list(map(str, names))
        if not by_name.keys() & labels:  # The fit had no names, so the order decides.
            by_name = {name: replace(c, name=name) for name, c in zip(labels, known, strict=False)}
        columns = [by_name.get(name) or InputColumn(name) for name in labels]
        return _by_column(columns, containers.split_columns(rows), is_frame=True)
    is_sparse = containers.kind_of(rows) == "sparse"
    values = containers.to_host(containers.native(rows).toarray() if is_sparse else rows)
    if values.ndim > 2:
        return _as_one([], values.astype(np.float32))
    if len(known) != values.shape[1]:
        known = [InputColumn(f"x{j}") for j in range(values.shape[1])]
    if values.dtype.kind in "biuf":
        return _as_one(known, values)
    columns = [replace(column, name=f"x{j}") for j, column in enumerate(known)]
    return _by_column(columns, containers.split_columns(values), is_frame=False)


def _as_one(columns: Sequence[InputColumn], values: Array) -> Inputs:
    dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
    example = values.astype(float).reshape(len(values), int(np.prod(values.shape[1:])))
    return Inputs(columns, [dtype], {}, example, values.shape[1:])


def _by_column(known: Sequence[InputColumn], given: Sequence[pd.Series], is_frame: bool) -> Inputs:
    names = pd.Index([column.name for column in known])
    if len(bad := names[names.duplicated() | (names == "")]):
        raise ValueError(
            f"Each column of X becomes an ONNX input, which needs a name of its own; {bad[0]!r} is "
            "empty or repeated. Rename the column."
        )
    columns: list[InputColumn] = []
    dtypes: list[np.dtype] = []
    texts, example = {}, []
    for column, cells in zip(known, given, strict=True):
        j, kind = len(columns), _kind(column, cells)
        if kind == "vector":
            columns += [replace(column, typical=value) for value in column.typicals]
            dtypes += [np.dtype(float)] * len(column.typicals)
            example.append(np.tile(column.typicals, (len(cells), 1)))
            continue
        columns.append(replace(column, kind=kind))
        if kind == "text":
            texts[j] = [*_or_none(cells.to_numpy(object)), *column.categories]
            gaps = [one is None or str(one) == "" for one in texts[j][: len(cells)]]
            example.append(np.where(gaps, np.nan, np.arange(len(cells))))
            texts[j] += _strangers(column.categories)
            dtypes.append(TEXT)
        else:
            example.append(_numbers(cells))
            dtypes.append(np.dtype(np.float32 if containers.is_single_precision(cells) else float))
    return Inputs(columns, dtypes, texts, np.column_stack(example), is_frame=is_frame)


def _kind(column: InputColumn, cells: pd.Series) -> Kind:
    """What the model says, and where it says nothing, what the example shows."""
    found = pd.api.types.infer_dtype(cells.dtype.categories if cells.dtype == "category" else cells)
    if column.kind in (None, "number") and found == "boolean":
        return "boolean"
    return column.kind or ("number" if found in _NUMBERS else "text")


def _numbers(cells: pd.Series) -> Array:
    """Whole numbers become floats too, which lets any of them be missing."""
    if cells.dtype.kind == "M":
        return as_days(pd.to_datetime(cells, utc=True)).to_numpy(float)
    if pd.api.types.infer_dtype(cells).startswith("timedelta"):
        return pd.to_timedelta(cells).dt.total_seconds().to_numpy(float)
    filled = cells.astype(object).where(cells.notna(), np.nan)
    return pd.to_numeric(filled, errors="coerce").to_numpy(float)


def _strangers(categories: Sequence[object]) -> list[str]:
    """Two texts that are no category: one of them spelt otherwise, and one that is like none."""
    first = next((one for one in categories if isinstance(one, str) and one), "a")
    return [f" {first.swapcase()}.", "never seen \N{SNOWMAN}"]


def _or_none(cells: Array) -> list[object]:
    return [None if gap else one for one, gap in zip(cells, pd.isna(cells), strict=True)]
