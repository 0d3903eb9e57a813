"""TableEncoder in ONNX."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from privsub._cells import spelling_key
from privsub._cells.numbers import as_number
from privsub._cells.reader import CellReader
from privsub.export._graph import TEXT, Table, Tensor, Unsupported, side_by_side
from privsub.export._preprocessing import look_up
from privsub.preprocessing._encoder import TableEncoder

# --------------------------------------------------------------------------------------------------
# Regular expressions, in the syntax of RE2, that stand in for ``strip`` and ``spelling_key``.
#
# ONNX can neither trim a string nor fold its case, but it can match one.

_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"
# Short enough that reading it cannot overflow.
NUMBER = r" *[-+]?(?:\d{1,30}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d\d?)? *"


def exactly(texts: Iterable[str]) -> str:
    """Any of these, with or without spaces around it."""
    return f"{_SPACE}*(?:{'|'.join(map(_literal, sorted(texts)))}){_SPACE}*"


def any_spelling(text: str) -> str:
    """Whatever has the same ``spelling_key``."""
    key = spelling_key(text)
    words = f"{_SPACE}+".join(map(_word, key.split()))
    stop = f"{_one_of('.')}?" if re.search(r"[^\W\d]$", key) else ""
    return f"{_SPACE}*(?:{words}{stop}|{_literal(text)}){_SPACE}*"


def _word(word: str) -> str:
    parts = []
    while word:
        # One character may stand for two, as the German sharp s does.
        size = 2 if word[:2] in _folded_from() else 1
        head, word = word[:size], word[size:]
        pieces = unicodedata.normalize("NFD", head)
        whole = _one_of(head)
        parts.append(f"(?:{whole}|{''.join(map(_one_of, pieces))})" if pieces[1:] else whole)
    return "".join(parts)


def _one_of(folded: str) -> str:
    own = folded if len(folded) == 1 else ""
    return f"[{_literal(own + _folded_from().get(folded, ''))}]"


@cache
def _folded_from() -> dict[str, str]:
    """The other characters that fold to each text, of those in Unicode's basic plane."""
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, range(0x10000)):
        if (folded := unicodedata.normalize("NFKC", character).casefold()) != character:
            found[folded] += character
    return dict(found)


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)


# --------------------------------------------------------------------------------------------------
# ``TableEncoder``, for cells that are already typed: numbers, days since 1970, and text.


def table_encoder(encoder: TableEncoder, table: Table) -> Table:
    is_named = table.names is not None and hasattr(encoder, "feature_names_in_")
    places = (table if is_named else replace(table, names=encoder._names())).places
    if absent := [name for name in encoder.readings_ if name not in places]:
        raise Unsupported(f"X has no column that is spelt {absent[0]!r}")
    blocks = []
    if encoder.widths_:
        positions = [position for name in encoder.widths_ for position in places[name]]
        blocks.append(_scaled(encoder, table.select(positions).numbers().astype(np.float64)))
    for name, known in encoder.categories_.items():
        (column,) = table.select(places[name]).blocks
        codes = _codes(column, known, encoder._text_gaps())
        blocks.append(codes.apply("Equal", np.arange(len(known))).astype(np.float64))
    return Table(blocks)


def _scaled(encoder: TableEncoder, x: Tensor) -> Tensor:
    is_number = np.repeat(
        [encoder.readings_[name]["kind"] == "numbers" for name in encoder.widths_],
        list(encoder.widths_.values()),
    )
    gaps = (x - x).apply("IsNaN")
    for mark in sorted(filter(math.isfinite, CellReader("X", print, encoder.missing).fills)):
        gaps = gaps.apply("Or", x.apply("Equal", np.where(is_number, mark, np.nan)))
    parts = [x.replace(gaps, encoder.fill_)]
    if encoder.flagged_.any():
        parts.append(gaps.astype(np.float64).columns(np.flatnonzero(encoder.flagged_)))
    return (side_by_side(parts) - encoder.mean_) / encoder.scale_


def _codes(column: Tensor, known: Sequence[str], gaps: set[str]) -> Tensor:
    """As ``category_codes``: the first rule that a cell meets gives its code."""
    gap = known.index("") if "" in known else -1
    numbers = {as_number(value): at for at, value in reversed(list(enumerate(known)))}
    numbers = {number: at for number, at in numbers.items() if not math.isnan(number)}
    if column.dtype != TEXT:
        return look_up(column, [*numbers, np.nan], np.array([*numbers.values(), gap]), -1)
    keys = [spelling_key(value) for value in known]
    rules = [(exactly(gaps | {""}), gap)]
    rules += [(exactly([v]), at) for at, v in enumerate(known) if keys.index(keys[at]) < at]
    rules += [(any_spelling(v), at) for at, v in enumerate(known) if v]
    met = side_by_side([column.matches(pattern) for pattern, _ in rules]).astype(np.float32)
    codes = met.row_argmax().pick(np.array([code for _, code in rules]))
    is_unmet = met.row_max().apply("Equal", 0)
    if not numbers:
        return codes.replace(is_unmet, -1)
    numerals = column.replace(column.matches(NUMBER).apply("Not"), np.array("NaN"))
    by_value = look_up(numerals.astype(np.float64), [*numbers], np.array([*numbers.values()]), -1)
    return codes.replace(is_unmet, by_value)
