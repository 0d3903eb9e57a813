"""The rows of a workbook, with all that a recipient would see in it.

calamine reads the values. A recipient sees colours, comments, links and hidden rows too, so the
audit has to, and those are read here from the sheet's own XML.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from privsub._cells import as_cell
from privsub._cells.numbers import split_quantity
from privsub._input.parameters import check_choice
from privsub._io.tables.sheet import TOP_ROWS, Row, Sheet, find_table
from privsub._utils.errors import Setting, SettingError, require

# The tags of what is drawn over the cells, or worked out when the sheet is opened.
_UNREAD = {
    "drawing": "the charts and pictures",
    "conditionalFormatting": "the conditional formats",
    "headerFooter": "the page's header and footer",
}


class Cell(NamedTuple):
    """``looks`` is text that is equal for cells that are shown alike. Positions count from 0."""

    row: int
    column: int
    looks: str
    number_format: str
    error: str


class Markup(NamedTuple):
    """The cells, and in words whatever else the sheet shows."""

    cells: list[Cell]
    unread: list[str]


def read_markup(path: Path, sheet: str) -> Markup:
    """Refuse a formula whose stored value is not the one that a spreadsheet would show."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            if "xl/workbook.xml" in book.namelist():
                return _read(path, book, sheet)
    return Markup([], ["the formats and comments, which are read in .xlsx files only"])


def _read(path: Path, book: zipfile.ZipFile, sheet: str) -> Markup:
    entry = {e.get("name"): e for e in _find(book, "xl/workbook.xml", ".//{*}sheet")}[sheet]
    page = _resolved("xl/workbook.xml", _links(book, "xl/workbook.xml")[_link_id(entry)])
    links = _links(book, page)
    own = _find(book, "xl/styles.xml", "{*}numFmts/*")
    codes = {e.get("numFmtId"): e.get("formatCode", "") for e in own}
    styles = enumerate(_find(book, "xl/styles.xml", "{*}cellXfs/*"))
    formats = {str(at): codes.get(e.get("numFmtId"), "") for at, e in styles}
    fonts = {str(at): _fonts(e) for at, e in enumerate(_find(book, "xl/sharedStrings.xml", "*"))}
    # A script that cannot work formulas out stores 0 for each, and asks for this.
    settings = _find(book, "xl/workbook.xml", "{*}calcPr")
    is_stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in settings)
    notes = {
        _position(e.get("ref", "")): "".join(e.itertext()) + e.get("authorId", "")
        for target in links.values()
        if "comments" in target.lower()
        for e in _find(book, _resolved(page, target), ".//*[@ref]")
    }
    cells, unread, number = {}, set(), 0
    with book.open(page) as content:
        for _, part in ElementTree.iterparse(content):
            if _tag(part) in _UNREAD and (len(part) or _tag(part) == "drawing"):
                unread.add(_UNREAD[_tag(part)])
            elif _tag(part) == "hyperlink":
                at = _position(part.get("ref", ""))
                notes[at] = f"{notes.get(at, '')} {links.get(_link_id(part), part.get('location'))}"
            elif _tag(part) == "row":
                number = int(part.get("r", number + 1))
                for cell in _cells(part, number - 1, formats, fonts, is_stale, path):
                    cells[cell.row, cell.column] = cell
                part.clear()
    for at, note in notes.items():
        cell = cells.get(at, Cell(*at, "", "", ""))
        cells[at] = cell._replace(looks=f"{cell.looks} {note}")
    return Markup(list(cells.values()), sorted(unread) + ["the comments and links"] * bool(notes))


def _cells(
    row: Element,
    at: int,
    formats: dict[str, str],
    fonts: dict[str, str],
    is_stale: bool,
    path: Path,
) -> Iterator[Cell]:
    of_row = [row.get(name, "") for name in ("hidden", "ht", "outlineLevel", "s")]
    column = -1
    for cell in row:
        column = _position(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
        inner = {_tag(part): part.text or "" for part in cell}
        kind, value, style = cell.get("t", "n"), inner.get("v", ""), cell.get("s", "0")
        if "f" in inner and (is_stale or (kind == "n" and not value)):
            raise ValueError(
                f"The cell {cell.get('r')} of {path} has a formula that was never worked out. Open "
                "the workbook in a spreadsheet, and save it again."
            )
        font = fonts.get(value, "") if kind == "s" else _fonts(cell)
        looks = " ".join([style, *of_row, font, "formula" * ("f" in inner)])
        yield Cell(at, column, looks, formats.get(style, ""), value if kind == "e" else "")


def _fonts(text: Element) -> str:
    """The fonts that parts of one cell's text have."""
    return " ".join(f"{_tag(e)}{list(e.attrib.values())}" for e in text.iterfind(".//{*}rPr/*"))


def _position(reference: str) -> tuple[int, int]:
    """The row and the column of ``B7``, or of the first cell of a range."""
    found = re.match(r"\$?([A-Z]+)\$?(\d+)", reference)
    if found is None:
        raise KeyError(f"no cell is called {reference!r}")
    column = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(found[1])))
    return int(found[2]) - 1, column - 1


def _find(book: zipfile.ZipFile, name: str, tags: str) -> list[Element]:
    return ElementTree.fromstring(book.read(name)).findall(tags) if name in book.namelist() else []


def _links(book: zipfile.ZipFile, part: str) -> dict[str, str]:
    folder, name = posixpath.split(part)
    found = _find(book, f"{folder}/_rels/{name}.rels", "*")
    return {e.attrib["Id"]: e.attrib["Target"] for e in found}


def _link_id(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def _resolved(part: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(part), target)).lstrip("/")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


# --------------------------------------------------------------------------------------------------
# The rows of a workbook, as it shows them.

_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # Zip, the older .xls, and gzip.
_UNIT_IN_FORMAT = re.compile(r'[#0,.]*[#0]\\? ?" ?([^"]+)"|.*?(?:\[\$|"|^)([$€£¥₹])(?!-).*')


@dataclass(frozen=True)
class Workbook:
    """A sheet, and for each of its rows, the values as stored and how the cells look."""

    sheet: Sheet
    stored: dict[int, list[object]]
    styles: dict[int, list[str]]
    unread: list[str]  # what else the file shows, in words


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
        markup = read_markup(path, name)
        for row, column, style, code, error in markup.cells:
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
    others = [other for other in book.sheet_names if other != name and grids.get(other) != []]
    return Workbook(
        replace(_table(path, grid, columns), rows=rows.__iter__),
        {number: cells[margin:] for number, cells in enumerate(grid, 1)},
        {number: cells[margin:] for number, cells in enumerate(styles, 1)},
        [f"the sheet {other!r}" for other in others] + markup.unread,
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
        return text if split_quantity(text, decimal)[0] == value else value
    return value
