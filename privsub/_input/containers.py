"""What a container is, what its columns are, and how to take its rows.

No other module tells arrays, frames, tensors, sparse tables, images and Dask apart.
"""

import sys
from collections.abc import Hashable, Sized
from types import ModuleType
from typing import Any, Literal, TypeVar, cast

import array_api_compat
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config

from privsub._input.types import Array, Block, Data, Index

# "frame" is any frame or series but pandas's. "other" has only a shape and indexing to go by,
# as an ImageArray or an HDF5 data set has.
Kind = Literal["array", "sparse", "pandas", "frame", "tensor", "dask", "list", "other"]

_PANDAS = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)

_Rows = TypeVar("_Rows", bound=Data | None)
_Block = TypeVar("_Block", bound=Block)


def kind_of(data: object) -> Kind:
    """Which family of containers ``data`` belongs to."""
    if isinstance(data, np.ndarray):
        return "array"
    if isinstance(data, _PANDAS):
        return "pandas"
    if isinstance(data, list | tuple | range):
        return "list"
    if sparse.issparse(data):
        return "sparse"
    if "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data):
        return "dask"
    if array_api_compat.is_array_api_obj(data):
        return "tensor"
    return "other" if _wrapped(data) is None else "frame"


def native(data: object) -> Any:
    """``data`` for the methods of its own library, once ``kind_of`` has said which that is."""
    return data


def _frame(data: object) -> nw.DataFrame | nw.Series:
    wrapped = _wrapped(data)
    assert wrapped is not None
    return wrapped


def _wrapped(data: object) -> nw.DataFrame | nw.Series | None:
    """A frame or a series behind narwhals's one interface. pandas may repeat names, so not it."""
    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None and isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif arrow is not None and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    wrapped = nw.from_native(native(data), allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"A {type(data).__name__} is a query that has not been run, so it has no rows yet. "
            "Run it first, with .collect(), or use a Dask frame for a table larger than memory."
        )
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def shape_of(data: object) -> tuple[int, ...]:
    """The shape, without reading a lazy container. A list counts as one-dimensional."""
    if kind_of(data) == "frame":
        data = _frame(data)
    if hasattr(data, "shape"):
        return tuple(data.shape)
    return (len(data),) if isinstance(data, Sized) else np.asarray(data).shape


def count_rows(data: Data | None) -> int:
    """The number of rows. A Dask frame is read to count them."""
    shape = shape_of(data)
    if not shape:
        raise TypeError(f"Expected one row for each sample; got a single {type(data).__name__}.")
    return int(native(shape[0]).compute() if kind_of(shape[0]) == "dask" else shape[0])


def is_images(data: Data) -> bool:
    """Whether each row is an array of two dimensions or more."""
    return kind_of(data) != "list" and len(shape_of(data)) > 2


def column_names(data: object) -> list[Hashable] | None:
    """The names of a frame's columns, or None for anything else."""
    kind = kind_of(data)
    if kind == "frame":
        data = _frame(data)
    if kind in ("frame", "pandas", "dask") and hasattr(data, "columns"):
        return list(data.columns)
    return None


def row_index(data: object) -> pd.Index | None:
    """The keys of the rows, which only pandas has."""
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def is_row_numbers(index: pd.Index) -> bool:
    """Whether it counts the rows from 0, and so says no more than their order does."""
    return index.equals(pd.RangeIndex(len(index)))


def header(data: Data) -> Data:
    """Something from which scikit-learn reads the right width and column names."""
    if kind_of(data) in ("frame", "dask") and (names := column_names(data)) is not None:
        return pd.DataFrame(np.empty((0, len(names))), columns=names)
    return data


def is_single_precision(data: Data) -> bool:
    """Whether every column is float32, or bfloat16, which is read as float32."""
    if kind_of(data) == "frame":
        data = _frame(data)
    if isinstance(data, nw.DataFrame):
        dtypes: list[object] = list(data.schema.dtypes())
    elif column_names(data) is not None:
        dtypes = list(native(data).dtypes)
    else:
        dtypes = [getattr(data, "dtype", None)]
    return all(str(dtype).lower().endswith(("float32", "bfloat16")) for dtype in dtypes)


def in_memory(data: _Rows) -> _Rows:
    """A Dask collection's values; anything else as it is."""
    return native(data).compute() if kind_of(data) == "dask" else data


def take_rows(data: _Rows, rows: Index | slice) -> _Rows:
    """Some rows by position, in memory and in the same kind of container. None stays None."""
    held = native(data)
    if data is None:
        return data
    match kind_of(data):
        case "pandas":
            return held.iloc[rows] if hasattr(held, "iloc") else held[rows]
        case "frame":
            if isinstance(rows, slice) and rows.step is not None:  # which Arrow cannot take
                rows = np.arange(count_rows(data))[rows]
            return _frame(data)[rows].to_native()
        case "sparse":
            return held.tocsr()[rows, :]
        case "list":
            return cast(_Rows, [held[row] for row in np.arange(len(held))[rows]])
        case "dask" if array_api_compat.is_dask_array(data) and not np.isnan(held.shape[0]):
            return held[rows].compute()
        case "dask":  # Without known lengths, a position cannot be traced to its partition.
            return take_rows(held.compute(), rows)
    return (held if hasattr(held, "__getitem__") else native(np.asarray(held)))[rows]


def take_cells(data: Data, rows: Index) -> Data:
    """A table whose column ``j`` holds that column's values at ``rows[:, j]``."""
    held = native(data)
    match kind_of(data):
        case "pandas":
            own = [held.iloc[picks, j].reset_index(drop=True) for j, picks in enumerate(rows.T)]
            return pd.concat(own, axis=1)
        case "frame":
            frame = _frame(data)
            assert isinstance(frame, nw.DataFrame)
            own = [frame[:, j][picks] for j, picks in enumerate(rows.T)]
            return frame[rows[:, 0]].with_columns(own).to_native()
        case "sparse":
            return sparse.csr_array(take_cells(held.toarray(), rows))
        case "list":
            return [[held[row][j] for j, row in enumerate(picks)] for picks in rows]
    return held[rows, np.arange(rows.shape[1])]


def split_columns(data: Data | None, argument: str = "X") -> list[pd.Series]:
    """Each column of a dense container of one or two dimensions, with its name if it has one."""
    data = off_device(in_memory(data))
    if isinstance(data, pd.MultiIndex):
        data = data.to_frame(index=False, allow_duplicates=True)
    if isinstance(data, pd.DataFrame):
        return [data.iloc[:, position] for position in range(data.shape[1])]
    kind = kind_of(data)
    if kind == "pandas":
        return [data if isinstance(data, pd.Series) else pd.Series(data)]
    if kind == "frame":
        wrapped = _frame(data)
        columns = wrapped.iter_columns() if isinstance(wrapped, nw.DataFrame) else [wrapped]
        return [_as_pandas(cast(nw.Series, column)) for column in columns]
    # As objects, a list keeps its NaN among strings and the type of each column.
    array = np.array(data, dtype=object) if kind == "list" else to_host(data)
    if array.dtype.names:
        return [pd.Series(array[name], name=name) for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} must have one or two dimensions; got shape {array.shape}.")
    if array.dtype == np.float16:  # which pandas cannot index by
        array = array.astype(np.float32)
    return [pd.Series(column) for column in (array.T if array.ndim == 2 else [array])]


def _as_pandas(column: nw.Series) -> pd.Series:
    """Without pyarrow, which polars would need for ``to_pandas``."""
    name = column.name or None
    if column.dtype.is_numeric() or column.dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(column.to_numpy(), name=name)
    return pd.Series(column.to_list(), name=name, dtype=object)


def to_numeric_array(data: Data) -> Data:
    """Dense rows in a form that scikit-learn's ``check_array`` converts rightly."""
    if kind_of(data) == "frame":
        return _frame(data).to_numpy()
    return off_device(data)


def on_device(data: object) -> bool:
    """Whether ``data`` is a tensor that scikit-learn's array API dispatch leaves where it is."""
    return kind_of(data) == "tensor" and get_config()["array_api_dispatch"]


def detached(tensor: _Rows) -> _Rows:
    """A tensor outside autograd, and in a dtype that NumPy has."""
    if not array_api_compat.is_torch_array(tensor):
        return tensor
    plain = native(tensor).detach()
    return plain.float() if str(plain.dtype).endswith("bfloat16") else plain


def to_host(array: object) -> Array:
    """The values as a NumPy array."""
    if array_api_compat.is_torch_array(array):
        array = detached(native(array)).cpu()
    elif array_api_compat.is_cupy_array(array):
        array = native(array).get()
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def off_device(data: _Rows) -> _Rows | Array:
    """The values of a tensor, or of a list of them, as a NumPy array; anything else as it is."""
    if isinstance(data, list | tuple) and data and array_api_compat.is_torch_array(data[0]):
        return np.array([to_host(item) for item in data])
    return to_host(data) if kind_of(data) == "tensor" else data


def namespace(block: Block) -> ModuleType:
    """The functions that make arrays like this one."""
    return array_api_compat.array_namespace(block)


def like(values: Array, block: _Block) -> _Block:
    """``values`` with the library, device and dtype of ``block``."""
    # An ONNX tensor takes its constants from NumPy too.
    if isinstance(block, np.ndarray) or hasattr(block, "graph"):
        return cast(_Block, values.astype(block.dtype, copy=False))
    # The copy is for torch, which warns of arrays that are read-only.
    device = array_api_compat.device(block)
    return namespace(block).asarray(np.array(values), dtype=block.dtype, device=device)
