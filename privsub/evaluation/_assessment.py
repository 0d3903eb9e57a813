"""Running every attack and every check on one private label.

The attacks come first, on the release and on the raw features. The checks then start from their
guesses. Nothing is decided here: ``_judge`` does that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._input.label import banded
from privsub._input.types import Array
from privsub.attacks._registry import Attacker, attackers, without_slow
from privsub.evaluation._attack import Engine, Result, Target, worst
from privsub.evaluation._checks.finding import (
    AttackResults,
    Finding,
    ReleaseContext,
    attack_utility,
)
from privsub.evaluation._checks.registry import CHECKS, LEAKAGE, Check
from privsub.evaluation._power import undetected_leak
from privsub.evaluation._release import Views
from privsub.evaluation._split import Fold

# The tails get narrow bands of their own, since it is often only they that show.
_BAND_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)
# A rise in leakage that is too small to warn of.
_TRIFLE = 0.01


@dataclass(frozen=True)
class Assessment:
    """The attacks on one label, and what each check that the data allowed made of them.

    Attributes
    ----------
    evidence, bands : AttackResults
        The attacks on the label and, if it is a quantity, on which band it lies in.
    before : list of Result
        The attacks on the raw features.
    fresh, fitting : list of Result
        The attackers who trained on rows of their own, and on those that fitted the desensitizer.
    curve : list of Result
        The best quick attack with a quarter, a half and all of its rows.
    risk : float
        This label's share of the risk of a false alarm.
    undetected : float
        The excess of the largest leak from one row that these attacks leave possible.
    """

    evidence: AttackResults
    bands: AttackResults | None
    before: Sequence[Result]
    fresh: Sequence[Result]
    fitting: Sequence[Result]
    curve: Sequence[Result]
    findings: dict[Check, list[Finding]]
    risk: float
    undetected: float

    def evidence_for(self, check: Check) -> AttackResults:
        """What a check that was made went on."""
        return _attacked_by(check, self.evidence, self.bands) or self.evidence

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
            and whole.value - quarter.value > 3 * _TRIFLE
            and whole.value - half.value > max(whole.error, _TRIFLE)
        )

    def beats_chance(self, results: Sequence[Result]) -> bool:
        return _beats_chance(results, self.risk_of_one_attack)


def _attacked_by(
    check: Check, evidence: AttackResults, bands: AttackResults | None
) -> AttackResults | None:
    is_quantity = evidence.target.label.continuous
    return bands if check.of == "bands" or (check.of == "classes" and is_quantity) else evidence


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
        findings = {
            check: made
            for check in CHECKS
            if (own := _attacked_by(check, evidence, bands)) and (made := check.run(own))
        }
        curve = self._learning_curve(
            worst([x for x in fresh if x.trial.attacker in quick] or fresh), target, fold
        )
        undetected = undetected_leak(evidence, 1 - self.confidence)
        return Assessment(
            evidence, bands, before, fresh, fitting, curve, findings, self.risk, undetected
        )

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
