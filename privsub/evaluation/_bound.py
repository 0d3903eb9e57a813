"""How far the best attacker's true score can lie above the best score on a sample.

The best attacker is one fixed function of the cell. Its balanced accuracy on the sample is a sum of
independent terms, one for each row or group, each between 0 and that unit's weight.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub.report._certificate import Certificate

# Shevtsova's constant (2010) in the Berry-Esseen inequality, for terms that need not be alike.
_BERRY_ESSEEN = 0.56


class Evidence:
    """One private column on the certifying rows, ready to bound any cells that they are put in."""

    def __init__(self, label: Label, groups: Index | None) -> None:
        self._rows = np.flatnonzero(label.usable)
        self.label = own = label.take(self._rows)
        self._grouped = groups is not None
        units = np.arange(len(self._rows))
        if groups is not None:
            units = np.unique(groups[self._rows], return_inverse=True)[1]
        self._weights = class_weights(own, units)
        by_unit = sparse.coo_array((self._weights, (units, own.values))).tocsr()
        self._n_units = by_unit.shape[0]
        squares = by_unit.power(2).sum(axis=0)
        # How many rows of equal weight would say as much of each class.
        self.class_sizes = 1 / (own.n_classes**2 * squares)
        if set(np.diff(by_unit.indptr).tolist()) in ({1}, {own.n_classes}):
            totals = by_unit.sum(axis=1)
            self._sums = [(totals @ totals, totals.max())]
        else:
            # Which classes a group holds is random too, so each class's recall is bounded alone.
            self._sums = list(zip(squares, by_unit.max(axis=0).toarray().ravel(), strict=True))
        # Weights are drawn with the rows, which no bound allows for, so they keep the widest one.
        self._weighted = bool(np.ptp(own.row_weights))

    def observed(self, cells: Index) -> float:
        """The best attacker names, in each cell, the class that has most weight there."""
        table = sparse.coo_array((self._weights, (cells[self._rows], self.label.values))).tocsr()
        starts = table.indptr[:-1][np.diff(table.indptr) > 0]
        return min(1.0, float(np.maximum.reduceat(table.data, starts).sum()))

    def margin(self, observed: float, risk: float, growth: float = 1.0) -> float:
        """The allowance for sampling, if there were ``growth`` times as many units."""
        total = 0.0
        risk /= len(self._sums)
        for squares, largest in self._sums:
            squares, largest = squares / growth, largest / growth
            hoeffding = np.sqrt(-np.log(risk) / 2 * squares)
            variance = squares / 4
            if len(self._sums) == 1:
                # Terms that add up to a score near 0 or 1 vary little. Hoeffding's bound already
                # rejects every true score beyond this range, so only those within it matter.
                score = np.clip(0.5, observed, observed + hoeffding)
                variance = min(variance, largest * max(score * (1 - score), 1e-12))
            total += hoeffding if self._weighted else min(hoeffding, _tail(variance, largest, risk))
        return float(total)

    def certificate(self, cells: Index, confidence: float, n_bounds: int) -> Certificate:
        """It holds together with ``n_bounds - 1`` others that are made in the same way."""
        observed = self.observed(cells)
        margin = self.margin(observed, (1 - confidence) / n_bounds)
        return Certificate(
            bound=min(1.0, observed + margin),
            observed=observed,
            margin=margin,
            chance=1 / self.label.n_classes,
            confidence=float(confidence),
            n_rows=len(self._rows),
            n_groups=self._n_units,
            n_cells=int(np.count_nonzero(np.bincount(cells))),
            label=self.label.name,
            bounds={},
            unit="group" if self._grouped else "row",
        )


def bound_leakage(cells: Index, evidence: list[Evidence], confidence: float) -> Certificate:
    """The certificate of the private column with the largest bound. All bounds hold together."""
    found = [one.certificate(cells, confidence, len(evidence)) for one in evidence]
    worst = max(found, key=lambda certificate: certificate.bound)
    return replace(worst, bounds={one.label: one.bound for one in found})


def class_weights(label: Label, units: Index) -> Array:
    """Row weights under which a hit rate is a balanced accuracy.

    Within a class, every group that has it counts equally. Were rows to count equally, one large
    group that the sample happens to lack could outweigh all that it holds, and no bound would do.
    """
    _, own, sizes = np.unique(
        units * label.n_classes + label.values, return_inverse=True, return_counts=True
    )
    weights = label.row_weights / sizes[own]
    return weights / (label.n_classes * np.bincount(label.values, weights)[label.values])


def _tail(variance: float, largest: float, risk: float) -> float:
    """A distance below its mean that a sum passes with probability ``risk`` at most.

    Its terms are independent, none spans more than ``largest``, and its variance is at most
    ``variance``. The true standard deviation lies in one of the ranges below. In each, Bernstein's
    inequality holds, and so does the normal tail with the Berry-Esseen error added to it.
    """
    steps = np.sqrt(variance) * np.linspace(1e-9, 1, 65)
    low, high = steps[:-1], steps[1:]
    third = -np.log(risk) * largest / 3
    bernstein = third + np.sqrt(third**2 - 2 * np.log(risk) * high**2)
    normal = -high * special.ndtri(np.clip(risk - _BERRY_ESSEEN * largest / low, 0, 0.5))
    return float(np.minimum(bernstein, normal).max())
