"""How far the best attacker's true score can lie from the best score on a sample.

The best attacker is one fixed function of the cell. Its balanced accuracy on the sample is a sum of
independent terms, one for each row or group, each between 0 and that unit's weight.

Where groups differ in size, an attacker may meet a random group or a random row, and the leak may
sit in a few large groups or in the many small ones. Both scores are bounded, and the larger bound
is stated. That needs no share of the risk for each: only the larger true score can exceed it.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub.report._certificate import Certificate

# Shevtsova's constant (2010) in the Berry-Esseen inequality, for terms that need not be alike.
_BERRY_ESSEEN = 0.56


class CertifyingRows:
    """One private column on the certifying ``rows``, ready to bound any cells they are put in.

    ``label`` and ``groups`` are of all rows. A bound on rows allows for large groups among the
    others too, since those that it happens to lack could outweigh all that it has.
    """

    def __init__(
        self, label: Label, groups: Index | None, rows: Index | slice = slice(None)
    ) -> None:
        self.label, self._grouped = label.take(rows), groups is not None
        own = None if groups is None else groups[rows]
        self._scores = [_AttackerScore(self.label, own, by_group=True)]
        if groups is not None and np.ptp(np.unique(_pairs(label, groups), return_counts=True)[1]):
            by_row = _AttackerScore(self.label, own, by_group=False)
            by_row.widen_to(_AttackerScore(label, groups, by_group=False))
            self._scores.append(by_row)
        self.class_sizes = np.min([score.class_sizes for score in self._scores], axis=0)

    def observed(self, cells: Index) -> float:
        """The best score that any function of the cell has on these rows."""
        return max(score.observed(cells) for score in self._scores)

    def margin(self, observed: float, risk: float, growth: float = 1.0) -> float:
        """The allowance for sampling, if there were ``growth`` times as many units."""
        return max(score.margin(observed, risk, growth) for score in self._scores)

    def least(self, cells: Index, risk: float) -> float:
        """A score that some attacker truly reaches, except with probability ``risk``."""
        return max(score.least(cells, risk / len(self._scores)) for score in self._scores)

    def certificate(self, cells: Index, confidence: float, n_bounds: int) -> Certificate:
        """It holds together with ``n_bounds - 1`` others that are made in the same way."""
        risk = (1 - confidence) / n_bounds
        found = [(x := score.observed(cells), score.margin(x, risk)) for score in self._scores]
        observed = max(score for score, _ in found)
        margin = max(score - observed + own for score, own in found)
        return Certificate(
            bound=min(1.0, observed + margin),
            observed=observed,
            margin=margin,
            chance=1 / self.label.n_classes,
            confidence=float(confidence),
            n_rows=int(self.label.usable.sum()),
            n_groups=self._scores[0].n_units,
            n_cells=int(np.count_nonzero(np.bincount(cells))),
            label=self.label.name,
            bounds={},
            unit="group" if self._grouped else "row",
            covers_rows=True,
        )


def bound_leakage(cells: Index, evidence: list[CertifyingRows], confidence: float) -> Certificate:
    """The certificate of the private column with the largest bound. All bounds hold together."""
    found = [one.certificate(cells, confidence, len(evidence)) for one in evidence]
    return replace(
        max(found, key=lambda certificate: certificate.bound),
        bounds={one.label: one.bound for one in found},
        n_classes={one.label.name: one.label.n_classes for one in evidence},
    )


class _AttackerScore:
    """A balanced accuracy in which each group of a class counts equally, or else each row."""

    def __init__(self, label: Label, groups: Index | None, *, by_group: bool) -> None:
        self._rows = np.flatnonzero(label.usable)
        self._label = own = label.take(self._rows)
        units = np.arange(len(self._rows))
        if groups is not None:
            units = np.unique(groups[self._rows], return_inverse=True)[1]
        weights = own.row_weights
        if by_group:
            _, pair, sizes = np.unique(_pairs(own, units), return_inverse=True, return_counts=True)
            weights = weights / sizes[pair]
        self._weights = weights / (own.n_classes * np.bincount(own.values, weights)[own.values])
        by_unit = sparse.coo_array((self._weights, (units, own.values))).tocsr()
        self.n_units = by_unit.shape[0]
        self._class_squares = by_unit.power(2).sum(axis=0)
        self._totals = totals = by_unit.sum(axis=1)
        # For each sum that is bounded: the squares of its terms' ranges, and the largest range.
        self._sums = [(totals @ totals, totals.max())]
        if set(np.diff(by_unit.indptr).tolist()) not in ({1}, {own.n_classes}):
            # Which classes a group holds is random too, so each class's recall is bounded alone.
            largest = by_unit.max(axis=0).toarray().ravel()
            self._sums = list(zip(self._class_squares, largest, strict=True))
        # Weights and sizes are drawn with the rows, which no bound allows for, so they get
        # the widest one.
        self._weighted = bool(np.ptp(own.row_weights)) or not by_group
        self._widening = 1.0

    @property
    def class_sizes(self) -> Array:
        """How many rows of equal weight would say as much of each class."""
        return 1 / (self._label.n_classes**2 * self._class_squares * self._widening)

    def widen_to(self, whole: "_AttackerScore") -> None:
        """Take these units to be at least as unequal as those of a ``whole`` that includes them."""
        own, all_units = (one.n_units * one._totals @ one._totals for one in (self, whole))
        self._widening = max(1.0, all_units / own)

    def observed(self, cells: Index) -> float:
        """The best attacker names, in each cell, the class that has most weight there."""
        table = sparse.coo_array((self._weights, (cells[self._rows], self._label.values))).tocsr()
        starts = table.indptr[:-1][np.diff(table.indptr) > 0]
        return min(1.0, float(np.maximum.reduceat(table.data, starts).sum()))

    def margin(self, observed: float, risk: float, growth: float = 1.0) -> float:
        total = 0.0
        risk /= len(self._sums)
        for squares, largest in self._sums:
            squares, largest = squares * self._widening / growth, largest / growth
            hoeffding = np.sqrt(-np.log(risk) / 2 * squares)
            variance = squares / 4
            if len(self._sums) == 1:
                # Terms that add up to a score near 0 or 1 vary little. Hoeffding's bound already
                # rejects every true score beyond this range, so only those within it matter.
                score = np.clip(0.5, observed, observed + hoeffding)
                variance = min(variance, largest * max(score * (1 - score), 1e-12))
            tail = np.inf if self._weighted else _tail(variance, squares, largest, risk)
            total += min(hoeffding, tail)
        return float(total)

    def least(self, cells: Index, risk: float) -> float:
        """The best of many is high by luck, so Hoeffding's bound must hold for every attacker."""
        log_attackers = len(np.unique(cells)) * np.log(self._label.n_classes)
        reach = np.sqrt((log_attackers - np.log(risk)) / 2 * (self._totals @ self._totals))
        return self.observed(cells) - float(reach)


def _pairs(label: Label, groups: Index) -> Index:
    """For each row that counts, a code for its group and class together."""
    return (groups * label.n_classes + label.values)[label.usable]


def _tail(variance: float, squares: float, largest: float, risk: float) -> float:
    """A distance below its mean that a sum passes with probability ``risk`` at most.

    Its terms are independent, and its variance is at most ``variance``. None spans more than
    ``largest``, and the squares of their spans add up to ``squares``. The true standard deviation
    lies in one of the ranges below. In each, Bernstein's inequality holds, and so does the normal
    tail with the Berry-Esseen error added to it.
    """
    steps = np.sqrt(variance) * np.linspace(1e-9, 1, 65)
    low, high = steps[:-1], steps[1:]
    third = -np.log(risk) * largest / 3
    bernstein = third + np.sqrt(third**2 - 2 * np.log(risk) * high**2)
    # A term of large variance has its mean near the middle of its span, and so strays less far.
    farthest = largest * (1 + np.sqrt(np.maximum(1 - 4 * low**2 / squares, 0))) / 2
    normal = -high * special.ndtri(np.clip(risk - _BERRY_ESSEEN * farthest / low, 0, 0.5))
    return float(np.minimum(bernstein, normal).max())
