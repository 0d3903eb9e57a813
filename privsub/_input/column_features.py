"""Everything that an attacker can read from one column: its values, digits and spelling.

A recipient gets cells, and not the numbers that we would parse from them. Two sources often
round or spell differently, and that can name the source where the values do not.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from privsub._cells import as_text, dates, guess_values, spelling_key
from privsub._cells.values import as_matrix, gap_marks, is_collection, typed
from privsub._input.types import Array

# --------------------------------------------------------------------------------------------------
# What the digits of a number show, which no attack sees in its size.
#
# Two clinics, devices or forms often round differently, and the rounding then names the source. A
# national number may be odd for men, or hold a region in its fifth digit.

_SAMPLE = 2000
# From the coarsest. A value's grain is the position of the first step that divides it.
_STEPS = np.array([m * 10.0**power for power in range(3, -9, -1) for m in (5, 1)])
_LEAST_DISTINCT = 20
# Past this many columns of whole or rounded numbers, they are pixels or counts, and no codes.
_MOST_CODED = 64
_MODULI = (3, 4, 7, 8, 9, 11, 13, 16, 97)


def number_details(values: Array) -> list[tuple[int, Array]]:
    """Each detail, after the position of its column."""
    sample = values[np.random.default_rng(0).permutation(len(values))[:_SAMPLE]]
    return [*_precision_details(values, sample), *_last_digits(values, sample)]


def digit_details(whole: Array) -> list[Array]:
    """Each digit, its parity and some residues. Long numbers may come as Python's integers."""
    size = abs(whole)
    n_digits = min(len(str(int(size.max()))), 40)
    # An attack finds the first digit of a short number by itself.
    digits = [size // 10**place % 10 for place in range(n_digits if n_digits > 4 else 1)]
    moduli = _MODULI if n_digits > 4 else _MODULI[:2]
    return [*digits, *(digit % 2 for digit in digits), *(size % modulus for modulus in moduli)]


def _last_digits(values: Array, sample: Array) -> list[tuple[int, Array]]:
    """Those of the columns that have a fixed, small number of decimals."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):
        sample = np.where(np.abs(sample) < 2**53, sample, 0)
        for position in np.flatnonzero((sample[:50].round(4) == sample[:50]).all(axis=0)).tolist():
            some = np.unique(sample[:, position])
            places = [n for n in range(5) if (some.round(n) == some).all()]
            if places and len(some) >= _LEAST_DISTINCT:
                found[position] = places[0], np.abs(some).max()
        if len(found) > _MOST_CODED:
            codes = sorted((at for at in found if not found[at][0]), key=lambda at: -found[at][1])
            found = {at: found[at] for at in codes[:_MOST_CODED] if found[at][1] >= 2**16}
        details = []
        for position, (n_places, _) in found.items():
            scaled = (values[:, position] * 10**n_places).round()
            whole = np.where(np.abs(scaled) < 2**53, scaled, 0).astype(np.int64)
            own = digit_details(whole % 100 if n_places else whole)
            details += [(position, detail) for detail in own]
    return details


def _precision_details(values: Array, sample: Array) -> list[tuple[int, Array]]:
    """The grain of each value, for the columns in which it varies more than by chance."""
    details = []
    for position, (column, some) in enumerate(zip(values.T, sample.T, strict=True)):
        if 0 < np.signbit(zeros := some[some == 0]).sum() < len(zeros):
            details.append((position, np.where(column == 0, np.signbit(column), 2)))
        distinct, counts = np.unique(some[np.isfinite(some)], return_counts=True)
        if len(distinct) < _LEAST_DISTINCT:
            continue  # Attacks can learn so few values one by one.
        # A zero, or a limit at which many rows pile up, is round whatever recorded it.
        counts[np.argsort(-counts)[:2]] = 1
        if _is_mixed(_grain(distinct), counts):
            details.append((position, _grain(column)))
        if (
            0.01 < np.average(_fits_float32(distinct), weights=counts) < 0.99
            and ((_grain(distinct) == len(_STEPS)) & _fits_float32(distinct)).any()
        ):
            details.append((position, _fits_float32(column)))
    return details


def _grain(values: Array) -> Array:
    grain = np.full(len(values), len(_STEPS))
    with np.errstate(invalid="ignore", over="ignore"):
        # A value that has been through float32 is only that close to its decimal.
        slack = np.abs(values) * np.where(_fits_float32(values), 1e-7, 1e-14)
        multiples = values / _STEPS[:, None]
        off = np.abs(multiples - np.round(multiples)) * _STEPS[:, None]
        divides = (off <= slack) & ((slack < 0.01 * _STEPS[:, None]) | (off == 0))
    found = divides.any(axis=0)
    grain[found] = divides.argmax(axis=0)[found]
    return grain


def _fits_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32) == values


def _is_mixed(grain: Array, counts: Array) -> bool:
    """Whether round values are too common. At one precision, a fifth end in 0 or 5, and so on."""
    divisible = np.cumsum(np.bincount(grain, counts, minlength=len(_STEPS) + 1))
    coarse, fine = divisible[:-1], divisible[1:]
    expected = fine * np.append(_STEPS[1:] / _STEPS[:-1], 0.05)
    excess = coarse - expected > 5 * np.sqrt(expected) + 10
    return bool((excess & (coarse < divisible[-1])).any())


# --------------------------------------------------------------------------------------------------
# How each cell was written. Parsing throws that away, but whoever gets the table has it.

_NINES = str.maketrans(string.digits, "9" * 10)
_CASES = str.maketrans(string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "9" * 10)
_ZONE = re.compile(r"(?<=:\d\d)(?:\.\d+)? ?([+-]\d\d:?\d\d)\W*$")
_MOST_SHAPES = 24
# Characters that are read one by one, from the start of a cell and from its end.
_FIRST, _LAST = 64, 8


def number_spelling(cells: Sequence[str], values: Array) -> list[Array]:
    """Decimals, marks, signs, units and padding, where the values do not decide them."""
    codes, shapes = _factorized([cell.translate(_NINES) for cell in cells])
    fractions = [re.search(r"[.,](9*)[^9.,]*$", shape) for shape in shapes]
    decimals = np.array([len(found[1]) if found else -1 for found in fractions])[codes]
    digits = np.array([shape.count("9") for shape in shapes])[codes]
    usual = [repr(value).removesuffix(".0").translate(_NINES) for value in values.tolist()]
    if _is_decided(codes, usual):
        # Past eight decimals, only the count shows that some were rounded and others not.
        is_cut = all(np.mean(count <= count.max() - 2) > 0.3 for count in (decimals, digits))
        return [decimals, digits] if decimals.max() > 8 and is_cut else []
    with np.errstate(divide="ignore", invalid="ignore"):
        zeros = digits - decimals.clip(0) - np.floor(np.log10(np.abs(values))).clip(0)
    outlines = np.array([re.sub("9+", "9", shape) for shape in shapes], dtype=object)
    return [decimals, zeros, *_counts(shapes, codes), *indicators(outlines[codes])]


def date_spelling(cells: Sequence[str], values: pd.Series) -> list[Array]:
    """The format, the time zone and the order of day and month, where they vary."""
    codes, distinct = _factorized(cells)
    zones = [found[1] if (found := _ZONE.search(cell)) else "" for cell in distinct]
    shapes = [cell.translate(_CASES) + zone for cell, zone in zip(distinct, zones, strict=True)]
    details = []
    kinds, shapes = _factorized(np.array(shapes, dtype=object)[codes])
    if not _is_decided(kinds, (2 * values.dt.month + (values.dt.day < 10)).fillna(0)):
        details += [*_counts(shapes, kinds), *indicators(kinds)]
    parts = [dates.date_parts(cell.strip('" ')) for cell in distinct]
    if len(dates.shown_orders(parts)) > 1:
        fields = np.array([[int(own.get(key, 0)) for own in parts] for key in ("first", "second")])
        details += list(fields[:, codes])
    return details


def text_spelling(cells: Sequence[str], *, by_position: bool) -> list[Array]:
    """Case, padding and punctuation; and ``by_position``, each character, as an id has them."""
    codes, distinct = _factorized(cells)
    shapes = [cell.translate(_CASES) for cell in distinct]
    details = _counts(shapes, codes)
    tests = (str.isupper, str.islower, str.istitle, str.isascii, _is_composed)
    details += [np.array(list(map(test, distinct)))[codes] for test in tests]
    if by_position:
        bare = [cell.strip('" ') for cell in distinct]
        ends = [cell[::-1] for cell in bare] if len(set(map(len, bare))) > 1 else []
        for text, width in ((bare, _FIRST), (ends, _LAST)):
            points = np.array(text, dtype=f"U{width}").view(np.uint32).reshape(-1, width)
            for position in points.T[points.any(axis=0)]:
                is_digit = (position >= ord("0")) & (position <= ord("9"))
                details += [position[codes], np.where(is_digit, position % 2, 2)[codes]]
    return details


def indicators(values: Sequence[object] | Array) -> list[Array]:
    """One for each of the commonest values, if there are several."""
    codes, _ = _factorized(values)
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[: min(_MOST_SHAPES, len(counts) - 1)]
    return [codes == code for code in commonest]


def _factorized(values: Sequence[object] | Array) -> tuple[Array, list[str]]:
    codes, distinct = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
    return codes, distinct.tolist()


def _is_decided(codes: Array, by: Sequence[object] | pd.Series) -> bool:
    """Whether rows that are alike in ``by`` always have one code."""
    keys, distinct = _factorized(by)
    return len(np.unique(keys * (codes.max() + 1) + codes)) == len(distinct)


def _counts(shapes: Sequence[str], codes: Array) -> list[Array]:
    """The length, the padding on each side, and how often each common character occurs."""
    common = Counter(mark for shape in sorted(set(shapes)) for mark in dict.fromkeys(shape))
    marks = ["  ", *(mark for mark, _ in common.most_common(_MOST_SHAPES))]
    counts = [
        [len(s), len(s) - len(s.lstrip()), len(s) - len(s.rstrip()), *map(s.count, marks)]
        for s in shapes
    ]
    return list(np.array(counts)[codes].T)


def _is_composed(cell: str) -> bool:
    return unicodedata.is_normalized("NFKC", cell)


# --------------------------------------------------------------------------------------------------
# From one column, of any type, to the numbers and categories that it stands for.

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
    words: list[sparse.csr_array] = field(default_factory=list)  # counts, also of syllables
    details: list[Array] = field(default_factory=list)  # how the values were written down

    def extend(self, other: "Meaning") -> None:
        self.numbers += other.numbers
        self.categories += other.categories
        self.words += other.words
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
            meaning.details += text_spelling(column.tolist(), by_position=False)
    elif not is_text and any(map(is_collection, column)):
        meaning = _from_collections(column)
    else:
        meaning = _from_cells(column)
    # 1 is not True to whoever gets the frame, nor is None NaN. One type for each says nothing.
    if not is_text and len(set(zip(types, column.isna(), strict=True))) > column.isna().nunique():
        meaning.details += indicators([kind.__name__ for kind in types])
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
        meaning.details += date_spelling(cells, values)
    else:
        meaning = Meaning([values.to_numpy()])
        if values.abs().max() >= _EXACT and text.str.fullmatch(r"\W*\d{16,60}\W*").mean() > 0.5:
            digits = text.str.replace(r"\D", "", regex=True).str[-60:]
            meaning = _from_long_numbers(values, digits.replace("", "0"))
        meaning.details += number_spelling(cells, values.to_numpy())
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
    values, *words = _categories(text)
    meaning = Meaning(categories=[values], words=words)
    is_varied = len(distinct) > _FEW_VALUES
    if is_varied:
        meaning.numbers += _embedded_numbers(text)
    if is_varied or len(set(map(spelling_key, distinct))) < len(distinct):
        meaning.details += text_spelling(text.tolist(), by_position=is_varied)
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
