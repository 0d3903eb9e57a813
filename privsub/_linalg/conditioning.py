"""What the utility subspace must be blind to: the private label within each utility class."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from privsub._input.label import Label, intersect
from privsub._input.types import Array
from privsub._linalg.label_moments import label_scatter
from privsub._linalg.moments import Moments

# The mean of fewer rows than this is mostly noise, and removing it would cost a direction.
_SMALLEST_CELL = 3
_N_BANDS = 4


def conditioned(
    utility: Sequence[Label], private: Sequence[Label], *, bands: bool
) -> tuple[list[Label], list[Label]]:
    """The labels to condition on, and the private labels split by utility class.

    With ``bands``, the quarters of a continuous utility label also count as classes.
    """
    quantities = [label for label in utility if label.continuous]
    classes = [label for label in utility if not label.continuous]
    classes += [_banded(label) for label in quantities[:2] if bands]
    if not classes:
        return quantities, list(private)
    strata = intersect(classes)
    cells = [cell for label in private for cell in _within(strata, label)]
    return [strata, *quantities], cells


def private_contrasts(moments: Moments, given: Sequence[Label], hidden: Sequence[Label]) -> Array:
    """The covariance of the rows with whatever part of ``hidden`` is not explained by ``given``.

    ``moments`` must end with the moments of ``given`` and ``hidden``, in that order.
    """
    labels = [*given, *hidden]
    cross = np.vstack([label.cross for label in moments.labels[-len(labels) :]])
    scatter = label_scatter(labels)
    scales = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    scatter, cross = scatter / np.outer(scales, scales), cross / scales[:, None]
    k = sum(label.n_classes or 1 for label in given)
    if k:  # Regress the hidden labels on the given ones, and keep the residuals.
        explained = scatter[k:, :k] @ linalg.pinvh(scatter[:k, :k], atol=1e-9)
        scatter = scatter[k:, k:] - explained @ scatter[:k, k:]
        cross = cross[k:] - explained @ cross[:k]
    # Whitening the residuals drops those that are empty and puts the rest on one scale.
    sizes, axes = np.linalg.eigh(scatter)
    real = sizes > 1e-9
    return (axes[:, real] / np.sqrt(moments.n_rows * sizes[real])).T @ cross


def _coded(name: str, values: Array) -> Label:
    classes, codes = np.unique(values, return_inverse=True)
    return Label(name, codes, classes)


def _banded(label: Label) -> Label:
    edges = np.quantile(label.values, np.arange(1, _N_BANDS) / _N_BANDS)
    return _coded(label.name, np.searchsorted(edges, label.values))


def _within(strata: Label, label: Label) -> list[Label]:
    """A private label for each stratum. What is too small to stand alone is pooled across them."""
    if label.continuous:
        sizes = np.bincount(strata.values)
        centred = label.values - (np.bincount(strata.values, label.values) / sizes)[strata.values]
        large = np.flatnonzero(sizes >= 3 * _SMALLEST_CELL)
        return [label, *(Label(label.name, centred * (strata.values == one)) for one in large)]
    cells = strata.values * label.n_classes + label.values
    names, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    own_stratum, own_class = np.divmod(names, label.n_classes)
    # Small cells of one private class share that class's code; the others keep their own.
    names = np.where(sizes < _SMALLEST_CELL, own_class, names + label.n_classes)
    # The largest cell of each stratum is what the others are compared with.
    by_size = np.lexsort((-sizes, own_stratum))
    largest = by_size[np.unique(own_stratum[by_size], return_index=True)[1]]
    names[largest[sizes[largest] >= _SMALLEST_CELL]] = -1
    return [_coded(label.name, names[codes])]
