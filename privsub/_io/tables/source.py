"""A table as the command needs it: as written for an audit, and streamed for a fitted model.

An audit must see each cell as a recipient would, with its spelling. A model must get each chunk of
a large file read as its training file was. ``TableFile`` does neither, and stays small for it.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypedDict

import numpy as np
import pandas as pd

from privsub._cells import as_cell, as_text
from privsub._cells.numbers import Mark, split_unit
from privsub._cells.reader import ColumnFormat, reading_of
from privsub._io.tables import delimited
from privsub._io.tables.file import TableFile
from privsub._io.tables.sheet import TOP_ROWS, is_total
from privsub._utils.errors import require


class Conventions(TypedDict):
    """The keywords of TableEncoder that say how a file was written."""

    decimal: Mark | None
    day_first: bool | None
    missing: Collection[str] | None


class SourceTable(TableFile):
    """A TableFile with the readings that only the command needs."""

    def cells(self, columns: Sequence[str]) -> pd.DataFrame:
        """The rows of ``read`` with nothing parsed, as whoever is sent the file sees them.

        Where the looks of a workbook's cells or the endings of the lines vary, each gets a column.
        """
        table = self._whole()
        found = {name: table[name].array for name in columns}
        at = {name: table.columns.get_loc(name) for name in columns}
        extra = {}
        if self._book:
            for name in columns:
                values = [self._book.stored[line][at[name]] for line in table.index]
                found[name] = [as_cell(value) for value in values]
                # Digits that are stored as text look different, too.
                styles = (self._book.styles[line][at[name]] for line in table.index)
                kinds = (isinstance(value, str) and value != "" for value in values)
                extra[f"{name} (format)"] = [
                    f"style {a} {b}" for a, b in zip(styles, kinds, strict=True)
                ]
        elif self._sheet and self._lines:
            written = dict(delimited.as_written(self._sheet, self._lines))
            rows = [written[line] for line in table.index]
            found = {name: [row[at[name]] for row in rows] for name in columns}
            extra["(line ending)"] = [repr(row[-1] or rows[0][-1]) for row in rows]
        varying = {name: cells for name, cells in extra.items() if len(set(cells)) > 1}
        kind = None if self._sheet is None else object
        return pd.DataFrame(varying | found, dtype=kind)[[*found, *varying]]

    def repeats_of(self, name: str) -> list[str]:
        """The later columns that have this name in the file too."""
        return [new for new, old in self._repeats.items() if self._spellings.get(old, old) == name]

    def beside_the_table(self) -> list[str]:
        """What else the file shows, which ``cells`` lacks."""
        if self._sheet is None:
            return []
        parts = ["the title above the header"] * bool(self._sheet.title)
        return parts + (self._book.unread if self._book else [])

    def conventions(self, cells: pd.DataFrame, text: Collection[str] = ()) -> Conventions:
        """What the whole file shows of how these columns are written, or why it is unclear."""
        reader = replace(self._reader, warn=lambda _: None)  # The encoder will say the same.
        reader.marks.update(self._reader.marks)
        reader.readings.update(self._reader.readings)
        table = self._whole()
        reader.read((table[name] for name in cells if name not in text), strict=False)
        marks = {reader.marks.get(name) for name in cells} - {None}
        orders = {reading["day_first"] for reading in reader.readings.values()} - {None}
        return Conventions(
            decimal=marks.pop() if len(marks) == 1 else reader.decimal,
            day_first=orders.pop() if len(orders) == 1 else reader.day_first,
            missing=reader.missing,
        )

    def note_units(self, fitted: Mapping[str, ColumnFormat]) -> None:
        """Add to an encoder's readings what a row of units says, which its cells did not show."""
        for name, unit in self._units(fitted).items():
            fitted[name]["unit"] = fitted[name]["unit"] or unit

    def read_as(
        self,
        fitted: Mapping[str, ColumnFormat],
        *,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
    ) -> pd.DataFrame:
        """As ``read``, with each ``fitted`` column in the meaning that a model gave it."""
        self._check_units(fitted)
        self._reader.fitted = dict(fitted.items())
        known = [name for name, reading in fitted.items() if reading["kind"] == "text"]
        verbatim = [name for name in verbatim if name not in fitted]
        return self.read(verbatim=verbatim, numbers=numbers, text=[*text, *known], strict=False)

    def stream(
        self,
        columns: Sequence[str],
        *,
        fitted: Mapping[str, ColumnFormat] | None = None,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        progress: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """Chunks for a model, with a row for each of the file's, even one that is all gaps.

        A column that is not ``fitted`` keeps the kind that it first shows.
        """
        known: dict[Hashable, ColumnFormat] = {name: reading_of("text") for name in text}
        self._reader.fitted = known
        known.update((fitted or {}).items())
        self._check_units(fitted or {})
        typed = [name for name in columns if name not in verbatim]
        coded = [name for name, own in (fitted or {}).items() if own["kind"] == "text"]
        # A column of text becomes up to a hundred indicators, all held at once.
        size, sheet = self._chunk_rows(n_more=15 * len({*coded, *text})), self._sheet
        if sheet and self._lines and sheet.separator and all(sheet.header):
            # The first lines show what the columns are, unless the model has said.
            n_first = 2 * TOP_ROWS + (0 if set(typed) <= set(known) else size // 8)
            parse = partial(self._parse_block, columns, typed)
            blocks = delimited.rows_or_blocks(sheet, self._lines, n_first, size, parse)
            raw = self._named(sheet.chunks(size // 8 + 1, empty="keep", rows=blocks))
        else:
            raw = self._raw(size, columns, empty="keep")
        for cells in self._counted(raw, progress):
            ready = self._parsed_numbers(cells, typed)
            # The encoder looks at each category once, and so does this.
            for name in cells.select_dtypes("category").columns.intersection(coded):
                gaps = [c for c in cells[name].cat.categories if c.strip() in self._reader.gaps]
                ready[name] = cells[name].cat.remove_categories(gaps).array
            others = [name for name in columns if name not in ready]
            words = self._text_columns(typed)
            rest = self._typed(cells, others, verbatim, numbers, words, strict=False)
            for name in rest:
                if name in verbatim and not isinstance(rest[name].dtype, pd.ArrowDtype):
                    rest[name] = as_text(rest[name])
                elif name not in verbatim and name not in known and rest[name].count():
                    known[name] = self._reader.readings[name].copy()
            yield pd.concat([ready, rest], axis=1)[list(columns)]

    def _whole(self) -> pd.DataFrame:
        return self._cached

    @cached_property
    def _cached(self) -> pd.DataFrame:
        return super()._whole()

    def _units(self, fitted: Mapping[str, ColumnFormat]) -> dict[str, str]:
        if self._sheet is None or (row := self._sheet.units()) is None:
            return {}
        names = (self._spellings.get(name, name) for name in self._sheet.header)
        return {
            name: unit
            for name, cell in zip(names, row[1], strict=False)
            if name in fitted and fitted[name]["kind"] == "numbers"
            if (unit := split_unit(f"1 {cell.strip('[]()')}")[1]) not in ("", "%")
        }

    def _check_units(self, fitted: Mapping[str, ColumnFormat]) -> None:
        for name, unit in self._units(fitted).items():
            if fitted[name]["unit"] not in ("", unit):
                raise ValueError(
                    f"The column {name!r} of {self._path} is in {unit}, and the model was fitted "
                    f"on {fitted[name]['unit']}. Convert it."
                )

    def _text_columns(self, columns: Sequence[str]) -> list[str]:
        known = self._reader.fitted
        return [name for name in columns if name in known and known[name]["kind"] == "text"]

    def _marks(self, columns: Sequence[str]) -> dict[str, str]:
        """The mark of each column that is known to hold numbers; empty if it has shown none."""
        reader = self._reader
        marks = {
            name: reader.decimal or reader.marks.get(name) or reader.fitted[name]["decimal"] or ""
            for name in columns
            if name in reader.fitted
            and reader.fitted[name]["kind"] == "numbers"
            and reader.fitted[name]["unit"] != "%"
        }
        # Beside a decimal comma, the point in 1.250 is for the reader to judge.
        has_comma = "," in marks.values()
        return {name: mark for name, mark in marks.items() if mark != "." or not has_comma}

    def _parsed_numbers(self, cells: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """Those that Arrow has read, in one step: a wide file has thousands of columns."""
        known = self._marks(columns)
        parsed = [n for n, dtype in cells.dtypes.items() if n in known and dtype.kind in "iuf"]
        block = cells[parsed].to_numpy(float, copy=True, na_value=np.nan)
        for fill in self._reader.fills:
            np.copyto(block, np.nan, where=block == fill)
        return pd.DataFrame(block, columns=parsed, copy=False)

    def _parse_block(
        self, columns: Sequence[str], typed: Sequence[str], text: str
    ) -> pd.DataFrame | None:
        """Arrow's reading of some lines, unless it could differ from that of the rows."""
        arrow, csv = require("pyarrow", extra="cli"), require("pyarrow.csv", extra="cli")
        sheet, reader = self._sheet, self._reader
        assert sheet is not None
        last = text[text.rfind("\n", 0, -1) + 1 :]
        end = [cell.strip('" \r\n') for cell in last.split(sheet.separator)]
        is_quoted = '"' in text
        if last.count('"') % 2 or not any(end) or is_total(end):
            return None
        if "\ufeff" in text or "\0" in text or (is_quoted and f'{sheet.separator} "' in text):
            return None
        marks = self._marks([n for n in typed if n in reader.bare or n not in reader.readings])
        types = dict.fromkeys(columns, arrow.string())
        few = self._text_columns(typed)
        types |= dict.fromkeys(few, arrow.dictionary(arrow.int32(), arrow.string()))
        types |= {name: arrow.float64() if mark else arrow.int64() for name, mark in marks.items()}
        content, pool = (
            text.encode(),
            arrow.system_memory_pool(),
        )  # Arrow's own keeps what it frees.
        try:
            frame = csv.read_csv(
                arrow.BufferReader(content),
                csv.ReadOptions(
                    column_names=[self._spellings.get(name, name) for name in sheet.header],
                    use_threads=arrow.cpu_count() > 1,
                    block_size=max(2**18, 200 * len(last)),  # which fits in the CPU's cache
                ),
                csv.ParseOptions(delimiter=sheet.separator, newlines_in_values=is_quoted),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(columns),
                    null_values=list(reader.number_gaps),
                    decimal_point="," if "," in marks.values() else ".",
                ),
                memory_pool=pool,
            ).to_pandas(pool, use_threads=False)
        except arrow.ArrowInvalid:
            return None
        n_lines = np.count_nonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n")) + 1
        # Joined files repeat their header, which only a column of numbers would have refused.
        is_joined = not marks and frame.iloc[:, 0].isin([*sheet.header, *sheet.above]).any()
        return frame if len(frame) == n_lines and not is_joined else None
