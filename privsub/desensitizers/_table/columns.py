"""A column of any type as numbers and category codes, and back in its own type and spelling.

A changed cell must not stand out from those that stayed, or an attacker could tell which rows were
repaired, and how. So a new cell gets the column's own dtype, step and spelling, and an old cell
with an odd spelling is written afresh too.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, TypedDict

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from privsub._cells import as_cell, guess_values, is_identifier, numbers
from privsub._cells.values import is_collection, typed
from privsub._input.groups import find_groups, once_each
from privsub._input.label import Label
from privsub._input.types import Array, Index

# --------------------------------------------------------------------------------------------------
# How a column of text writes its numbers or dates, so that a new cell looks like the old ones.

_AROUND = re.compile(r"([^\d+.,-]*)([-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?)(\D*)")
IN_DIGITS = "%Y%m%d"
_SAMPLE = 500
_MOST_CODES = 8
_MANY = 200
_MOST_STRAY_CELLS = 20
_EPOCH = pd.Timestamp(0).as_unit("us")


class Spelling(TypedDict):
    """``dates`` is a format for ``strftime``, and is empty for numbers."""

    dates: str
    unpadded: bool  # whether a day or a month may have one digit
    prefix: str
    suffix: str
    decimal: str
    thousands: str
    least_decimals: int


def plain_spelling(dates: str = "") -> Spelling:
    """Bare numbers with a decimal point, or dates in this format."""
    return Spelling(
        dates=dates,
        unpadded=False,
        prefix="",
        suffix="",
        decimal=".",
        thousands="",
        least_decimals=0,
    )


def are_dates(numbers: Array) -> bool:
    """Whether many numbers are all dates such as 20241231, as hardly any other numbers would be."""
    distinct = np.unique(numbers)
    if (
        len(distinct) <= _MOST_CODES
        or (distinct % 1).any()
        or not 1e7 < distinct[0] <= distinct[-1] < 3e7
    ):
        return False
    return not np.isnan(
        parsed(distinct.astype(int).astype(str).tolist(), plain_spelling(IN_DIGITS))
    ).any()


def find_spelling(cells: Sequence[str]) -> Spelling | None:
    """The commonest spelling among these distinct cells. None if they are words or codes."""
    spelling = _commonest(cells) if len(cells) > _MOST_CODES else None
    if spelling is None:
        return None
    values = parsed(cells, spelling)
    is_read = ~np.isnan(values)
    if np.sum(~is_read) > min(_MOST_STRAY_CELLS, len(cells) / 2):
        return None
    # Every cell gets the one spelling, which would spoil codes such as 250.1 and 250.10.
    is_exact = set(spelt(values[is_read][:_MANY], spelling)) <= set(cells)
    return spelling if is_exact or len(cells) > _MANY or spelling["dates"] else None


def _commonest(cells: Sequence[str]) -> Spelling | None:
    some = sorted(cells)[:: len(cells) // _SAMPLE + 1]
    values = guess_values(pd.Series(some, dtype=object))
    if values is None:
        return None
    some = [cell for cell, is_read in zip(some, values.notna(), strict=True) if is_read]
    if values.dtype.kind == "M":
        return _of_dates(some)
    parts = [found.groups() for cell in some if (found := _AROUND.fullmatch(cell.strip()))]
    if not parts or any(re.match(r"0\d", numeral) for _, numeral, _ in parts):
        return None
    prefix, suffix = Counter((before, after) for before, _, after in parts).most_common(1)[0][0]
    numerals = [numeral for _, numeral, _ in parts]
    decimal = numbers.shown_mark(numbers.marked_numerals(numerals)) or "."
    if decimal == "." and all(re.fullmatch(r"[-+]?\d+(,\d+)?", numeral) for numeral in numerals):
        decimal = "," if any(re.search(r",(?!\d{3}$)", numeral) for numeral in numerals) else "."
    thousands = re.search(rf"[^\deE+{decimal}-]", "".join(numerals))
    return Spelling(
        dates="",
        unpadded=False,
        prefix=prefix,
        suffix=suffix,
        decimal=decimal,
        thousands=thousands[0] if thousands else "",
        least_decimals=min(len(numeral.partition(decimal)[2]) for numeral in numerals),
    )


def _of_dates(cells: Sequence[str]) -> Spelling | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a day cannot be a month
        some = cells[:: len(cells) // 20 + 1]
        guesses = [guess_datetime_format(c, dayfirst=f) for f in (False, True) for c in some]
    formats = [guess for guess in dict.fromkeys(guesses) if guess]
    formats += ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y"]
    spellings = [plain_spelling(one) for one in formats]
    n_read = [np.isfinite(parsed(cells, spelling)).sum() for spelling in spellings]
    best = spellings[int(np.argmax(n_read))]
    best["unpadded"] = any(re.search(r"(?<![\d:])\d(?![\d:])", cell) for cell in cells)
    return best if max(n_read) else None


def parsed(cells: Sequence[str], spelling: Spelling) -> Array:
    """The numbers, or dates as seconds. A cell in any other unit or form is NaN."""
    if dates := spelling["dates"]:
        text = pd.Series(cells, dtype=object).str.strip()
        found = pd.to_datetime(text, format=dates, errors="coerce", utc=True)
        return seconds(found.dt.tz_localize(None))
    bare = [
        cell.strip().removeprefix(spelling["prefix"]).removesuffix(spelling["suffix"]).strip()
        for cell in cells
    ]
    quick = numbers.plain_numbers(bare, spelling["decimal"])
    if quick is not None:
        return quick
    return np.array([numbers.as_number(cell, spelling["decimal"]) for cell in bare], dtype=float)


def spelt(values: Array, spelling: Spelling) -> list[str]:
    """The reverse of ``parsed``."""
    if dates := spelling["dates"]:
        marked = re.sub("(?=%[dm])", "\t" * spelling["unpadded"], dates)  # %-d is not portable
        written = times(values).dt.tz_localize("UTC").dt.strftime(marked)
        return [re.sub("\t0?", "", cell) for cell in written]
    cells = []
    for value in values:
        whole, _, decimals = np.format_float_positional(abs(value), trim="-").partition(".")
        decimals = decimals.ljust(spelling["least_decimals"], "0")
        numeral = f"{int(whole):,}".replace(",", spelling["thousands"])
        numeral += spelling["decimal"] * bool(decimals) + decimals
        cells.append(spelling["prefix"] + "-" * bool(value < 0) + numeral + spelling["suffix"])
    return cells


def seconds(column: pd.Series) -> Array:
    """Times with no zone, as seconds since 1970."""
    elapsed = column.dt.as_unit("us") - _EPOCH
    return (elapsed / pd.Timedelta(seconds=1).as_unit("us")).to_numpy(float, na_value=np.nan)


def times(values: Array) -> pd.Series:
    """The reverse of ``seconds``."""
    return pd.Series(np.round(values * 1e6).astype("datetime64[us]"))


# --------------------------------------------------------------------------------------------------
# A column of any type as numbers and categories, and back. A category is a category or a kind of
# gap.

NUMBER = -1
UNSEEN = -2
_EXACT = 2**53

Plain = str | bool | int | float | None


@dataclass
class ParsedColumn:
    """A column of any type. A row has a number and the code ``NUMBER``, or NaN and a category."""

    numbers: Array
    categories: Index

    @classmethod
    def of_categories(cls, categories: Index) -> "ParsedColumn":
        return cls(np.full(len(categories), np.nan), categories)

    @classmethod
    def of_numbers(cls, numbers: Array) -> "ParsedColumn":
        return cls(numbers, np.where(np.isnan(numbers), UNSEEN, NUMBER))

    def take(self, rows: Index | slice) -> "ParsedColumn":
        return ParsedColumn(self.numbers[rows].copy(), self.categories[rows].copy())

    def put(self, rows: Index, cells: "ParsedColumn") -> None:
        self.numbers[rows], self.categories[rows] = cells.numbers, cells.categories

    def differ(self, other: "ParsedColumn") -> Array:
        return np.where(
            self.categories == NUMBER,
            self.numbers != other.numbers,
            self.categories != other.categories,
        )


class Format(TypedDict):
    """What a column holds. Times are seconds, and ``"opaque"`` is an id or text that is kept."""

    kind: Literal["categories", "numbers", "times", "opaque"]
    categories: list[Plain]
    spelling: Spelling | None
    step: float  # of which every number is a multiple, or 0


def find_format(column: pd.Series, name: str, is_opaque: bool) -> Format:
    """Learn a column's format. One that ``is_opaque`` cannot be repaired, and is only kept."""
    found = Format(
        kind="opaque" if is_opaque else "categories", categories=[], spelling=None, step=0.0
    )
    if is_opaque:
        return found
    if (values := _typed(column)) is not None:
        found["kind"] = "times" if values.dtype.kind == "M" else "numbers"
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        found["spelling"] = find_spelling(list(map(as_cell, column.dropna().unique())))
    if found["spelling"]:
        found["kind"] = "times" if found["spelling"]["dates"] else "numbers"
    numbers = _numbers(column, found, name)
    if found["kind"] == "numbers" and are_dates(numbers[~np.isnan(numbers)]):
        found["kind"], found["spelling"] = "times", plain_spelling(IN_DIGITS)
        numbers = _numbers(column, found, name)
    categories = {
        _key(category): _plain(category) for category in _distinct(column[np.isnan(numbers)])[1]
    }
    found["categories"] = [categories[key] for key in sorted(categories)]
    found["step"] = _step(numbers[~np.isnan(numbers)])
    return found


def why_opaque(column: pd.Series, private: Sequence[Label]) -> str:
    """What keeps a column from being repaired; empty if nothing does."""
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported in X; pass real numbers.")
    if column.dtype.kind == "O" and any(map(is_collection, column)):
        return "holds several values in a cell"
    if column.dtype.kind in "iu" and (column.dropna().astype(float).abs() >= _EXACT).any():
        return "holds numbers as long as ids"
    if is_identifier(column):
        return "looks like an id or free text"
    found = None if column.dtype == "category" else find_groups([column], private)
    # Numbers that keep to one class may be a survey's weights, unless they count the people.
    if found and (guess_values(column) is None or is_identifier(once_each(column, found.codes))):
        return "looks like people's ids, as each of its values keeps to one private class"
    return ""


def read_cells(column: pd.Series, own: Format, name: str) -> ParsedColumn:
    """The cells of a column. What ``fit`` never saw has the category ``UNSEEN``."""
    if own["kind"] == "opaque":
        return ParsedColumn.of_categories(np.zeros(len(column), dtype=np.intp))
    cells = ParsedColumn.of_numbers(_numbers(column, own, name))
    rows = np.flatnonzero(cells.categories != NUMBER)
    codes, distinct = _distinct(column.iloc[rows])
    positions = {_key(category): position for position, category in enumerate(own["categories"])}
    cells.categories[rows] = np.array([positions.get(_key(one), UNSEEN) for one in distinct], int)[
        codes
    ]
    return cells


def written(
    column: pd.Series, own: Format, raw: ParsedColumn, new: ParsedColumn, repaired: Array
) -> pd.Series:
    """The column with its new cells, in its own dtype wherever that can hold them."""
    # An old gap or an old spelling that stayed as it was would show that its cell had not moved.
    is_loose = (new.categories == NUMBER) if own["spelling"] else False
    is_loose |= (new.categories >= 0) & (column.dtype == object)
    rows = np.flatnonzero(raw.differ(new) | (repaired & is_loose))
    if not len(rows):
        return column
    categories, numbers = new.categories[rows], new.numbers[rows]
    values = np.empty(len(rows), dtype=object)
    values[categories != NUMBER] = _native_categories(column, own)[categories[categories != NUMBER]]
    if own["kind"] != "categories":
        values[categories == NUMBER] = _native_numbers(
            column[raw.categories == NUMBER], own, numbers[categories == NUMBER]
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
    """That of the column's type, or else of its earliest cell."""
    if column.dtype != object or (times := typed(column)) is None or not times.count():
        return getattr(column.dtype, "tz", None)
    return getattr(column.iloc[times.argmin()], "tzinfo", None)


def _numbers(column: pd.Series, own: Format, name: str) -> Array:
    if own["kind"] == "categories" or column.isna().all():
        return np.full(len(column), np.nan)
    if (values := _typed(column)) is None or _is_in_digits(own):
        codes, distinct = _distinct(column)
        usual = plain_spelling("ISO8601" * (own["kind"] == "times"))
        return parsed(list(map(as_cell, distinct)), own["spelling"] or usual)[codes]
    if (values.dtype.kind == "M") != (own["kind"] == "times"):
        raise ValueError(f"The column {name!r} held {own['kind']} in fit, and does not now.")
    numbers = seconds(values) if own["kind"] == "times" else values.to_numpy()
    return np.where(np.isinf(numbers), np.nan, numbers)


def _is_in_digits(own: Format) -> bool:
    return own["spelling"] is not None and own["spelling"]["dates"] == IN_DIGITS


def _distinct(column: pd.Series) -> tuple[Index, list[object]]:
    """Codes into the distinct cells, among which None is any gap."""
    codes, distinct = pd.factorize(column)
    return codes, [*distinct, *[None] * bool((codes < 0).any())]


def _key(category: object) -> str:
    return "\0" if category is None else as_cell(category)


def _plain(category: object) -> Plain:
    """A category as any file format can save it."""
    category = category.item() if isinstance(category, np.generic) else category
    return (
        category
        if category is None or isinstance(category, bool | int | float)
        else as_cell(category)
    )


def _native_categories(column: pd.Series, own: Format) -> Array:
    """Each category as this column holds it."""
    held = []
    if isinstance(column.dtype, pd.CategoricalDtype):
        held = list(column.cat.categories)
    elif column.dtype == object:
        held = [*_distinct(column)[1]]
    natives = {_key(cell): cell for cell in held}
    natives[_key(None)] = next(iter(column[column.isna()].iloc[:1]), None)
    return np.fromiter(
        (natives.get(_key(category), category) for category in own["categories"]), object
    )


def _native_numbers(column: pd.Series, own: Format, numbers: Array) -> Array:
    """Each number as it would be held among these others."""
    example = next(iter(column.iloc[:1]), None)
    held = pd.api.types.infer_dtype([example] if column.dtype == object else column)
    values: Sequence[object]
    if _is_in_digits(own) and held not in ("string", "empty"):
        values = list(map(int, spelt(numbers, plain_spelling(IN_DIGITS))))
    elif held == "string" or (example is None and own["spelling"]):
        usual = plain_spelling("%Y-%m-%d %H:%M:%S" * (own["kind"] == "times"))
        values = spelt(numbers, own["spelling"] or usual)
    elif own["kind"] == "times":
        when = times(numbers)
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
