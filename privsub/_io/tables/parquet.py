"""The rows of a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from privsub._system.optional import require

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


def header(path: Path) -> list[str]:
    with _opened(path) as file:
        return file.schema_arrow.names


def n_rows(path: Path) -> int:
    with _opened(path) as file:
        return file.metadata.num_rows


def chunks(path: Path, size: int) -> Iterator[pd.DataFrame]:
    """Frames indexed from 1. They keep Arrow's types, so that a column has one type in them all."""
    n_read = 0
    with _opened(path) as file:
        for batch in file.iter_batches(size):
            batch.validate(full=True)  # Broken text would otherwise fail far from here.
            frame = batch.replace_schema_metadata().to_pandas(types_mapper=pd.ArrowDtype)
            yield frame.set_axis(pd.RangeIndex(len(frame)) + n_read + 1)
            n_read += len(frame)
        if n_read != file.metadata.num_rows:
            raise ValueError(f"it has {n_read:,} rows and announces {file.metadata.num_rows:,}")
    if not n_read:
        raise ValueError(f"{path} has no rows. Get the file again.")


@contextmanager
def _opened(path: Path) -> Iterator["ParquetFile"]:
    parquet = require("pyarrow.parquet", extra="cli")
    try:
        with parquet.ParquetFile(
            path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (ValueError, OSError, NotImplementedError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Get it again.") from error
