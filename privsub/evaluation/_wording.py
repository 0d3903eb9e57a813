"""An audit's verdict in plain words, for a reader who is no statistician.

It says whether the data may go, and then how sure that is. Each figure that it quotes stands in the
report's table too, with the same digits. Nothing here ever calls data safe.
"""

from collections.abc import Sequence

from privsub._measures import percent_range
from privsub.evaluation._checks.finding import UTILITY_ALONE
from privsub.evaluation._checks.registry import KNOWING_Y, LEAKAGE, POOLED_ROWS
from privsub.evaluation._judge import CheckResult, Decision
from privsub.report._certificate import Certificate
from privsub.report._records import OUTCOMES, ProxyRecord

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
    sentences = [answer(first)]
    columns = [x["column"] for x in proxies if x["label"] == first.name and x["released"]]
    if columns and first.outcome == "leaks":
        sentences.append(f"It shows most in {_listed(columns[:_MOST_NAMES])}.")
    failing = [x.name for x in decisions if x is not first and not x.allows_release]
    if failing:
        sentences.append(f"The audit also fails for {_listed(failing)}.")
    return " ".join([*sentences, certainty(first)])


def answer(decision: Decision) -> str:
    """Whether the data may go, as far as one label is concerned, and the figure behind that."""
    name, limit, found = decision.name, decision.limit, _found(decision)
    if decision.passed:
        leaks = ", though it leaks" if decision.outcome == "leaks" and not decision.proved else ""
        return f"This data meets the limit of {limit:.1%}{leaks}: {found}."
    if (weak := decision.too_few) is not None:
        opening = "Do not release this data yet: the audit is inconclusive, as there are too few"
        if weak.check is POOLED_ROWS:
            return (
                f"{opening} people to tell whether {name} can be read from several of their rows."
            )
        return f"{opening} rows to tell whether {name} can be read from it."
    if _may_be_either_side(decision):
        return (
            f"Do not release this data yet, as it is not shown to be within the limit of "
            f"{limit:.1%}: {found}."
        )
    if limit is not None:
        return f"Do not release this data, as it is above the limit of {limit:.1%}: {found}."
    if decision.outcome == "leaks":
        return f"Do not release this data: {found}."
    opening = "Nothing found here stands against releasing this data"
    if decision.outcome == "inconclusive" and decision.found.leaked_before is False:
        return (
            f"{opening}, but the audit is inconclusive about the protection: no attack read {name} "
            "from the raw data either."
        )
    if decision.outcome == "label only":
        opening += f", if {decision.average.words['utility']} may be known"
    return f"{opening}: {found}."


def certainty(decision: Decision) -> str:
    """How sure the answer is."""
    result = decision.too_few or decision.cause
    span = percent_range(result.low, result.high)
    score = f"Allowing for luck in the test rows, the true score is {span}."
    if decision.too_few is decision.average:
        return (
            f"The smallest leak that these rows would have shown is {decision.smallest_leak:.1%}."
        )
    if decision.too_few is not None:
        return f"The true score of an attacker {_attacker(result)} may be anywhere from {span}."
    if _may_be_either_side(decision):
        return f"{score} So it may be on either side of the limit."
    if not decision.allows_release:
        return f"{score} Another attacker may do better still."
    if decision.proved:
        is_wider = decision.average.high > (decision.limit or 0)
        wider = ", and is more exact than the attacks' range below" * is_wider
        return f"The certificate proves it for single rows{wider}."
    caveat = "That is evidence, not proof: a better attacker, or one with more rows, may read more."
    if decision.passed:
        return f"{caveat} {score}"
    power = f"A leak of {decision.smallest_leak:.1%} or more from one row would have been found"
    if decision.average.high > decision.smallest_leak:  # as the test rows alone would not show
        power += ", by a second test on all the rows"
    return f"{caveat} {power}."


def _may_be_either_side(decision: Decision) -> bool:
    """Whether a limit fails only because the range of the leakage includes it."""
    average, limit = decision.average, decision.limit
    is_open = limit is not None and not decision.passed and average.low <= limit < average.high
    return is_open and decision.cause is average


def _attacker(result: CheckResult) -> str:
    return result.check.attacker.format(**result.words)


def _found(decision: Decision) -> str:
    """The cause, and whatever is much graver than it."""
    cause = decision.cause
    text = claim(cause)
    pooled = decision.results.get(POOLED_ROWS)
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


def claim(result: CheckResult) -> str:
    """What one check's attacker achieves, beside what would be no leak."""
    finding = result.finding
    text = f"an attacker {_attacker(result)} {result.measure.phrase(result.value)}"
    chance = finding.estimate.chance
    against = [f"a blind guess gets {chance:.1%}"] if chance else []
    if finding.attack == UTILITY_ALONE or (finding.near_certain and finding.floor > result.low):
        against.append(f"{result.words['utility']} itself gives that much away")
    elif finding.floor > chance + 0.01:
        against.append(f"{result.words['utility']} alone gives {finding.floor:.1%}")
    return f"{text}, where {' and '.join(against)}" if against else text


def beyond_certificate(decisions: Sequence[Decision], certificate: Certificate) -> str:
    """What a reader of the certificate must not take it to cover."""
    for decision in decisions:
        if is_beaten(decision, certificate):
            return "It does not hold for the audited rows: see the warnings."
    own = next((one for one in decisions if one.name == certificate.label), decisions[0])
    text = "The proof does not cover an attacker who also knows the utility label"
    if (result := own.results.get(KNOWING_Y)) is None:
        return f"{text}, or who sees several rows of one person."
    return f"{text}: here, such an attacker {result.measure.phrase(result.value)}."


def is_beaten(decision: Decision, certificate: Certificate) -> bool:
    """Whether an attack is clearly above the bound."""
    return decision.average.low > certificate.bounds.get(decision.name, 1)


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
