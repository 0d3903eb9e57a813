"""The rows of a Parquet file."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from privsub._cells import as_cell
from privsub._system.optional import require

if TYPE_CHECKING:
    from pyarrow import Array
    from pyarrow.parquet import ParquetFile

_START = b"PAR1\x15"  # With the byte that begins a page, as a column could be named PAR1.


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == _START or path.suffix.lower() in (".parquet", ".pq")


def header(path: Path) -> list[str]:
    with _opened(path) as file:
        return file.schema_arrow.names


def shape(path: Path) -> tuple[int, int]:
    """The number of rows, and how many values a row has, with those inside its vectors."""
    with _opened(path) as file:
        metadata = file.metadata
    if not metadata.num_rows:
        raise ValueError(f"{path} has no rows. Get the file again.")
    group = metadata.row_group(0)
    n_values = sum(group.column(at).num_values for at in range(group.num_columns))
    return metadata.num_rows, n_values // max(1, group.num_rows) or group.num_columns


def chunks(path: Path, size: int, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Frames indexed from 1. A flat column keeps Arrow's type, so that it has one in them all."""
    n_read = 0
    with _opened(path) as file:
        for batch in file.iter_batches(size, columns=columns):
            batch.validate(full=True)  # Broken text would otherwise fail far from here.
            lines = pd.RangeIndex(len(batch)) + n_read + 1
            yield pd.DataFrame({name: _values(batch[name]) for name in columns}, lines, copy=False)
            n_read += len(batch)
        if n_read != file.metadata.num_rows:
            raise ValueError(f"it has {n_read:,} rows and announces {file.metadata.num_rows:,}")


def _values(array: "Array") -> object:
    """In a type that pandas can work with."""
    arrow = require("pyarrow", extra="cli")
    kind = str(array.type)
    if arrow.types.is_dictionary(array.type):
        return _values(array.dictionary_decode())
    if isinstance(array.type, arrow.BaseExtensionType):
        if "uuid" in kind:
            ids = [cell and str(uuid.UUID(bytes=cell)) for cell in array.storage.to_pylist()]
            return _values(arrow.array(ids, arrow.string()))
        if "pandas.period" in kind:
            return array.to_pandas().array
        return _values(array.storage)
    if arrow.types.is_nested(array.type):
        is_vector = "view" not in kind and hasattr(array.type, "value_type")
        if is_vector and arrow.types.is_floating(array.type.value_type):
            return array.to_numpy(zero_copy_only=False)
        return pd.Series(array.to_pylist(), dtype=object).to_numpy()
    if "binary" in kind:
        array = arrow.array([c if c is None else as_cell(c) for c in array.to_pylist()], "string")
    elif kind in ("string_view", "null"):
        array = array.cast(arrow.large_string())
    elif kind == "halffloat":
        array = array.cast(arrow.float32())
    return pd.arrays.ArrowExtensionArray(array)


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
