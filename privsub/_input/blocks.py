"""Reading any table as numbers, in blocks of rows, so that no step needs a copy of all of it.

The closed-form desensitizers need only sums over the rows. So they take one block at a time, and a
table that is sparse, mapped from disk or on a GPU is never made dense or copied whole.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import array_api_compat
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array

from privsub._input import containers
from privsub._input.containers import kind_of, namespace, split_columns, to_host
from privsub._input.types import Array, Block, Data, Index, Sparse
from privsub._utils.memory import check_memory

# --------------------------------------------------------------------------------------------------
# The error for a table whose columns are not all numbers.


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


_BLOCK_VALUES = 2**21
_BLOCK_ROWS = (2048, 65536)
# However wide the table, no block is larger than this.
_MOST_VALUES = 2**24


class RowBlocks:
    """An array, frame, sparse matrix or tensor, read as dense blocks of floats.

    Values are not checked for NaN here: that would cost a pass of its own.
    """

    def __init__(self, X: Data, estimator: BaseEstimator | None = None) -> None:
        self._estimator = estimator
        # A frame of several dtypes would be copied whole, so it is converted block by block.
        has_columns = containers.column_names(X) is not None
        self.is_frame = has_columns and min(containers.shape_of(X)) > 0
        self.data = X if self.is_frame else self._checked(X)
        self.n_rows, self.n_columns = containers.shape_of(self.data)
        self.is_sparse = kind_of(self.data) == "sparse"
        self._width = self.n_columns
        # One row, which shows the library, device and dtype of every block.
        self.template = self.block(slice(0, 1))

    @property
    def sparse(self) -> Sparse:
        """The whole table, which must be sparse."""
        assert self.is_sparse
        return containers.native(self.data)

    @property
    def eps(self) -> float:
        """The precision of the blocks."""
        return float(np.finfo(to_host(self.template).dtype).eps)

    def block(self, rows: Index | slice) -> Block:
        """Some of the rows. Never write to the result: it may be the user's own memory."""
        block = containers.native(containers.take_rows(self.data, rows))
        if self.is_frame:
            block = self._checked(block)
        if kind_of(block) == "sparse":
            check_memory(
                16 * block.shape[0] * self.n_columns,
                f"Reading {block.shape[0]:,} row(s) of {self.n_columns:,} columns",
                "Drop the empty columns, or reduce them first with TruncatedSVD.",
            )
            block = block.toarray()
        xp = namespace(block)
        if block.dtype in (xp.float32, xp.float64):
            return block
        return xp.astype(block, xp.float64)

    def slices(self, size: int | None = None) -> Iterator[slice]:
        """Cut the rows into blocks that are large enough for BLAS to run at full speed."""
        quick = int(np.clip(_BLOCK_VALUES // self.n_columns, *_BLOCK_ROWS))
        size = size or max(1, min(quick, _MOST_VALUES // self._width))
        for start in range(0, self.n_rows, size):
            yield slice(start, min(start + size, self.n_rows))

    def check_squares(self, squares: Array) -> None:
        """NaN and infinity in the rows reach their squares, so looking there saves a pass."""
        if not np.isfinite(squares).all():
            for part in self.slices():
                self.check_finite(self.sparse[part, :] if self.is_sparse else self.block(part))
            raise ValueError("X has values so large that their squares overflow. Rescale it.")

    def check_finite(self, block: Block | Sparse) -> None:
        """Raise scikit-learn's error for NaN or infinity."""
        name = None if self._estimator is None else type(self._estimator).__name__
        assert_all_finite(block, estimator_name=name, input_name="X")

    def empty(self, width: int) -> Block:
        """Room for a result of ``width`` columns, in the blocks' dtype and on their device."""
        template = self.template
        if isinstance(template, np.ndarray):
            check_memory(
                self.n_rows * width * template.itemsize,
                f"A dense result of {self.n_rows:,} x {width:,}",
                "Transform fewer rows at a time, or use output='components' with n_components.",
            )
        device = array_api_compat.device(template)
        return namespace(template).empty((self.n_rows, width), dtype=template.dtype, device=device)

    def apply(self, function: Callable[[Block], Block], width: int) -> Block:
        """Fill a table of ``width`` columns with ``function`` of each block."""
        result = self.empty(width)
        # With no Gram matrix to feed, smaller blocks are as quick.
        size = max(1, _BLOCK_VALUES // max(self.n_columns, self._width))
        for rows in self.slices(min(size, _BLOCK_ROWS[1])):
            block = self.block(rows)
            self.check_finite(block)
            result[rows, :] = function(block)
        return result

    def _checked(self, X: Data) -> Block:
        if containers.on_device(X):
            X = containers.detached(X)
        with naming_text_columns(X):
            return check_array(
                X if containers.on_device(X) else containers.to_numeric_array(X),
                accept_sparse="csr",
                dtype="numeric" if containers.column_names(X) is None else [np.float64, np.float32],
                ensure_all_finite=False,
                estimator=self._estimator,
                input_name="X",
            )


class MappedBlocks(RowBlocks):
    """The rows of another table, put through a function as they are read."""

    def __init__(self, rows: RowBlocks, function: Callable[[Block], Block]) -> None:
        self._rows = rows
        self._function = function
        self._estimator = rows._estimator
        self.template = function(namespace(rows.template).zeros_like(rows.template))
        self._width = rows._width
        self.n_rows = rows.n_rows
        self.n_columns = self.template.shape[1]
        self.is_sparse = False

    def block(self, rows: Index | slice) -> Block:
        block = self._rows.block(rows)
        self.check_finite(block)
        return self._function(block)
