"""The most exposed rows: how often an attacker is right where it is surest.

A leak of one row in a hundred moves the mean by less than its noise, and is total for those rows.
"""

from functools import cache

import numpy as np

from privsub._input.types import Array, Index
from privsub._measures.measures import PRECISION
from privsub.evaluation._checks.finding import UTILITY_ALONE, Evidence, Finding, attack_utility
from privsub.evaluation._engine import Target
from privsub.evaluation._splits import Fold

# How many guesses are counted. The steps are finest where a few rows decide the matter.
_SIZES = (8, 12, 16, 24, 32, 64, 128, 512, 2048)
# Guesses that are right this often give their rows away.
CERTAIN = 0.99


def most_exposed(evidence: Evidence) -> list[Finding]:
    """The precision of the surest guesses of each attack, and of all attacks together."""
    truth = evidence.truth
    odds, n_rows = _blind_odds(truth), len(truth.label.values)
    from_utility = [_Ranking(truth.label.values, one.output) for one in evidence.from_utility]
    # Averaging cancels each attack's own false confidence, so it gets most of the risk.
    together = np.mean([result.output for result in evidence.results], axis=0)
    looks = [("all together", together, 0.6)]
    looks += [(one.attack, one.output, 0.4 / evidence.n_looks) for one in evidence.results]
    if evidence.scene.utility_is_released:
        looks += [(UTILITY_ALONE, one.output, 0.6) for one in evidence.from_utility]
    on_other_rows = cache(lambda: _rankings_of_training_rows(evidence))
    findings = []
    for attack, output, share in looks:
        order = _surest_first(output, truth.groups)
        sizes = [size for size in _SIZES if size <= len(order) / 2]
        for size in sizes:
            rows = order[:size]
            guess = output[rows].argmax(axis=1)
            right = guess == truth.label.values[rows]
            baseline = max(
                (ranking.precision(guess, n_rows) for ranking in from_utility), default=None
            )
            estimate = PRECISION.of_guesses(right, odds[guess])
            # A run of luck is not outright: y alone must be as sure, on other rows too.
            outright = (
                min(estimate.value, baseline or 0) >= CERTAIN
                and not evidence.scene.halves_of_one_label
                and max(one.precision(guess, n_rows) for one in on_other_rows()) >= CERTAIN
            )
            if outright or attack != UTILITY_ALONE:
                own = share / len(sizes)
                findings.append(
                    Finding(estimate, baseline, attack, own, outright, size, rows[right])
                )
    return findings


def _rankings_of_training_rows(evidence: Evidence) -> list["_Ranking"]:
    """The attacks on the utility label alone, with the training and test rows swapped."""
    train, test = evidence.fold.train, evidence.fold.test
    others = np.random.default_rng(evidence.engine.seed).permutation(train)[: 2 * len(test)]
    results = attack_utility(evidence.engine, evidence.utility, evidence.target, Fold(test, others))
    return [_Ranking(evidence.target.label.values[others], one.output) for one in results]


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

    def precision(self, guess: Index, n_rows: int) -> float:
        """Its precision if it names each class as often as ``guess`` does among ``n_rows``."""
        classes, counts = np.unique(guess, return_counts=True)
        counts = -(-counts * len(self._codes) // n_rows)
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
