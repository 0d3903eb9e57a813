"""One record for each check. To add a check, write its function and list it here.

Average leakage misses much: a few rows that are given away, a leak that shows only beside ``y``, or
one that adds up over a person's rows. Each check looks for one such way to fail. They divide one
risk of a false alarm between them, by their ``share``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from privsub._measures import PRECISION, ROC_AUC, Measure
from privsub.evaluation._checks import related_rows, single_rows
from privsub.evaluation._checks.finding import AttackResults, Finding


def _always(evidence: AttackResults) -> bool:
    return True


def _never(evidence: AttackResults) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Check:
    """One way in which a release can give a label away.

    The wording may use ``{label}``, ``{utility}``, ``{rows}`` and ``{owner}``.

    Attributes
    ----------
    title : str
        Its line in a report's table.
    attacker : str
        What follows "an attacker" in a sentence.
    share : float
        Its part of the risk of a false alarm. Those that decide for one label add up to 1.
    measure : Measure, optional
        By default the label's own: balanced accuracy, or R squared.
    of : {"label", "classes", "bands"}
        What it attacks: the label as it is; its classes, which for a quantity are bands; or only
        the bands of a quantity.
    baseline : {"same check on y", "y in hand"}
        What is no leak. An attacker who has y in hand beats chance with no features at all.
    decides : callable
        Whether it counts in the outcome. If not, what it finds is stated, with ``aside``.
    limited : callable
        Whether ``max_leakage`` holds for it.
    """

    name: str
    title: str
    attacker: str
    run: Callable[[AttackResults], list[Finding]]
    share: float
    measure: Measure | None = None
    of: Literal["label", "classes", "bands"] = "label"
    baseline: Literal["same check on y", "y in hand"] = "same check on y"
    decides: Callable[[AttackResults], bool] = _always
    limited: Callable[[AttackResults], bool] = _always
    aside: str = ""


LEAKAGE = Check(
    name="leakage",
    title="From one row",
    attacker="who guesses {label} from one row",
    run=single_rows.leakage,
    share=0.25,
)
EXPOSED_ROWS = Check(
    name="most exposed rows",
    title="In the {rows} most exposed rows",
    attacker="who makes only the {rows} surest guesses of {label}",
    run=single_rows.most_exposed,
    share=0.25,
    measure=PRECISION,
    of="classes",
)
KNOWING_Y = Check(
    name="knowing y",
    title="From one row and {utility}",
    attacker="who guesses {label} with the help of {utility}",
    run=single_rows.knowing_utility,
    share=0.1,
    baseline="y in hand",
)
POOLED_ROWS = Check(
    name="pooled rows",
    title="From {rows} rows of one {owner}",
    attacker="who guesses {label} from {rows} rows of one {owner}",
    run=related_rows.pooled,
    share=0.1,
    # Unless rows are one person's, an attacker cannot know which to pool.
    limited=lambda evidence: evidence.has_owners,
)
ROW_ORDER = Check(
    name="row order",
    title="From the order of the rows",
    attacker="who guesses {label} from the order of the rows",
    run=related_rows.row_order,
    share=0.1,
    decides=lambda evidence: evidence.context.order_is_released,
    aside="Shuffle the rows before you release them.",
)
CHECKS = (
    LEAKAGE,
    Check(
        name="bands",
        title="Which range it lies in",
        attacker="who guesses which range {label} lies in",
        run=single_rows.leakage,
        share=0.1,
        of="bands",
    ),
    Check(
        name="ROC AUC",
        title="By ranking the rows",
        attacker="who compares rows to rank them by {label}",
        run=single_rows.ranking,
        share=0.1,
        measure=ROC_AUC,
        of="classes",
        limited=_never,
    ),
    EXPOSED_ROWS,
    KNOWING_Y,
    POOLED_ROWS,
    ROW_ORDER,
    Check(
        name="linkage",
        title="By matching two rows",
        attacker="who compares rows to find those with the same {label}",
        run=related_rows.of_classes,
        share=0.1,
        measure=ROC_AUC,
        limited=_never,
    ),
    Check(
        name="linkage of groups",
        title="Matching one person's rows",
        attacker="who compares rows to find one person's",
        run=related_rows.of_groups,
        share=0.1,
        measure=ROC_AUC,
        decides=_never,
        aside="If who someone is should be hidden too, audit that as the private label.",
    ),
)
