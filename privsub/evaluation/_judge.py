"""The fourth step of an audit: judge the findings.

``decide`` is the one place that says whether a release is allowed.
"""

from dataclasses import dataclass, replace

from privsub._measures import Measure, leakage_measure
from privsub.evaluation import _assessment
from privsub.evaluation._assessment import GIVEN_AWAY, Assessment, CheckFindings
from privsub.evaluation._attack import worst
from privsub.evaluation._checks.finding import Finding
from privsub.evaluation._checks.registry import EXPOSED_ROWS, LEAKAGE, POOLED_ROWS, Check
from privsub.evaluation._checks.single_rows import CERTAIN, class_records
from privsub.report._certificate import Certificate
from privsub.report._records import ClassRecord, Outcome

# What features may add to y in hand under any limit, since a limit cannot take y itself back. It is
# a share of the way from chance to a perfect attack.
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
        """How far the score is known to lie from chance towards perfect."""
        return _excess(self.low, self.finding.estimate.chance)


@dataclass(frozen=True)
class Decision:
    """On one label. ``cause`` is the reading that best explains it.

    ``at_most`` is the one-sided confidence limit of the leakage. The limit on it is ``proved``
    if a certificate shows it, and no attack here belies that. A leak of ``smallest_leak`` would
    have stopped the release. ``too_few`` is a check whose want of rows alone stops it.
    """

    found: Assessment
    readings: dict[Check, CheckResult]
    classes: list[ClassRecord]
    outcome: Outcome
    at_most: float
    smallest_leak: float
    limit: float | None
    passed: bool | None
    proved: bool
    allows_release: bool
    cause: CheckResult
    too_few: CheckResult | None

    @property
    def name(self) -> str:
        return self.found.evidence.target.label.name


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
    readings = _read_all(found)
    deciding = [reading for reading in readings.values() if reading.decides]
    leaks = [reading for reading in deciding if reading.outcome == "leaks"]
    classes = class_records(found.evidence, confidence)
    exposed = [record for record in classes if record["exposed"]]

    average = readings[LEAKAGE]
    chance = average.finding.estimate.chance
    at_most = _at_most(found, confidence)
    weak = _underpowered(found, deciding, 1 - confidence, limit)
    beats_chance = any(reading.outcome == "label only" for reading in deciding)
    blind = found.leaked_before is False and not beats_chance

    outcome: Outcome = "label only" if beats_chance else "none found"
    if leaks or exposed:
        outcome = "leaks"
    elif blind or weak:
        outcome = "inconclusive"
    allowed = outcome != "leaks" and not weak
    too_few = weak[0] if weak and outcome != "leaks" else None
    causes = [average] if average.outcome == "leaks" else leaks

    passed, proved = None, False
    if limit is not None:
        most = _excess(limit, chance)
        bounds = {} if certificate is None else certificate.bounds
        # A certificate from other data stands only if these rows agree, and could have differed.
        agrees = average.value <= limit and _excess(at_most, chance) <= most + _assessment.MATTERS
        agrees = agrees or (is_own_fit and average.low <= limit)
        proved = agrees and bounds.get(found.evidence.target.label.name, 2) <= limit
        breaches = [reading for reading in deciding if _breaks(reading, most, proved)]
        if POOLED_ROWS in readings and readings[POOLED_ROWS].outcome == "none found":
            # A curve that rises past the limit must not pass for want of bags to make it certain.
            likely = _read(POOLED_ROWS, found.by_check[POOLED_ROWS], found.risk)
            breaches += [likely] if _breaks(likely, most, proved) else []
        class_breaks = any(x["low"] - x["false_alarms"] > most for x in exposed)
        is_met = (proved or at_most <= limit) and not breaches and not class_breaks
        # One row is held against the limit itself, which may be above a leak that matters.
        too_few = next((one for one in weak if is_met and one is not average), None)
        allowed = passed = is_met and too_few is None
        if breaches and average not in breaches:
            causes = breaches
    cause = max(causes, key=lambda reading: reading.sure_excess, default=average)
    smallest = _assessment.smallest_leak(found.evidence, 1 - confidence, found.risk_of_one_attack)
    if average not in weak:  # A leak that matters would at least have left the audit in doubt.
        matters = _assessment.leak_that_matters(found.evidence) * (1 - chance)
        smallest = min(smallest, average.finding.floor + matters)
    return Decision(
        found,
        readings,
        classes,
        outcome,
        at_most,
        smallest,
        limit,
        passed,
        proved,
        allowed,
        cause,
        too_few,
    )


def _read_all(found: Assessment) -> dict[Check, CheckResult]:
    readings = {
        check: _read(check, tested, found.risk * check.share)
        for check, tested in found.by_check.items()
    }
    leaks = any(reading.decides and reading.outcome == "leaks" for reading in readings.values())
    if leaks and (pooled := found.by_check.get(POOLED_ROWS)):
        # Once a leak is certain there is no false alarm left to guard against, and the few large
        # bags, which show most, need no allowance for the number of tests.
        each = [replace(finding, share=1) for finding in pooled.findings]
        readings[POOLED_ROWS] = _read(
            POOLED_ROWS, CheckFindings(pooled.evidence, each), found.risk / 5
        )
    return readings


def _read(check: Check, tested: CheckFindings, risk: float) -> CheckResult:
    def is_sure(one: Finding) -> bool:
        return _excess(one.interval(risk)[0], one.estimate.chance) >= GIVEN_AWAY

    def is_leak(one: Finding) -> bool:
        return one.lead(risk) > 0 or (one.near_certain and is_sure(one))

    def merit(one: Finding) -> tuple[bool, bool, float, int]:
        if check is not EXPOSED_ROWS:
            return is_leak(one), False, one.estimate.excess, one.size or 1
        # A few guesses are often all right by luck, so here the lower limit ranks the tests.
        # But many rows that leak a little must not hide some that are given away.
        certain = is_leak(one) and one.estimate.value >= CERTAIN and is_sure(one)
        return is_leak(one), certain, one.lead(risk), one.size or 1

    evidence = tested.evidence
    finding = max(tested.findings, key=merit)
    low, high = (max(0.0, end) for end in finding.interval(risk))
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


def _breaks(reading: CheckResult, most: float, proved: bool) -> bool:
    """Whether a check is past a limit that lies ``most`` of the way to a perfect attack.

    A proved release is made to spend its whole limit, so its easier rows always lie above it.
    """
    finding, estimate = reading.finding, reading.finding.estimate
    if not reading.limited or reading.outcome == "none found":
        return False
    if reading.check is LEAKAGE:
        return not proved and estimate.excess > most
    if reading.check is EXPOSED_ROWS:
        # The surest rows of any leak lie above its average, so they count only once given away.
        certain = estimate.value >= CERTAIN and estimate.excess > most
        clear = estimate.excess >= GIVEN_AWAY and reading.sure_excess > most
        return reading.outcome == "leaks" and (certain or (clear and not proved))
    if reading.check.baseline == "y in hand" and not finding.near_certain:
        alone = _excess(finding.floor, estimate.chance)
        most = max(most, alone + (GIVEN_AWAY * (1 - alone) if proved else _BESIDE_Y))
    return estimate.excess > most


def _at_most(found: Assessment, confidence: float) -> float:
    results = found.evidence.results
    # All attacks lie below a limit only if each does, so this needs no allowance for their number.
    highest = max(0.0, *(one.leakage.interval(1 - confidence)[1] for one in results))
    # An attack that was unlucky on few rows rules out no more than one at chance would.
    best = worst(results).leakage
    unlucky = max(0.0, best.chance - best.value)
    return min(1.0, max(highest, best.interval(1 - confidence)[1] + unlucky))


def _underpowered(
    found: Assessment, deciding: list[CheckResult], risk: float, limit: float | None
) -> list[CheckResult]:
    """The checks that had too few rows to rule out a leak that matters."""

    def is_weak(reading: CheckResult) -> bool:
        tested = found.by_check[reading.check]
        if reading.check is LEAKAGE:
            return found.undetected > _assessment.leak_that_matters(found.evidence)
        # The surest guesses are few by design, and the average row bounds how many more there are.
        applies = reading.limited or (limit is None and reading.check is not POOLED_ROWS)
        return (
            applies
            and reading.check is not EXPOSED_ROWS
            and _assessment.could_hide_a_leak(tested.evidence, tested.findings, risk, limit)
        )

    return list(filter(is_weak, deciding))


def _excess(score: float, chance: float) -> float:
    return (score - chance) / (1 - chance) if chance < 1 else 0.0
