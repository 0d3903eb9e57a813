"""The linear problem that UtilityDesensitizer gives to RDCA's solver: what to remove, and the
ridge.

The private label is removed within each utility class only. To remove it overall would also
remove whatever part of the utility label goes with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from privsub._input.label import Label, intersect
from privsub._input.types import Array
from privsub.desensitizers._rdca.label_moments import LabelMoments, label_scatter
from privsub.desensitizers._rdca.solver import Subspaces

# --------------------------------------------------------------------------------------------------
# What the utility subspace must be blind to: the private label within each utility class.

# The mean of fewer rows than this is mostly noise, and removing it would cost a direction.
_SMALLEST_CELL = 3
_N_BANDS = 4


class Conditioned(NamedTuple):
    """One private label split by utility class, and the labels that may explain it.

    All are unknown wherever the private label is, so only its known rows are compared.
    """

    given: list[Label]
    hidden: list[Label]

    @property
    def labels(self) -> list[Label]:
        return [*self.given, *self.hidden]

    @property
    def n_cells(self) -> int:
        """How many means are to be made equal, which is 0 for a quantity."""
        return self.hidden[0].n_classes


def conditioned(utility: Sequence[Label], private: Label, *, bands: bool) -> Conditioned:
    """With ``bands``, the quarters of a continuous utility label also count as classes."""
    rows = np.flatnonzero(private.usable)
    quantities = [label.take(rows) for label in utility if label.continuous]
    classes = [label.take(rows) for label in utility if not label.continuous]
    classes += [_banded(label) for label in quantities[:2] if bands]
    if classes:
        strata = _coded("y", intersect(classes).values)
        hidden = _within(strata, private.take(rows))
    else:
        strata = _coded("y", np.zeros(len(rows)))
        hidden = [private.take(rows)]

    def on_all_rows(label: Label) -> Label:
        values = np.full(len(private.values), np.nan if label.continuous else -1)
        values[rows] = label.values
        return Label(label.name, values, label.classes, private.weights)

    return Conditioned([*map(on_all_rows, [strata, *quantities])], [*map(on_all_rows, hidden)])


def private_contrasts(
    private: Conditioned, moments: Sequence[LabelMoments], weight: float
) -> Array:
    """The covariance of the rows with the part of the hidden labels that the given do not explain.

    ``moments`` are those of ``private.labels``, and ``weight`` that of all rows.
    """
    cross = np.vstack([label.cross for label in moments])
    scatter = label_scatter(private.labels)
    # Rounding leaves a trace of variance in a label that has none.
    varies = scatter.diagonal() > np.repeat(
        [0 if x.continuous else 1e-12 * weight for x in private.labels],
        [len(x.cross) for x in moments],
    )
    scales = np.where(varies, np.sqrt(np.abs(scatter.diagonal())), np.inf)
    scatter = scatter / np.outer(scales, scales)
    cross = cross / scales[:, None]
    # Regress the hidden labels on the given ones, and keep the residuals.
    k = sum(label.n_classes or 1 for label in private.given)
    sizes, axes = np.linalg.eigh(scatter[:k, :k])  # SciPy's pinvh takes a far slower way
    inverse_root = axes[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
    explained = scatter[k:, :k] @ inverse_root @ inverse_root.T
    scatter = scatter[k:, k:] - explained @ scatter[:k, k:]
    cross = cross[k:] - explained @ cross[:k]
    # Whitening the residuals drops those that are empty and puts the rest on one scale.
    sizes, axes = np.linalg.eigh(scatter)
    real = sizes > 1e-9
    return (axes[:, real] / np.sqrt(weight * sizes[real])).T @ cross


def cell_contrasts(private: Conditioned, moments: Sequence[LabelMoments]) -> Array:
    """How each cell differs from its utility class, with no matrix of the cells squared."""
    strata, cells = private.given[0], private.hidden[0]
    of_strata, of_cells = moments[0], moments[-1]
    rows = cells.known
    places = (cells.values[rows], strata.values[rows])
    crossed = sparse.csr_array((cells.row_weights[rows], places))
    contrasts = of_cells.cross - crossed @ (of_strata.cross / of_strata.counts[:, None])
    contrasts /= np.sqrt(of_cells.counts * of_cells.counts.sum())[:, None]
    return contrasts


def _coded(name: str, values: Array) -> Label:
    classes, codes = np.unique(values, return_inverse=True)
    return Label(name, codes, classes)


def _banded(label: Label) -> Label:
    """Unlike ``banded``, this must give a row of weight 2 the effect of two rows."""
    order = np.argsort(label.values)
    below = np.cumsum(label.row_weights[order])
    # Where the running weight passes each quarter, which is the same for a repeated row.
    marks = below[-1] * np.arange(1, _N_BANDS) / _N_BANDS
    edges = label.values[order[np.searchsorted(below, marks)]]
    return _coded(label.name, np.searchsorted(edges, label.values))


def _within(strata: Label, label: Label) -> list[Label]:
    """A private label for each stratum. What is too small to stand alone is pooled across them."""
    # A whole weight counts as that many rows, and the lightest row as at least one.
    copies = label.row_weights / min(1, label.row_weights.min())
    if label.continuous:
        sizes = np.bincount(strata.values, copies)
        means = np.bincount(strata.values, copies * label.values) / sizes
        centred = label.values - means[strata.values]
        large = np.flatnonzero(sizes >= 3 * _SMALLEST_CELL)
        return [label, *(Label(label.name, centred * (strata.values == one)) for one in large)]
    names, codes = np.unique(strata.values * label.n_classes + label.values, return_inverse=True)
    sizes = np.bincount(codes, copies)
    own_stratum, own_class = np.divmod(names, label.n_classes)
    # Small cells of one private class share that class's code; the others keep their own.
    names = np.where(sizes < _SMALLEST_CELL, own_class, names + label.n_classes)
    # The largest cell of each stratum is what the others are compared with.
    by_size = np.lexsort((-sizes, own_stratum))
    largest = by_size[np.unique(own_stratum[by_size], return_index=True)[1]]
    names[largest[sizes[largest] >= _SMALLEST_CELL]] = -1
    return [_coded(label.name, names[codes])]


# --------------------------------------------------------------------------------------------------
# Raising the ridge as far as a noisy utility label calls for.

_STEP = 5
_MOST_STEPS = 4
# A label of which no more than this stays unexplained needs no smoothing.
_CLEAN = 0.3
# Smoother scores leak less, so they may cost this share of the error.
_TOLERANCE = 0.02
# Whole weights up to this mean are taken for counts of rows.
_MOST_COPIES = 20


def smoothed(
    subspaces: Subspaces, utility: Sequence[LabelMoments], n_rows: float
) -> tuple[Subspaces, float]:
    """The subspaces with the ridge raised fivefold while that does no harm, and the least error."""
    between = np.vstack([label.between() for label in utility])
    n_targets = sum(label.n_distinct - 1 for label in utility)
    least = subspaces.cross_validated_error(between, n_targets, n_rows)
    if least < _CLEAN or subspaces.rho == 0:
        return subspaces, least
    for _ in range(_MOST_STEPS):
        smoother = subspaces.with_rho(_STEP * subspaces.rho)
        error = smoother.cross_validated_error(between, n_targets, n_rows)
        if error > (1 + _TOLERANCE) * least:
            break
        subspaces = smoother
        least = min(least, error)
    return subspaces, least


def independent_rows(weights: Array) -> float:
    """How many rows these weights are worth. A survey's weights, unlike counts, add no evidence."""
    if (weights == np.round(weights)).all() and weights.mean() <= _MOST_COPIES:
        return float(weights.sum())
    return float(weights.sum() ** 2 / np.sum(weights**2))
