"""The fourth step of an audit: judge the findings.

``decide`` is the one place that says whether a release is allowed. It asks two things of each
check, with the two ends of one confidence interval:

- Is there a leak? Yes, if the lower end is above what a blind guess or ``y`` alone gives. Many
  tests are made, so each gets only its share of the risk of a false alarm.
- Is a leak ruled out? Yes, if the upper end is low enough. A release must pass every test, so this
  needs no such sharing.

Scores are compared by their *excess*: the share of the way from chance to a perfect attack.
"""

from dataclasses import dataclass, replace

from privsub._measures import Measure, leakage_measure
from privsub.evaluation import _power
from privsub.evaluation._assessment import Assessment
from privsub.evaluation._attack import worst
from privsub.evaluation._checks.finding import Finding
from privsub.evaluation._checks.registry import EXPOSED_ROWS, LEAKAGE, POOLED_ROWS, Check
from privsub.evaluation._checks.single_rows import CERTAIN, class_records
from privsub.evaluation._power import GIVEN_AWAY, MATTERS
from privsub.report._certificate import Certificate
from privsub.report._records import ClassRecord, Outcome

# The excess that features may add to y in hand under any limit, which cannot take y itself back.
_BESIDE_Y = 0.1


@dataclass(frozen=True, eq=False)
class CheckResult:
    """The test that stands for a check, and what it shows."""

    check: Check
    finding: Finding
    measure: Measure
    low: float
    high: float
    outcome: Outcome
    decides: bool
    limited: bool
    words: dict[str, str]  # for the places in the check's wording

    @property
    def value(self) -> float:
        return max(0.0, self.finding.estimate.value)

    @property
    def sure_excess(self) -> float:
        """The excess of the interval's lower end."""
        return _excess(self.low, self.finding.estimate.chance)


@dataclass(frozen=True)
class Decision:
    """What is decided of one private label.

    Attributes
    ----------
    cause : CheckResult
        The result that best explains the decision.
    smallest_leak : float
        The least leakage from one row that would have stopped the release.
    proved : bool
        Whether a certificate shows that the limit is met, and no attack here belies it.
    underpowered : list of CheckResult
        The checks whose rows were too few to rule out a leak that matters.
    too_few : CheckResult or None
        The first of those, if nothing else stops the release.
    """

    found: Assessment
    results: dict[Check, CheckResult]
    classes: list[ClassRecord]
    outcome: Outcome
    allows_release: bool
    cause: CheckResult
    smallest_leak: float
    underpowered: list[CheckResult]
    too_few: CheckResult | None
    limit: float | None = None
    passed: bool | None = None
    proved: bool = False

    @property
    def name(self) -> str:
        return self.found.evidence.target.label.name

    @property
    def average(self) -> CheckResult:
        """The leakage from one row."""
        return self.results[LEAKAGE]


def decide(
    found: Assessment,
    confidence: float,
    limit: float | None,
    certificate: Certificate | None,
    *,
    is_own_fit: bool,
) -> Decision:
    """The outcome, whether the limit is met, and whether the release may go ahead.

    ``is_own_fit`` says that the audit drew the certificate's rows from this very table.
    """
    risk = 1 - confidence
    results = _results(found, risk)
    average = results[LEAKAGE]
    deciding = [one for one in results.values() if one.decides]
    leaks = [one for one in deciding if one.outcome == "leaks"]
    classes = class_records(found.evidence, confidence)
    underpowered = [one for one in deciding if _is_underpowered(one, found, risk, limit)]
    beats_chance = any(one.outcome == "label only" for one in deciding)

    outcome: Outcome = "label only" if beats_chance else "none found"
    if leaks or any(record["exposed"] for record in classes):
        outcome = "leaks"
    elif underpowered or (found.leaked_before is False and not beats_chance):
        outcome = "inconclusive"

    smallest = _power.smallest_leak(found.evidence, risk, found.risk_of_one_attack)
    if average not in underpowered:  # A leak that matters would at least have left it in doubt.
        matters = _power.leak_that_matters(found.evidence) * (1 - average.finding.estimate.chance)
        smallest = min(smallest, average.finding.floor + matters)
    decision = Decision(
        found,
        results,
        classes,
        outcome,
        allows_release=outcome != "leaks" and not underpowered,
        cause=average if average.outcome == "leaks" else _gravest(leaks or [average]),
        smallest_leak=smallest,
        underpowered=underpowered,
        too_few=underpowered[0] if underpowered and outcome != "leaks" else None,
    )
    if limit is None:
        return decision
    bound = None if certificate is None else certificate.bounds.get(decision.name)
    proved = bound is not None and bound <= limit and _agrees(average, limit, is_own_fit)
    return _under_limit(decision, limit, proved, risk)


def _agrees(average: CheckResult, limit: float, is_own_fit: bool) -> bool:
    """A certificate from other data stands only if these rows agree, and could have differed."""
    chance = average.finding.estimate.chance
    is_precise = _excess(average.high, chance) <= _excess(limit, chance) + MATTERS
    return (average.value <= limit and is_precise) or (is_own_fit and average.low <= limit)


def _under_limit(decision: Decision, limit: float, proved: bool, risk: float) -> Decision:
    """With a limit a leak is allowed, if the average row is under it and no check is past it."""
    found, average = decision.found, decision.average
    most = _excess(limit, average.finding.estimate.chance)
    judged = [one for one in decision.results.values() if one.decides]
    if (pooled := decision.results.get(POOLED_ROWS)) and pooled.outcome == "none found":
        # A curve that rises past the limit must not pass for want of bags to make it certain.
        judged.append(_result(POOLED_ROWS, found, found.findings[POOLED_ROWS], found.risk, risk))
    breaches = [one for one in judged if _breaks(one, most, proved)]
    class_breaks = any(
        x["exposed"] and x["low"] - x["false_alarms"] > most for x in decision.classes
    )
    is_met = (proved or average.high <= limit) and not breaches and not class_breaks
    # One row is held against the limit itself, which may be above a leak that matters.
    too_few = next((one for one in decision.underpowered if is_met and one is not average), None)
    passed = is_met and too_few is None
    return replace(
        decision,
        allows_release=passed,
        cause=_gravest(breaches) if breaches and average not in breaches else decision.cause,
        too_few=too_few,
        limit=limit,
        passed=passed,
        proved=proved,
    )


def _results(found: Assessment, risk: float) -> dict[Check, CheckResult]:
    results = {
        check: _result(check, found, findings, found.risk * check.share, risk)
        for check, findings in found.findings.items()
    }
    results[LEAKAGE] = replace(results[LEAKAGE], high=_at_most(found, risk))
    leaks = any(one.decides and one.outcome == "leaks" for one in results.values())
    if leaks and POOLED_ROWS in results:
        # Once a leak is certain there is no false alarm left to guard against, and the few large
        # bags, which show most, need no allowance for the number of tests.
        each = [replace(finding, share=1) for finding in found.findings[POOLED_ROWS]]
        results[POOLED_ROWS] = _result(POOLED_ROWS, found, each, found.risk / 5, risk)
    return results


def _result(
    check: Check, found: Assessment, findings: list[Finding], alarm_risk: float, miss_risk: float
) -> CheckResult:
    """The most telling of a check's tests, with the risks of a false alarm and of a miss."""

    def is_sure(one: Finding) -> bool:
        return _excess(one.interval(alarm_risk)[0], one.estimate.chance) >= GIVEN_AWAY

    def is_leak(one: Finding) -> bool:
        return one.lead(alarm_risk) > 0 or (one.near_certain and is_sure(one))

    def merit(one: Finding) -> tuple[bool, bool, float, int]:
        if check is not EXPOSED_ROWS:
            return is_leak(one), False, one.estimate.excess, one.size or 1
        # A few guesses are often all right by luck, so here the lower limit ranks the tests.
        # But many rows that leak a little must not hide some that are given away.
        certain = is_leak(one) and one.estimate.value >= CERTAIN and is_sure(one)
        return is_leak(one), certain, one.lead(alarm_risk), one.size or 1

    evidence, finding = found.evidence_for(check), max(findings, key=merit)
    low = max(0.0, finding.interval(alarm_risk)[0])
    high = max(0.0, finding.estimate.interval(miss_risk)[1])
    outcome: Outcome = "none found"
    if is_leak(finding):
        outcome = "leaks"
    elif low > finding.estimate.chance + 1e-9 and check.baseline != "y in hand":
        outcome = "label only"
    label = evidence.target.label
    words = {
        "label": label.name,
        "utility": evidence.context.utility_name,
        "rows": f"{finding.size or 1:,}",
        "owner": "person" if evidence.knows_owners else "class",
    }
    measure = check.measure or leakage_measure(label)
    decides, limited = check.decides(evidence), check.limited(evidence)
    return CheckResult(check, finding, measure, low, high, outcome, decides, limited, words)


def _breaks(result: CheckResult, most: float, proved: bool) -> bool:
    """Whether a check is past a limit whose excess is ``most``.

    A proved release is made to spend its whole limit, so its easier rows always lie above it.
    """
    finding, estimate = result.finding, result.finding.estimate
    if not result.limited or result.outcome == "none found":
        return False
    if result.check is LEAKAGE:
        return not proved and estimate.excess > most
    if result.check is EXPOSED_ROWS:
        # The surest rows of any leak lie above its average, so they count only once given away.
        certain = estimate.value >= CERTAIN and estimate.excess > most
        clear = estimate.excess >= GIVEN_AWAY and result.sure_excess > most
        return result.outcome == "leaks" and (certain or (clear and not proved))
    if result.check.baseline == "y in hand" and not finding.near_certain:
        alone = _excess(finding.floor, estimate.chance)
        most = max(most, alone + (GIVEN_AWAY * (1 - alone) if proved else _BESIDE_Y))
    return estimate.excess > most


def _at_most(found: Assessment, risk: float) -> float:
    """The upper confidence limit of every attack on single rows."""
    results = found.evidence.results
    highest = max(0.0, *(one.leakage.interval(risk)[1] for one in results))
    # An attack that was unlucky on few rows rules out no more than one at chance would.
    best = worst(results).leakage
    unlucky = max(0.0, best.chance - best.value)
    return min(1.0, max(highest, best.interval(risk)[1] + unlucky))


def _is_underpowered(
    result: CheckResult, found: Assessment, risk: float, limit: float | None
) -> bool:
    check = result.check
    if check is LEAKAGE:
        return found.undetected > _power.leak_that_matters(found.evidence)
    # The surest guesses are few by design, and the average row bounds how many more there are.
    applies = result.limited or (limit is None and check is not POOLED_ROWS)
    return (
        applies
        and check is not EXPOSED_ROWS
        and _power.could_hide_a_leak(found.evidence_for(check), found.findings[check], risk, limit)
    )


def _gravest(results: list[CheckResult]) -> CheckResult:
    return max(results, key=lambda one: one.sure_excess)


def _excess(score: float, chance: float) -> float:
    return (score - chance) / (1 - chance) if chance < 1 else 0.0
