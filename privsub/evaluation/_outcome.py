"""What the checks come to. ``decide`` is the one place that says whether a release may go ahead."""

from dataclasses import dataclass, replace

from privsub._measures.measures import Measure, leakage_measure
from privsub.evaluation._assessment import Assessment, Looks
from privsub.evaluation._checks.classes import class_records
from privsub.evaluation._checks.exposure import CERTAIN
from privsub.evaluation._checks.finding import Finding
from privsub.evaluation._checks.registry import EXPOSED_ROWS, LEAKAGE, POOLED_ROWS, Check
from privsub.evaluation._engine import worst
from privsub.report._certificate import Certificate
from privsub.report._records import ClassRecord, Outcome

# On fewer test rows, even a perfect attack could be luck.
_LEAST_TESTED = 15
# The rest are shares of the way from chance to a perfect attack.
# An audit says nothing firm while it cannot rule out this much.
_TOO_WIDE = 0.4
# Where the raw features show nothing either, it is enough that a gross leak would have shown.
_TOO_WIDE_FOR_ANYTHING = 0.75
# From here on, rows are given away, and not merely somewhat easier than the average.
_GIVEN_AWAY = 0.5
# What features may add to y in hand under any limit, since a limit cannot take y itself back.
_BESIDE_Y = 0.1


@dataclass(frozen=True, eq=False)
class Reading:
    """The look that stands for a check, and what it shows."""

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
    if a certificate shows it, and no attack here belies that.
    """

    found: Assessment
    readings: dict[Check, Reading]
    classes: list[ClassRecord]
    outcome: Outcome
    at_most: float
    limit: float | None
    passed: bool | None
    proved: bool
    allows_release: bool
    cause: Reading

    @property
    def name(self) -> str:
        return self.found.evidence.target.label.name


def decide(
    found: Assessment, confidence: float, limit: float | None, certificate: Certificate | None
) -> Decision:
    """The outcome, whether the limit is met, and whether the release may go ahead."""
    readings = _read_all(found)
    deciding = [reading for reading in readings.values() if reading.decides]
    leaks = [reading for reading in deciding if reading.outcome == "leaks"]
    classes = class_records(found.evidence, confidence)
    exposed = [record for record in classes if record["exposed"]]

    average = readings[LEAKAGE]
    chance = average.finding.estimate.chance
    at_most = _at_most(found, confidence)
    doubt = _doubt(found, at_most, confidence)
    beats_chance = any(reading.outcome == "label only" for reading in deciding)
    blind = found.leaked_before is False and not beats_chance

    outcome: Outcome = "label only" if beats_chance else "none found"
    if leaks or exposed:
        outcome = "leaks"
    elif blind or doubt > _TOO_WIDE:
        outcome = "inconclusive"
    allowed = outcome != "leaks" and doubt <= (_TOO_WIDE_FOR_ANYTHING if blind else _TOO_WIDE)
    causes = [average] if average.outcome == "leaks" else leaks

    passed, proved = None, False
    if limit is not None:
        most = _excess(limit, chance)
        bounds = {} if certificate is None else certificate.bounds
        proved = bounds.get(found.evidence.target.label.name, 2) <= limit and average.low <= limit
        breaches = [reading for reading in deciding if _breaks(reading, most, proved)]
        if POOLED_ROWS in readings and readings[POOLED_ROWS].outcome == "none found":
            # A curve that rises past the limit must not pass for want of bags to make it certain.
            likely = _read(POOLED_ROWS, found.looks[POOLED_ROWS], found.risk)
            breaches += [likely] if _breaks(likely, most, proved) else []
        class_breaks = any(x["low"] - x["false_alarms"] > most for x in exposed)
        allowed = passed = (proved or at_most <= limit) and not breaches and not class_breaks
        if breaches and average not in breaches:
            causes = breaches
    cause = max(causes, key=lambda reading: reading.sure_excess, default=average)
    return Decision(
        found, readings, classes, outcome, at_most, limit, passed, proved, allowed, cause
    )


def _read_all(found: Assessment) -> dict[Check, Reading]:
    readings = {
        check: _read(check, looks, found.risk * check.share) for check, looks in found.looks.items()
    }
    leaks = any(reading.decides and reading.outcome == "leaks" for reading in readings.values())
    if leaks and (pooled := found.looks.get(POOLED_ROWS)):
        # Once a leak is certain there is no false alarm left to guard against, and the few large
        # bags, which show most, need no allowance for the number of looks.
        each = [replace(finding, share=1) for finding in pooled.findings]
        readings[POOLED_ROWS] = _read(POOLED_ROWS, Looks(pooled.evidence, each), found.risk / 5)
    return readings


def _read(check: Check, looks: Looks, risk: float) -> Reading:
    def is_sure(one: Finding) -> bool:
        return _excess(one.interval(risk)[0], one.estimate.chance) >= _GIVEN_AWAY

    def is_leak(one: Finding) -> bool:
        return one.lead(risk) > 0 or (one.outright and is_sure(one))

    def merit(one: Finding) -> tuple[bool, bool, float, int]:
        if check is not EXPOSED_ROWS:
            return is_leak(one), False, one.estimate.excess, one.size or 1
        # A few guesses are often all right by luck, so here the lower limit ranks the looks.
        # But many rows that leak a little must not hide some that are given away.
        certain = is_leak(one) and one.estimate.value >= CERTAIN and is_sure(one)
        return is_leak(one), certain, one.lead(risk), one.size or 1

    evidence = looks.evidence
    finding = max(looks.findings, key=merit)
    low, high = (max(0.0, end) for end in finding.interval(risk))
    outcome: Outcome = "none found"
    if is_leak(finding):
        outcome = "leaks"
    elif low > finding.estimate.chance + 1e-9 and check.baseline != "y in hand":
        outcome = "label only"
    label = evidence.target.label
    words = {
        "label": label.name,
        "utility": evidence.scene.utility_name,
        "rows": f"{finding.size or 1:,}",
        "owner": "person" if evidence.has_owners else "class",
    }
    measure = check.measure or leakage_measure(label)
    decides, limited = check.decides(evidence), check.limited(evidence)
    return Reading(check, finding, measure, low, high, outcome, decides, limited, words)


def _breaks(reading: Reading, most: float, proved: bool) -> bool:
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
        clear = estimate.excess >= _GIVEN_AWAY and reading.sure_excess > most
        return reading.outcome == "leaks" and (certain or (clear and not proved))
    if reading.check.baseline == "y in hand" and not finding.outright:
        alone = _excess(finding.floor, estimate.chance)
        most = max(most, alone + (_GIVEN_AWAY * (1 - alone) if proved else _BESIDE_Y))
    return estimate.excess > most


def _at_most(found: Assessment, confidence: float) -> float:
    results = found.evidence.results
    # All attacks lie below a limit only if each does, so this needs no allowance for their number.
    highest = max(0.0, *(one.leakage.interval(1 - confidence)[1] for one in results))
    # An attack that was unlucky on few rows rules out no more than one at chance would.
    best = worst(results).leakage
    unlucky = max(0.0, best.chance - best.value)
    return min(1.0, max(highest, best.interval(1 - confidence)[1] + unlucky))


def _doubt(found: Assessment, at_most: float, confidence: float) -> float:
    """How much of a perfect attack, beyond what y gives, the test rows leave possible."""
    evidence = found.evidence
    if len(evidence.fold.test) < _LEAST_TESTED:
        return 1
    chance = worst(evidence.results).leakage.chance
    # On few rows y alone may score well by luck, which is no excuse.
    alone = [one.leakage for one in evidence.from_utility]
    floor = max([chance, *(x.value for x in alone if x.interval(1 - confidence)[0] > chance)])
    return (at_most - floor) / (1 - chance)


def _excess(score: float, chance: float) -> float:
    return (score - chance) / (1 - chance) if chance < 1 else 0.0
