"""From columns of cells to numbers, dates, vectors or text, with no silent guess.

A cell such as 1.250 or 01/02/2024 can be read in two ways. The reader looks for proof in the
column's other cells, then in the table's other columns, and then in what a fitted model saw. If it
finds none, it refuses and names the setting to pass. A file that is read in chunks is read the same
way throughout.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from privsub._cells import dates, numbers
from privsub._cells.numbers import MARKS, Mark
from privsub._cells.values import MISSING_NUMBER, as_matrix, as_text, gap_marks, na_is_a_code, typed
from privsub._utils.errors import Setting, SettingError

Kind = Literal["numbers", "dates", "vectors", "text"]

_SAMPLE_CELLS = 100


class ColumnFormat(TypedDict):
    """What a column holds, and how it was written. None is for what its cells did not show."""

    kind: Kind
    unit: str
    decimal: Mark | None
    grouped: bool  # whether it had a mark between thousands
    day_first: bool | None
    last_year: int | None  # the latest that two digits stand for


def reading_of(kind: Kind) -> ColumnFormat:
    """That of a column which has shown nothing but its kind."""
    return ColumnFormat(
        kind=kind, unit="", decimal=None, grouped=False, day_first=None, last_year=None
    )


class UnclearMark(SettingError):
    """Nothing in the table shows whether a point or a comma is decimal."""


class Doubt(UserWarning):
    """A reading that may be wrong. ``worded`` spells its settings, as that of SettingError does."""

    def __init__(self, *parts: str | Setting) -> None:
        error = SettingError(*parts)
        super().__init__(str(error))
        self.worded = error.worded


@dataclass
class CellReader:
    """Types the columns of one table, chunk after chunk, and remembers how they are written.

    A column in ``fitted`` must be of that kind and unit. Its old marks decide only what this table
    leaves open. ``readings`` holds what was found, and ``bare`` the columns of bare numbers.
    """

    name: str
    warn: Callable[[str | UserWarning], None]
    missing: Collection[str] | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    point_is_likely: bool = True
    fitted: Mapping[Hashable, ColumnFormat] = field(default_factory=dict)
    place: str = "line"
    readings: dict[Hashable, ColumnFormat] = field(default_factory=dict, init=False)
    marks: dict[Hashable, Mark] = field(default_factory=dict, init=False)
    bare: set[Hashable] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.gaps = gap_marks(self.missing)
        self.number_gaps = self.gaps | gap_marks(MISSING_NUMBER)
        # Such as -999, which may have been parsed already, or be written -999.0.
        fills = (n for mark in self.gaps if not np.isnan(n := numbers.as_number(mark)))
        self.fills = [np.inf, -np.inf, *fills]

    def read(
        self, columns: Iterable[pd.Series], required: Collection[Hashable] = (), *, strict: bool
    ) -> dict[Hashable, pd.Series]:
        """Each column by its name, as floats, dates, arrays or text. A gap is NaN.

        A ``required`` column must not be text. Nor, if ``strict``, may one with few stray cells.
        """
        found, written = {}, {}
        for column in columns:
            if (values := self._typed(column)) is None:
                written[column.name] = as_text(column)
            else:
                found[column.name] = values
        filled = {name: c.mask(c.isin(self.number_gaps), "") for name, c in written.items()}
        for name, cells in list(filled.items()):
            if (values := dates.plain_dates(cells)) is not None:
                self._reading(name, "dates")
                found[name] = values
                del filled[name]
        dated = {name: _date_parts(cells) for name, cells in filled.items() if _holds_dates(cells)}
        self.learn_marks(cells for name, cells in filled.items() if name not in dated)
        orders = dates.shown_orders(p for parts in dated.values() for p in parts.values())
        for name, cells in filled.items():
            must = name in required or name in self.fitted
            if name in dated:
                values = self._dates(cells, dated[name], orders)
            else:
                values = self._quantities(cells) if must or _holds_numbers(cells) else None
            if values is None or not self._is_read(cells, values, must, strict):
                self.readings[name] = reading_of("text")
                values = self.text(written[name])
            found[name] = values
        return {name: self._as_fitted(name, values) for name, values in found.items()}

    def text(self, column: pd.Series) -> pd.Series:
        """The cells, with NaN for a gap."""
        cells = as_text(column)
        if "NA" in self.gaps and column.name not in self.fitted and na_is_a_code(cells):
            remedy = ("If it is a class, pass ", Setting("missing", ""), ".")
            self._doubt(f"{self._where(column)} has NA, and NA is read as a gap. ", *remedy)
        return cells.mask(cells.isin(self.gaps))

    def learn_marks(self, columns: Iterable[pd.Series]) -> None:
        """Note the mark of each column that shows one, for the sake of those that do not."""
        for cells in columns:
            if cells.name not in self.marks and (
                mark := numbers.shown_mark(numbers.marked_numerals(cells.tolist()))
            ):
                self.marks[cells.name] = mark

    def mark_of(self, cells: pd.Series) -> Mark:
        """A column's decimal mark, given that 1.250 could be one and a quarter or 1,250.

        It is the user's ``decimal``, or what another cell of the column shows. Failing those, it
        is the fitted model's, or the one mark that the rest of the table uses. Otherwise, raise.
        """
        if mark := self.decimal or self.marks.get(cells.name):
            return mark
        numerals = numbers.marked_numerals(cells.tolist())
        unclear = [cell for cell in numerals if all(numbers.reads(cell, mark) for mark in MARKS)]
        if not unclear:
            return "."
        shown = "," if "," in unclear[0] else "."
        likely = set(self.marks.values())
        old = self.fitted.get(cells.name, reading_of("numbers"))
        is_changed = any(
            self.fitted[name]["decimal"] not in (None, mark)
            for name, mark in self.marks.items()
            if name in self.fitted
        )
        if old["decimal"] and not is_changed and (old["grouped"] or shown == old["decimal"]):
            return self.marks.setdefault(cells.name, old["decimal"])
        if self.point_is_likely and shown == "." and not is_changed:
            likely.add(".")
        # A column with both 12.000 and 950 is probably in thousands: if it had three decimals, the
        # second would be 950.000. That casts doubt on the table's usual mark.
        is_padded = any(cell.endswith("0") for cell in unclear)
        is_bare = any(numbers.split_unit(cell)[0].isdecimal() for cell in set(cells))
        if len(likely) != 1 or (shown in likely and is_padded and is_bare):
            at = next(i for i, cell in cells.items() if numbers.split_unit(cell)[0] == unclear[0])
            raise UnclearMark(
                f"In the column {cells.name!r} of {self.name}, {unclear[0]!r} on {self.place} {at} "
                "is ambiguous: it could have three decimals or be in the thousands. ",
                *("Pass ", Setting("decimal", "."), " or ", Setting("decimal", ","), "."),
            )
        return self.marks.setdefault(cells.name, likely.pop())

    def _typed(self, column: pd.Series) -> pd.Series | None:
        """The values of a column that needs no grammar of numbers or dates."""
        if (values := typed(column)) is None:
            if (matrix := as_matrix(column, self.gaps)) is None or not matrix.size:
                return None
            self._reading(column.name, "vectors")
            return pd.Series(list(matrix), column.index, object, column.name)
        reading = self._reading(column.name, "dates" if values.dtype.kind == "M" else "numbers")
        if reading["kind"] == "numbers":
            values = values.mask(values.isin(self.fills))
            reading["decimal"] = "." if (values % 1 > 0).any() else reading["decimal"]
        return values

    def _reading(self, name: Hashable, kind: Kind) -> ColumnFormat:
        if name not in self.readings or self.readings[name]["kind"] != kind:
            self.readings[name] = reading_of(kind)
        return self.readings[name]

    def _quantities(self, cells: pd.Series) -> pd.Series:
        """The numbers, with NaN for any other cell and for one in another unit."""
        mark, reading = self.mark_of(cells), self._reading(cells.name, "numbers")
        reading["decimal"] = self.decimal or self.marks.get(cells.name)
        unit = reading["unit"] or self.fitted.get(cells.name, reading)["unit"]
        self.bare.add(cells.name)
        if unit == "%" or (values := numbers.plain_numbers(cells.tolist(), mark)) is None:
            self.bare.remove(cells.name)
            codes, distinct = pd.factorize(cells.to_numpy())
            found = [numbers.split_quantity(cell, mark) for cell in distinct]
            units = Counter(own for value, own in found if value and not np.isnan(value))
            money = numbers.CURRENCIES.values()
            if not unit and units:
                signs = [own for own, _ in units.most_common() if own in money]
                usual = "" if cells.name in self.fitted else units.most_common(1)[0][0]
                unit = signs[0] if signs else usual
            # A sum of money is the same without its sign, but 300 is not in the unit of 5k, and
            # beside 45% a bare number must be a fraction.
            most_bare = 1 if unit == "%" else np.inf if unit in money or unit not in units else 0
            fits = [own == unit or (not own and abs(value) <= most_bare) for value, own in found]
            values = np.where(fits, [value for value, _ in found], np.nan)[codes]
            reading["unit"] = unit
            reading["grouped"] |= any(MARKS[mark == "."] in cell for cell in distinct)
        return pd.Series(values, cells.index, float, cells.name).mask(np.isin(values, self.fills))

    def _dates(
        self, cells: pd.Series, parts: Mapping[str, dates.Parts], orders: set[bool]
    ) -> pd.Series:
        """``orders`` are those that the table's dates show, for a column that shows none."""
        reading = self._reading(cells.name, "dates")
        old = self.fitted.get(cells.name, reading)
        is_open = next((cell for cell, own in parts.items() if "first" in own), None)
        if is_open and reading["day_first"] is None:
            earlier = {other["day_first"] for other in self.readings.values()}
            clues = ({self.day_first}, dates.shown_orders(parts.values()), orders, earlier)
            known = (clue - {None} for clue in (*clues, {old["day_first"]}))
            if len(order := next(filter(None, known), set())) != 1:
                raise SettingError(
                    f"{self._where(cells)} has {is_open!r}, and it is not clear whether that has "
                    "its day or its month first. Pass ",
                    *(Setting("day_first", True), " or ", Setting("day_first", False), "."),
                )
            reading["day_first"] = order.pop()
        years = {own["year"] for own in parts.values() if own}
        is_new = old["last_year"] is None and reading["last_year"] is None
        latest = reading["last_year"] or old["last_year"] or dates.last_year(map(int, years))
        reading["last_year"] = latest
        found = dates.as_dates(list(parts.values()), bool(reading["day_first"]), latest)
        short = found[[len(own.get("year", "")) == 2 for own in parts.values()]].dt.year
        now = date.today().year
        if is_new and (short.max() > now or short.max() <= now - 80):
            self.warn(
                f"{self._where(cells)} has two-digit years, which are read as {short.min():.0f} to "
                f"{short.max():.0f}. If that is wrong, write them with four digits."
            )
        return found.set_axis(list(parts)).reindex(cells).set_axis(cells.index).rename(cells.name)

    def _is_read(self, cells: pd.Series, values: pd.Series, required: bool, strict: bool) -> bool:
        """Whether ``values`` stand for the column. If only some cells prevent that, say which."""
        reading, unread = self.readings[cells.name], cells[values.isna().to_numpy()]
        bad = unread[unread != ""]
        bad = bad[bad.isin([c for c in bad.unique() if numbers.as_number(c) not in self.fills])]
        if not len(bad):
            if required or reading["kind"] == "dates":
                return True
            plain = cells.reset_index(drop=True), values.reset_index(drop=True)
            if twins := numbers.twin_codes(*plain):
                codes = Setting("text" if self.place == "line" else "classes", [cells.name])
                self._doubt(
                    f"{self._where(cells)} has {twins[0]!r} and {twins[1]!r}, which are read as ",
                    *("one number. If they are codes, pass ", codes, "."),
                )
            return values.count() > 0
        example, unit = bad.iloc[0][:40], reading["unit"]
        problem = (
            f"{self._where(cells)} holds {reading['kind']}{unit and f' in {unit}'}, but "
            f"{self.place} {bad.index[0]} has {example!r}"
        )
        remedy: tuple[str | Setting, ...] = ("Write the whole column in the one unit.",)
        number, own_unit = numbers.split_quantity(example, reading["decimal"] or ".")
        if np.isnan(number) or own_unit == unit:
            remedy = ("Mend it, or if that marks a gap, pass ", Setting("missing", example), ".")
        if required or (strict and len(bad) < 0.1 * values.count() and values.nunique() > 20):
            raise SettingError(f"{problem}. ", *remedy)
        if len(bad) <= values.count():
            self._doubt(f"{problem}, so it is read as text. ", *remedy)
        return False

    def _as_fitted(self, name: Hashable, values: pd.Series) -> pd.Series:
        found, fitted = self.readings[name]["kind"], self.fitted.get(name, self.readings[name])
        if found == fitted["kind"]:
            return values
        if values.count():
            is_serial = {found, fitted["kind"]} == {"numbers", "dates"}
            raise ValueError(
                f"{self._where(values)} holds {found}, and {fitted['kind']} were expected. "
                + "A spreadsheet can save a date as a serial number. " * is_serial
                + f"Write it as {fitted['kind']}."
            )
        kinds = {"dates": "datetime64[us, UTC]", "numbers": float}
        return pd.Series(None, values.index, kinds.get(fitted["kind"], object), name)

    def _where(self, column: pd.Series) -> str:
        return f"The column {column.name!r} of {self.name}"

    def _doubt(self, *parts: str | Setting) -> None:
        self.warn(Doubt(*parts))


def _sample(cells: pd.Series) -> list[str]:
    filled = list(filter(None, cells.tolist()))
    return filled[:: len(filled) // _SAMPLE_CELLS + 1]


def _date_parts(cells: pd.Series) -> dict[str, dates.Parts]:
    return {cell: dates.date_parts(cell) for cell in cells.unique()}


def _holds_dates(cells: pd.Series) -> bool:
    some = _sample(cells)
    return sum(bool(dates.date_parts(cell)) for cell in some) > len(some) / 2


def _holds_numbers(cells: pd.Series) -> bool:
    """Whether enough cells are numbers to ask about the rest. Zeros, as in 00501, make a code."""
    some = _sample(cells)
    is_number = (any(not np.isnan(numbers.split_quantity(c, m)[0]) for m in MARKS) for c in some)
    is_code = (cell[:1] == "0" and len(cell) > 1 and cell.isdecimal() for cell in cells.tolist())
    return sum(is_number) > len(some) / 3 and not any(is_code)
