"""A column of any type as numbers and marks, and back. A mark is a category or a kind of gap."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from privsub._cells import as_cell, looks_like_identifier, looks_like_person
from privsub._cells.values import is_collection, typed
from privsub._input.types import Array, Index
from privsub._system.errors import Setting, SettingError
from privsub.desensitizers._table import spelling
from privsub.desensitizers._table.spelling import Spelling

NUMBER = -1
UNSEEN = -2
_EXACT = 2**53

Plain = str | bool | int | float | None


@dataclass
class Cells:
    """Each row has a number and the mark ``NUMBER``, or else NaN and the position of its mark."""

    numbers: Array
    marks: Index

    @classmethod
    def of_marks(cls, marks: Index) -> "Cells":
        return cls(np.full(len(marks), np.nan), marks)

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Cells":
        return cls(numbers, np.where(np.isnan(numbers), UNSEEN, NUMBER))

    def take(self, rows: Index | slice) -> "Cells":
        return Cells(self.numbers[rows].copy(), self.marks[rows].copy())

    def put(self, rows: Index, cells: "Cells") -> None:
        self.numbers[rows], self.marks[rows] = cells.numbers, cells.marks

    def differ(self, other: "Cells") -> Array:
        return np.where(
            self.marks == NUMBER, self.numbers != other.numbers, self.marks != other.marks
        )


class Format(TypedDict):
    """What a column holds. Times are seconds, and ``"opaque"`` is an id or text that is kept."""

    kind: Literal["marks", "numbers", "times", "opaque"]
    marks: list[Plain]
    spelling: Spelling | None
    step: float  # of which every number is a multiple, or 0


def find_format(column: pd.Series, name: str, is_kept: bool) -> Format:
    """Learn a column's format, and refuse one that cannot be repaired."""
    problem = _problem(column)
    if problem and not is_kept:
        remedy = "Drop it, or if it is safe to release as it is, name it in "
        raise SettingError(
            f"The column {name!r} {problem}, so it cannot be repaired. {remedy}",
            Setting("keep"),
            ".",
        )
    found = Format(kind="opaque" if problem else "marks", marks=[], spelling=None, step=0.0)
    if problem:
        return found
    if (values := _typed(column)) is not None:
        found["kind"] = "times" if values.dtype.kind == "M" else "numbers"
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        found["spelling"] = spelling.find_spelling(list(map(as_cell, column.dropna().unique())))
    if found["spelling"]:
        found["kind"] = "times" if found["spelling"]["dates"] else "numbers"
    numbers = _numbers(column, found, name)
    marks = {_key(mark): _plain(mark) for mark in _distinct(column[np.isnan(numbers)])[1]}
    found["marks"] = [marks[key] for key in sorted(marks)]
    found["step"] = _step(numbers[~np.isnan(numbers)])
    return found


def _problem(column: pd.Series) -> str:
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported in X; pass real numbers.")
    if column.dtype.kind == "O" and any(map(is_collection, column)):
        return "holds several values in a cell"
    if column.dtype.kind in "iu" and (column.dropna().astype(float).abs() >= _EXACT).any():
        return "holds numbers as long as ids"
    is_id = looks_like_identifier(column) or looks_like_person(column)
    return "looks like an id or free text" * is_id


def read_cells(column: pd.Series, own: Format, name: str) -> Cells:
    """The cells of a column. What ``fit`` never saw has the mark ``UNSEEN``."""
    if own["kind"] == "opaque":
        return Cells.of_marks(np.zeros(len(column), dtype=np.intp))
    cells = Cells.of_numbers(_numbers(column, own, name))
    rows = np.flatnonzero(cells.marks != NUMBER)
    codes, distinct = _distinct(column.iloc[rows])
    positions = {_key(mark): position for position, mark in enumerate(own["marks"])}
    cells.marks[rows] = np.array([positions.get(_key(one), UNSEEN) for one in distinct], int)[codes]
    return cells


def written(column: pd.Series, own: Format, raw: Cells, new: Cells, repaired: Array) -> pd.Series:
    """The column with its new cells, in its own dtype wherever that can hold them."""
    # An old gap or an old spelling that stayed as it was would show that its cell had not moved.
    is_loose = (new.marks == NUMBER) if own["spelling"] else False
    is_loose |= (new.marks >= 0) & (column.dtype == object)
    rows = np.flatnonzero(raw.differ(new) | (repaired & is_loose))
    if not len(rows):
        return column
    marks, numbers = new.marks[rows], new.numbers[rows]
    values = np.empty(len(rows), dtype=object)
    values[marks != NUMBER] = _native_marks(column, own)[marks[marks != NUMBER]]
    if own["kind"] != "marks":
        values[marks == NUMBER] = _native_numbers(
            column[raw.marks == NUMBER], own, numbers[marks == NUMBER]
        )
    result = _widened(column, pd.Series(values, dtype=object))
    result.iloc[rows] = pd.Series(values, dtype=object).astype(result.dtype).array
    return result


def on_lattice(values: Array, step: float) -> Array:
    """The nearest multiples of ``step``, as exactly as their decimals would be read."""
    return np.round(np.round(values / step) * step, _decimals(step)) + 0.0 if step else values


def _decimals(step: float) -> int:
    return len(np.format_float_positional(step, trim="-").partition(".")[2])


def _step(numbers: Array) -> float:
    distinct = np.unique(numbers)
    with np.errstate(over="ignore"):
        is_single = np.array_equal(distinct.astype(np.float32), distinct)
    for decimals in range(7):
        if not len(distinct) or np.abs(distinct).max() >= _EXACT / 10**decimals:
            break
        whole = np.round(distinct * 10**decimals)
        near = whole / 10**decimals
        if np.array_equal(near.astype(np.float32) if is_single else near, distinct):
            return max(int(np.gcd.reduce(whole.astype(np.int64))), 1) / 10**decimals
    return 0.0


def _typed(column: pd.Series) -> pd.Series | None:
    """Numbers, or times on the local clock, if the column's own type says which."""
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(column) == "boolean"
    ):
        return None
    values = typed(column)
    if values is not None and values.dtype.kind == "M":
        return values.dt.tz_convert(_zone(column) or "UTC").dt.tz_localize(None)
    return values


def _zone(column: pd.Series) -> object:
    first = next(iter(column.dropna().iloc[:1]), None)
    return getattr(column.dtype, "tz", None) or getattr(first, "tzinfo", None)


def _numbers(column: pd.Series, own: Format, name: str) -> Array:
    if own["kind"] == "marks" or column.isna().all():
        return np.full(len(column), np.nan)
    if (values := _typed(column)) is None:
        codes, distinct = _distinct(column)
        usual = spelling.plain_spelling("ISO8601" * (own["kind"] == "times"))
        return spelling.parsed(list(map(as_cell, distinct)), own["spelling"] or usual)[codes]
    if (values.dtype.kind == "M") != (own["kind"] == "times"):
        raise ValueError(f"The column {name!r} held {own['kind']} in fit, and does not now.")
    numbers = spelling.seconds(values) if own["kind"] == "times" else values.to_numpy()
    return np.where(np.isinf(numbers), np.nan, numbers)


def _distinct(column: pd.Series) -> tuple[Index, list[object]]:
    """Codes into the distinct cells, among which None is any gap."""
    codes, distinct = pd.factorize(column)
    return codes, [*distinct, *[None] * bool((codes < 0).any())]


def _key(mark: object) -> str:
    return "\0" if mark is None else as_cell(mark)


def _plain(mark: object) -> Plain:
    """A mark as any file format can save it."""
    mark = mark.item() if isinstance(mark, np.generic) else mark
    return mark if mark is None or isinstance(mark, bool | int | float) else as_cell(mark)


def _native_marks(column: pd.Series, own: Format) -> Array:
    """Each mark as this column holds it."""
    held = []
    if isinstance(column.dtype, pd.CategoricalDtype):
        held = list(column.cat.categories)
    elif column.dtype == object:
        held = [*_distinct(column)[1]]
    natives = {_key(cell): cell for cell in held}
    natives[_key(None)] = next(iter(column[column.isna()].iloc[:1]), None)
    return np.fromiter((natives.get(_key(mark), mark) for mark in own["marks"]), object)


def _native_numbers(column: pd.Series, own: Format, numbers: Array) -> Array:
    """Each number as it would be held among these others."""
    example = next(iter(column.iloc[:1]), None)
    held = pd.api.types.infer_dtype([example] if column.dtype == object else column)
    values: Sequence[object]
    if held == "string" or (example is None and own["spelling"]):
        usual = spelling.plain_spelling("%Y-%m-%d %H:%M:%S" * (own["kind"] == "times"))
        values = spelling.spelt(numbers, own["spelling"] or usual)
    elif own["kind"] == "times":
        when = spelling.times(numbers)
        if isinstance(column.dtype, pd.PeriodDtype):
            when = when.dt.to_period(column.dtype.freq)
        elif held == "date":
            when = when.dt.date
        elif zone := _zone(column):
            is_summer = np.ones(len(when), dtype=bool)
            when = when.dt.tz_localize(zone, ambiguous=is_summer, nonexistent="shift_forward")
        values = list(when)
    elif held.startswith("timedelta"):
        values = list(pd.to_timedelta(np.round(numbers * 1e6), unit="us"))
    elif isinstance(example, Decimal):
        values = [Decimal(f"{number:.{_decimals(own['step'] or 1e-9)}f}") for number in numbers]
    elif held == "integer":
        values = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    else:
        values = numbers.tolist()
    return np.fromiter(values, object)


def _widened(column: pd.Series, values: pd.Series) -> pd.Series:
    """A copy that can hold the values, should this batch's dtype be narrower than the fitted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        lacking = [one for one in values.dropna().unique() if one not in column.cat.categories]
        return column.cat.add_categories(lacking).copy() if lacking else column.copy()
    kind = column.dtype.kind
    if kind not in "biuf":
        return column.copy()
    held = pd.api.types.infer_dtype(values.dropna())
    fitting = ["boolean"] if kind == "b" else ["integer", "floating", "mixed-integer-float"]
    if held not in ["empty", *fitting]:
        return column.astype(object)
    if values.isna().any() and isinstance(column.dtype, np.dtype) and kind != "f":
        return column.astype(object if kind == "b" else float)
    if kind in "iu" and held != "empty":
        limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
        if held != "integer" or not values.dropna().between(limits.min, limits.max).all():
            return column.astype(float)
    return column.copy()
