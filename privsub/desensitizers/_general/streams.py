"""GeneralDesensitizer for streams, in which each person sends many rows.

Whatever varies smoothly with a row keeps a trace of the person, which averages out of the noise
over many rows. So each row becomes one of a few states that everyone passes through, and only the
share of rows in each state is left to leak. The states are found by cutting the rows in two, again
and again, and a linear classifier then assigns them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.metrics.pairwise import euclidean_distances

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    class_means,
    fix_signs,
    leading_axes,
    standardised,
)
from privsub.desensitizers._general import recipe
from privsub.desensitizers._general.components import principal_components
from privsub.desensitizers._general.maps import NearestStateMap
from privsub.desensitizers._general.recipe import PrivateColumn, TrainingRows

# --------------------------------------------------------------------------------------------------
# Finding the best way to cut a set of rows in two, when it is not known what the rows are for.
#
# A good cut runs through a gap in each person's own rows, leaves everyone about the same share on
# each side, and lies in the same place for everyone. So a cut is improved in rounds. Each row takes
# the side of its nearest rows of the same person; each person's border is moved to even out the
# shares; and a linear model of the other people then predicts that person's sides afresh. What
# survives is shared, such as walking against standing, and not personal, such as a style of
# walking.

_N_STARTS = 12
_N_ROUNDS = 20
_N_FOLDS = 10
_CUT_RIDGE = 0.1
_SHARPNESS = 4.0
# How much of a person's offset is taken off. The rest allows for people who do more of one thing.
_EVENING = 0.9
_N_NEIGHBOURS = 6
_NEIGHBOUR_COLUMNS = 100
# Among very many rows the nearest are so near that every cut would seem to lie in a gap.
_NEIGHBOUR_ROWS = 400
_LEAST_ROWS = 20  # on each side


@dataclass(frozen=True)
class Cut:
    """Which rows lie on the upper side, and a merit of at most 1.

    The merit is the share of the sides' variance that is predicted for people held out, less the
    share of the predicted sides' variance that the person, or a private label, explains.
    """

    upper: Array
    merit: float


def best_cut(rows: Array, weights: Array, strata: Sequence[Index]) -> Cut | None:
    """``strata`` are codes from 0: first of the people, and then of whatever else is private."""
    strata = [np.unique(codes, return_inverse=True)[1] for codes in strata]
    people = strata[0]
    if len(rows) < 3 * _LEAST_ROWS or people.max() == 0 or not np.ptp(rows, axis=0).any():
        return None
    shares = weights / weights.sum()
    rows = _half_whitened(rows, shares)
    smoother = _neighbour_means(rows[:, :_NEIGHBOUR_COLUMNS], people)
    held_out = _HeldOut(rows, shares, people % _N_FOLDS)
    evened = _GroupCentring(strata, shares)

    within = evened(rows, 1.0)
    scores = within @ _slow_axes(smoother @ (smoother @ within), rows, shares)
    sides = np.zeros_like(scores)
    for _ in range(_N_ROUNDS):
        levels = evened(standardised(smoother @ (smoother @ scores), shares), _EVENING)
        sides = np.tanh(_SHARPNESS * (levels - _midpoints(levels, sides, shares)))
        scores = held_out(sides)

    upper = sides > 0
    agreement = shares @ (standardised(scores, shares) * standardised(upper, shares))
    merits = np.maximum(agreement, 0) ** 2 - evened.explained(scores > 0)
    merits[np.minimum(upper.sum(axis=0), (~upper).sum(axis=0)) < _LEAST_ROWS] = -np.inf
    best = merits.argmax()
    return Cut(upper[:, best], float(merits[best])) if np.isfinite(merits[best]) else None


class _HeldOut:
    """Ridge regression that predicts each fold from the others, for many targets in turn."""

    def __init__(self, rows: Array, shares: Array, folds: Index) -> None:
        rows = np.column_stack([rows, np.ones(len(rows))])
        self.folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self.weighted = [rows[fold].T * shares[fold] for fold in self.folds]
        grams = [own @ rows[fold] for own, fold in zip(self.weighted, self.folds, strict=True)]
        whole = np.sum(grams, axis=0) + np.diag([_CUT_RIDGE] * (rows.shape[1] - 1) + [1e-9])
        self.solved = [
            np.linalg.solve(whole - gram, rows[fold].T).T
            for gram, fold in zip(grams, self.folds, strict=True)
        ]

    def __call__(self, targets: Array) -> Array:
        moments = [own @ targets[fold] for own, fold in zip(self.weighted, self.folds, strict=True)]
        whole = np.sum(moments, axis=0)
        predicted = np.empty_like(targets)
        for fold, solved, own in zip(self.folds, self.solved, moments, strict=True):
            predicted[fold] = solved @ (whole - own)
        return predicted


class _GroupCentring:
    """Takes the means of each stratum off columns, or measures how much they matter."""

    def __init__(self, strata: Sequence[Index], shares: Array) -> None:
        self.shares = shares
        self.strata = [(codes, class_means(codes, shares)) for codes in strata]

    def __call__(self, columns: Array, share: float) -> Array:
        evened = columns
        for codes, averager in self.strata:
            evened = evened - (averager @ evened)[codes]
        return columns + share * (evened - columns)

    def explained(self, columns: Array) -> Array:
        """The largest share of each column's variance that lies between strata, beyond chance."""
        columns = standardised(columns, self.shares)
        found = [
            self.shares @ (averager @ columns)[codes] ** 2 - codes.max() / len(codes)
            for codes, averager in self.strata
        ]
        return np.maximum(np.max(found, axis=0), 0)


def _half_whitened(rows: Array, shares: Array) -> Array:
    """The set's own principal components, evened out so that a faint gap is not drowned."""
    rows = rows - shares @ rows
    variances, axes = leading_axes(rows, shares, rows.shape[1])
    rows = rows @ (axes * (variances + 0.01 * variances.mean()) ** -0.25)
    return rows / np.sqrt(np.mean(shares @ rows**2))


def _neighbour_means(rows: Array, people: Index) -> sparse.csr_array:
    """A matrix that averages each row with the nearest rows of the same person."""
    sources, ends = [], []
    for person in range(people.max() + 1):
        own = np.flatnonzero(people == person)
        n_parts = -(-len(own) // _NEIGHBOUR_ROWS)
        for part in (own[start::n_parts] for start in range(n_parts)):
            distances = euclidean_distances(rows[part], squared=True)
            nearest = np.argsort(distances, axis=1)[:, :_N_NEIGHBOURS]
            sources.append(np.repeat(part, nearest.shape[1]))
            ends.append(part[nearest.ravel()])
    pairs = np.concatenate(sources + ends), np.concatenate(ends + sources)
    return sparse.csr_array((1 / np.bincount(pairs[0])[pairs[0]], pairs), shape=(len(rows),) * 2)


def _slow_axes(smoothed: Array, rows: Array, shares: Array) -> Array:
    """Directions that vary inside a person, but little between neighbours and between people."""
    signal, total = (part.T @ (part * shares[:, None]) for part in (smoothed, rows))
    return linalg.eigh(signal, total + np.eye(len(total)))[1][:, -_N_STARTS:]


def _midpoints(levels: Array, sides: Array, shares: Array) -> Array:
    """Halfway between the means of the two sides, which may be of unequal sizes."""
    members = [(1 + sign * sides) * shares[:, None] + 1e-300 for sign in (1, -1)]
    return np.mean([np.average(levels, axis=0, weights=side) for side in members], axis=0)


# --------------------------------------------------------------------------------------------------
# From cuts to cells, and the classifier that gives a new row its cell.

_MOST_CELLS = 32
# Borders between cells often lie along faint directions, so many components are kept.
_N_INPUTS = (50, 400)
_N_CUT_INPUTS = 300
_RIDGE = 0.3


def fit_cells(
    sample: TrainingRows,
    people: Index,
    columns: Sequence[PrivateColumn],
    n_components: int | str,
    strength: float,
    seed: int,
) -> NearestStateMap:
    weights = sample.weights
    most = int(np.clip(len(weights) // 5, *_N_INPUTS))
    components = principal_components(sample.X, weights, most, seed)
    gains = components.gains(0.5)
    inputs = components.scores * gains
    strata = [people, *(column.strata for column in columns)]
    cells = _grow(inputs[:, :_N_CUT_INPUTS], weights, strata, strength)

    shares = np.bincount(cells, weights)
    centres = class_means(cells, weights) @ inputs
    slopes, bias = _discriminants(inputs - centres[cells], weights, centres, shares)
    slopes = (components.axes * gains) @ slopes
    return {
        "kind": "cells",
        "scaler": components.scaler,
        "slopes": slopes,
        "bias": bias - components.mean @ slopes,
        "points": _points(centres, shares, n_components),
    }


def _grow(inputs: Array, weights: Array, strata: Sequence[Index], strength: float) -> Index:
    """Each row's cell. The best cut of any cell is made, for as long as it has merit enough."""
    cells = np.zeros(len(inputs), dtype=np.intp)
    cuts = {}
    changed = [0]
    for new in range(1, _MOST_CELLS):
        for cell in changed:
            own = cells == cell
            if cut := best_cut(inputs[own], weights[own], [codes[own] for codes in strata]):
                cuts[cell] = cut
        if not cuts:
            break
        old = max(cuts, key=lambda cell: cuts[cell].merit)
        # The first cut is always made, since one cell would release nothing.
        if new > 1 and cuts[old].merit < recipe.least_merit(new, strength):
            break
        cells[np.flatnonzero(cells == old)[cuts.pop(old).upper]] = new
        changed = [old, new]
    return cells


def _discriminants(
    residuals: Array, weights: Array, centres: Array, shares: Array
) -> tuple[Array, Array]:
    """Linear discriminant analysis, which carries over to new people better than a network does."""
    within = residuals.T @ (residuals * weights[:, None])
    slopes = np.linalg.solve(within + _RIDGE * np.eye(len(within)), centres.T)
    return slopes, np.log(shares) - np.sum(centres * slopes.T, axis=1) / 2


def _points(centres: Array, shares: Array, n_components: int | str) -> Array:
    """The centres on their own axes, evened out so that a model can tell near cells apart."""
    width = max(len(centres) - 1, 1) if isinstance(n_components, str) else n_components
    roots = np.sqrt(shares)[:, None]
    axes, spreads, _ = np.linalg.svd(centres * roots, full_matrices=False)
    rank = min(width, len(centres) - 1, len(spreads))
    points = np.zeros((len(centres), width))
    if rank:
        scales = np.sqrt(spreads[:rank] / spreads[:rank].mean())
        points[:, :rank] = fix_signs(axes[:, :rank] / roots) * scales
    return points
