"""The error for a table whose columns are not all numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from privsub._input.containers import kind_of, split_columns
from privsub._input.types import Data


@contextmanager
def naming_text_columns(X: Data) -> Iterator[None]:
    """If ``X`` cannot be converted to numbers for its text or dates, say where and what to do."""
    try:
        yield
    except (TypeError, ValueError) as error:
        names = _text_columns(X)
        if not names:
            raise
        raise ValueError(
            f"X has text or dates in the column(s) {names}, and a desensitizer takes numbers. "
            "Encode them first, in a Pipeline that begins with privsub.TableEncoder()."
        ) from error


def _text_columns(X: Data) -> list[object]:
    if kind_of(X) not in ("array", "list", "pandas", "frame"):
        return []
    try:
        columns = split_columns(X)
    except ValueError:  # It is no table, and that is the fault to report.
        return []
    return [
        position if column.name is None else column.name
        for position, column in enumerate(columns)
        if len(columns[0]) and _holds_text(column)
    ]


def _holds_text(column: pd.Series) -> bool:
    values = column.dropna().astype(object)
    if pd.api.types.infer_dtype(values) in ("date", "datetime", "timedelta", "bytes"):
        return True
    return bool(values.map(lambda value: isinstance(value, str)).any())
