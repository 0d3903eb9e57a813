"""Running every check on one private label, and saying which had too few rows to tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from privsub._input.containers import take_rows
from privsub._input.label import banded
from privsub._input.sampling import split_rows
from privsub._input.types import Array, Index
from privsub._measures import leakage_measure
from privsub.attacks._registry import Attacker, attackers, without_slow
from privsub.evaluation._attack import Engine, Result, Target, worst
from privsub.evaluation._bags import owners_of
from privsub.evaluation._checks.finding import (
    AttackResults,
    Finding,
    ReleaseContext,
    attack_utility,
)
from privsub.evaluation._checks.registry import CHECKS, LEAKAGE, Check
from privsub.evaluation._release import STANDARDISED, Views
from privsub.evaluation._split import Fold, strata_of

# --------------------------------------------------------------------------------------------------
# Whether the rows could have shown a leak that matters.
#
# To find no leak means little if the rows were too few to show one. So a release is allowed only if
# the upper confidence limit of each check lies below such a leak, as in a test of equivalence. A
# leak that matters then gets through about as seldom as clean data is called a leak.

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


# --------------------------------------------------------------------------------------------------
# Everything that an audit finds out about one private label.

# The tails get narrow bands of their own, since it is often only they that show.
_BAND_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class CheckFindings:
    """What one check found, and what it went on."""

    evidence: AttackResults
    findings: list[Finding]


@dataclass(frozen=True)
class Assessment:
    """The attacks on one label, and what each check that the data allowed made of them.

    ``fresh`` attackers trained on rows of their own and ``fitting`` ones on the rows that fitted
    the desensitizer; ``before`` is on the raw features. ``curve`` is the best quick attack with a
    quarter, a half and all of its rows. ``risk`` is the label's, of a false alarm, and
    ``undetected`` the largest leak from one row that these attacks leave possible.
    """

    evidence: AttackResults
    before: Sequence[Result]
    fresh: Sequence[Result]
    fitting: Sequence[Result]
    curve: Sequence[Result]
    by_check: dict[Check, CheckFindings]
    risk: float
    undetected: float

    @property
    def risk_of_one_attack(self) -> float:
        return self.risk * LEAKAGE.share / self.evidence.n_tests

    @property
    def leaked_before(self) -> bool | None:
        return self.beats_chance(self.before) if self.before else None

    @property
    def is_rising(self) -> bool:
        """Whether a real leak grew with the attacker's rows, by more than noise and trifles."""
        quarter, half, whole = (result.leakage for result in self.curve)
        # The last point was chosen as the best of many, so on noise it is the highest anyway.
        low = whole.interval(self.risk_of_one_attack)[0]
        floor = max(whole.chance, self.evidence.label_leakage or 0.0)
        return (
            low > max(floor, quarter.value)
            and whole.value - quarter.value > 0.03
            and whole.value - half.value > max(whole.error, 0.01)
        )

    def beats_chance(self, results: Sequence[Result]) -> bool:
        return _beats_chance(results, self.risk_of_one_attack)


def _beats_chance(results: Sequence[Result], risk: float) -> bool:
    return any(one.leakage.interval(risk)[0] > one.leakage.chance + 1e-9 for one in results)


@dataclass(frozen=True)
class Assessor:
    """What is the same for every label of an audit. ``risk`` is each label's, of a false alarm."""

    engine: Engine
    attackers: Sequence[Attacker]
    before: Views | None
    after: Views
    utility: Array | None
    risk: float
    confidence: float

    def assess(
        self, target: Target, fold: Fold, fitting_fold: Fold | None, context: ReleaseContext
    ) -> Assessment:
        """Run every attack and every check. Both folds have the same test rows."""
        chosen = [
            one for one in self.attackers if one.suits(target.label) or not context.source_column
        ]
        chosen = chosen or attackers("trees")
        quick = without_slow(chosen)
        evidence = self._gather(quick if context.source_column else chosen, target, fold, context)
        fresh = evidence.results
        # A second reading is spared the further attacks while it shows nothing.
        in_full = context.source_column is None or _beats_chance(fresh, self.risk)
        before: list[Result] = []
        if in_full and self.before is not None:
            before = self.engine.attack(quick, self.before, target, fold)
            slow = [one for one in chosen if one not in quick]
            if slow and not worst(before).is_clear_leak:
                before += self.engine.attack(slow, self.before, target, fold)
        fitting: list[Result] = []
        if in_full and fitting_fold is not None:
            fitting = self.engine.attack(quick, self.after, target, fitting_fold)
            n_tests = evidence.n_tests + len(self.after.trials(quick))
            evidence = replace(evidence, results=[*fresh, *fitting], n_tests=n_tests)

        bands = self._of_bands(target, fold, context) if target.label.continuous else None
        forms = {
            "label": evidence,
            "classes": bands if target.label.continuous else evidence,
            "bands": bands,
        }
        by_check = {
            check: CheckFindings(own, findings)
            for check in CHECKS
            if (own := forms[check.of]) is not None and (findings := check.run(own))
        }
        curve = self._learning_curve(
            worst([x for x in fresh if x.trial.attacker in quick] or fresh), target, fold
        )
        undetected = undetected_leak(evidence, 1 - self.confidence)
        return Assessment(evidence, before, fresh, fitting, curve, by_check, self.risk, undetected)

    def _gather(
        self, chosen: Sequence[Attacker], target: Target, fold: Fold, context: ReleaseContext
    ) -> AttackResults:
        results = self.engine.attack(chosen, self.after, target, fold)
        from_utility = attack_utility(self.engine, self.utility, target, fold)
        n_tests = len(self.after.trials(chosen))
        return AttackResults(
            self.engine,
            chosen,
            self.after,
            target,
            fold,
            results,
            n_tests,
            self.utility,
            from_utility,
            context,
        )

    def _of_bands(
        self, target: Target, fold: Fold, context: ReleaseContext
    ) -> AttackResults | None:
        """R squared is 0 where features show how extreme a quantity is, and not on which side."""
        bands = banded(target.label, _BAND_EDGES)
        if min(len(np.unique(bands.values[rows])) for rows in (fold.train, fold.test)) < 2:
            return None
        chosen = [one for one in self.attackers if one.suits(bands)] or attackers("trees")
        return self._gather(without_slow(chosen), Target(bands, target.groups), fold, context)

    def _learning_curve(self, best: Result, target: Target, fold: Fold) -> list[Result]:
        curve = []
        for share in (4, 2):
            few = fold.train[: max(4, target.label.n_classes, best.n_train // share)]
            curve += self.engine.run([best.trial], self.after, target, Fold(few, fold.test))
        return [*curve, best]
