"""``TableEncoder``, for cells that are already typed: numbers, days since 1970, and text."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from privsub._cells import spelling_key
from privsub._cells.numbers import as_number
from privsub._cells.reader import CellReader
from privsub.export import _spellings
from privsub.export._categories import look_up
from privsub.export._graph import TEXT, Tensor, side_by_side
from privsub.export._table import Table, Unsupported
from privsub.preprocessing._encoder import TableEncoder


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
    rules = [(_spellings.exactly(gaps | {""}), gap)]
    rules += [
        (_spellings.exactly([v]), at) for at, v in enumerate(known) if keys.index(keys[at]) < at
    ]
    rules += [(_spellings.any_spelling(v), at) for at, v in enumerate(known) if v]
    met = side_by_side([column.matches(pattern) for pattern, _ in rules]).astype(np.float32)
    codes = met.row_argmax().pick(np.array([code for _, code in rules]))
    is_unmet = met.row_max().apply("Equal", 0)
    if not numbers:
        return codes.replace(is_unmet, -1)
    numerals = column.replace(column.matches(_spellings.NUMBER).apply("Not"), np.array("NaN"))
    by_value = look_up(numerals.astype(np.float64), [*numbers], np.array([*numbers.values()]), -1)
    return codes.replace(is_unmet, by_value)
