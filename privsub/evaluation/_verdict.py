"""An audit's decision in plain words, for a reader who is no statistician.

Nothing here ever calls data safe.
"""

from collections.abc import Sequence

from privsub.evaluation._checks.finding import UTILITY_ALONE
from privsub.evaluation._checks.registry import KNOWING_Y, LEAKAGE, POOLED_ROWS
from privsub.evaluation._outcome import Decision, Reading
from privsub.report._certificate import Certificate
from privsub.report._records import OUTCOMES, Note, ProxyRecord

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
    if (
        limit is not None
        and decision.cause is average
        and average.value <= limit < decision.at_most
    ):
        return (
            f"Do not release this data yet, as it is not shown to be within the limit of "
            f"{limit:.1%}: {found}, and {at_most}."
        )
    if limit is not None:
        return f"Do not release this data, as it is above the limit of {limit:.1%}: {found}."
    if decision.outcome == "leaks":
        return f"Do not release this data: {found}."
    if not decision.allows_release:
        return (
            f"Do not release this data yet: the audit is inconclusive, as there are too few rows "
            f"to tell whether {name} can be read from it."
        )
    opening = "Nothing found here stands against releasing this data"
    if decision.outcome == "inconclusive":
        return (
            f"{opening}, but the audit is inconclusive about the protection: no attack read {name} "
            "from the raw data either."
        )
    if decision.outcome == "label only":
        opening += f", if {average.words['utility']} may be known"
    return f"{opening}: {found}. That is evidence, not proof, and {at_most}."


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
    if exposed := [x["class"] for x in decision.classes if x["exposed"]]:
        if decision.found.evidence.scene.people != "no":
            text += f"; the rows of {len(exposed)} of the {len(decision.classes)} classes stand out"
        else:
            names = [f"'{name}'" for name in exposed[:_MOST_NAMES]]
            text += f"; rows of {_listed(names)} stand out"
    return text


def claim(reading: Reading) -> str:
    """What one check's attacker achieves, beside what would be no leak."""
    finding = reading.finding
    attacker = reading.check.attacker.format(**reading.words)
    text = f"an attacker {attacker} {reading.measure.phrase(reading.value)}"
    chance = finding.estimate.chance
    against = [f"a blind guess gets {chance:.1%}"] if chance else []
    if finding.attack == UTILITY_ALONE or (finding.outright and finding.floor > reading.low):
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
    if (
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
