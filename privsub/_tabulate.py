"""Turning whatever a step puts out, or takes in, into a matrix that an attacker can read."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder

from privsub._limits import check_memory
from privsub._typing import Array

# Images and sparse tables are brought down to about this many columns.
MOST_COLUMNS = 3072


def take_rows(data: Any, rows: Array) -> Any:
    """Some rows of an array, a frame, a sparse matrix or a list, as the same kind of thing."""
    if data is None:
        return None
    if hasattr(data, "__dask_graph__"):
        return take_rows(data.compute(), rows) if hasattr(data, "index") else data[rows].compute()
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]


def as_matrix(data: Any) -> Array:
    """Finite float64 columns. Text is one-hot encoded, and a missing value gets a flag."""
    if len(getattr(data, "shape", ())) > 2:
        return _from_images(data)
    if sparse.issparse(data):
        return _from_sparse(sparse.csr_array(data))
    if hasattr(data, "cpu"):
        data = data.detach().cpu()
    if hasattr(data, "get_columns"):  # a polars frame
        data = pd.DataFrame({column.name: column.to_numpy() for column in data.get_columns()})
    if not isinstance(data, pd.DataFrame):
        data = np.array(data, dtype=object) if isinstance(data, list) else np.asarray(data)
        if data.ndim > 2:
            return _from_images(data)
        if data.dtype.kind in "biuf":
            return _finite(data.reshape(len(data), -1).astype(float, copy=False))
    frame = pd.DataFrame(data).infer_objects()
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


def _from_sparse(table: Any) -> Array:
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


def _from_images(images: Any) -> Array:
    """Average over squares of pixels, a few images at a time, so that lazy ones stay lazy."""
    shape = images.shape[1:]
    first, second = sorted(np.argsort(shape)[-2:] + 1)
    side = math.ceil(math.sqrt(math.prod(shape) / MOST_COLUMNS))
    parts = []
    for rows in np.array_split(np.arange(images.shape[0]), -(-images.shape[0] // 64)):
        batch = np.asarray(images[rows], dtype=float)
        for axis in (first, second):
            batch = np.add.reduceat(batch, np.arange(0, batch.shape[axis], side), axis) / side
        parts.append(batch.reshape(len(rows), -1))
    return _finite(np.vstack(parts))
