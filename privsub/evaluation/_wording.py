"""An audit's verdict and its caveats, in plain words."""

from collections.abc import Sequence

import numpy as np

from privsub._compose.steps import Steps
from privsub._input.features import Pixels
from privsub._input.groups import FoundGroups
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._measures import Avoidance
from privsub.evaluation._checks.finding import UTILITY_ALONE
from privsub.evaluation._checks.registry import KNOWING_Y, LEAKAGE, POOLED_ROWS
from privsub.evaluation._judge import CheckResult, Decision
from privsub.evaluation._release import INDEX, Release
from privsub.evaluation._split import Split, too_few_rows
from privsub.report._certificate import Certificate
from privsub.report._records import OUTCOMES, Note, ProxyRecord

# --------------------------------------------------------------------------------------------------
# An audit's decision in plain words, for a reader who is no statistician.
#
# Nothing here ever calls data safe.

_MOST_NAMES = 3


def gravest(decisions: Sequence[Decision]) -> Decision:
    """The label that the verdict is about."""
    return min(
        decisions,
        key=lambda one: (one.allows_release, OUTCOMES.index(one.outcome), -one.cause.sure_excess),
    )


def verdict(decisions: Sequence[Decision], proxies: Sequence[ProxyRecord]) -> str:
    """Whether the data can be released, what is read from it and how well, and through what."""
    first = gravest(decisions)
    sentences = [summary(first)]
    columns = [x["column"] for x in proxies if x["label"] == first.name and x["released"]]
    if columns and first.outcome == "leaks":
        sentences.append(f"It shows most in {_listed(columns[:_MOST_NAMES])}.")
    failing = [x.name for x in decisions if x is not first and not x.allows_release]
    if failing:
        sentences.append(f"The audit also fails for {_listed(failing)}.")
    return " ".join(sentences)


def summary(decision: Decision) -> str:
    """The decision on one label, and the figure that it rests on."""
    name, limit = decision.name, decision.limit
    average = decision.readings[LEAKAGE]
    at_most = f"up to {decision.at_most:.1%} cannot be ruled out"
    found = _found(decision)
    if decision.passed:
        opening = f"This data meets the limit of {limit:.1%}"
        if decision.proved:
            return f"{opening}: the certificate proves it for single rows. Here, {found}."
        if decision.outcome == "leaks":
            opening += ", though it leaks"
        return f"{opening}: {found}. That is evidence, not proof."
    if (weak := decision.too_few) is not None:
        opening = "Do not release this data yet: the audit is inconclusive, as there are too few"
        if weak.check is POOLED_ROWS:
            return (
                f"{opening} people to tell whether {name} can be read from several of their rows."
            )
        return (
            f"{opening} rows to tell whether {name} can be read from it. The smallest leak that "
            f"they would have shown is {decision.smallest_leak:.1%}."
        )
    if limit is not None and decision.cause is average and average.low <= limit < decision.at_most:
        return (
            f"Do not release this data yet, as it is not shown to be within the limit of "
            f"{limit:.1%}: {found}, and {at_most}."
        )
    if limit is not None:
        return f"Do not release this data, as it is above the limit of {limit:.1%}: {found}."
    if decision.outcome == "leaks":
        return f"Do not release this data: {found}."
    power = f"A leak of {decision.smallest_leak:.1%} or more from one row would have been found."
    opening = "Nothing found here stands against releasing this data"
    if decision.outcome == "inconclusive":
        return (
            f"{opening}, but the audit is inconclusive about the protection: no attack read {name} "
            f"from the raw data either. {power}"
        )
    if decision.outcome == "label only":
        opening += f", if {average.words['utility']} may be known"
    return f"{opening}: {found}. That is evidence, not proof. {power}"


def _found(decision: Decision) -> str:
    """The cause, and whatever is much graver than it."""
    cause = decision.cause
    text = claim(cause)
    pooled = decision.readings.get(POOLED_ROWS)
    if (
        cause.check is LEAKAGE
        and pooled is not None
        and pooled.limited
        and pooled.outcome != "none found"
        and pooled.finding.estimate.excess > cause.finding.estimate.excess + 0.1
    ):
        rows = "{rows} rows of one {owner}".format(**pooled.words)
        text += f"; from {rows} the score is {pooled.value:.1%}"
    if n_exposed := sum(record["exposed"] for record in decision.classes):
        text += f"; the rows of {n_exposed} of the {len(decision.classes)} classes stand out"
    return text


def claim(reading: CheckResult) -> str:
    """What one check's attacker achieves, beside what would be no leak."""
    finding = reading.finding
    attacker = reading.check.attacker.format(**reading.words)
    text = f"an attacker {attacker} {reading.measure.phrase(reading.value)}"
    chance = finding.estimate.chance
    against = [f"a blind guess gets {chance:.1%}"] if chance else []
    if finding.attack == UTILITY_ALONE or (finding.near_certain and finding.floor > reading.low):
        against.append(f"{reading.words['utility']} itself gives that much away")
    elif finding.floor > chance + 0.01:
        against.append(f"{reading.words['utility']} alone gives {finding.floor:.1%}")
    return f"{text}, where {' and '.join(against)}" if against else text


def advice(decision: Decision, *, steps: str | None, certified: bool) -> Note:
    """What to do next. ``steps`` names the estimator that the data has been through, if any."""
    cause = decision.cause
    if decision.allows_release:
        if certified:
            return Note("Release only rows like the audited ones.")
        return Note(
            "", "For a bound that holds against every attacker, use {CertifiedDesensitizer}."
        )
    chance = decision.readings[LEAKAGE].finding.estimate.chance
    if decision.limit is not None and decision.limit <= chance:
        return Note("Even a blind guess reaches this limit.", "Set a higher {max_leakage}.")
    if decision.too_few is not None and decision.found.evidence.knows_owners:
        return Note("Audit more people.")
    if decision.too_few is not None or (
        decision.outcome != "leaks"
        and cause.check is LEAKAGE
        and cause.low <= (decision.limit or 1)
    ):
        return Note("Audit more rows.")
    if cause.outcome == "leaks" and cause.check.aside:
        return Note(f"{cause.check.aside[:-1]}, and audit it again.")
    if cause.finding.floor > max(cause.low, cause.finding.estimate.chance + 0.01):
        return Note(
            "Keep a coarser utility label, as this one gives too much away.",
            "Or trade some of it for a limit, with {CertifiedDesensitizer} and {max_leakage}.",
        )
    if certified:
        return Note("", "Fit again with a lower {max_leakage}.")
    if steps and "TableDesensitizer" in steps:
        return Note("Drop or repair the columns that still leak.")
    if steps and "UtilityDesensitizer" in steps:
        return Note("", "Protect it more strongly, with {CertifiedDesensitizer} and {max_leakage}.")
    return Note(
        "",
        f"Protect it {'more strongly' if steps else 'first'}: with {{TableDesensitizer}} to keep a "
        "readable table, or with {UtilityDesensitizer} for one known task.",
    )


def beyond_certificate(decisions: Sequence[Decision], certificate: Certificate) -> str:
    """What a reader of the certificate must not take it to cover."""
    for decision in decisions:
        if is_beaten(decision, certificate):
            return "It does not hold for the audited rows: see the warnings."
    own = next((one for one in decisions if one.name == certificate.label), decisions[0])
    text = "The proof does not cover an attacker who also knows the utility label"
    if (reading := own.readings.get(KNOWING_Y)) is None:
        return f"{text}, or who sees several rows of one person."
    return f"{text}: here, such an attacker {reading.measure.phrase(reading.value)}."


def is_beaten(decision: Decision, certificate: Certificate) -> bool:
    """Whether an attack is clearly above the bound."""
    return decision.readings[LEAKAGE].low > certificate.bounds.get(decision.name, 1)


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


# --------------------------------------------------------------------------------------------------
# What qualifies an audit's figures, and whatever it left out, in words.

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
    if found.beats_chance([result for result in results if result.trial.view == INDEX]):
        notes.append(
            f"The index of the released frame gives {name} away. It is shipped with the rows, so "
            "drop it before you release them."
        )
    pooled = decision.readings.get(POOLED_ROWS)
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
    if POOLED_ROWS not in found.by_check and has_several:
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
