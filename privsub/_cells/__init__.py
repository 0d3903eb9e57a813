"""What a cell means: the one grammar of numbers, dates, gaps and spellings."""

from privsub._cells.guess import guess_values, is_identifier
from privsub._cells.values import as_cell, as_text, spelling_key

__all__ = [
    "as_cell",
    "as_text",
    "guess_values",
    "is_identifier",
    "spelling_key",
]
