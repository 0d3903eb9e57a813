"""Bringing images and wide sparse tables down to a width that every attack can take."""

import math

import numpy as np
from scipy import sparse

from privsub._input.containers import shape_of, take_rows, to_host
from privsub._input.types import Array, Data, Index
from privsub._system.memory import check_memory

MOST_COLUMNS = 3072


class Pixels:
    """Images as a table with a column for each pixel, whose rows are read when they are wanted."""

    def __init__(self, images: Data) -> None:
        self._images = images
        n_images, *one = shape_of(images)
        self.shape = (n_images, math.prod(one))

    def __getitem__(self, rows: Index) -> Array:
        flat = _read(self._images, rows).reshape(len(rows), -1).astype(np.float32, copy=False)
        return np.nan_to_num(flat, copy=False, posinf=0, neginf=0)


def averaged_down(images: Data) -> Array:
    """Means over squares of pixels, a few images at a time, so that lazy ones stay lazy."""
    n_images, *one = shape_of(images)
    # The two longest axes are the height and the width, wherever the channels are.
    axes = sorted(np.argsort(one)[-2:] + 1)
    side = math.ceil(math.sqrt(math.prod(one) / MOST_COLUMNS))
    parts = []
    for rows in np.array_split(np.arange(n_images), -(-n_images // 64)):
        batch = _read(images, rows).astype(float)
        for axis in axes:
            batch = np.add.reduceat(batch, np.arange(0, batch.shape[axis], side), axis) / side
        parts.append(batch.reshape(len(rows), -1))
    return np.vstack(parts)


def _read(images: Data, rows: Index) -> Array:
    # In sorted order, which is the only one that HDF5 takes.
    distinct, order = np.unique(rows, return_inverse=True)
    return to_host(take_rows(images, distinct))[order]


def without_empty_columns(table: sparse.csr_array) -> tuple[sparse.csr_array, Index]:
    """The columns in use, and their positions. A hashed table has a million, and uses few."""
    used, positions = np.unique(table.indices, return_inverse=True)
    shape = (table.shape[0], len(used))
    return sparse.csr_array((table.data, positions, table.indptr), shape), used


def folded(table: sparse.csr_array, width: int) -> tuple[Array, Index]:
    """The commonest columns as they are, and the others summed into buckets with random signs.

    The second result has the position that each came from, and -1 for a bucket.
    """
    check_memory(
        8 * table.shape[0] * min(table.shape[1], width),
        f"Attacking {table.shape[0]:,} sparse rows",
        "Lower max_rows.",
    )
    if table.shape[1] <= width:
        return table.toarray(), np.arange(table.shape[1])
    order = np.argsort(-np.bincount(table.indices, minlength=table.shape[1]), kind="stable")
    n_own = 2 * width // 3
    rank = np.arange(len(order))
    target = np.where(rank < n_own, rank, n_own + rank % (width - n_own))
    signs = np.where(rank < n_own, 1.0, np.random.default_rng(0).choice([-1.0, 1.0], len(order)))
    dense = (table @ sparse.csr_array((signs, (order, target)), (table.shape[1], width))).toarray()
    return dense, np.where(np.arange(width) < n_own, order[:width], -1)
