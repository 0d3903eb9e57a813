"""From the decisions on each label to one report."""

import datetime
from collections.abc import Sequence
from dataclasses import asdict

from privsub._measures.measures import privacy_of
from privsub._state.versions import LIBRARY_VERSION
from privsub.evaluation import _verdict
from privsub.evaluation._checks.registry import LEAKAGE
from privsub.evaluation._engine import worst
from privsub.evaluation._outcome import Decision
from privsub.evaluation._tables import exposed_rows
from privsub.report._certificate import Certificate
from privsub.report._records import OUTCOMES, Note, Tables
from privsub.report._report import PrivacyReport, spelt


def conclude(
    decisions: Sequence[Decision],
    tables: Tables,
    notes: Sequence[Note],
    *,
    steps: str | None,
    audited: str,
    n_fit: int,
    fitted_on_rows: bool | None,
    confidence: float,
    certificate: Certificate | None,
) -> PrivacyReport:
    """``steps`` names the estimator whose output was attacked, if there is one."""
    gravest = _verdict.gravest(decisions)
    advice = _verdict.advice(gravest, steps=steps, certified=certificate is not None)
    fold = decisions[0].found.evidence.fold
    report = PrivacyReport(
        outcome=min((one.outcome for one in decisions), key=OUTCOMES.index),
        passed=None if gravest.limit is None else all(one.passed for one in decisions),
        verdict=_verdict.verdict(decisions, tables["proxies"]),
        advice=_in_python(advice),
        warnings=[_in_python(note) for note in dict.fromkeys(notes)],
        label=_headline(decisions).name,
        released=f"the output of {steps}" if steps else "the given features",
        audited=audited,
        source={"files": [], "left_out": {}, "fitted_on_rows": fitted_on_rows},
        rows={"fit": n_fit, "train": len(fold.train), "test": len(fold.test)},
        confidence=float(confidence),
        max_leakage=gravest.limit,
        certificate=None if certificate is None else asdict(certificate),
        beyond_certificate=None
        if certificate is None
        else _verdict.beyond_certificate(decisions, certificate),
        tables=tables,
        date=datetime.date.today().isoformat(),
        privsub_version=LIBRARY_VERSION,
    )
    report._exposed = {one.name: exposed_rows(one).tolist() for one in decisions}
    report._remedies = [note.remedy for note in (advice, *notes) if note.remedy]
    return report


def _headline(decisions: Sequence[Decision]) -> Decision:
    """The label of the highest leakage. A column's second reading, only if the first is clean."""
    leaking = {one.name for one in decisions if one.readings[LEAKAGE].outcome == "leaks"}

    def stands_for_its_column(decision: Decision) -> bool:
        first = decision.found.evidence.scene.rereads
        return first is None or (decision.name in leaking and first not in leaking)

    def privacy(decision: Decision) -> tuple[float, float]:
        best = worst(decision.found.evidence.results).leakage
        return privacy_of(best.value, best.chance), best.chance - best.value

    return min(filter(stands_for_its_column, decisions), key=privacy)


def _in_python(note: Note) -> str:
    return f"{note.fact} {spelt(note.remedy, str)}".strip()
