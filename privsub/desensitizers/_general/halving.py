"""Finding the best way to cut a set of rows in two, when it is not known what the rows are for.

A good cut runs through a gap in each person's own rows, leaves everyone about the same share on
each side, and lies in the same place for everyone. So a cut is improved in rounds. Each row takes
the side of its nearest rows of the same person; each person's border is moved to even out the
shares; and a linear model of the other people then predicts that person's sides afresh. What
survives is shared, such as walking against standing, and not personal, such as a style of walking.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.metrics.pairwise import euclidean_distances

from privsub._input.types import Array, Index
from privsub._linalg.barycentre import class_sums
from privsub.desensitizers._general.targets import leading_axes

_N_STARTS = 12
_N_ROUNDS = 20
_N_FOLDS = 10
_RIDGE = 0.1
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
    evened = _Evener(strata, shares)

    within = evened(rows, 1.0)
    scores = within @ _slow_axes(smoother @ (smoother @ within), rows, shares)
    sides = np.zeros_like(scores)
    for _ in range(_N_ROUNDS):
        levels = evened(_standardised(smoother @ (smoother @ scores), shares), _EVENING)
        sides = np.tanh(_SHARPNESS * (levels - _midpoints(levels, sides, shares)))
        scores = held_out(sides)

    upper = sides > 0
    agreement = shares @ (_standardised(scores, shares) * _standardised(upper, shares))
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
        whole = np.sum(grams, axis=0) + np.diag([_RIDGE] * (rows.shape[1] - 1) + [1e-9])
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


class _Evener:
    """Takes the means of each stratum off columns, or measures how much they matter."""

    def __init__(self, strata: Sequence[Index], shares: Array) -> None:
        self.shares = shares
        self.strata = [
            (codes, class_sums(codes, shares / np.bincount(codes, shares)[codes]))
            for codes in strata
        ]

    def __call__(self, columns: Array, share: float) -> Array:
        evened = columns
        for codes, averager in self.strata:
            evened = evened - (averager @ evened)[codes]
        return columns + share * (evened - columns)

    def explained(self, columns: Array) -> Array:
        """The largest share of each column's variance that lies between strata, beyond chance."""
        columns = _standardised(columns, self.shares)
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


def _standardised(columns: Array, shares: Array) -> Array:
    centred = columns - shares @ columns
    return centred / np.maximum(np.sqrt(shares @ centred**2), 1e-9)
