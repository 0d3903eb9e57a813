"""What qualifies an audit's figures, and whatever it left out, in words."""

from collections.abc import Sequence

import numpy as np

from privsub._compose.steps import Steps
from privsub._input.features.reduction import Pixels
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._measures.estimate import Avoidance
from privsub.evaluation._checks.registry import POOLED_ROWS
from privsub.evaluation._outcome import Decision
from privsub.evaluation._release import Release
from privsub.evaluation._splits import Split, too_few_rows
from privsub.evaluation._verdict import claim, is_beaten
from privsub.evaluation._views import INDEX
from privsub.report._certificate import Certificate
from privsub.report._records import Note

FITTING_ROWS = Note(
    "These look like the very rows that fitted the desensitizer, as the private label is exactly "
    "uncorrelated with them. They mislead attackers, so audit other rows."
)


def of_findings(decision: Decision, certificate: Certificate | None) -> list[Note]:
    """What was found about one label that a reader of the verdict would miss."""
    found, name = decision.found, decision.name
    results = found.evidence.results
    notes = [
        f"Not counted in the outcome: {claim(reading)}. {check.aside}"
        for check, reading in decision.readings.items()
        if reading.outcome == "leaks" and not reading.decides
    ]
    if certificate is not None and is_beaten(decision, certificate):
        cause = "these rows are unlike the certified ones"
        if certificate.unit == "group":
            cause += ", or large groups, which the bound counts no more than small ones, leak more"
        notes.append(
            f"An attack on {name} beat the certified bound, so {cause}. Do not cite that bound for "
            "these rows: certify again on such rows."
        )
    if found.is_rising:
        notes.append(
            f"Leakage of {name} is still rising with the attacker's rows, so one with more than "
            f"{found.curve[-1].n_train:,} would do better."
        )
    if found.beats_chance([result for result in results if result.trial.view == INDEX]):
        notes.append(
            f"The index of the released frame gives {name} away. It is shipped with the rows, so "
            "drop it before you release them."
        )
    if any(isinstance(result.leakage, Avoidance) for result in results):
        notes.append(
            f"An attack on {name} scored far below chance. That is a leak, and is counted as one: "
            "an attacker can avoid its guesses. It happens on rows that fitted the desensitizer."
        )
    return [Note(note) for note in notes]


def of_rows(decision: Decision, split: Split) -> list[Note]:
    """On one label's rows. ``split`` has all that its attackers could have had."""
    found, name = decision.found, decision.name
    truth, fold = found.evidence.truth, found.evidence.fold
    notes = []
    if detail := too_few_rows(truth.label, truth.groups):
        notes.append(
            Note(
                f"There are too few rows for firm figures on {name}: the test has {detail}. "
                "Attackers with more rows may do much better."
            )
        )
    if len(fold.train) < len(split.train) or len(fold.test) < len(split.test):
        notes.append(
            Note(
                f"The attacks on {name} learnt from at most {len(fold.train):,} of "
                f"{len(split.train):,} rows, and were tested on {len(fold.test):,} of "
                f"{len(split.test):,}.",
                "A larger {max_rows} uses more.",
            )
        )
    if POOLED_ROWS not in found.looks and truth.groups is not None:
        notes.append(Note(f"Too few people have several rows to measure what those say of {name}."))
    return notes


def of_release(release: Release, steps: Steps | None, n_fit: int) -> list[Note]:
    """On which output was attacked, and how much of it."""
    notes = []
    if steps is not None and steps.guessed:
        notes.append(
            Note(
                "No step of the Pipeline is a desensitizer, so the audit had to guess which output "
                f"is released, and took that of {steps.describe() or 'no step'}.",
                "Name the right one with {step}.",
            )
        )
    n_released = release.features.values.shape[1]
    if (whole := release.features.whole) is not None:
        kind, reduced = (
            ("pixels", "averaged") if isinstance(whole, Pixels) else ("columns", "folded")
        )
        notes.append(
            Note(
                f"Only the linear attack saw all {whole.shape[1]:,} released {kind}. The others "
                f"saw them {reduced} down to {n_released:,}, which can hide a faint leak that is "
                "not linear."
            )
        )
    n_columns = 0 if release.raw is None else release.raw.features.values.shape[1]
    if 0 < n_fit <= min(n_columns, 2 * n_released - 1):
        notes.append(
            Note(
                f"The estimator was fitted on fewer rows than columns ({n_fit} x {n_columns}). "
                "After a linear eraser, such fitting rows give their classes away even to an "
                "attacker with no labels, so release only other rows."
            )
        )
    return notes


def were_fitted(release: Release, labels: Sequence[Label]) -> bool:
    """Whether the rows bear the sign of having fitted a linear eraser."""
    features = release.features.values
    return release.raw is not None and any(_exactly_uncorrelated(features, x) for x in labels)


def _exactly_uncorrelated(features: Array, label: Label) -> bool:
    rows = np.flatnonzero(label.known)
    features, values = features[rows], label.values[rows]
    spread = features.std(axis=0)
    covariance = np.abs((values - values.mean()) @ (features - features.mean(axis=0))) / len(rows)
    return bool(spread.any() and (covariance <= 1e-5 * spread * values.std()).all())
