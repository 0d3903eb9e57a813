"""The weighted statistics that several methods share: by class, by band and along principal axes.

``codes`` are whole numbers from 0, one for each row. ``weights`` have one entry for each row too,
and ``shares`` are weights that add up to 1.

The scalers that a model saves are not here. Each differs from the others in a way that its method
needs: one fills gaps, one clips, one leaves a rare indicator small, and one streams its rows.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

_Array: TypeAlias = NDArray[Any]

# Beyond this, a randomised SVD is quicker than the whole covariance's eigenvectors.
_MOST_EXACT_COLUMNS = 1500
# As a share of the largest variance. A direction with less holds only rounding errors.
_LEAST_VARIANCE = 1e-8


def shares_of_class(codes: _Array, weights: _Array) -> _Array:
    """Each row's share of its class's weight, so that every class counts the same."""
    return weights / np.bincount(codes, weights)[codes]


def class_sums(codes: _Array, weights: _Array) -> sparse.csr_array:
    """A matrix whose product with a table sums its weighted rows by class, leaving out code -1."""
    rows = np.flatnonzero(codes >= 0)
    shape = (max(codes.max() + 1, 1), len(codes))
    return sparse.csr_array((weights[rows], (codes[rows], rows)), shape=shape)


def class_means(codes: _Array, weights: _Array) -> sparse.csr_array:
    """A matrix whose product with a table gives each class's weighted mean."""
    return class_sums(codes, shares_of_class(codes, weights))


def crosstab(one: _Array, other: _Array, shape: tuple[int, int]) -> _Array:
    """How many rows have each pair of codes."""
    return np.bincount(one * shape[1] + other, minlength=shape[0] * shape[1]).reshape(shape)


def size_ranks(counts: _Array) -> _Array:
    """0 for the largest count, 1 for the next, and so on. A tie goes to the earlier."""
    return np.argsort(np.argsort(-counts, kind="stable"))


def rank_in_order(codes: _Array) -> _Array:
    """For each row, how many earlier rows have its code."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), dtype=np.intp)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def standard_score(chi_square: _Array | float, degrees: _Array | float) -> _Array:
    """Wilson and Hilferty's normal form of a chi-square, in which unlike tests can be ranked."""
    degrees = np.maximum(degrees, 1)
    return (np.cbrt(chi_square / degrees) - 1 + 2 / (9 * degrees)) * np.sqrt(4.5 * degrees)


def band_edges(values: _Array, quantiles: Sequence[float] | _Array) -> _Array:
    """The upper ends of all bands but the last, for ``searchsorted``. Tied values share a band."""
    edges = np.quantile(values, quantiles, method="lower")
    # An edge at the largest value would leave the last band empty.
    return np.unique(np.minimum(edges, values[values < values.max()].max(initial=values.min())))


def standardised(columns: _Array, shares: _Array) -> _Array:
    """With mean 0 and variance 1. A constant column becomes 0."""
    centred = columns - shares @ columns
    return centred / np.maximum(np.sqrt(shares @ centred**2), 1e-9)


def leading_axes(centred: _Array, shares: _Array, count: int) -> tuple[_Array, _Array]:
    """The ``count`` largest variances of these rows, and their directions as columns."""
    variances, axes = np.linalg.eigh(centred.T @ (centred * shares[:, None]))
    return variances[::-1][:count], axes[:, ::-1][:, :count]


def principal_axes(centred: _Array, shares: _Array, most: int, seed: int) -> tuple[_Array, _Array]:
    """As ``leading_axes``, but for any width, with fixed signs, and with no variance of zero."""
    if centred.shape[1] <= _MOST_EXACT_COLUMNS:
        variances, axes = leading_axes(centred, shares, most)
    else:
        weighted = centred * np.sqrt(shares)[:, None]
        _, lengths, directions = randomized_svd(weighted, most, n_iter=4, random_state=seed)
        variances, axes = lengths**2, directions.T
    kept = variances > _LEAST_VARIANCE * variances[0]
    return variances[kept], fix_signs(axes[:, kept])


def fix_signs(vectors: _Array) -> _Array:
    """Make the first of each column's largest entries positive, in place.

    A solver may give an eigenvector either sign, and one that is nearly tied must not flip it.
    """
    if vectors.size:
        sizes = np.abs(vectors)
        leading = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
        vectors *= np.sign(vectors[leading, np.arange(vectors.shape[1])])
    return vectors
