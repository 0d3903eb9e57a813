"""What a report holds. Records are plain dictionaries, so that they save as JSON."""

from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple, TypedDict, get_args

from privsub._persistence.versions import State

# From the worst.
Outcome = Literal["leaks", "inconclusive", "label only", "none found"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

Stage = Literal["before", "after"]
TrainedOn = Literal["fresh rows", "fitting rows"]
FRESH: Final = "fresh rows"
FITTING: Final = "fitting rows"
# What was released, where no estimator made it.
GIVEN_FEATURES = "the given features"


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
    measure: str


class AttackRecord(_Attack):
    """One attack on one label, on its best view."""

    stage: Stage
    train_rows: int | None


class LabelRecord(_Attack):
    """The worst attack on one label, and what all checks come to."""

    before: float | None
    label_leakage: float | None
    leaks: bool  # whether an attack beat chance; the outcome says whether it beat y too
    leaked_before: bool | None
    rising: bool
    at_most: float  # the one-sided confidence limit that max_leakage is held against
    smallest_leak: float | None  # the least leakage from one row that would have been found
    outcome: Outcome
    passed: bool | None
    allows_release: bool
    summary: str


class MeasureRecord(TypedDict):
    """One check of one label. ``rows`` is how many guesses it counted, or rows it pooled.

    The range is the one that the decision rests on. A leak is found if ``low`` is above the
    baseline, and ruled out if ``high`` is low enough.
    """

    label: str
    check: str
    measure: str
    value: float
    low: float
    high: float
    chance: float
    label_leakage: float | None
    attack: str
    rows: int | None
    outcome: Outcome
    decides: bool  # whether it counts in the label's outcome
    too_few: bool  # whether its rows were too few to rule out a leak that matters
    title: str


class UtilityRecord(TypedDict):
    """One metric of one utility label."""

    label: str
    metric: str
    before: float | None
    after: float
    task: Literal["y", "other", "neighbours"]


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


class PoolingRecord(CurveRecord):
    """Leakage from so many rows together, and what their utility labels alone give."""

    label_leakage: float | None


class ProxyRecord(TypedDict):
    """A column that gives a label away. It is ``released``, or else one of the raw ones."""

    label: str
    column: str
    alone: float
    added: float
    partner: str | None
    released: bool


class FidelityRecord(TypedDict):
    """How far a repair moved a column, a pair of columns or a model."""

    kind: str
    name: str
    distance: float
    noise: float
    cause: str


class Tables(TypedDict):
    """All the tables of a report."""

    attacks: list[AttackRecord]
    utility: list[UtilityRecord]
    labels: list[LabelRecord]
    classes: list[ClassRecord]
    learning: list[CurveRecord]
    pooling: list[PoolingRecord]
    measures: list[MeasureRecord]
    proxies: list[ProxyRecord]
    fidelity: list[FidelityRecord]


class FileRecord(TypedDict):
    """A file that was read."""

    name: str
    sha256: str


class Source(TypedDict):
    """Where the audited rows came from, and the ``output`` that was made of them, if it is a file.

    ``left_out`` says why, for each part of the files that was not audited.
    """

    files: list[FileRecord]
    left_out: dict[str, str]
    output: FileRecord | None
    fitted_on_rows: bool | None


class Note(NamedTuple):
    """A fact, and a sentence on what to do about it, with each setting's name in braces."""

    fact: str
    remedy: str = ""


@dataclass(repr=False, kw_only=True)
class Contents:
    """The fields of a ``PrivacyReport``, which describes them."""

    outcome: Outcome | None
    passed: bool | None
    verdict: str
    certainty: str | None
    advice: str | None
    warnings: list[str]
    label: str
    released: str
    audited: str | None
    source: Source
    rows: dict[str, int]
    confidence: float
    max_leakage: float | None
    certificate: State | None
    beyond_certificate: str | None
    tables: Tables
    date: str | None = field(compare=False)
    privsub_version: str | None

    @property
    def allows_release(self) -> bool:
        """Whether the audit lets the release go ahead.

        With ``max_leakage``, that is :attr:`passed`. Without, no check may have found a leak, and
        the rows must be enough to tell.
        """
        return all(record["allows_release"] for record in self.tables["labels"])
