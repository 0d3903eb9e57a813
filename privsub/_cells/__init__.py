"""What a cell means: the one grammar of numbers, dates, gaps and spellings."""

from privsub._cells.guess import guess_values
from privsub._cells.identifiers import looks_like_identifier, looks_like_person
from privsub._cells.spelling import spelling_key
from privsub._cells.values import as_cell, as_text

__all__ = [
    "as_cell",
    "as_text",
    "guess_values",
    "looks_like_identifier",
    "looks_like_person",
    "spelling_key",
]
