"""From the assessment of a label to its records in a report."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from privsub._input.types import Array, Index
from privsub._measures.estimate import wilson
from privsub._measures.measures import BALANCED_ACCURACY, leakage_measure, privacy_of
from privsub.evaluation._assessment import Assessment
from privsub.evaluation._checks.finding import Finding
from privsub.evaluation._engine import Result, worst
from privsub.report._records import (
    CHECKS,
    FITTING,
    FRESH,
    AttackRecord,
    Check,
    ClassRecord,
    CurveRecord,
    LabelRecord,
    MeasureRecord,
    Outcome,
    Stage,
    Tables,
    TrainedOn,
    UtilityRecord,
)

# An audit says nothing firm while it cannot rule out this much of the way to a perfect attack.
_TOO_WIDE = 0.4


def all_tables(
    assessments: Sequence[Assessment],
    utility: list[UtilityRecord],
    confidence: float,
    max_leakage: float | None,
) -> Tables:
    """Every table of a report."""
    tables = Tables(
        attacks=[], utility=utility, labels=[], classes=[], learning=[], pooling=[], measures=[]
    )
    for found in assessments:
        measures = measure_records(found)
        tables["attacks"] += attack_records(found)
        tables["measures"] += measures
        tables["labels"].append(label_record(found, measures, confidence, max_leakage))
        tables["classes"] += class_records(found, confidence)
        tables["learning"] += learning_records(found)
        tables["pooling"] += pooling_records(found)
    return tables


def exposed_rows(found: Assessment) -> Index:
    """The rows of the surest guesses that were right, the surest first."""
    if not found.findings["most exposed rows"]:
        return np.arange(0)
    return found.evidence.fold.test[telling_finding(found, "most exposed rows").rows]


def attack_records(found: Assessment) -> list[AttackRecord]:
    """One record for each attack and each kind of attacker, from its best view."""
    kinds: list[tuple[Stage, TrainedOn, Sequence[Result]]] = [
        ("before", FRESH, found.before),
        ("after", FRESH, found.fresh),
        ("after", FITTING, found.fitting),
    ]
    records = []
    for stage, trained_on, results in kinds:
        rivals = defaultdict(list)
        for result in results:
            rivals[result.attack].append(result)
        records += [_attack_record(found, worst(own), stage, trained_on) for own in rivals.values()]
    return records


def _attack_record(
    found: Assessment, result: Result, stage: Stage, trained_on: TrainedOn
) -> AttackRecord:
    label, leakage = found.evidence.target.label, result.leakage
    low, high = leakage.interval(found.risk_of_one_attack)
    # R squared is floored at 0, since guessing the mean always gets that.
    return {
        "label": label.name,
        "attack": result.attack,
        "stage": stage,
        "trained_on": trained_on,
        "view": result.trial.view,
        "leakage": max(0.0, leakage.value),
        "low": max(0.0, low),
        "high": max(0.0, high),
        "chance": leakage.chance,
        "privacy": privacy_of(leakage.value, leakage.chance),
        "measure": leakage_measure(label).name,
        "train_rows": result.n_train,
    }


def telling_finding(found: Assessment, check: Check) -> Finding:
    """The look that stands for a check: the highest that is a leak, or else the highest."""
    risk = found.risks[check]
    if check == "most exposed rows":  # A few guesses are often all right by luck.
        return max(found.findings[check], key=lambda one: one.lead(risk))
    return max(found.findings[check], key=lambda one: (one.lead(risk) > 0, one.estimate.excess))


def measure_records(found: Assessment) -> list[MeasureRecord]:
    """One record for each check that the data allowed."""
    records: list[MeasureRecord] = []
    for check in (check for check in CHECKS if found.findings.get(check)):
        finding, risk = telling_finding(found, check), found.risks[check]
        low, high = finding.interval(risk)
        outcome: Outcome = "none found"
        if finding.lead(risk) > 0:
            outcome = "leaks"
        # An attacker who knows y beats chance without any features, so that says nothing of them.
        elif low > finding.estimate.chance + 1e-9 and check != "knowing y":
            outcome = "label only"
        records.append(
            {
                "label": found.evidence.target.label.name,
                "check": check,
                "measure": finding.measure.name,
                "value": max(0.0, finding.estimate.value),
                "low": max(0.0, low),
                "high": max(0.0, high),
                "chance": finding.estimate.chance,
                "label_leakage": finding.baseline,
                "attack": finding.attack,
                "rows": finding.size,
                "outcome": outcome,
            }
        )
    return records


def label_record(
    found: Assessment, measures: list[MeasureRecord], confidence: float, max_leakage: float | None
) -> LabelRecord:
    """The worst attack on the label, and the outcome of all checks together."""
    best = worst(found.evidence.results)
    attack = _attack_record(found, best, "after", FITTING if best in found.fitting else FRESH)
    leaked_before = found.beats_chance(found.before) if found.before else None
    # All attacks lie below a limit only if each does, so this needs no allowance for their number.
    at_most = max(0.0, *(one.leakage.interval(1 - confidence)[1] for one in found.evidence.results))
    # An attack that was unlucky on few rows rules out no more than one at chance would.
    unlucky = max(0.0, best.leakage.chance - best.leakage.value)
    at_most = min(1.0, max(at_most, best.leakage.interval(1 - confidence)[1] + unlucky))
    floor = max(attack["chance"], found.evidence.label_leakage or 0.0)
    own = [record for record in measures if record["check"] != "linkage of groups"]
    outcomes = {record["outcome"] for record in own}
    outcome: Outcome = "label only" if "label only" in outcomes else "none found"
    blind = leaked_before is False and outcome == "none found"
    if "leaks" in outcomes:
        outcome = "leaks"
    elif blind or at_most - floor > _TOO_WIDE * (1 - attack["chance"]):
        outcome = "inconclusive"
    passed = None
    if max_leakage is not None:
        grouped = found.evidence.target.groups is not None
        passed = at_most <= max_leakage and not any(
            _breaks(x, attack, max_leakage, grouped) for x in own
        )
    return {
        "label": attack["label"],
        "attack": attack["attack"],
        "trained_on": attack["trained_on"],
        "view": attack["view"],
        "leakage": attack["leakage"],
        "low": attack["low"],
        "high": attack["high"],
        "chance": attack["chance"],
        "privacy": attack["privacy"],
        "before": max(0.0, worst(found.before).leakage.value) if found.before else None,
        "label_leakage": found.evidence.label_leakage,
        "leaks": found.beats_chance(found.evidence.results),
        "leaked_before": leaked_before,
        "rising": _is_rising(*found.curve),
        "measure": attack["measure"],
        "at_most": at_most,
        "outcome": outcome,
        "passed": passed,
        "summary": "",  # The report puts it in words.
    }


def _breaks(record: MeasureRecord, attack: AttackRecord, limit: float, grouped: bool) -> bool:
    """Whether a better-placed attacker is clearly past the limit, on the scale from chance to 1."""
    # Without groups, nothing suggests that an attacker could know which rows to pool.
    counts = record["check"] in ("knowing y", "bands") or (
        record["check"] == "pooled rows" and grouped
    )
    past = privacy_of(record["low"], record["chance"]) < privacy_of(limit, attack["chance"])
    return counts and record["outcome"] == "leaks" and past


def _is_rising(quarter: Result, half: Result, whole: Result) -> bool:
    """Whether the last doublings of the attacker's rows helped by more than noise and trifles."""
    last = whole.leakage
    error = max(last.error, 0.015)
    return (
        last.value - quarter.leakage.value > 2 * error
        and last.value - half.leakage.value > error / 2
        and last.value > last.chance + 2 * error
    )


def class_records(found: Assessment, confidence: float) -> list[ClassRecord]:
    """Recall by class, beside how often rows of other classes are taken for that class."""
    truth = found.evidence.truth
    label = truth.label
    if label.classes is None:
        return []
    best = worst(found.evidence.results)
    overall = BALANCED_ACCURACY.estimate(label, best.output).excess
    present = np.unique(label.values)
    z = stats.norm.isf((1 - confidence) / (2 * len(present)))
    weights = label.row_weights / np.bincount(label.values, label.row_weights)[label.values]
    guess = best.output.argmax(axis=1)
    from_utility = [one.output.argmax(axis=1) for one in found.evidence.from_utility]

    def rates(guesses: Array, code: int) -> tuple[float, float]:
        own, named = label.values == code, guesses == code
        recall, false_alarms = (
            np.average(named[side], weights=weights[side]) for side in (own, ~own)
        )
        return float(recall), float(false_alarms)

    records: list[ClassRecord] = []
    for code in present:
        own = label.values == code
        recall, false_alarms = rates(guess, code)
        units = np.arange(own.sum()) if truth.groups is None else truth.groups[own]
        low, high = wilson(recall, 1 / np.sum(np.bincount(units, weights[own]) ** 2), z)
        # A class that y picks out just as well is y's doing, and no more exposed than y is.
        by_y = max((np.subtract(*rates(guesses, code)) for guesses in from_utility), default=0.0)
        clear = low - false_alarms > max(0.3, by_y)
        records.append(
            {
                "label": label.name,
                "class": str(label.classes[code]),
                "test_rows": int(own.sum()),
                "recall": recall,
                "low": low,
                "high": high,
                "false_alarms": false_alarms,
                "exposed": bool(clear and recall - false_alarms > overall + 0.25),
            }
        )
    return records


def learning_records(found: Assessment) -> list[CurveRecord]:
    """Leakage by the number of rows that the attacker trains on."""
    name = found.evidence.target.label.name
    return [
        {"label": name, "rows": one.n_train, "leakage": max(0.0, one.leakage.value)}
        for one in found.curve
    ]


def pooling_records(found: Assessment) -> list[CurveRecord]:
    """Leakage by the number of rows pooled, as far as every class still fills a bag."""
    single = worst(found.fresh).leakage
    by_size = {1: max(0.0, single.value)}
    for finding in found.findings["pooled rows"]:
        if finding.size is not None and finding.estimate.chance == single.chance:
            by_size[finding.size] = max(by_size.get(finding.size, 0.0), finding.estimate.value)
    name = found.evidence.target.label.name
    return [{"label": name, "rows": size, "leakage": value} for size, value in by_size.items()]
