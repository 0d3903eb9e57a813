"""From bytes to text, and from text to a matrix."""

import codecs

import numpy as np

from privsub._input.types import Array

# What spreadsheets and databases save. Among all that chardet knows, a few accents fit too many.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "cp850", "koi8-r"),
    *(f"cp{page}" for page in (*range(1250, 1257), 874, 932, 949)),
    *("gb18030", "big5", "euc-jp"),
)


def encoding_of(content: bytes) -> str:
    """The likeliest encoding."""
    import chardet  # Loading its models would add a tenth to the time that the command takes.

    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    return found["encoding"] or "utf-8"  # None is for a binary file, which the reader then refuses


def decode(content: bytes) -> str:
    """The text of a file in any usual encoding."""
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.decode(encoding_of(content), errors="replace")


def numbered_lines(content: bytes) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    lines = enumerate(map(str.strip, decode(content).splitlines()), start=1)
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
