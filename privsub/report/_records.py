"""The records of a report's tables. They are plain dictionaries, so that they save as JSON.

A report of format 1 lacks the keys that are marked as new.
"""

from typing import Final, Literal, TypedDict, get_args

# From the worst.
Outcome = Literal["leaks", "inconclusive", "label only", "none found"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

Check = Literal[
    "leakage",
    "bands",
    "ROC AUC",
    "most exposed rows",
    "knowing y",
    "pooled rows",
    "linkage",
    "linkage of groups",
]
CHECKS: tuple[Check, ...] = get_args(Check)

Stage = Literal["before", "after"]
TrainedOn = Literal["fresh rows", "fitting rows"]
FRESH: Final = "fresh rows"
FITTING: Final = "fitting rows"


class _Attack(TypedDict):
    label: str
    attack: str
    trained_on: TrainedOn
    view: str
    leakage: float
    low: float
    high: float
    chance: float
    privacy: float
    measure: str  # new


class AttackRecord(_Attack):
    """One attack on one label, on its best view."""

    stage: Stage
    train_rows: int  # new


class LabelRecord(_Attack):
    """The worst attack on one label, and what all checks come to."""

    before: float | None
    label_leakage: float | None
    leaks: bool  # whether an attack beat chance; the outcome says whether it beat y too
    leaked_before: bool | None
    rising: bool
    at_most: float  # new: the one-sided confidence limit that max_leakage is held against
    outcome: Outcome  # new
    passed: bool | None  # new
    summary: str  # new


class MeasureRecord(TypedDict):
    """One check of one label. ``rows`` is how many guesses it counted, or rows it pooled."""

    label: str
    check: Check
    measure: str
    value: float
    low: float
    high: float
    chance: float
    label_leakage: float | None
    attack: str
    rows: int | None
    outcome: Outcome


class UtilityRecord(TypedDict):
    """One metric of one utility label."""

    label: str
    metric: str
    before: float | None
    after: float
    task: Literal["y", "other"]  # new


# One private class. "class" is a keyword, so this one cannot be written as a class.
ClassRecord = TypedDict(
    "ClassRecord",
    {
        "label": str,
        "class": str,
        "test_rows": int,
        "recall": float,
        "low": float,
        "high": float,
        "false_alarms": float,
        "exposed": bool,
    },
)


class CurveRecord(TypedDict):
    """Leakage at one number of rows."""

    label: str
    rows: int
    leakage: float


class Tables(TypedDict):
    """All the tables of a report."""

    attacks: list[AttackRecord]
    utility: list[UtilityRecord]
    labels: list[LabelRecord]
    classes: list[ClassRecord]
    learning: list[CurveRecord]
    pooling: list[CurveRecord]
    measures: list[MeasureRecord]  # new
