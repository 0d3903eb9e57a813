"""Writing a table as it is made, so that it appears whole or not at all."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from privsub._utils.errors import require
from privsub._utils.files import atomic_path

# A spreadsheet runs a cell that begins so, unless the cell is a plain number.
_FORMULA = r"^(?![+-][$€£]?[\d., ]*(?:[eE][+-]?\d+)?%?$)(?=[=+\-@\t\r])"
TABLES = (".csv", ".parquet")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(f"{folder} is not a folder that you may write in. Choose another.")
        for other in taken:
            both_exist = path.exists() and other.exists()
            if path.resolve() == other.resolve() or (both_exist and path.samefile(other)):
                raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
        taken.append(path)


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """As CSV or as Parquet, by the ending of ``path``."""
    if path.suffix.lower() not in TABLES:
        raise ValueError(f"The output {path} must end in .csv or .parquet.")
    write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
    with atomic_path(path) as scratch:
        write(chunks, scratch)


def _write_csv(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    arrow, csv = require("pyarrow", extra="cli"), require("pyarrow.csv", extra="cli")
    with path.open("wb") as file:
        for number, chunk in enumerate(map(_inert, chunks)):
            if not number:
                chunk[:0].to_csv(file, index=False, lineterminator="\n")
            # Arrow writes floats many times faster, but puts quotes around every cell of text.
            if any(dtype.kind == "f" for dtype in chunk.dtypes):
                table = arrow.Table.from_pandas(chunk, preserve_index=False)
                csv.write_csv(table, file, csv.WriteOptions(include_header=False))
            else:
                chunk.to_csv(file, header=False, index=False, lineterminator="\n")


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    arrow, parquet = require("pyarrow", extra="cli"), require("pyarrow.parquet", extra="cli")
    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            table = arrow.Table.from_pandas(chunk, preserve_index=False).replace_schema_metadata()
            writer = writer or stack.enter_context(parquet.ParquetWriter(str(path), table.schema))
            writer.write_table(table)


def _inert(chunk: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""

    def marked(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "biufM":
            return cells
        return cells.astype(pd.StringDtype("python")).str.replace(_FORMULA, "'", regex=True)

    names = marked(pd.Series(chunk.columns, dtype=object))
    return pd.DataFrame(
        {name: marked(chunk[old]) for name, old in zip(names, chunk.columns, strict=True)}
    )
