"""Products through SciPy's BLAS.

NumPy and SciPy each bring a BLAS with its own threads, which spin for a while after a call. A fit
needs SciPy's LAPACK, and can take twice as long if it switches between the two.
"""

from typing import overload

import numpy as np
from scipy.linalg import get_blas_funcs

from privsub._input.containers import to_host
from privsub._input.types import Array, Block

_TILE = 256


@overload
def dot(a: Array, b: Array) -> Array: ...
@overload
def dot(a: Block, b: Block) -> Block: ...
def dot(a: Block, b: Block) -> Block:
    """``a @ b`` for matrices."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.size and b.size):
        return a @ b
    # BLAS reads columns, so this computes the transpose, and copies neither order.
    first, flip_first = _by_columns(b.T)
    second, flip_second = _by_columns(a.T)
    return get_blas_funcs("gemm", (a, b))(1, first, second, 0, None, flip_first, flip_second).T


def add_product(total: Array, a: Array, b: Array) -> None:
    """Add ``a @ b`` to ``total``, in place. It must be stored by rows, in their dtype."""
    if a.size:
        get_blas_funcs("gemm", (total,))(1, b.T, a.T, 1, total.T, overwrite_c=True)


def add_gram(total: Array, block: Block, weight: float = 1.0) -> None:
    """Add ``weight * block.T @ block`` to the lower triangle of ``total``, of the same dtype."""
    if not isinstance(block, np.ndarray):
        total += weight * to_host(block.T @ block)
        return
    syrk = get_blas_funcs("syrk", (block,))
    columns, flip = _by_columns(block.T)
    syrk(weight, columns, 1, total.T, flip, overwrite_c=True)


def mirror(matrix: Array) -> Array:
    """Copy the lower triangle onto the upper one, in place and in tiles that stay in cache."""
    for start in range(0, len(matrix), _TILE):
        rows = slice(start, start + _TILE)
        below = slice(start + _TILE, None)
        matrix[rows, rows] = np.tril(matrix[rows, rows]) + np.tril(matrix[rows, rows], -1).T
        matrix[rows, below] = matrix[below, rows].T
    return matrix


def _by_columns(matrix: Array) -> tuple[Array, bool]:
    """The matrix, or its transpose if that is the one stored by columns."""
    flip = matrix.strides[0] > matrix.strides[1]
    return (matrix.T, True) if flip else (matrix, False)
