"""What an audit tells its reader to do next, and the warnings that qualify its figures.

Advice follows the cause of the decision, and the kind of release: a sorted file needs shuffling,
and a table that was repaired needs a better repair.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from privsub._compose.steps import Steps
from privsub._input.features import Pixels
from privsub._input.groups import FoundGroups
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._measures import Avoidance
from privsub.evaluation._checks.registry import KNOWING_Y, LEAKAGE, POOLED_ROWS, ROW_ORDER
from privsub.evaluation._judge import Decision
from privsub.evaluation._release import INDEX, Release
from privsub.evaluation._split import Split, too_few_rows
from privsub.evaluation._wording import claim, is_beaten
from privsub.report._certificate import Certificate
from privsub.report._records import Note

# A "table" is released as it stands. A "repair" has its columns, with some cells changed. Other
# "features" were made elsewhere. The last three are models, which will meet other rows.
ReleaseKind = Literal["table", "repair", "features", "model", "task model", "certified"]


def next_steps(decision: Decision, kind: ReleaseKind) -> list[Note]:
    """What to do about the decision on one label."""
    if decision.allows_release:
        return [_how_to_release(kind)]
    cause, limit = decision.cause, decision.limit
    if limit is not None and limit <= decision.average.finding.estimate.chance:
        return [Note("Even a blind guess reaches this limit.", "Set a higher {max_leakage}.")]
    if decision.too_few is not None and decision.found.evidence.knows_owners:
        return [Note("Audit more people.")]
    is_undecided = cause.check is LEAKAGE and cause.low <= (limit or 1)
    if decision.too_few is not None or (decision.outcome != "leaks" and is_undecided):
        return [Note("Audit more rows.")]

    leaks = {x.check for x in decision.results.values() if x.decides and x.outcome == "leaks"}
    steps = [Note("Shuffle the rows.")] if ROW_ORDER in leaks else []
    leaks.discard(ROW_ORDER)
    if index_leaks(decision):
        steps.append(Note("Drop the frame's index."))
        results = [one for one in decision.found.evidence.results if one.trial.view != INDEX]
        leaks = leaks if decision.found.beats_chance(results) else set()
    if leaks or not steps:
        steps.append(_how_to_protect(decision, kind))
    *others, (fact, remedy) = steps
    again = " Then audit it again."
    return [*others, Note(fact + again * (not remedy), remedy + again * bool(remedy))]


def index_leaks(decision: Decision) -> bool:
    """Whether the label can be read from the released frame's index."""
    found = decision.found
    return found.beats_chance([one for one in found.evidence.results if one.trial.view == INDEX])


def _how_to_release(kind: ReleaseKind) -> Note:
    if kind in ("table", "repair", "features"):
        return Note("Release these very rows and columns. If any of them change, audit again.")
    proof = "For a bound that holds against every attacker, use {CertifiedDesensitizer}."
    return Note(
        "Release only this model's output, and only for rows like the audited ones.",
        "" if kind == "certified" else proof,
    )


def _how_to_protect(decision: Decision, kind: ReleaseKind) -> Note:
    cause = decision.cause
    if cause.finding.floor > max(cause.low, cause.finding.estimate.chance + 0.01):
        fact = "Keep a coarser utility label, as this one gives too much away."
        if kind == "repair":
            return Note(f"{fact} Or leave it out, and repair the table without it.")
        trade = "Or trade some of it for a limit, with {CertifiedDesensitizer} and {max_leakage}."
        return Note(fact, trade)
    if kind == "repair" and cause.check is KNOWING_Y:
        return Note("Repair the table again, and give the repair its utility label.")
    if kind == "repair" and cause.check is POOLED_ROWS:
        return Note("", "Repair the table again, and say whose each row is with {groups}.")
    if kind == "repair":
        return Note(
            "Drop the columns that still leak.",
            "Or repair them in every row: leave them out of {keep}, and {strength} at 1.",
        )
    if kind == "certified" and cause.check is POOLED_ROWS:
        return Note("Release fewer rows of each person: the certificate covers only one.")
    if kind == "certified":
        return Note("", "Fit again with a lower {max_leakage}.")
    if kind == "task model":
        return Note("", "Protect it more strongly, with {CertifiedDesensitizer} and {max_leakage}.")
    return Note(
        "",
        f"Protect it {'first' if kind == 'table' else 'more strongly'}: with {{TableDesensitizer}} "
        "to keep a readable table, or with {UtilityDesensitizer} for one known task.",
    )


# --------------------------------------------------------------------------------------------------
# What qualifies an audit's figures, and whatever it left out.

FITTING_ROWS = Note(
    "These look like the very rows that fitted the desensitizer, as the private label is exactly "
    "uncorrelated with them. They mislead attackers, so audit other rows."
)


def of_findings(decision: Decision, certificate: Certificate | None) -> list[Note]:
    """What was found about one label that a reader of the verdict would miss."""
    found, name = decision.found, decision.name
    results = found.evidence.results
    notes = [
        f"Not counted in the outcome: {claim(result)}. {check.aside}"
        for check, result in decision.results.items()
        if result.outcome == "leaks" and not result.decides
    ]
    if certificate is not None and is_beaten(decision, certificate):
        cause = "these rows are unlike the certified ones"
        if certificate.unit == "group" and not certificate.covers_rows:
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
    if index_leaks(decision):
        notes.append(
            f"The index of the released frame gives {name} away. It is shipped with the rows, so "
            "drop it before you release them."
        )
    pooled = decision.results.get(POOLED_ROWS)
    is_pooled = (
        pooled is not None and pooled.limited and pooled in (decision.cause, decision.too_few)
    )
    if any(isinstance(result.leakage, Avoidance) for result in results):
        notes.append(
            f"An attack on {name} scored far below chance. That is a leak, and is counted as one: "
            "an attacker can avoid its guesses. It happens on rows that fitted the desensitizer."
        )
    if is_pooled and not decision.allows_release and not found.evidence.knows_owners:
        pooling = (
            f"The classes of {name} may be people, so rows of one class were attacked together."
        )
        return [
            *map(Note, notes),
            Note(pooling, "If they are not, say whose each row is with {groups}."),
        ]
    return [Note(note) for note in notes]


def of_found_groups(found: FoundGroups, *, grouped: bool) -> Note:
    """On the groups that the values showed, and which of the two audits the report is."""
    fact = (
        f"Rows that share {found.named} nearly always share their private class, so it is either a "
        "leak or a person's id. "
    )
    if grouped:
        fact += "The data passed with those rows taken apart. Here they are one person's."
    else:
        fact += "Here it counts as a leak."
    return Note(fact, "To settle it, say whose each row is with {groups}.")


def of_row_counts(decision: Decision, split: Split) -> list[Note]:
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
    has_several = truth.groups is not None and np.bincount(truth.groups).max() > 1
    if POOLED_ROWS not in found.findings and has_several:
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
