"""The last step of an audit: from the decision on each label to one report.

Nothing is measured or decided here. The records are plain dictionaries of figures, with no row and
no name of a private class, so that a report can be saved and handed on.
"""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from privsub._input.types import Index
from privsub._measures import leakage_measure, privacy_of
from privsub._persistence.versions import LIBRARY_VERSION
from privsub.evaluation import _advice, _wording
from privsub.evaluation._assessment import Assessment
from privsub.evaluation._attack import Result, worst
from privsub.evaluation._checks.registry import EXPOSED_ROWS, POOLED_ROWS
from privsub.evaluation._judge import CheckResult, Decision
from privsub.evaluation._power import GIVEN_AWAY
from privsub.evaluation._proxies import find_proxies, proxy_table
from privsub.evaluation._release import Release
from privsub.report._certificate import Certificate
from privsub.report._records import (
    FITTING,
    FRESH,
    GIVEN_FEATURES,
    OUTCOMES,
    AttackRecord,
    CurveRecord,
    LabelRecord,
    MeasureRecord,
    Note,
    PoolingRecord,
    ProxyRecord,
    Stage,
    Tables,
    TrainedOn,
    UtilityRecord,
)
from privsub.report._report import PrivacyReport, with_settings_spelt


def all_tables(
    decisions: Sequence[Decision], utility: list[UtilityRecord], proxies: list[ProxyRecord]
) -> Tables:
    """Every table of a report."""
    assessments = [decision.found for decision in decisions]
    return Tables(
        attacks=[record for found in assessments for record in attack_records(found)],
        utility=utility,
        labels=[label_record(decision) for decision in decisions],
        classes=[
            {**record, "class": f"no. {rank}"}
            for decision in decisions
            for rank, record in enumerate(decision.classes, 1)
        ],
        learning=[record for found in assessments for record in learning_records(found)],
        pooling=[record for found in assessments for record in pooling_records(found)],
        measures=[record for decision in decisions for record in measure_records(decision)],
        proxies=proxies,
        fidelity=[],
    )


def exposed_rows(decision: Decision) -> Index:
    """The rows of the surest guesses that were right, the surest first."""
    if (result := decision.results.get(EXPOSED_ROWS)) is None:
        return np.arange(0)
    evidence = decision.found.evidence
    return evidence.context.positions[evidence.fold.test[result.finding.rows]]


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
            "measure": result.measure.name,
            "value": result.value,
            "low": result.low,
            "high": result.high,
            "chance": result.finding.estimate.chance,
            "label_leakage": result.finding.baseline,
            "attack": result.finding.attack,
            "rows": result.finding.size,
            "outcome": result.outcome,
            "decides": result.decides,
            "too_few": _cannot_tell(decision, result),
            "title": check.title.format(**result.words),
        }
        for check, result in decision.results.items()
    ]


def _cannot_tell(decision: Decision, result: CheckResult) -> bool:
    """Whether a check found no leak, with a range so wide that this says little."""
    if result.outcome == "leaks" or result is decision.average:
        return result.outcome != "leaks" and result in decision.underpowered
    wide = GIVEN_AWAY * (1 - result.finding.estimate.chance)
    is_wide = result.high > min(result.low, result.finding.floor) + wide
    return is_wide or result in decision.underpowered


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
        "high": decision.average.high,
        "chance": attack["chance"],
        "privacy": attack["privacy"],
        "before": max(0.0, worst(found.before).leakage.value) if found.before else None,
        "label_leakage": found.evidence.label_leakage,
        "leaks": found.beats_chance(found.evidence.results),
        "leaked_before": found.leaked_before,
        "rising": found.is_rising,
        "measure": attack["measure"],
        "at_most": decision.average.high,
        "smallest_leak": decision.smallest_leak,
        "outcome": decision.outcome,
        "passed": decision.passed,
        "allows_release": decision.allows_release,
        "summary": f"{_wording.answer(decision)} {_wording.certainty(decision)}",
    }


def proxy_records(found: Assessment, release: Release) -> list[ProxyRecord]:
    """The released columns that leak or, if they have no names of the user's, the raw ones."""
    evidence = found.evidence
    label, groups = evidence.target.label, evidence.target.groups
    if evidence.context.source_column is not None and not found.beats_chance(found.fresh):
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
    for finding in found.findings.get(POOLED_ROWS, []):
        if finding.size and finding.drawn and finding.estimate.chance == single.chance:
            by_size[finding.size] = finding.drawn
    name = found.evidence.target.label.name
    return [
        {"label": name, "rows": size, "leakage": max(0.0, value), "label_leakage": baseline}
        for size, (value, baseline) in sorted(by_size.items())
    ]


# --------------------------------------------------------------------------------------------------
# From the decisions on each label to one report.


def conclude(
    decisions: Sequence[Decision],
    tables: Tables,
    notes: Sequence[Note],
    *,
    steps: str | None,
    kind: _advice.ReleaseKind,
    audited: str,
    n_fit: int,
    fitted_on_rows: bool | None,
    confidence: float,
    certificate: Certificate | None,
) -> PrivacyReport:
    """``steps`` names the estimator whose output was attacked, if there is one."""
    gravest = _wording.gravest(decisions)
    advice = _advice.next_steps(gravest, kind)
    fold = decisions[0].found.evidence.fold
    report = PrivacyReport(
        outcome=min((one.outcome for one in decisions), key=OUTCOMES.index),
        passed=None if gravest.limit is None else all(one.passed for one in decisions),
        verdict=_wording.verdict(decisions, tables["proxies"]),
        certainty=_wording.certainty(gravest),
        advice=" ".join(map(_in_python, advice)),
        warnings=[_in_python(note) for note in dict.fromkeys(notes)],
        label=_headline(decisions).name,
        released=f"the output of {steps}" if steps else GIVEN_FEATURES,
        audited=audited,
        source={"files": [], "left_out": {}, "output": None, "fitted_on_rows": fitted_on_rows},
        rows={"fit": n_fit, "train": len(fold.train), "test": len(fold.test)},
        confidence=float(confidence),
        max_leakage=gravest.limit,
        certificate=None
        if certificate is None
        else asdict(certificate) | {"parity_gap": certificate.parity_gap},
        beyond_certificate=None
        if certificate is None
        else _wording.beyond_certificate(decisions, certificate),
        tables=tables,
        date=datetime.date.today().isoformat(),
        privsub_version=LIBRARY_VERSION,
    )
    report._exposed = {one.name: exposed_rows(one).tolist() for one in decisions}
    report._class_names = [record["class"] for one in decisions for record in one.classes]
    report._remedies = [note.remedy for note in (*advice, *notes) if note.remedy]
    return report


def _headline(decisions: Sequence[Decision]) -> Decision:
    """The label of the highest leakage. A column's second reading, only if the first is clean."""
    leaking = {one.name for one in decisions if one.average.outcome == "leaks"}

    def stands_for_its_column(decision: Decision) -> bool:
        first = decision.found.evidence.context.source_column
        return first is None or (decision.name in leaking and first not in leaking)

    def privacy(decision: Decision) -> tuple[float, float]:
        best = worst(decision.found.evidence.results).leakage
        return privacy_of(best.value, best.chance), best.chance - best.value

    return min(filter(stands_for_its_column, decisions), key=privacy)


def _in_python(note: Note) -> str:
    return f"{note.fact} {with_settings_spelt(note.remedy, str)}".strip()
