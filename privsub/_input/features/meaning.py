"""From one column, of any type, to the numbers and categories that it stands for."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from privsub._input.types import Array

_NUMBER = r"(?:(?<![\w.])[-+])?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+\b)?"
_DATE = (
    r"\s*(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}"  # 2024-03-01, 1/3/24
    r"|\d{1,2}[ -][A-Za-z]{3,9},?[ -]\d{4}"  # 1 March 2024
    r"|[A-Za-z]{3,9} \d{1,2}, \d{4})"  # March 1, 2024
)
_EXACT = 2**53
# Text with more distinct values than this is also read as words and parts of words.
_FEW_VALUES = 50


@dataclass
class Meaning:
    """What some columns hold. Every part has a value for each row."""

    numbers: list[Array] = field(default_factory=list)  # floats, with NaN where one is missing
    categories: list[sparse.csr_array] = field(default_factory=list)  # indicators
    details: list[Array] = field(default_factory=list)  # how the values were written down

    def extend(self, other: "Meaning") -> None:
        self.numbers += other.numbers
        self.categories += other.categories
        self.details += other.details


def read_column(column: pd.Series) -> Meaning:
    """The same values give the same numbers, be they floats, objects, Decimals or text."""
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "iu" and column.notna().any() and int(column.min()) > _EXACT:
        column = column - column.min()  # or floats would lose the digits that differ
    if column.dtype.kind in "biuf":
        return Meaning([column.to_numpy(dtype=float, na_value=np.nan)])
    if column.dtype.kind == "c":
        return Meaning([column.to_numpy().real, column.to_numpy().imag])
    if column.dtype.kind in "mM":
        return _from_times(column)
    column = column.astype(object)
    present = column.dropna()
    kind = pd.api.types.infer_dtype(present)
    if kind in ("date", "datetime", "datetime64"):
        return _from_times(pd.to_datetime(column, utc=True, errors="coerce"))
    if kind in ("timedelta", "timedelta64"):
        return _from_times(pd.to_timedelta(column))
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "empty"):
        return Meaning([present.astype(float).reindex(column.index).to_numpy()])
    if kind != "string" and present.map(_is_collection).any():
        return _from_collections(column)
    return _from_text(present.map(_as_text).astype(object).reindex(column.index))


def _is_collection(cell: object) -> bool:
    return isinstance(cell, list | tuple | set | Mapping) or getattr(cell, "ndim", 0) > 0


def _as_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode("latin-1")
    return format(cell, "f") if isinstance(cell, Decimal) else str(cell)


def _from_times(column: pd.Series) -> Meaning:
    seconds = (column - column.min()).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind == "m":
        return Meaning([seconds])
    # A weekday or an hour is in the seconds too, but no attack would find it there.
    when = pd.DatetimeIndex(column)
    parts = (when.month, when.day, when.hour, when.minute, when.second, when.microsecond)
    details = [*map(np.asarray, parts), *(when.day_of_week == day for day in range(7))]
    return Meaning([seconds], details=details)


def _from_collections(column: pd.Series) -> Meaning:
    """Vectors are spread over a column for each position, and records over one for each key."""

    def spread(cell: object) -> Mapping[object, object]:
        if isinstance(cell, Mapping):
            return cell
        if isinstance(cell, set):
            return dict.fromkeys(sorted(cell, key=str), 1)
        items = cell if isinstance(cell, list | tuple) else np.ravel(np.asarray(cell)).tolist()
        if all(isinstance(item, str) for item in items):  # tags, whose order means little
            return {"tags": " ".join(items)} if items else {}
        return dict(enumerate(items))

    meaning = Meaning()
    for _, part in pd.DataFrame([spread(cell) for cell in column]).items():
        meaning.extend(read_column(part))
    return meaning


def _from_text(text: pd.Series) -> Meaning:
    """Numbers or dates where most cells hold them; what else the cells say becomes categories."""
    for parse in (_parse_numbers, _parse_dates):
        values = parse(text)
        # Counting distinct cells lets a column be mostly "?" and still be numbers.
        if text[values.notna()].nunique() > text.nunique() / 2:
            meaning = read_column(values)
            marks = text.where(values.isna())
            # A single mark says no more than the flag that every missing number gets.
            if marks[values.isna()].nunique(dropna=False) > 1:
                meaning.categories += _categories(marks)
            if parse is _parse_numbers:
                meaning.details += _trailing_zeros(text.where(values.notna()))
            return meaning
    meaning = Meaning(categories=_categories(text))
    if text.nunique() > _FEW_VALUES:
        meaning.numbers += _embedded_numbers(text)
    return meaning


def _parse_numbers(text: pd.Series) -> pd.Series:
    """By whichever convention for commas reads the most cells."""
    plain = text.str.strip()
    spellings = [plain]
    if plain.str.contains(",", regex=False).any():
        in_thousands = plain.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", na=False)
        grouped = plain.mask(in_thousands, plain.str.replace(",", "", regex=False))
        continental = plain.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
        spellings += [grouped, continental]
    best = max(spellings, key=lambda own: pd.to_numeric(own, errors="coerce").count())
    # pandas's own parser can be off in the last digit, and Python's is exact.
    readable = best[pd.to_numeric(best, errors="coerce").notna()]
    return readable.map(float).astype(float).reindex(text.index)


def _parse_dates(text: pd.Series) -> pd.Series:
    dates = text.where(text.str.match(_DATE, na=False))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the format had to be guessed
        readings = [
            pd.to_datetime(dates, errors="coerce", utc=True, format="ISO8601"),
            pd.to_datetime(dates, errors="coerce", utc=True),
            pd.to_datetime(dates, errors="coerce", utc=True, dayfirst=True),
        ]
    return max(readings, key=pd.Series.count)


def _trailing_zeros(text: pd.Series) -> list[Array]:
    """The decimals as written, if "1.50" beside "1.5" shows more than the values do."""
    decimals = text.str.extract(r"[.,](\d*)\s*$", expand=False).fillna("")[text.notna()]
    written = decimals.str.len()
    needed = decimals.str.rstrip("0").str.len()
    if (written == np.maximum(needed, written.min())).all():
        return []
    return [written.reindex(text.index, fill_value=-1).to_numpy(dtype=float)]


def _embedded_numbers(text: pd.Series) -> list[Array]:
    """The numbers inside "12.5 kg" or "[0.1, 0.7]", as many as most cells have."""
    found = [re.findall(_NUMBER, cell) for cell in text.fillna("")]
    width = int(np.median([len(numbers) for numbers in found]))
    padded = [numbers[:width] + ["nan"] * (width - len(numbers)) for numbers in found]
    return list(np.array(padded, dtype=float).reshape(len(text), width).T)


def _categories(text: pd.Series) -> list[sparse.csr_array]:
    """An indicator for each value that repeats, and for varied text, for each word and syllable."""
    codes, _ = pd.factorize(text, sort=True, use_na_sentinel=False)
    indicators = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    parts = [indicators[:, np.flatnonzero(np.bincount(codes) > 1)]]
    if indicators.shape[1] > _FEW_VALUES:
        for analyzer, sizes in (("word", (1, 1)), ("char_wb", (3, 3))):
            hasher = HashingVectorizer(
                analyzer=analyzer,
                ngram_range=sizes,
                token_pattern=r"[^\W\d]+|\d+" if analyzer == "word" else None,
                lowercase=False,
                alternate_sign=False,
                norm=None,
                n_features=2**18,
            )
            counts = sparse.csr_array(hasher.transform(text.fillna("")))
            parts.append(counts[:, np.flatnonzero(np.bincount(counts.indices, minlength=1) > 1)])
    return parts
