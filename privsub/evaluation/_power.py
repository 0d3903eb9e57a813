"""Whether an audit's rows could have shown a leak that matters: its statistical power.

To find no leak means little if the rows were too few to show one. So a release is allowed only if
the upper confidence limit of each check lies below such a leak, as in a test of equivalence. A leak
that matters then gets through about as seldom as clean data is called a leak.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from privsub._input.containers import take_rows
from privsub._input.sampling import split_rows
from privsub._input.types import Array, Index
from privsub._measures import leakage_measure
from privsub.evaluation._attack import Result, worst
from privsub.evaluation._bags import owners_of
from privsub.evaluation._checks.finding import (
    AttackResults,
    Finding,
)
from privsub.evaluation._release import STANDARDISED, Views
from privsub.evaluation._split import Fold, strata_of

# Both are shares of the way from chance to a perfect attack, beyond what y alone gives.
# From one row, a leak matters from here on: 60%, of two classes.
MATTERS = 0.2
# By any other check it matters once rows are given away: 75%, of two classes.
GIVEN_AWAY = 0.5
# On fewer test rows, even a perfect attack could be luck.
_LEAST_TESTED = 15
_N_RETESTED = 3


def leak_that_matters(evidence: AttackResults) -> float:
    """An intersection or a second reading has rarer classes, and its columns have been checked."""
    return GIVEN_AWAY if evidence.context.is_derived else MATTERS


def undetected_leak(evidence: AttackResults, risk: float) -> float:
    """The largest leak from one row that the attacks leave possible, as a share like ``MATTERS``.

    If the test rows do not settle it, the best attacks are tested on the training rows too, by
    cross-validation. That can only clear or doubt a release; it never calls one a leak.
    """
    fold, results = evidence.fold, evidence.results
    if len(fold.test) < _LEAST_TESTED:
        return 1.0
    alone = worst(evidence.from_utility) if evidence.from_utility else None
    outputs, by_y = [one.output for one in results], None if alone is None else alone.output
    # There may be a second test, so the first takes only a part of the risk.
    first = _upper_limit(evidence, fold.test, outputs, by_y, risk / 5)
    if first <= leak_that_matters(evidence) or evidence.context.new_people:
        return first
    floor = evidence.label_leakage or worst(results).leakage.chance
    if worst(results).leakage.interval(risk / evidence.n_tests)[0] > floor + MATTERS * (1 - floor):
        return first  # It is a plain leak, and no more rows would clear it.
    folds = _other_folds(evidence)
    if not folds:
        return first
    ranked = sorted(results, key=lambda one: -one.leakage.excess)
    best = [
        worst([x for x in ranked if x.attack == name])
        for name in dict.fromkeys(x.attack for x in ranked)
    ]
    outputs = [_on_all_rows(evidence, evidence.views, one, folds) for one in best[:_N_RETESTED]]
    if alone is not None and evidence.utility is not None:
        by_y = _on_all_rows(evidence, Views({STANDARDISED: evidence.utility}), alone, folds)
    rows = np.concatenate([one.test for one in (fold, *folds)])
    return _upper_limit(evidence, rows, outputs, by_y, risk)


def smallest_leak(evidence: AttackResults, risk: float, risk_of_one_attack: float) -> float:
    """The leakage from one row that is called a leak in all but ``risk`` of such audits."""
    best = worst(evidence.results).leakage
    n_errors = stats.t.isf([risk_of_one_attack, risk], max(best.degrees, 1)).sum()
    return float(min(1.0, (evidence.label_leakage or best.chance) + n_errors * best.error))


def could_hide_a_leak(
    evidence: AttackResults, findings: Sequence[Finding], risk: float, limit: float | None
) -> bool:
    """Whether a check leaves it possible that rows are given away, past any ``limit``."""
    sizes = [one.size for one in findings if one.size is not None]
    if sizes:
        # Pooled rows are judged at the size that most rows' people have.
        owners = owners_of(evidence.truth)
        assert owners is not None
        typical = np.median(np.bincount(owners)[owners])
        size = max((one for one in sizes if one <= typical), default=0)
        findings = [one for one in findings if one.size == size]
    if not findings:
        return False
    best = max(findings, key=lambda one: one.estimate.excess)
    most = max(best.floor + GIVEN_AWAY * (1 - best.estimate.chance), limit or 0)
    return best.estimate.interval(risk)[1] > most


def _upper_limit(
    evidence: AttackResults, rows: Index, outputs: Sequence[Array], by_y: Array | None, risk: float
) -> float:
    truth = evidence.target.take(rows)
    limits = []
    for output in outputs:
        score = truth.leakage(output)
        # An attack that was unlucky rules out no more than one at chance would.
        lead = score.interval(risk)[1] - min(score.value, score.chance)
        if by_y is not None and truth.leakage(by_y).value > score.chance:
            gain = leakage_measure(truth.label).gain(truth.label, output, by_y, truth.groups)
            lead = min(lead, gain.interval(risk)[1] - min(gain.value, 0))
        limits.append((score.value, lead / (1 - score.chance)))
    return max(limits)[1]


def _other_folds(evidence: AttackResults) -> list[Fold]:
    """Each half of the training rows as test rows, with all other rows to train on."""
    target, fold = evidence.target, evidence.fold
    rng = np.random.default_rng(evidence.engine.seed)
    strata, groups = strata_of(target.label)[fold.train], take_rows(target.groups, fold.train)
    folds = [
        Fold(rng.permutation(np.append(np.delete(fold.train, half), fold.test)), fold.train[half])
        for half in split_rows(strata, (1, 1), rng, groups)
    ]
    return folds if all(len(one.test) > 1 for one in folds) else []


def _on_all_rows(
    evidence: AttackResults, views: Views, result: Result, folds: Sequence[Fold]
) -> Array:
    run = evidence.engine.run
    others = [run([result.trial], views, evidence.target, fold)[0].output for fold in folds]
    return np.concatenate([result.output, *others])
