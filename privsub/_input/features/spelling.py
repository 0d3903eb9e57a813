"""How each cell was written. Parsing throws that away, but whoever gets the table has it."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._cells import dates
from privsub._input.types import Array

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
    common = Counter(mark for shape in shapes[:2000] for mark in dict.fromkeys(shape))
    marks = ["  ", *(mark for mark, _ in common.most_common(_MOST_SHAPES))]
    counts = [
        [len(s), len(s) - len(s.lstrip()), len(s) - len(s.rstrip()), *map(s.count, marks)]
        for s in shapes
    ]
    return list(np.array(counts)[codes].T)


def _is_composed(cell: str) -> bool:
    return unicodedata.is_normalized("NFKC", cell)
