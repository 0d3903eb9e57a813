"""Leakage to an attacker who knows that several rows belong together.

They belong together if they share a group or, without groups, a private class.
"""

from privsub.evaluation._bags import Pooled, attack_bags
from privsub.evaluation._checks.finding import Evidence, Finding, reads_nearly_all
from privsub.evaluation._views import STANDARDISED, Views

SIZES = (2, 4, 8, 16, 30)


def pooled(evidence: Evidence) -> list[Finding]:
    """Each attack on bags, for each number of rows that the data allows."""
    shared = evidence.target, evidence.fold, SIZES, evidence.engine.seed
    by_size = attack_bags(evidence.views, evidence.results, *shared)
    from_utility: dict[int, Pooled] = {}
    if by_size and evidence.utility is not None:
        views = Views({STANDARDISED: evidence.utility})
        from_utility = attack_bags(views, evidence.from_utility, *shared)
    findings = []
    for size, bags in by_size.items():
        baseline = drawn_baseline = None
        if (alone := from_utility.get(size)) is not None:
            # The best of several is high by luck, which allows for the baseline's own noise.
            baseline = max(max(one.value, one.chance) for one in alone.estimates.values())
            drawn_baseline = _without_luck(alone)
        estimates, drawn = bags.estimates, (_without_luck(bags), drawn_baseline)
        share = size / sum(by_size) / len(estimates)  # the largest bags show most
        for name, estimate in estimates.items():
            outright = evidence.has_owners and reads_nearly_all(estimate)
            findings.append(Finding(estimate, baseline, name, share, outright, size, drawn=drawn))
    return findings


def _without_luck(bags: Pooled) -> float:
    return max(0.0, bags.leakage(bags.fair_output()).value)
