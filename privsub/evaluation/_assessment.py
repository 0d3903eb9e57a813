"""Everything that an audit finds out about one private label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._input.label import banded
from privsub._input.types import Array
from privsub.attacks._registry import Attacker, attackers, without_slow
from privsub.evaluation._checks.finding import Evidence, Finding, Scene, attack_utility
from privsub.evaluation._checks.registry import CHECKS, LEAKAGE, Check
from privsub.evaluation._engine import Engine, Result, Target, worst
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import Views

# The tails get narrow bands of their own, since it is often only they that show.
_BAND_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Looks:
    """What one check found, and what it went on."""

    evidence: Evidence
    findings: list[Finding]


@dataclass(frozen=True)
class Assessment:
    """The attacks on one label, and what each check that the data allowed made of them.

    ``fresh`` attackers trained on rows of their own and ``fitting`` ones on the rows that fitted
    the desensitizer; ``before`` is on the raw features. ``curve`` is the best quick attack with a
    quarter, a half and all of its rows. ``risk`` is the label's, of a false alarm.
    """

    evidence: Evidence
    before: Sequence[Result]
    fresh: Sequence[Result]
    fitting: Sequence[Result]
    curve: Sequence[Result]
    looks: dict[Check, Looks]
    risk: float

    @property
    def risk_of_one_attack(self) -> float:
        return self.risk * LEAKAGE.share / self.evidence.n_looks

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
        risk = self.risk_of_one_attack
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

    def assess(
        self, target: Target, fold: Fold, fitting_fold: Fold | None, scene: Scene
    ) -> Assessment:
        """Run every attack and every check. Both folds have the same test rows."""
        chosen = [one for one in self.attackers if one.suits(target.label) or not scene.rereads]
        chosen = chosen or attackers("trees")
        quick = without_slow(chosen)
        evidence = self._gather(quick if scene.rereads else chosen, target, fold, scene)
        fresh = evidence.results
        # A second reading is spared the further attacks while it shows nothing.
        in_full = scene.rereads is None or worst(fresh).leakage.interval(self.risk)[0] > 0
        before: list[Result] = []
        if in_full and self.before is not None:
            before = self.engine.attack(quick, self.before, target, fold)
            slow = [one for one in chosen if one not in quick]
            if slow and not worst(before).is_clear_leak:
                before += self.engine.attack(slow, self.before, target, fold)
        fitting: list[Result] = []
        if in_full and fitting_fold is not None:
            fitting = self.engine.attack(quick, self.after, target, fitting_fold)
            n_looks = evidence.n_looks + len(self.after.trials(quick))
            evidence = replace(evidence, results=[*fresh, *fitting], n_looks=n_looks)

        bands = self._of_bands(target, fold, scene) if target.label.continuous else None
        forms = {
            "label": evidence,
            "classes": bands if target.label.continuous else evidence,
            "bands": bands,
        }
        looks = {
            check: Looks(own, findings)
            for check in CHECKS
            if (own := forms[check.of]) is not None and (findings := check.look(own))
        }
        curve = self._learning_curve(
            worst([x for x in fresh if x.trial.attacker in quick] or fresh), target, fold
        )
        return Assessment(evidence, before, fresh, fitting, curve, looks, self.risk)

    def _gather(
        self, chosen: Sequence[Attacker], target: Target, fold: Fold, scene: Scene
    ) -> Evidence:
        results = self.engine.attack(chosen, self.after, target, fold)
        from_utility = attack_utility(self.engine, self.utility, target, fold)
        n_looks = len(self.after.trials(chosen))
        return Evidence(
            self.engine,
            chosen,
            self.after,
            target,
            fold,
            results,
            n_looks,
            self.utility,
            from_utility,
            scene,
        )

    def _of_bands(self, target: Target, fold: Fold, scene: Scene) -> Evidence | None:
        """R squared is 0 where features show how extreme a quantity is, and not on which side."""
        bands = banded(target.label, _BAND_EDGES)
        if min(len(np.unique(bands.values[rows])) for rows in (fold.train, fold.test)) < 2:
            return None
        chosen = [one for one in self.attackers if one.suits(bands)] or attackers("trees")
        return self._gather(without_slow(chosen), Target(bands, target.groups), fold, scene)

    def _learning_curve(self, best: Result, target: Target, fold: Fold) -> list[Result]:
        curve = []
        for share in (4, 2):
            few = fold.train[: max(4, target.label.n_classes, best.n_train // share)]
            curve += self.engine.run([best.trial], self.after, target, Fold(few, fold.test))
        return [*curve, best]
