"""From bytes to text, and from text to a matrix."""

import numpy as np
from bs4 import UnicodeDammit

from privsub._input.types import Array


def decode(content: bytes) -> tuple[str, str | None]:
    """The text and its encoding: that of a byte order mark, or else the first here that fits."""
    if not content:
        return "", None
    # Detectors that go by statistics take short UTF-8 files for Windows-1252.
    found = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"])
    return found.unicode_markup or "", found.original_encoding


def numbered_lines(content: bytes) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    text, _ = decode(content)
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def read_matrix(name: str, content: bytes, n_columns: int) -> Array:
    """Read rows of ``n_columns`` finite numbers, split by white space."""
    lines = numbered_lines(content)
    if not lines:
        raise ValueError(f"{name} is empty")
    matrix = _parse([line for _, line in lines], n_columns)
    if matrix is None:
        number, line = next(item for item in lines if _parse([item[1]], n_columns) is None)
        n_found = len(line.split())
        problem = (
            "a value that is not a finite number"
            if n_found == n_columns
            else f"{n_found} values in place of {n_columns}, so it may be truncated"
        )
        raise ValueError(f"line {number} of {name} has {problem}")
    return matrix


def _parse(lines: list[str], n_columns: int) -> Array | None:
    try:
        matrix = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError:
        return None
    return matrix if matrix.shape[1] == n_columns and np.isfinite(matrix).all() else None
