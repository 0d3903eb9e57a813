"""Writing a table as it is made, so that it appears whole or not at all."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from privsub._system.files import atomic_path
from privsub._system.optional import require

# A spreadsheet runs a cell that begins so, unless the cell is a plain number.
_FORMULA = r"^(?![+-]?\d+[.,]?\d*$)(?=[=+\-@\t\r])"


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
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"The output {path} must end in .csv or .parquet.")
    is_csv = path.suffix.lower() == ".csv"
    arrow = require("pyarrow", extra="cli")
    if is_csv:
        open_writer = require("pyarrow.csv", extra="cli").CSVWriter
    else:
        open_writer = require("pyarrow.parquet", extra="cli").ParquetWriter
    with atomic_path(path) as scratch, ExitStack() as stack:
        writer = None
        for chunk in chunks:
            table = arrow.Table.from_pandas(
                _inert(chunk) if is_csv else chunk, preserve_index=False
            )
            table = table.replace_schema_metadata()
            if writer is None:
                writer = stack.enter_context(open_writer(str(scratch), table.schema))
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
