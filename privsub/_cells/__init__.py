"""What a cell means: the one grammar of numbers, dates, gaps and spellings."""

from privsub._cells.spelling import spelling_key

__all__ = ["spelling_key"]
