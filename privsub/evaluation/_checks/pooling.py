"""Leakage to an attacker who knows that several rows belong together.

They belong together if they share a group or, without groups, a private class.
"""

from collections.abc import Sequence

import numpy as np

from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.sampling import bags_of
from privsub._input.types import Array, Index
from privsub._measures.estimate import Estimate
from privsub.attacks._registry import Attacker, attackers
from privsub.evaluation._checks.finding import Evidence, Finding, reads_nearly_all
from privsub.evaluation._engine import Result, Target, worst
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import STANDARDISED, Views

_SIZES = (2, 4, 8, 16)
_LEAST_BAGS = 20
_MOST_BAGS = 1000
_MOST_DEALS = 8
_MOST_TREE_COLUMNS = 100


def pooled(evidence: Evidence) -> list[Finding]:
    """For each number of rows that the data allows, the better of two ways to pool them."""
    target, fold = evidence.target, evidence.fold
    if target.groups is None and target.label.continuous:
        return []
    rng = np.random.default_rng(evidence.engine.seed)
    plans = [bags for size in _SIZES if (bags := _deal(target, fold, size, rng)) is not None]
    features = evidence.views.dense(STANDARDISED)
    findings = []
    for train, test in plans:
        # What only trees can find shows best in the largest bags.
        with_trees = test is plans[-1][1] and features.shape[1] <= _MOST_TREE_COLUMNS
        learners = attackers(["linear", "trees"] if with_trees else "linear")
        found = _attack_bags(evidence, features, evidence.results, learners, train, test)
        baseline = None
        if evidence.utility is not None:
            own = _attack_bags(
                evidence, evidence.utility, evidence.from_utility, learners, train, test
            )
            baseline = max(max(one.value, one.chance) for one in own.values())
        share = 1 / (len(plans) * len(found))
        findings += [
            Finding(
                estimate,
                baseline,
                name,
                share,
                evidence.has_owners and reads_nearly_all(estimate),
                test.shape[1],
            )
            for name, estimate in found.items()
        ]
    return findings


def _deal(
    target: Target, fold: Fold, size: int, rng: np.random.Generator
) -> tuple[Index, Index] | None:
    """Bags of ``size`` rows to train on and to test on, or None if there are too few."""
    label = target.label
    owners = label.values if target.groups is None else target.groups
    if not label.continuous:  # A group that holds several classes gives bags of each.
        owners = owners * label.n_classes + label.values
    # Test rows are dealt once, so that bags share no row. Training rows are dealt over and over.
    test = rng.permutation(bags_of(fold.test, owners, size, rng))[: 2 * _MOST_BAGS]
    n_deals = min(_MOST_DEALS, 1 + _MOST_BAGS * size // len(fold.train))
    train = np.vstack([bags_of(fold.train, owners, size, rng) for _ in range(n_deals)])
    train = rng.permutation(train)[: max(_MOST_BAGS, 3 * label.n_classes)]
    for bags in (train, test):
        if len(bags) < _LEAST_BAGS or len(np.unique(label.values[bags[:, 0]])) < 2:
            return None
    return train, test


def _attack_bags(
    evidence: Evidence,
    features: Array,
    results: Sequence[Result],
    learners: Sequence[Attacker],
    train: Index,
    test: Index,
) -> dict[str, Estimate]:
    """Combine the best attack's outputs for a bag's rows, or learn from its means and spreads."""
    bags = np.vstack([train, test])
    target = Target(
        _label_of(evidence.target.label, bags), take_rows(evidence.target.groups, bags[:, 0])
    )
    fold = Fold(np.arange(len(train)), np.arange(len(train), len(bags)))
    views = Views({STANDARDISED: _summaries(features, bags)})
    learnt = evidence.engine.run(views.trials(learners), views, target, fold)

    best = worst(results)
    position = np.zeros(len(evidence.target.label.values), dtype=np.intp)
    position[evidence.fold.test] = np.arange(len(evidence.fold.test))
    outputs = best.output if target.label.continuous else np.log(best.output + 1e-3)
    combined = target.take(fold.test).leakage(outputs[position[test]].mean(axis=1))
    return {f"{best.attack}, combined": combined, **{one.attack: one.leakage for one in learnt}}


def _label_of(label: Label, bags: Index) -> Label:
    values = label.values[bags].mean(axis=1) if label.continuous else label.values[bags[:, 0]]
    weights = None if label.weights is None else label.weights[bags].mean(axis=1)
    return Label(label.name, values, label.classes, weights)


def _summaries(features: Array, bags: Index) -> Array:
    parts = (features[part] for part in np.array_split(bags, -(-len(bags) // 200)))
    return np.vstack([np.hstack([part.mean(axis=1), part.std(axis=1)]) for part in parts])
