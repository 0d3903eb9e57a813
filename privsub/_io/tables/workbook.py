"""The rows of a workbook, as it shows them."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from privsub._cells import as_cell
from privsub._cells.numbers import as_quantity
from privsub._input.parameters import check_choice
from privsub._io.tables.sheet import TOP_ROWS, Row, Sheet, find_table
from privsub._system.errors import Setting, SettingError
from privsub._system.optional import require

_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # Zip, the older .xls, and gzip.
_UNIT_IN_FORMAT = re.compile(r'[#0,.]*[#0]\\? ?" ?([^"]+)"|.*?(?:\[\$|"|^)([$€£¥₹])(?!-).*')


@dataclass(frozen=True)
class Workbook:
    """A sheet, and for each of its rows, the values as stored and the cells' styles."""

    sheet: Sheet
    stored: dict[int, list[object]]
    styles: dict[int, list[str]]
    others: list[str]  # the sheets that are not read


def is_workbook(path: Path) -> bool:
    """By the first bytes, as many a file named .xls is text. Any archive counts as one."""
    if path.is_fifo():
        raise ValueError(
            f"{path} is a pipe, and a table is read more than once. Save it as a file."
        )
    with path.open("rb") as file:
        return file.read(4).startswith(_PACKED)


def open_workbook(
    path: Path, columns: Sequence[str], chosen: str | None = None, decimal: str = "."
) -> Workbook:
    """The ``chosen`` sheet, or the only one that has ``columns``. Its numbers get ``decimal``."""
    calamine = require("python_calamine", extra="cli")
    damage = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError)
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        check_choice("sheet", chosen, [*book.sheet_names, None])
        pages = {
            name: book.get_sheet_by_name(name)
            for name in book.sheet_names
            if chosen in (None, name)
        }
        grids = {name: page.to_python(skip_empty_area=False) for name, page in pages.items()}
        name = _choose(path, grids, columns)
        grid = grids[name]
        styles = [[""] * len(row) for row in grid]
        for row, column, style, code, error in _xlsx_cells(path, name):
            if row < len(grid) and column < len(grid[row]):
                grid[row][column] = error or _shown(grid[row][column], code, decimal)
                styles[row][column] = style
    except (*damage, KeyError, EOFError, NotImplementedError) as error:
        raise ValueError(
            f"{path} is an archive or a damaged workbook ({error}). Unpack it, or save it as CSV."
        ) from error
    margin = _margin(grid)
    merged = pages[name].merged_cell_ranges or []
    after = _table(path, grid, columns).after
    for (top, left), (bottom, right) in merged:
        # A title is merged across the table too, and must not pass for its header.
        for cells in grid[top : bottom + 1] if any(grid[top : top + 1]) else []:
            for column in range(left, min(len(cells), 1 + (right if top >= after else left))):
                cells[column] = grid[top][left]
    rows = _rows(grid, margin, decimal)
    return Workbook(
        replace(_table(path, grid, columns), rows=rows.__iter__),
        {number: cells[margin:] for number, cells in enumerate(grid, 1)},
        {number: cells[margin:] for number, cells in enumerate(styles, 1)},
        [other for other in book.sheet_names if other != name and grids.get(other) != []],
    )


def _margin(grid: list[list[object]]) -> int:
    columns = enumerate(zip(*grid, strict=True))
    return next((at for at, column in columns if any(as_cell(v).strip() for v in column)), 0)


def _rows(grid: list[list[object]], margin: int, decimal: str = ".") -> list[Row]:
    cells = ([as_cell(value, decimal).strip() for value in row[margin:]] for row in grid)
    return list(enumerate(cells, 1))


def _table(path: Path, grid: list[list[object]], columns: Sequence[str]) -> Sheet:
    top = [row for row in _rows(grid[:1000], _margin(grid)) if any(row[1])][:TOP_ROWS]
    return find_table(str(path), top.__iter__, top, ",", columns)


def _choose(path: Path, grids: dict[str, list[list[object]]], columns: Sequence[str]) -> str:
    filled = (name for name, grid in grids.items() if any(v != "" for row in grid for v in row))
    if not (scores := {name: _table(path, grids[name], columns).score[0] for name in filled}):
        raise ValueError(f"{path} is empty. Get the file again.")
    first, *rivals = (name for name, score in scores.items() if score == max(scores.values()))
    if rivals:
        raise SettingError(
            f"{path} has the sheets {[first, *rivals]}. Choose one, as in ",
            *(Setting("sheet", first), "."),
        )
    return first


def _shown(value: object, code: str, decimal: str) -> object:
    """With the leading zeros or the unit that a number's format gives it, but never rounded."""
    if not code or isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if re.fullmatch("00+", code) and value >= 0 and value % 1 == 0:
        return as_cell(value).zfill(len(code))
    if unit := _UNIT_IN_FORMAT.fullmatch(code.partition(";")[0]):
        text = f"{as_cell(value, decimal)} {(unit[1] or unit[2]).strip()}"
        return text if as_quantity(text, decimal)[0] == value else value
    return value


def _xlsx_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str, str, str]]:
    """What calamine does not give: each cell's row, column, style, number format and error."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        if "xl/workbook.xml" not in book.namelist():
            return

        def parts(name: str, tags: str) -> list[ElementTree.Element]:
            is_there = name in book.namelist()
            return ElementTree.fromstring(book.read(name)).findall(tags) if is_there else []

        links = {e.get("Id"): e.attrib["Target"] for e in parts("xl/_rels/workbook.xml.rels", "*")}
        entry = {e.get("name"): e for e in parts("xl/workbook.xml", ".//{*}sheet")}[sheet]
        link = next(links[value] for key, value in entry.items() if key.endswith("}id"))
        own = parts("xl/styles.xml", "{*}numFmts/*")
        codes = {e.get("numFmtId"): e.get("formatCode", "") for e in own}
        styles = enumerate(parts("xl/styles.xml", "{*}cellXfs/*"))
        formats = {str(at): codes.get(e.get("numFmtId"), "") for at, e in styles}
        number = 0
        with book.open(posixpath.join("/xl", link).lstrip("/")) as page:
            for _, row in ElementTree.iterparse(page):
                if not row.tag.endswith("}row"):
                    continue
                number, column = int(row.get("r", number + 1)), 0
                for cell in row:
                    letters = reversed(cell.get("r", "").rstrip("0123456789"))
                    column = sum((ord(c) - 64) * 26**i for i, c in enumerate(letters)) or column + 1
                    inner = {part.tag.rpartition("}")[2]: part.text for part in cell}
                    if "f" in inner and not inner.get("v") and cell.get("t", "n") == "n":
                        raise ValueError(
                            f"The cell {cell.get('r')} of {path} has a formula that was never "
                            "worked out. Open the workbook in a spreadsheet, and save it again."
                        )
                    style = cell.get("s", "0")
                    error = inner.get("v") or "" if cell.get("t") == "e" else ""
                    yield number - 1, column - 1, style, formats.get(style, ""), error
                row.clear()
