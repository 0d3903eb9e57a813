"""Everything that an audit finds out about one private label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._input.label import banded
from privsub._input.types import Array
from privsub.attacks._registry import Attacker, attackers
from privsub.evaluation._checks import averages, exposure, linkage, pooling
from privsub.evaluation._checks.finding import Evidence, Finding, attack_utility
from privsub.evaluation._engine import Engine, Result, Target, worst
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import Views
from privsub.report._records import Check

# The tails get narrow bands of their own, since it is often only they that show.
_BAND_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)

# Each check, and its share of the risk of a false alarm. The shares that one label meets add up
# to at most 1, leaving out the linkage of groups, which decides no outcome.
_Plan = dict[Check, tuple[Callable[[Evidence], list[Finding]], float]]
_OF_THE_LABEL: _Plan = {
    "leakage": (averages.leakage, 0.3),
    "knowing y": (averages.knowing_utility, 0.1),
    "pooled rows": (pooling.pooled, 0.1),
    "linkage of groups": (linkage.of_groups, 0.1),
}
_OF_CLASSES: _Plan = {
    "ROC AUC": (averages.ranking, 0.1),
    "most exposed rows": (exposure.most_exposed, 0.3),
}
_OF_AN_IDENTITY: _Plan = {"linkage": (linkage.of_classes, 0.1)}
_OF_BANDS: _Plan = {"bands": (averages.leakage, 0.1)}


@dataclass(frozen=True)
class Assessment:
    """The attacks on one label, and what each check made of them.

    ``fresh`` attackers trained on rows of their own and ``fitting`` ones on the rows that fitted
    the desensitizer; ``before`` is on the raw features. ``curve`` is the best fresh attack with a
    quarter, a half and all of its rows.
    """

    evidence: Evidence
    before: Sequence[Result]
    fresh: Sequence[Result]
    fitting: Sequence[Result]
    curve: Sequence[Result]
    findings: dict[Check, list[Finding]]
    risks: dict[Check, float]

    @property
    def risk_of_one_attack(self) -> float:
        return self.risks["leakage"] / self.evidence.n_looks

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

    def assess(self, target: Target, fold: Fold, fitting_fold: Fold | None) -> Assessment:
        """Run every attack and every check. Both folds have the same test rows."""
        before: list[Result] = []
        if self.before is not None:
            before = self.engine.attack(self.attackers, self.before, target, fold)
        evidence = self._gather(self.attackers, target, fold)
        fresh = evidence.results
        fitting: list[Result] = []
        if fitting_fold is not None:
            fitting = self.engine.attack(self.attackers, self.after, target, fitting_fold)
            evidence = replace(evidence, results=[*fresh, *fitting], n_looks=2 * evidence.n_looks)

        if target.label.continuous:
            plans = [
                (evidence, _OF_THE_LABEL),
                (self._of_bands(target, fold), _OF_BANDS | _OF_CLASSES),
            ]
        else:
            plans = [(evidence, _OF_THE_LABEL | _OF_CLASSES | _OF_AN_IDENTITY)]
        findings, risks = {}, {}
        for own, plan in plans:
            for name, (check, share) in plan.items():
                findings[name] = check(own) if own is not None else []
                risks[name] = share * self.risk
        curve = self._learning_curve(worst(fresh), target, fold)
        return Assessment(evidence, before, fresh, fitting, curve, findings, risks)

    def _gather(self, chosen: Sequence[Attacker], target: Target, fold: Fold) -> Evidence:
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
        )

    def _of_bands(self, target: Target, fold: Fold) -> Evidence | None:
        """R squared is 0 where features show how extreme a quantity is, and not on which side."""
        bands = banded(target.label, _BAND_EDGES)
        if min(len(np.unique(bands.values[rows])) for rows in (fold.train, fold.test)) < 2:
            return None
        chosen = [one for one in self.attackers if one.suits(bands)] or attackers("trees")
        return self._gather(chosen, Target(bands, target.groups), fold)

    def _learning_curve(self, best: Result, target: Target, fold: Fold) -> list[Result]:
        curve = []
        for share in (4, 2):
            few = fold.train[: max(4, target.label.n_classes, best.n_train // share)]
            curve += self.engine.run([best.trial], self.after, target, Fold(few, fold.test))
        return [*curve, best]
