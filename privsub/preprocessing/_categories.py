"""Which values of a column of text get an indicator, and which of them a new cell is."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._cells import as_text, spelling_key
from privsub._cells.numbers import as_number
from privsub._input.types import Array, Index

# A value that only one or two people have would be theirs, and a model names its categories.
LEAST_PEOPLE = 3
_MOST_CATEGORIES = 100


def find_categories(
    column: pd.Series, gaps: set[str], people: Array, *, exact: bool
) -> tuple[list[str], str]:
    """The common values, each in its commonest spelling, and a remark on the others."""
    cells = as_text(column).reset_index(drop=True)
    cells = cells.mask(cells.isin(gaps), "")
    spellings: dict[str, str] = {}
    merged = {
        cell: spellings.setdefault(cell if exact else spelling_key(cell), cell)
        for cell in _commonest(cells).index
    }
    values = cells.map(merged)
    counts = _commonest(pd.DataFrame({"value": values, "of": people}).drop_duplicates()["value"])
    known = sorted(counts[counts >= LEAST_PEOPLE].index[:_MOST_CATEGORIES])
    remark = f"text, as {len(known)} indicators"
    if n_rare := len(counts) - len(known):
        remark += f"; {n_rare:,} rare value(s) get none"
    if n_respelt := int((values != cells).sum()):
        remark += f"; {n_respelt:,} cell(s) are read in a commoner spelling"
    return (known if len(counts) > 1 else []), remark


def category_codes(column: pd.Series, gaps: set[str], known: Sequence[str]) -> Index:
    """The position of each cell in ``known``, or -1.

    A cell may be typed in another way, or be a code such as 00501 that was parsed as a number.
    """
    positions: dict[str | float, int] = {}
    for form in (as_number, spelling_key, str):
        positions |= {form(value): at for at, value in reversed(list(enumerate(known)))}
    numbers = pd.Series(list(map(as_number, known)), list(known), float).dropna()
    twins = numbers[numbers.duplicated(keep=False)]
    if column.dtype.kind in "iuf" and column.isin(twins).any():
        raise ValueError(
            f"The column {column.name!r} holds numbers, which cannot tell the codes "
            f"{twins.index[:2].tolist()} apart. Read it as text, as with dtype=str."
        )

    def position(cell: str) -> int:
        forms = (form("" if cell in gaps else cell) for form in (str, spelling_key, as_number))
        return next((positions[form] for form in forms if form in positions and form == form), -1)

    is_plain = pd.api.types.infer_dtype(column) in ("string", "categorical", "integer", "floating")
    codes, distinct = pd.factorize(column if is_plain else as_text(column))
    distinct = as_text(pd.Series(distinct))
    # The code of a gap is -1.
    return np.array([position(cell) for cell in (*distinct, "")], dtype=np.intp)[codes]


def _commonest(cells: pd.Series) -> pd.Series:
    """Ties are broken by the spelling, so that the order of the rows does not matter."""
    return cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
