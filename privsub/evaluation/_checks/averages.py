"""The checks that average over all test rows: leakage, ROC AUC, and leakage beside ``y``."""

import numpy as np

from privsub._input.types import Array
from privsub._measures.measures import ROC_AUC
from privsub.attacks._registry import without_slow
from privsub.evaluation._checks.finding import UTILITY_ALONE, Evidence, Finding, reads_nearly_all
from privsub.evaluation._engine import worst
from privsub.evaluation._views import STANDARDISED, Trial, Views

_MOST_PRODUCT_COLUMNS = 3000
_MOST_PRODUCT_VALUES = 4e7


def leakage(evidence: Evidence) -> list[Finding]:
    """Each attack's balanced accuracy, or R squared."""
    baseline, share = evidence.label_leakage, 1 / evidence.n_looks
    return [
        Finding(one.leakage, baseline, one.attack, share, reads_nearly_all(one.leakage))
        for one in evidence.results
    ]


def ranking(evidence: Evidence) -> list[Finding]:
    """How well each attack's scores order the rows, which can be good while its guesses are not."""
    label, groups = evidence.truth.label, evidence.truth.groups
    areas = [ROC_AUC.estimate(label, one.output, groups).value for one in evidence.from_utility]
    baseline = max([0.5, *areas]) if areas else None
    return [
        Finding(
            ROC_AUC.estimate(label, one.output, groups), baseline, one.attack, 1 / evidence.n_looks
        )
        for one in evidence.results
    ]


def knowing_utility(evidence: Evidence) -> list[Finding]:
    """Attackers who also know ``y``. Features can say nothing alone, and everything beside it."""
    if evidence.utility is None:
        return []
    best = worst(evidence.results)
    views = Views(
        {
            "beside": _beside(evidence.views.dense(best.trial.view), evidence.utility),
            "within": _within(evidence.views.dense(STANDARDISED), evidence.utility),
        }
    )
    by_name = {one.name: one for one in reversed(without_slow(evidence.attackers))}
    # The kernel attack stands in for a slow one.
    names = {best.attack if best.attack in by_name else "kernel"}
    if not best.is_clear_leak or best.leakage.interval(1e-4)[0] < (evidence.label_leakage or 0):
        names |= {"linear", "trees", "kernel"}
    chosen = [one for name, one in by_name.items() if name in names]
    trials = [Trial(one, "within" if one.name == "linear" else "beside") for one in chosen]
    # An attacker is free to ignore y, so the best without it counts too.
    results = [best, *evidence.engine.run(trials, views, evidence.target, evidence.fold)]
    shares = [1 / evidence.n_looks] + [1 / len(trials) for _ in trials]
    findings = [
        Finding(result.leakage, evidence.label_leakage, result.attack, share / 2)
        for result, share in zip(results, shares, strict=True)
    ]
    if evidence.scene.utility_is_released:
        alone = worst(evidence.from_utility).leakage
        if reads_nearly_all(alone):
            findings.append(Finding(alone, alone.value, UTILITY_ALONE, 1, outright=True))
    return findings


def _beside(view: Array, utility: Array) -> Array:
    """Both together, with as much weight in a distance for ``y`` as for half of the features."""
    view = view[: len(utility)]
    ratio = view.var(axis=0).sum() / (utility.var(axis=0).sum() or 1)
    return np.hstack([view, utility * np.sqrt(ratio / 2 or 1)])


def _within(view: Array, utility: Array) -> Array:
    """With products too, so that a linear attack has its own weights in each utility class."""
    view = view[: len(utility)]
    width = view.shape[1] * utility.shape[1]
    if width > min(_MOST_PRODUCT_COLUMNS, _MOST_PRODUCT_VALUES / len(view)):
        return _beside(view, utility)
    products = (view[:, :, None] * utility[:, None, :]).reshape(len(view), -1)
    return np.hstack([view, utility, products])
