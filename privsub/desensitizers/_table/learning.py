"""Fitting each step of the chain: which variables it depends on, and how.

An input that is left out lets the label through, and one that is needless only moves a few more
cells. So inputs are chosen by quick chi-square tests, with a low bar for the private labels. A
small network then learns the bins, and shrunken counts give the levels within each bin.
"""

from collections.abc import Sequence

import numpy as np

from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    crosstab,
    size_ranks,
    standard_score,
)
from privsub.desensitizers._table.chain import (
    Chain,
    Step,
    fit_network,
    label_strata,
    raw_levels,
    shown,
)
from privsub.desensitizers._table.columns import ParsedColumn
from privsub.desensitizers._table.levels import (
    Levels,
    bin_of,
    bin_scores,
    coarse_codes,
    normal_scores,
)

# --------------------------------------------------------------------------------------------------
# Tests by counting, which decide what each model looks at.

# Rows expected in a cell, past which an empty one means that the pair cannot occur.
_SURELY_MET = 6
_MUCH_ALIKE = 0.02
_DEGREE = 2
# The rows that a level needs if it all but names the class. One that tells less needs fewer.
_ROWS_TO_BE_SURE = 50
# Standard scores, which are higher where more tests are made: that a column's levels differ at all,
# that one of them does, and that one of all the pairs of columns interacts.
_SURE_OF_ALL, _SURE_OF_ONE, _SURE_AMONG_PAIRS = 2.5, 3.5, 5.0


def expected(table: Array) -> Array:
    """The counts if the last two axes were independent."""
    totals = np.maximum(table.sum(axis=(-2, -1), keepdims=True), 1)
    return table.sum(axis=-1, keepdims=True) * table.sum(axis=-2, keepdims=True) / totals


def association(one: Index, other: Index, strata: Index | None = None) -> tuple[float, float]:
    """Within the strata: how surely two codes are related, as a standard score, and how much."""
    strata = np.zeros_like(one) if strata is None else strata
    n_strata, n_one, n_other = (int(codes.max()) + 1 for codes in (strata, one, other))
    table = crosstab(strata * n_one + one, other, (n_strata * n_one, n_other))
    table = table.reshape(n_strata, n_one, n_other)
    usual = expected(table)
    chi_square = np.sum((table - usual) ** 2 / np.maximum(usual, 1e-12))
    sides = [np.maximum(np.count_nonzero(table.sum(axis=axis), axis=1) - 1, 0) for axis in (1, 2)]
    degrees = sides[0] @ sides[1]
    return float(standard_score(chi_square, degrees)), max(chi_square - degrees, 0) / len(one)


def without_chance(bins: Index, strata: Index, scores: Array) -> Array:
    """Weights for the rows that take the chance part out of each stratum's counts of the bins.

    A model that followed that part would err on new rows. It would also make the fitted classes
    more alike than chance does, which leaks too. So what a smooth curve in the ``scores`` does not
    explain is shrunk, by James and Stein's rule.
    """
    table = crosstab(bins, strata, (len(scores), strata.max() + 1))
    usual = np.maximum(expected(table), 1e-12)
    root = np.sqrt(table.sum(axis=1))[:, None]
    curves = root * np.vander(scores, _DEGREE + 1)
    fitted, _, rank, _ = np.linalg.lstsq(curves, root * table / usual, rcond=None)
    rough = table - usual * (np.vander(scores, _DEGREE + 1) @ fitted)
    degrees = (np.count_nonzero(root) - rank) * (np.count_nonzero(table.sum(axis=0)) - 1)
    by_chance = min(1, degrees / max(np.sum(rough**2 / usual), 1e-12))
    return np.maximum(1 - by_chance * rough / np.maximum(table, 1), 0)[bins, strata]


def interacting_pair(own: Array, others: Sequence[Array], strata: Index) -> list[int]:
    """Two others whose product goes with ``own`` in some stratum, though neither does alone."""
    if len(others) < 2:
        return []
    shown = np.column_stack(others)
    scores = np.zeros((len(others), len(others)))
    for stratum in np.unique(strata):
        part, target = shown[strata == stratum], own[strata == stratum]
        part, target = part - part.mean(axis=0), (target - target.mean())[:, None]
        spread = ((part * target) ** 2).T @ part**2
        scores = np.maximum(scores, ((part * target).T @ part) ** 2 / (spread + 1e-9))
    scores = np.triu(scores, 1)
    return (
        list(divmod(int(scores.argmax()), len(others)))
        if scores.max() > _SURE_AMONG_PAIRS**2
        else []
    )


def impossible(one: Index, other: Index, shape: tuple[int, int]) -> Array:
    """Which pairs never occur, though they had every chance to. A last line is for the code -1."""
    table = crosstab(one[one >= 0], other[one >= 0], (shape[0] + 1, shape[1]))
    return (table == 0) & (expected(table) >= _SURELY_MET)


class LevelCounts:
    """The strata of the rows of each level, beside those of all the rows of its bin.

    ``alike`` is the correlation between the strata of two rows of one level, and is 0 unless it
    is beyond chance.
    """

    def __init__(self, found: Index, bins: Index, strata: Index, n_strata: int) -> None:
        self.table = crosstab(found, strata, (len(bins), n_strata))
        of_bins = crosstab(bins[found], strata, (bins.max() + 1, n_strata))
        self.sizes, totals = self.table.sum(axis=1), np.maximum(of_bins.sum(axis=1), 1)
        self.usual = self.sizes[:, None] * (of_bins / totals[:, None])[bins]
        squares = np.sum((self.table - self.usual) ** 2 / np.maximum(self.usual, 1e-12), axis=1)
        free = np.maximum(np.count_nonzero(of_bins, axis=1) - 1, 0)[bins] * (self.sizes > 1)
        self.rest = 1 - self.sizes / totals[bins]
        self.scores = standard_score(squares / np.maximum(self.rest, 0.1), free) * (free > 0)
        chi_square, degrees = squares @ (free > 0), free * self.rest
        self.alike = 0.0
        if standard_score(chi_square, degrees.sum()) > _SURE_OF_ALL:
            self.alike = min((chi_square - degrees.sum()) / max(degrees @ (self.sizes - 1), 1), 0.9)

    def ratios(self, n_ordered: int) -> Array:
        """How much commoner each level is in each stratum than its bin is.

        Following counts that differ only by chance would move cells for nothing, so they are
        trusted as far as the levels differ by more. Where that is much they are followed exactly,
        as is a level that stands out and a category that a stratum lacks.
        """
        trust = self.sizes * self.alike / (1 + (self.sizes - 1) * self.alike)
        trust[(self.alike > _MUCH_ALIKE) | (self.scores > _SURE_OF_ONE)] = 1
        trust[n_ordered:][((self.table == 0) & (self.usual >= 2)).any(axis=1)[n_ordered:]] = 1
        change = (self.table - self.usual) / np.maximum(self.usual, 1e-12)
        return np.maximum(1 + trust[:, None] * change, 1e-9)

    def unsure(self) -> Index:
        """The levels whose counts are exact for the fitted rows, but too few to suit new ones."""
        return np.flatnonzero((self.sizes < self.alike * _ROWS_TO_BE_SURE) & (self.rest > 0))


# --------------------------------------------------------------------------------------------------
# Fitting each step of a chain: choosing its inputs, and learning its probabilities.

_MOST_TRAINING_ROWS = 60_000
_MOST_SCREENING_ROWS = 20_000
_MOST_INPUTS = 16
_MOST_STRATA = 12
# Standard scores. Leaving out a label leaks, and taking in an idle input only moves a few cells.
_SURE = 3.0
_LIKELY = 2.0


class _Screen:
    """Some rows of each variable in two short forms, between which dependence is quick to test."""

    def __init__(self, levels: Sequence[Levels], found: Sequence[Index], rows: Index) -> None:
        most = int(np.clip(np.sqrt(len(rows) / 20), 3, 48))
        self.codes = [
            coarse_codes(own, most)[at[rows]] for own, at in zip(levels, found, strict=True)
        ]
        self.scores = []
        for own, at, codes in zip(levels, found, self.codes, strict=True):
            scores = normal_scores(own)[at[rows]] if len(own["low"]) > 1 else 1.0 * (codes == 0)
            self.scores.append((scores - scores.mean()) / (scores.std() or 1))

    def evidence(self, one: int, other: int, strata: Index | None = None) -> float:
        """The stronger of a test for any relation and one for a trend, as a standard score."""
        trend = abs(self.scores[one] @ self.scores[other]) / np.sqrt(len(self.scores[one]))
        return max(association(self.codes[one], self.codes[other], strata)[0], trend - 0.3)

    def related(
        self, own: int, others: Sequence[int], most: int, strata: Index | None
    ) -> list[int]:
        scores = {other: self.evidence(own, other, strata) for other in others}
        ranked = sorted(scores, key=lambda other: -scores[other])
        return [other for other in ranked[:most] if scores[other] > _SURE]


def learn_steps(
    chain: Chain,
    table: Sequence[ParsedColumn],
    labels: Sequence[ParsedColumn],
    rng: np.random.Generator,
) -> None:
    """Fit, in place, each step that moves."""
    learner = _Learner(chain["steps"], raw_levels(chain, table, labels), rng)
    for at, step in enumerate(chain["steps"]):
        if step["role"] != "given" and len(step["levels"]["counts"]) > 1:
            learner.fit(at)


class _Learner:
    def __init__(self, steps: list[Step], found: list[Index], rng: np.random.Generator) -> None:
        self.steps, self.found, self.rng = steps, found, rng
        self.labels = [at for at, step in enumerate(steps) if step["role"] == "label"]
        self.strata = {at: label_strata(steps[at])[found[at]] for at in self.labels}
        self.joint = _joint([(steps[at]["levels"], found[at]) for at in self.labels])
        self.training = balanced_sample(self.joint, _MOST_TRAINING_ROWS, rng)
        few = balanced_sample(self.joint, _MOST_SCREENING_ROWS, rng)
        self.screen = _Screen([step["levels"] for step in steps], found, few)
        self.few_strata = self.joint[few]

    def fit(self, at: int) -> None:
        """Choose the inputs of one step, and fit its network.

        Its inputs are the earlier columns that it is related to, and the labels if anything
        suggests so.
        """
        step = self.steps[at]
        levels, has_level = step["levels"], self.found[at] >= 0
        bins = bin_of(levels, self.found[at])
        if step["role"] == "label":
            step["inputs"] = self.screen.related(at, range(at), _MOST_INPUTS, None)
            # Labels are dealt in their true shares, which a balanced sample would not show.
            rows = self.rng.permutation(len(bins))[:_MOST_TRAINING_ROWS]
        else:
            self._count_levels(at, has_level)
            step["inputs"] = self._related_columns(at)
            strata = [*self.strata.values(), self.joint]
            tests = [association(bins[has_level], own[has_level]) for own in strata]
            evidence = max(
                *(score for score, _ in tests),
                *(self.screen.evidence(at, label) for label in self.labels),
            )
            if step["inputs"] or step["ratios"] or evidence > _LIKELY:
                step["inputs"] += self.labels
            rows = self.training[has_level[self.training]]
        if step["inputs"]:
            features = shown(self.steps, step["inputs"], self.found, rows, np.float32)
            weights = None
            if step["role"] != "label":
                weights = without_chance(bins[rows], self.joint[rows], bin_scores(levels))
            step["network"] = fit_network(features, levels, bins[rows], self.rng, weights)
        for other in step["inputs"]:
            theirs = self.steps[other]["levels"]
            codes = bin_of(theirs, self.found[other])[has_level]
            shape = len(theirs["bin_groups"]), len(levels["bin_groups"])
            step["impossible"].append(impossible(codes, bins[has_level], shape))

    def _count_levels(self, at: int, rows: Array) -> None:
        step, levels = self.steps[at], self.steps[at]["levels"]
        for label, strata in self.strata.items():
            n_strata = label_strata(self.steps[label]).max() + 1
            counts = LevelCounts(self.found[at][rows], levels["bins"], strata[rows], n_strata)
            ratios = counts.ratios(len(levels["low"]))
            if (ratios != 1).any():
                step["ratios"][label] = ratios.astype(np.float32)
                step["unsure"] = np.union1d(step["unsure"], counts.unsure())

    def _related_columns(self, at: int) -> list[int]:
        others = [other for other in range(at) if other not in self.labels]
        found = self.screen.related(at, others, _MOST_INPUTS, self.few_strata)
        # Two causes of a kept column, such as y, are related given it, even if not otherwise.
        for kept in [one for one in found if one < self.labels[0]]:
            rest = [other for other in others if other not in found]
            found += self.screen.related(kept, rest, _MOST_INPUTS - len(found), self.few_strata)
        if len(found) < _MOST_INPUTS // 2:
            rest = [other for other in others if other not in found][-64:]
            scores = [self.screen.scores[other] for other in rest]
            pair = interacting_pair(self.screen.scores[at], scores, self.few_strata)
            found += [rest[one] for one in pair]
        return found


def _joint(labels: Sequence[tuple[Levels, Index]]) -> Index:
    """A code for each of the commonest combinations of labels, and one for the rest."""
    codes = [coarse_codes(own, 4 if len(own["low"]) else _MOST_STRATA)[at] for own, at in labels]
    _, joint, counts = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
    return np.minimum(size_ranks(counts), _MOST_STRATA - 1)[joint.ravel()]
