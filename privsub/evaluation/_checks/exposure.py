"""The most exposed rows: how often an attacker is right where it is surest.

A leak of one row in a hundred moves the mean by less than its noise, and is total for those rows.
"""

import numpy as np

from privsub._input.types import Array, Index
from privsub._measures.measures import PRECISION
from privsub.evaluation._checks.finding import Evidence, Finding
from privsub.evaluation._engine import Target

# How many guesses are counted. The steps are finest where a few rows decide the matter.
_SIZES = (8, 12, 16, 24, 32, 64, 128, 512, 2048)


def most_exposed(evidence: Evidence) -> list[Finding]:
    """The precision of the surest guesses of each attack, and of all attacks together."""
    truth = evidence.truth
    odds = _blind_odds(truth)
    from_utility = [_Ranking(truth.label.values, one.output) for one in evidence.from_utility]
    # Averaging cancels each attack's own false confidence, so it gets most of the risk.
    together = np.mean([result.output for result in evidence.results], axis=0)
    looks = [("all together", together, 0.6)]
    looks += [(one.attack, one.output, 0.4 / evidence.n_looks) for one in evidence.results]
    findings = []
    for attack, output, share in looks:
        order = _surest_first(output, truth.groups)
        sizes = [size for size in _SIZES if size <= len(order) / 2]
        for size in sizes:
            rows = order[:size]
            guess = output[rows].argmax(axis=1)
            right = guess == truth.label.values[rows]
            baseline = max((ranking.precision(guess) for ranking in from_utility), default=None)
            estimate = PRECISION.of_guesses(right, odds[guess])
            findings.append(
                Finding(
                    PRECISION, estimate, baseline, attack, share / len(sizes), size, rows[right]
                )
            )
    return findings


def _surest_first(output: Array, groups: Index | None) -> Index:
    """Rows of one group are right or wrong together, so each group offers its surest only."""
    order = np.argsort(-output.max(axis=1), kind="stable")
    if groups is None:
        return order
    return order[np.sort(np.unique(groups[order], return_index=True)[1])]


def _blind_odds(truth: Target) -> Array:
    """How often a blind guess of each class is right."""
    codes, n_classes = truth.label.values, truth.label.n_classes
    by_row = np.bincount(codes, minlength=n_classes) / len(codes)
    if truth.groups is None:
        return by_row
    # A large group has more chances to offer a sure row, so the odds lie between these two.
    by_group = np.bincount(codes, 1 / np.bincount(truth.groups)[truth.groups], n_classes)
    return np.maximum(by_row, by_group / by_group.sum())


class _Ranking:
    """How well the utility label alone picks out rows of each class."""

    def __init__(self, codes: Index, output: Array) -> None:
        self._codes = codes
        self._output = output
        self._ranked: dict[int, tuple[Array, Array]] = {}

    def precision(self, guess: Index) -> float:
        """The precision that it reaches if it names each class as often as ``guess`` does."""
        classes, counts = np.unique(guess, return_counts=True)
        # A few rows may be unlucky, and more rows are less sure, so the better of the two counts.
        best = [
            max(self._among_first(code, count), self._among_first(code, 4 * count))
            for code, count in zip(classes.tolist(), counts.tolist(), strict=True)
        ]
        return float(np.average(best, weights=counts))

    def _among_first(self, code: int, count: int) -> float:
        if code not in self._ranked:
            doubt = -self._output[:, code].round(9)
            order = np.argsort(doubt)
            self._ranked[code] = doubt[order], np.cumsum(self._codes[order] == code)
        doubt, hits = self._ranked[code]
        # Rows that it cannot tell apart all count.
        n_rows = np.searchsorted(doubt, doubt[min(count, len(doubt)) - 1], side="right")
        return float(hits[n_rows - 1] / n_rows)
