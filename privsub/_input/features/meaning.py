"""From one column, of any type, to the numbers and categories that it stands for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from privsub._cells import as_text, guess_values, spelling_key
from privsub._cells.spelling import gap_marks
from privsub._cells.values import as_matrix, is_collection, typed
from privsub._input.features import spelling
from privsub._input.features.precision import digit_details
from privsub._input.types import Array

_NUMBER = r"(?:(?<![\w.])[-+])?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+\b)?"
# Bytes in hexadecimal or base 64, longer than any hash; or an object that prints only its address.
_OPAQUE = re.compile(r"(?:data:\S*,)?[\w+/=-]{129,}|<.* at 0x\w+>", re.ASCII)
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
    if column.dtype.kind == "c":
        return Meaning([column.to_numpy().real, column.to_numpy().imag])
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.PeriodDtype):
        return _from_typed(column)
    column = column.astype(object)
    types = [type(cell) for cell in column.to_numpy()]
    is_text = set(types) == {str}
    if (matrix := as_matrix(column, gap_marks(None))) is not None and matrix.size:
        meaning = Meaning(list(matrix.T))
        if is_text:
            meaning.details += spelling.text_spelling(column.tolist(), by_position=False)
    elif not is_text and any(map(is_collection, column)):
        meaning = _from_collections(column)
    else:
        meaning = _from_cells(column)
    # 1 is not True to whoever gets the frame, nor is None NaN. One type for each says nothing.
    if not is_text and len(set(zip(types, column.isna(), strict=True))) > column.isna().nunique():
        meaning.details += spelling.indicators([kind.__name__ for kind in types])
    return meaning


def _from_typed(column: pd.Series) -> Meaning:
    values = typed(column)
    assert values is not None
    if values.dtype.kind == "M":
        # The hour and the weekday are those of the column's own time zone.
        return _from_dates(values.dt.tz_convert(getattr(column.dt, "tz", None) or "UTC"))
    if column.dtype.kind in "iu" and values.abs().max() >= _EXACT:
        return _from_long_numbers(values, column.astype(object).where(column.notna(), 0))
    # Arrow tells a null from NaN.
    is_nan = values.isna() & column.notna()
    return Meaning([values.to_numpy()], details=[is_nan.to_numpy()] if is_nan.any() else [])


def _from_dates(dates: pd.Series) -> Meaning:
    seconds = (dates - dates.min()).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    # A weekday or an hour is in the seconds too, but no attack would find it there.
    when = pd.DatetimeIndex(dates)
    parts = (when.month, when.day, when.hour, when.minute, when.second, when.microsecond)
    parities = (when.year % 2, when.day % 2, when.second % 2, when.microsecond % 1000 > 0)
    weekdays = (when.day_of_week == day for day in range(7))
    return Meaning([seconds], details=list(map(np.asarray, (*parts, *parities, *weekdays))))


def _from_long_numbers(values: pd.Series, exact: pd.Series) -> Meaning:
    """Floats would lose the last digits, and with them all that differs between near numbers."""
    whole = np.array([int(number) for number in exact], dtype=object)
    if values.min() > _EXACT:
        values = values.where(values.isna(), (whole - whole[values.notna()].min()).astype(float))
    return Meaning([values.to_numpy()], details=digit_details(whole))


def _from_collections(column: pd.Series) -> Meaning:
    """Lists are spread over a column for each position, and records over one for each key."""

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
    for _, part in pd.DataFrame([spread(cell) for cell in column], dtype=object).items():
        meaning.extend(read_column(part.rename(column.name)))
    return meaning


def _from_cells(column: pd.Series) -> Meaning:
    """Numbers or dates where most cells hold them; what else the cells say becomes categories."""
    text = as_text(column, strip=False)
    cells = text.tolist()
    if (values := guess_values(column)) is None:
        return _from_text(text)
    if values.dtype.kind == "M":
        meaning = _from_dates(values)
        meaning.details += spelling.date_spelling(cells, values)
    else:
        meaning = Meaning([values.to_numpy()])
        if values.abs().max() >= _EXACT and text.str.fullmatch(r"\W*\d{16,60}\W*").mean() > 0.5:
            digits = text.str.replace(r"\D", "", regex=True).str[-60:]
            meaning = _from_long_numbers(values, digits.replace("", "0"))
        meaning.details += spelling.number_spelling(cells, values.to_numpy())
    # A single mark says no more than the flag that every missing number gets.
    if text[values.isna()].nunique() > 1:
        meaning.extend(_from_text(text.where(values.isna(), "")))
    return meaning


def _from_text(text: pd.Series) -> Meaning:
    distinct = text.unique()
    opaque = [cell for cell in distinct if _OPAQUE.fullmatch(cell.strip('" '))]
    if len(opaque) > (text != "").sum() / 10:
        raise ValueError(
            f"The column {text.name!r} holds encoded data or objects, such as {opaque[0][:30]!r}, "
            "which the attacks cannot read. Decode it into numbers, or leave it out of the release."
        )
    meaning = Meaning(categories=_categories(text))
    is_varied = len(distinct) > _FEW_VALUES
    if is_varied:
        meaning.numbers += _embedded_numbers(text)
    if is_varied or len(set(map(spelling_key, distinct))) < len(distinct):
        meaning.details += spelling.text_spelling(text.tolist(), by_position=is_varied)
    return meaning


def _embedded_numbers(text: pd.Series) -> list[Array]:
    """The numbers inside "level=12.5" or "(0.1, 0.7)", as many as a quarter of the cells have."""
    found = [re.findall(_NUMBER, cell) for cell in text]
    width = int(np.quantile([len(numbers) for numbers in found], 0.75))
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
            counts = sparse.csr_array(hasher.transform(text))
            parts.append(counts[:, np.flatnonzero(np.bincount(counts.indices, minlength=1) > 1)])
    return parts
