"""From the assessment of a label to its records in a report."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from privsub._input.types import Index
from privsub._measures.measures import leakage_measure, privacy_of
from privsub.evaluation._assessment import Assessment
from privsub.evaluation._checks.registry import EXPOSED_ROWS, POOLED_ROWS
from privsub.evaluation._engine import Result, worst
from privsub.evaluation._outcome import Decision
from privsub.evaluation._proxies import find_proxies, proxy_table
from privsub.evaluation._release import Release
from privsub.evaluation._verdict import summary
from privsub.report._records import (
    FITTING,
    FRESH,
    AttackRecord,
    CurveRecord,
    LabelRecord,
    MeasureRecord,
    PoolingRecord,
    ProxyRecord,
    Stage,
    Tables,
    TrainedOn,
    UtilityRecord,
)


def all_tables(
    decisions: Sequence[Decision], utility: list[UtilityRecord], proxies: list[ProxyRecord]
) -> Tables:
    """Every table of a report."""
    assessments = [decision.found for decision in decisions]
    return Tables(
        attacks=[record for found in assessments for record in attack_records(found)],
        utility=utility,
        labels=[label_record(decision) for decision in decisions],
        classes=[record for decision in decisions for record in decision.classes],
        learning=[record for found in assessments for record in learning_records(found)],
        pooling=[record for found in assessments for record in pooling_records(found)],
        measures=[record for decision in decisions for record in measure_records(decision)],
        proxies=proxies,
    )


def exposed_rows(decision: Decision) -> Index:
    """The rows of the surest guesses that were right, the surest first."""
    if (reading := decision.readings.get(EXPOSED_ROWS)) is None:
        return np.arange(0)
    evidence = decision.found.evidence
    return evidence.scene.positions[evidence.fold.test[reading.finding.rows]]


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


def measure_records(decision: Decision) -> list[MeasureRecord]:
    """One record for each check that the data allowed."""
    return [
        {
            "label": decision.name,
            "check": check.name,
            "measure": reading.measure.name,
            "value": reading.value,
            "low": reading.low,
            "high": reading.high,
            "chance": reading.finding.estimate.chance,
            "label_leakage": reading.finding.baseline,
            "attack": reading.finding.attack,
            "rows": reading.finding.size,
            "outcome": reading.outcome,
            "decides": reading.decides,
            "title": check.title.format(**reading.words),
        }
        for check, reading in decision.readings.items()
    ]


def label_record(decision: Decision) -> LabelRecord:
    """The worst attack on the label, and the outcome of all checks together."""
    found = decision.found
    best = worst(found.evidence.results)
    attack = _attack_record(found, best, "after", FITTING if best in found.fitting else FRESH)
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
        "leaked_before": found.leaked_before,
        "rising": found.is_rising,
        "measure": attack["measure"],
        "at_most": decision.at_most,
        "outcome": decision.outcome,
        "passed": decision.passed,
        "allows_release": decision.allows_release,
        "summary": summary(decision),
    }


def proxy_records(found: Assessment, release: Release) -> list[ProxyRecord]:
    """The released columns that leak or, if they have no names of the user's, the raw ones."""
    evidence = found.evidence
    label, groups = evidence.target.label, evidence.target.groups
    if evidence.scene.rereads is not None and not found.beats_chance(found.fresh):
        return []
    table = proxy_table(release.features, None if release.raw is None else release.raw.features)
    return [
        {"label": label.name, "released": table is release.features, **proxy}
        for proxy in find_proxies(table, label, groups, evidence.fold, evidence.engine.seed)
    ]


def learning_records(found: Assessment) -> list[CurveRecord]:
    """Leakage by the number of rows that the attacker trains on."""
    name = found.evidence.target.label.name
    return [
        {"label": name, "rows": one.n_train, "leakage": max(0.0, one.leakage.value)}
        for one in found.curve
    ]


def pooling_records(found: Assessment) -> list[PoolingRecord]:
    """Leakage by the number of rows pooled, as far as every class still fills a bag."""
    single = worst(found.evidence.results).leakage
    by_size = {1: (single.value, found.evidence.label_leakage)}
    pooled = found.looks[POOLED_ROWS].findings if POOLED_ROWS in found.looks else []
    for finding in pooled:
        if finding.size and finding.drawn and finding.estimate.chance == single.chance:
            by_size[finding.size] = finding.drawn
    name = found.evidence.target.label.name
    return [
        {"label": name, "rows": size, "leakage": max(0.0, value), "label_leakage": baseline}
        for size, (value, baseline) in sorted(by_size.items())
    ]
