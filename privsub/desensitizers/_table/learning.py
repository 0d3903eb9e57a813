"""Fitting each step of a chain: choosing its inputs, and learning its chances."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from privsub._input.label import Label
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index
from privsub.desensitizers._table import dependence
from privsub.desensitizers._table.cells import Cells
from privsub.desensitizers._table.chain import (
    Chain,
    Score,
    Step,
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
        else Cells.of_marks(np.where(utility.known, utility.values, -2))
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
    score = Score(
        inputs=inputs,
        network=network,
        direction=_direction(levels, softmax(logits(network, features), axis=1)),
    )
    values = scored(score, steps, found)
    score["inputs"] = [at + (at >= position) for at in inputs]
    chain["score"] = score
    steps.insert(
        position,
        Step(
            role="score",
            column=-1,
            habit="",
            levels=find_levels(values),
            inputs=[],
            network=None,
            impossible=[],
            ratios={},
        ),
    )


def _direction(levels: Levels, chances: Array) -> Array:
    """A quantity's expected rank, or the contrast of classes that varies most between rows."""
    if len(levels["low"]):
        return np.linspace(0, 1, chances.shape[1])
    return np.linalg.eigh(np.cov(chances.T))[1][:, -1]


def fit_steps(
    chain: Chain, table: Sequence[Cells], labels: Sequence[Cells], rng: np.random.Generator
) -> None:
    """Fit, in place, each step that moves."""
    steps, found = chain["steps"], raw_levels(chain, table, labels)
    of_labels = [at for at, step in enumerate(steps) if step["role"] == "label"]
    strata = {at: strata_of(steps[at])[found[at]] for at in of_labels}
    joint = _joint(
        [
            coarse_codes(
                steps[at]["levels"], 4 if len(steps[at]["levels"]["low"]) else _MOST_STRATA
            )[found[at]]
            for at in of_labels
        ]
    )
    training = balanced_sample(joint, _MOST_TRAINING_ROWS, rng)
    few = balanced_sample(joint, _MOST_SCREENING_ROWS, rng)
    screen = _Screen([step["levels"] for step in steps], found, few)
    for at, step in enumerate(steps):
        levels, has_level = step["levels"], found[at] >= 0
        if step["role"] == "given" or len(levels["counts"]) < 2:
            continue
        bins = bin_of(levels, found[at])
        if step["role"] == "label":
            # Labels are dealt in their true shares, which a balanced sample would not show.
            inputs = screen.related(at, range(at), _MOST_INPUTS, None)
            rows = rng.permutation(len(bins))[:_MOST_TRAINING_ROWS]
        else:
            for label, own in strata.items():
                n_strata = strata_of(steps[label]).max() + 1
                ratios = dependence.level_ratios(
                    found[at][has_level],
                    levels["bins"],
                    own[has_level],
                    n_strata,
                    len(levels["low"]),
                )
                if step["role"] != "score" and (ratios != 1).any():
                    step["ratios"][label] = ratios.astype(np.float32)
            others = [other for other in range(at) if other not in strata]
            inputs = screen.related(at, others, _MOST_INPUTS, joint[few])
            if len(inputs) < _MOST_INPUTS // 2:
                rest = [other for other in others if other not in inputs][-64:]
                pair = dependence.interacting_pair(
                    screen.scores[at], [screen.scores[other] for other in rest], joint[few]
                )
                inputs += [rest[one] for one in pair]
            tests = [screen.evidence(at, label) for label in strata]
            tests += [
                dependence.association(bins[has_level], own[has_level])[0]
                for own in (*strata.values(), joint)
            ]
            if inputs or step["ratios"] or max(tests) > _LIKELY:
                inputs += of_labels
            rows = training[has_level[training]]
        if inputs:
            step["inputs"] = inputs
            step["network"] = fit_network(
                shown(steps, inputs, found, rows, np.float32), levels, bins[rows], rng
            )
            step["impossible"] = [
                dependence.impossible(
                    bin_of(steps[other]["levels"], found[other])[has_level],
                    bins[has_level],
                    (len(steps[other]["levels"]["homes"]), len(levels["homes"])),
                )
                for other in inputs
            ]


def _joint(codes: Sequence[Index]) -> Index:
    """A code for each of the commonest combinations, and one for the rest."""
    _, joint, counts = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _MOST_STRATA - 1)[
        joint.ravel()
    ]
