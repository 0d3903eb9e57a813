"""Turning whatever a step puts out, or takes in, into a matrix that an attacker can read."""

import math

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder

from privsub._input.containers import is_images, kind_of, split_columns, take_rows, to_host
from privsub._input.types import Array, Data
from privsub._system.memory import check_memory

# Images and sparse tables are brought down to about this many columns.
MOST_COLUMNS = 3072


def as_matrix(data: Data) -> Array:
    """Finite float64 columns. Text is one-hot encoded, and a missing value gets a flag."""
    if kind_of(data) == "list":
        data = np.array(data, dtype=object)
    if is_images(data):
        return _from_images(data)
    if kind_of(data) == "sparse":
        return _from_sparse(sparse.csr_array(data))
    frame = pd.concat(split_columns(data), axis=1).infer_objects()
    numeric = np.array([getattr(dtype, "kind", "O") in "biuf" for dtype in frame.dtypes], bool)
    parts = [_finite(frame.loc[:, numeric].to_numpy(dtype=float, na_value=np.nan))]
    for _, column in frame.loc[:, ~numeric].items():
        if column.dtype.kind in "mM":
            parts.append(_finite((column - column.min()).dt.total_seconds().to_numpy()[:, None]))
        else:
            parts.append(_from_text([str(value) for value in column]))
    return np.hstack(parts)


def _finite(values: Array) -> Array:
    bad = ~np.isfinite(values)
    if not bad.any():
        return values
    filled = np.where(bad, 0, values)
    means = filled.sum(axis=0) / np.maximum((~bad).sum(axis=0), 1)
    return np.hstack([np.where(bad, means, values), bad[:, bad.any(axis=0)]])


def _from_text(values: list[str]) -> Array:
    """A column for each category, or for each word where nearly every value differs."""
    if len(set(values)) > max(256, len(values) // 2):
        words = FeatureHasher(2**18, input_type="string").transform(v.split() for v in values)
        return _from_sparse(sparse.csr_array(words))
    return _from_sparse(sparse.csr_array(OneHotEncoder().fit_transform(np.array(values)[:, None])))


def _from_sparse(table: sparse.csr_array) -> Array:
    """The commonest columns as they are, and the others summed into buckets with random signs."""
    used = np.bincount(table.indices, minlength=table.shape[1])
    order = np.argsort(-used, kind="stable")[: max(1, np.count_nonzero(used))]
    check_memory(
        8 * table.shape[0] * min(len(order), MOST_COLUMNS),
        f"Attacking {table.shape[0]:,} sparse rows",
        "Lower max_rows.",
    )
    if len(order) <= MOST_COLUMNS:
        return _finite(table[:, np.sort(order)].toarray().astype(float))
    own, rank = 2 * MOST_COLUMNS // 3, np.arange(len(order))
    target = np.where(rank < own, rank, own + rank % (MOST_COLUMNS - own))
    signs = np.where(rank < own, 1.0, np.random.default_rng(0).choice([-1.0, 1.0], len(order)))
    folding = sparse.csr_array((signs, (order, target)), (table.shape[1], MOST_COLUMNS))
    return _finite((table @ folding).toarray())


def _from_images(images: Data) -> Array:
    """Average over squares of pixels, a few images at a time, so that lazy ones stay lazy."""
    shape = images.shape[1:]
    first, second = sorted(np.argsort(shape)[-2:] + 1)
    side = math.ceil(math.sqrt(math.prod(shape) / MOST_COLUMNS))
    parts = []
    for rows in np.array_split(np.arange(images.shape[0]), -(-images.shape[0] // 64)):
        batch = to_host(take_rows(images, rows)).astype(float)
        for axis in (first, second):
            batch = np.add.reduceat(batch, np.arange(0, batch.shape[axis], side), axis) / side
        parts.append(batch.reshape(len(rows), -1))
    return _finite(np.vstack(parts))
