"""Reading any table in blocks of rows, so that no step needs a copy of all of it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import assert_all_finite, check_array

from privsub._limits import check_memory
from privsub._typing import Array

_BLOCK_VALUES = 2**21
_BLOCK_ROWS = (2048, 65536)


def on_device(X: Any) -> bool:
    """Whether ``X`` is a tensor that scikit-learn's array API dispatch leaves where it is."""
    foreign = hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)
    return foreign and get_config()["array_api_dispatch"]


def namespace(array: Any) -> Any:
    """The module whose functions make arrays like this one."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    if isinstance(array, np.ndarray) or sparse.issparse(array):
        return np
    libraries = (cls.__module__.partition(".")[0] for cls in type(array).__mro__)
    return next(sys.modules[name] for name in libraries if hasattr(sys.modules[name], "asarray"))


def to_host(array: Any) -> Array:
    """The values as a NumPy array."""
    if hasattr(array, "cpu"):
        return np.asarray(array.detach().cpu())
    return np.asarray(array.get() if hasattr(array, "get") else array)


def like(values: Array, block: Any) -> Any:
    """``values`` with the library, device and dtype of ``block``."""
    xp = namespace(block)
    if xp is np:
        return values.astype(block.dtype, copy=False)
    return xp.asarray(np.array(values), dtype=block.dtype, device=block.device)


class Rows:
    """An array, frame, sparse matrix or tensor, read as dense blocks of floats.

    Values are not checked for NaN here: that would cost a pass of its own.
    """

    def __init__(self, X: Any, estimator: Any = None) -> None:
        self._estimator = estimator
        # A frame of several dtypes would be copied whole, so it is converted block by block.
        self.is_frame = hasattr(X, "columns") and min(X.shape) > 0
        self.data = X if self.is_frame else self._checked(X)
        self.n_rows, self.n_columns = self.data.shape
        self.is_sparse = sparse.issparse(self.data)
        self.template = self.block(slice(0, 1))

    @property
    def eps(self) -> float:
        """The precision of the blocks."""
        return float(np.finfo(to_host(self.template).dtype).eps)

    def block(self, rows: slice) -> Any:
        """Some of the rows. Never write to the result: it may be the user's own memory."""
        if self.is_frame:
            block = self._checked(getattr(self.data, "iloc", self.data)[rows])
        else:
            block = self.data[rows, :]
        block = block.toarray() if sparse.issparse(block) else block
        xp = namespace(block)
        return (
            block
            if block.dtype in (xp.float32, xp.float64)
            else xp.asarray(block, dtype=xp.float64)
        )

    def slices(self, size: int | None = None) -> Iterator[slice]:
        """Cut the rows into blocks that are large enough for BLAS to run at full speed."""
        size = size or int(np.clip(_BLOCK_VALUES // self.n_columns, *_BLOCK_ROWS))
        for start in range(0, self.n_rows, size):
            yield slice(start, min(start + size, self.n_rows))

    def sample(self, size: int) -> Array:
        """At most ``size`` evenly spaced rows."""
        return to_host(self.block(slice(None, None, -(-self.n_rows // size))))

    def check_squares(self, squares: Array) -> None:
        """NaN and infinity in the rows reach their squares, so looking there saves a pass."""
        if not np.isfinite(squares).all():
            for part in self.slices():
                self.check_finite(self.data[part, :] if self.is_sparse else self.block(part))
            raise ValueError("X has values so large that their squares overflow. Rescale it.")

    def check_finite(self, block: Any) -> None:
        """Raise scikit-learn's error for NaN or infinity."""
        name = type(self._estimator).__name__ if self._estimator is not None else None
        assert_all_finite(block, estimator_name=name, input_name="X")

    def empty(self, width: int) -> Any:
        """Room for a result of ``width`` columns, in the blocks' dtype and on their device."""
        template = self.template
        xp = namespace(template)
        if xp is np:
            check_memory(
                self.n_rows * width * template.itemsize,
                f"A dense result of {self.n_rows:,} x {width:,}",
                "Transform fewer rows at a time, or use output='components' with n_components.",
            )
        place = {} if xp is np else {"device": template.device}
        return xp.empty((self.n_rows, width), dtype=template.dtype, **place)

    def apply(self, function: Callable[[Any], Any], width: int) -> Any:
        """Fill a table of ``width`` columns with ``function`` of each block."""
        result = self.empty(width)
        for rows in self.slices():
            block = self.block(rows)
            self.check_finite(block)
            result[rows, :] = function(block)
        return result

    def _checked(self, X: Any) -> Any:
        if hasattr(X, "detach"):
            X = X.detach() if on_device(X) else to_host(X)
        return check_array(
            X,
            accept_sparse="csr",
            dtype=[np.float64, np.float32] if hasattr(X, "columns") else "numeric",
            ensure_all_finite=False,
            estimator=self._estimator,
            input_name="X",
        )


class MappedRows(Rows):
    """The rows of another table, put through a function as they are read."""

    def __init__(self, rows: Rows, function: Callable[[Any], Any]) -> None:
        self._rows, self._function, self._estimator = rows, function, rows._estimator
        self.template = function(namespace(rows.template).zeros_like(rows.template))
        self.n_rows, self.n_columns = rows.n_rows, self.template.shape[1]
        self.is_sparse = False

    def block(self, rows: slice) -> Any:
        block = self._rows.block(rows)
        self.check_finite(block)
        return self._function(block)
