"""Fitting each step of a chain: choosing its inputs, and learning its chances."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from privsub._input.label import Label
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index
from privsub.desensitizers._table import dependence
from privsub.desensitizers._table.cells import UNSEEN, Cells
from privsub.desensitizers._table.chain import (
    Chain,
    Score,
    Step,
    new_step,
    raw_levels,
    scored,
    shown,
    strata_of,
)
from privsub.desensitizers._table.levels import (
    Levels,
    bin_of,
    coarse_codes,
    find_levels,
    level_of,
    normal_scores,
)
from privsub.desensitizers._table.network import fit_network, logits

_MOST_TRAINING_ROWS = 60_000
_MOST_SCREENING_ROWS = 20_000
_MOST_INPUTS = 16
_MOST_SCORE_INPUTS = 32
_MOST_STRATA = 12
# More grades keep the utility label better, and change more cells.
_N_GRADES = 4
# Standard scores. Leaving out a label leaks, and taking in an idle input only moves a few cells.
_SURE = 3.0
_LIKELY = 2.0
# In chi-square a row: past this, the label's own effect is followed and not held back.
_MUCH = 0.02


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
        return max(
            dependence.association(self.codes[one], self.codes[other], strata)[0], trend - 0.3
        )

    def related(
        self, own: int, others: Sequence[int], most: int, strata: Index | None
    ) -> list[int]:
        scores = {other: self.evidence(own, other, strata) for other in others}
        ranked = sorted(scores, key=lambda other: -scores[other])
        return [other for other in ranked[:most] if scores[other] > _SURE]


def add_score(
    chain: Chain,
    position: int,
    table: Sequence[Cells],
    labels: Sequence[Cells],
    utility: Label,
    rng: np.random.Generator,
) -> None:
    """Put the predicted utility label into the chain, so that a row keeps its rank in it."""
    steps, found = chain["steps"], raw_levels(chain, table, labels)
    target = (
        Cells.of_numbers(utility.values)
        if utility.continuous
        else Cells.of_marks(np.where(utility.known, utility.values, UNSEEN))
    )
    levels = find_levels(target)
    own = level_of(levels, target)
    rows = rng.permutation(np.flatnonzero(utility.known))[:_MOST_TRAINING_ROWS]
    if not len(rows):
        return
    screen = _Screen(
        [*(step["levels"] for step in steps), levels], [*found, own], rows[:_MOST_SCREENING_ROWS]
    )
    columns = [at for at, step in enumerate(steps) if step["role"] in ("value", "given")]
    inputs = screen.related(len(steps), columns, _MOST_SCORE_INPUTS, None)
    if all(at < position for at in inputs):
        return
    features = shown(steps, inputs, found, rows, np.float32)
    network = fit_network(features, levels, bin_of(levels, own[rows]), rng)
    chances = softmax(logits(network, features), axis=1)
    direction = _direction(levels, chances)
    # An edge lies clear of every score, whose last digits depend on the size of a batch.
    edges = np.quantile(chances @ direction, np.arange(1, _N_GRADES) / _N_GRADES) + 1e-5
    score = Score(inputs=inputs, network=network, direction=direction, edges=edges)
    values = scored(score, steps, found)
    score["inputs"] = [at + (at >= position) for at in inputs]
    chain["score"] = score
    steps.insert(position, new_step("score", -1, find_levels(values)))


def _direction(levels: Levels, chances: Array) -> Array:
    """A quantity's expected rank, or the contrast of classes that varies most between rows."""
    if len(levels["low"]):
        return np.linspace(0, 1, chances.shape[1])
    direction = np.linalg.eigh(np.atleast_2d(np.cov(chances.T)))[1][:, -1]
    return direction * np.sign(direction[np.abs(direction).argmax()])


def fit_steps(
    chain: Chain, table: Sequence[Cells], labels: Sequence[Cells], rng: np.random.Generator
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
        self.strata = {at: strata_of(steps[at])[found[at]] for at in self.labels}
        self.joint = _joint([(steps[at]["levels"], found[at]) for at in self.labels])
        self.training = balanced_sample(self.joint, _MOST_TRAINING_ROWS, rng)
        few = balanced_sample(self.joint, _MOST_SCREENING_ROWS, rng)
        self.screen = _Screen([step["levels"] for step in steps], found, few)
        self.few_strata = self.joint[few]

    def fit(self, at: int) -> None:
        step = self.steps[at]
        levels, has_level = step["levels"], self.found[at] >= 0
        bins = bin_of(levels, self.found[at])
        n_free = 0
        if step["role"] == "label":
            step["inputs"] = self.screen.related(at, range(at), _MOST_INPUTS, None)
            # Labels are dealt in their true shares, which a balanced sample would not show.
            rows = self.rng.permutation(len(bins))[:_MOST_TRAINING_ROWS]
        else:
            if step["role"] != "score":
                self._count_levels(at, has_level)
            step["inputs"] = self._related_columns(at)
            strata = [*self.strata.values(), self.joint]
            tests = [dependence.association(bins[has_level], own[has_level]) for own in strata]
            evidence = max(
                *(score for score, _ in tests),
                *(self.screen.evidence(at, label) for label in self.labels),
            )
            if step["inputs"] or step["ratios"] or evidence > _LIKELY:
                step["inputs"] += self.labels
            if any(score > _SURE and size > _MUCH for score, size in tests):
                n_free = shown(self.steps, self.labels, self.found, np.arange(0)).shape[1]
            rows = self.training[has_level[self.training]]
        if step["inputs"]:
            features = shown(self.steps, step["inputs"], self.found, rows, np.float32)
            step["network"] = fit_network(features, levels, bins[rows], self.rng, n_free)
        for other in step["inputs"]:
            theirs = self.steps[other]["levels"]
            codes = bin_of(theirs, self.found[other])[has_level]
            shape = len(theirs["homes"]), len(levels["homes"])
            step["impossible"].append(dependence.impossible(codes, bins[has_level], shape))

    def _count_levels(self, at: int, rows: Array) -> None:
        step, levels = self.steps[at], self.steps[at]["levels"]
        for label, strata in self.strata.items():
            n_strata = strata_of(self.steps[label]).max() + 1
            counts = dependence.LevelCounts(
                self.found[at][rows], levels["bins"], strata[rows], n_strata
            )
            ratios = counts.ratios(len(levels["low"]))
            if (ratios != 1).any():
                step["ratios"][label] = ratios.astype(np.float32)
                step["unsure"] = np.union1d(step["unsure"], counts.unsure())

    def _related_columns(self, at: int) -> list[int]:
        others = [other for other in range(at) if other not in self.labels]
        found = self.screen.related(at, others, _MOST_INPUTS, self.few_strata)
        if len(found) < _MOST_INPUTS // 2:
            rest = [other for other in others if other not in found][-64:]
            scores = [self.screen.scores[other] for other in rest]
            pair = dependence.interacting_pair(self.screen.scores[at], scores, self.few_strata)
            found += [rest[one] for one in pair]
        return found


def _joint(labels: Sequence[tuple[Levels, Index]]) -> Index:
    """A code for each of the commonest combinations of labels, and one for the rest."""
    codes = [coarse_codes(own, 4 if len(own["low"]) else _MOST_STRATA)[at] for own, at in labels]
    _, joint, counts = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, _MOST_STRATA - 1)[joint.ravel()]
