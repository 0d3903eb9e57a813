"""Single cells: their types, which of them are gaps, and when two spellings are one value."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privsub._utils.memory import check_memory

# --------------------------------------------------------------------------------------------------
# When two typings are one value, and which cells are gaps.

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "?", "#div/0!", "#value!", "#ref!")
# These are a gap among numbers and dates, and may well be a class among words.
MISSING_NUMBER = (
    *("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "-nan", "NaT", "#na"),
    *("inf", "+inf", "-inf", "infinity", "-infinity", "#num!", "#name?", "#null!"),
)
FLAGS = {"true": "1", "false": "0"}
_FINAL_STOP = re.compile(r"(?<=[^\W\d])\.$")


def tidied(text: str) -> str:
    """The text without width, extra spaces or a full stop after its last letter."""
    return _FINAL_STOP.sub("", " ".join(unicodedata.normalize("NFKC", text).split()))


def spelling_key(text: str) -> str:
    """The ``tidied`` text, without its case too."""
    return tidied(text).casefold()


def gap_marks(marks: Iterable[str] | None) -> set[str]:
    """The usual spellings of each mark: to look them up is quicker than to fold every cell."""
    given = MISSING if marks is None else [marks] if isinstance(marks, str) else marks
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spellings = {case(str(mark)) for mark in given for case in cases}
    return spellings | ({"", "NaN"} if "nan" in spellings else {""})


def na_is_a_code(cells: Iterable[str]) -> bool:
    """Whether NA stands among its like, as North America does beside EU and APAC."""
    distinct = set(cells)
    others = [cell for cell in distinct if cell and cell.casefold() not in MISSING]
    is_code = (re.fullmatch("[A-Z]{2,5}", cell) and cell.lower() not in FLAGS for cell in others)
    return "NA" in distinct and bool(others) and all(is_code)


# --------------------------------------------------------------------------------------------------
# From values of any type to the four that the grammar knows: floats, dates, text and vectors.

_NUMERIC = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")
# As Python, NumPy and JSON print one. NumPy cuts a long one with dots, and that is no vector.
_PRINTED_VECTOR = re.compile(r"\[(?!.*\.\.\.)(?:[-+\d.eE\s,\[\]]|nan|NaN|null|None)*+(?<=\])", re.S)


def is_collection(value: object) -> bool:
    """Whether a cell holds several values."""
    return isinstance(value, list | tuple | set | Mapping) or getattr(value, "ndim", 0) > 0


def as_cell(value: object, decimal: str = ".") -> str:
    """A value as a spreadsheet would write it, and whole however long it is."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {as_cell(item)}" for key, item in value.items()) + "}"
    if is_collection(value):
        return "[" + ", ".join(as_cell(item) or "nan" for item in _items(value)) + "]"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 2**53
        return str(int(value) if is_whole else value).replace(".", decimal)
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            if (text := value.decode()).isprintable():
                return text
        return value.hex()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def as_text(column: pd.Series, *, strip: bool = True) -> pd.Series:
    """Every cell as a ``str``, with the empty one for a gap."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = np.array([*as_text(column.cat.categories.to_series(), strip=strip), ""], object)
        return pd.Series(names[column.cat.codes], column.index, object, column.name)
    cells = column.astype(object).to_numpy()
    if pd.api.types.infer_dtype(cells) == "string":
        cells = np.where(pd.isna(cells), "", cells)
    else:
        cells = list(map(as_cell, cells))
    cells = list(map(str.strip, cells)) if strip else cells
    return pd.Series(cells, column.index, object, column.name)


def typed(column: pd.Series) -> pd.Series | None:
    """Floats or dates in UTC, if the column's own type says which. A duration is in seconds."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    kind = column.dtype.kind
    if kind not in "biufMm":
        column = column.astype(object)
        held = pd.api.types.infer_dtype(column.dropna())
        times = {"date": "M", "datetime": "M", "datetime64": "M", "timedelta": "m"}
        kind = "f" if held in _NUMERIC else times.get(held, "O")
    if kind == "M":
        return pd.to_datetime(column, utc=True, errors="coerce").astype("datetime64[us, UTC]")
    if kind == "m":
        column = pd.to_timedelta(column).dt.total_seconds()
    if kind == "O":
        return None
    return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)


def as_matrix(column: pd.Series, gaps: set[str]) -> NDArray[np.float64] | None:
    """A row for each vector or record of numbers, with NaN after a short one; else None."""
    rows = []
    for cell in column.astype(object):
        if isinstance(cell, str) and cell not in gaps:
            if not _PRINTED_VECTOR.fullmatch(cell.strip('" ')):
                return None
            cell = re.findall(r'[^\s,"\[\]]+', re.sub("null|None", "nan", cell))
        elif not is_collection(cell):
            if as_cell(cell) not in gaps:
                return None
            cell = []
        elif not (isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf"):
            cell = list(_leaves(cell))
            if not all(item is None or isinstance(item, Real | Decimal) for item in cell):
                return None
        try:
            rows.append(np.asarray(cell, dtype=float).ravel())
        except ValueError:
            return None
    width = max(map(len, rows), default=0)
    check_memory(8 * len(rows) * width, f"The column {column.name!r}", "Shorten its longest cell.")
    matrix = np.full((len(rows), width), np.nan)
    for into, row in zip(matrix, rows, strict=True):
        into[: len(row)] = row
    return matrix


def _items(collection: Any) -> list[object]:
    if isinstance(collection, Mapping):
        return [collection[key] for key in sorted(collection, key=str)]
    if isinstance(collection, set):
        return sorted(collection, key=str)
    if hasattr(collection, "toarray"):
        collection = collection.toarray()
    return collection.tolist() if hasattr(collection, "tolist") else list(collection)


def _leaves(value: object) -> Iterator[object]:
    for item in _items(value):
        yield from _leaves(item) if is_collection(item) else [item]
