"""The parts of a report as titles and cells, which the text and the page both lay out."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from privsub._measures.measures import BALANCED_ACCURACY, Measure, measure_of
from privsub.report._certificate import Certificate
from privsub.report._records import FITTING, FRESH, LabelRecord, MeasureRecord, Tables

if TYPE_CHECKING:
    from privsub.report._report import PrivacyReport

_ATTACKERS = {
    "before": ("before", FRESH),
    f"after, {FRESH}": ("after", FRESH),
    f"after, {FITTING}": ("after", FITTING),
}


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def limit_sentence(label: LabelRecord, limit: float | None) -> str | None:
    """Pass or fail against ``max_leakage``, and why."""
    if limit is None:
        return None
    measure = measure_of(label)
    leakage, at_most, most = map(measure.phrase, (label["leakage"], label["at_most"], limit))
    if label["passed"]:
        sentence = (
            f"Pass: the leakage of {label['label']} is at most {at_most}, within the limit of "
            f"{most}."
        )
        if label["outcome"] == "leaks":
            sentence += " The limit is on the average, so it does not undo the leak that was found."
        return sentence
    if label["leakage"] > limit:
        return f"Fail: the leakage of {label['label']} is {leakage}, above the limit of {most}."
    if label["at_most"] > limit:
        return (
            f"Fail: the leakage of {label['label']} is {leakage}, but could be up to {at_most}, so "
            f"it is not shown to be within the limit of {most}. More rows would settle that."
        )
    return (
        f"Fail: single rows keep {label['label']} within the limit of {most}, but a further check "
        "is clearly above it."
    )


def grids(report: "PrivacyReport", *, most_classes: int) -> Iterator[Grid]:
    """Every table, in the order of reading."""
    tables = report.tables
    utility = []
    for record in tables["utility"]:
        spec = ".1%" if "accuracy" in record["metric"] else ".3f"
        scores = [
            "-" if x is None else format(x, spec) for x in (record["before"], record["after"])
        ]
        other = ", not seen in the fit" if record.get("task") == "other" else ""
        utility.append([f"{record['label']} ({record['metric']}{other})", *scores])
    if utility:
        yield Grid("Utility", ["", "before", "after"], utility)
    for label in tables["labels"]:
        if checks := [x for x in tables.get("measures", []) if x["label"] == label["label"]]:
            header = ["check", "result", "chance", "y alone", "outcome"]
            yield Grid(f"Checks of {label['label']}", header, [_check_row(x) for x in checks])
        yield _attacks(label, tables)
        yield from _classes(label["label"], tables, most_classes)
        yield from _curves(label, tables)


def _with_interval(measure: Measure, value: float, low: float, high: float) -> str:
    return f"{measure.format(value)} {measure.format_interval(low, high)}"


def _check_row(record: MeasureRecord) -> list[str]:
    measure = measure_of(record)
    name = record["check"] if record["rows"] is None else f"{record['check']} ({record['rows']})"
    outcome: str = record["outcome"]
    if record["check"] == "linkage of groups" and outcome == "leaks":
        outcome = "linkable"
    return [
        name,
        _with_interval(measure, record["value"], record["low"], record["high"]),
        measure.format(record["chance"]),
        measure.format(record["label_leakage"]),
        outcome,
    ]


def _attacks(label: LabelRecord, tables: Tables) -> Grid:
    measure = measure_of(label)
    cells: dict[str, dict[tuple[str, str], str]] = {}
    for x in tables["attacks"]:
        if x["label"] == label["label"]:
            cell = _with_interval(measure, x["leakage"], x["low"], x["high"])
            cells.setdefault(x["attack"], {})[x["stage"], x["trained_on"]] = cell
    titles = [t for t, kind in _ATTACKERS.items() if any(kind in row for row in cells.values())]
    title = (
        f"Leakage of {label['label']} ({measure.name}): chance {measure.format(label['chance'])}"
    )
    if label["label_leakage"] is not None:
        title += f", label leakage {measure.format(label['label_leakage'])}"
    rows = [
        [attack, *(row.get(_ATTACKERS[t], "-") for t in titles)] for attack, row in cells.items()
    ]
    return Grid(title, ["attack", *titles], rows)


def _classes(name: str, tables: Tables, most: int) -> Iterator[Grid]:
    classes = [record for record in tables["classes"] if record["label"] == name]
    classes.sort(key=lambda record: record["false_alarms"] - record["recall"])
    title = f"Recall by class of {name}"
    if len(classes) > most:
        title += f" (the {most} most exposed)"
    rows = [
        [
            x["class"],
            str(x["test_rows"]),
            _with_interval(BALANCED_ACCURACY, x["recall"], x["low"], x["high"]),
            BALANCED_ACCURACY.format(x["false_alarms"]),
        ]
        for x in classes[:most]
    ]
    if rows:
        yield Grid(title, ["class", "test rows", "recall", "false alarms"], rows)


def _curves(label: LabelRecord, tables: Tables) -> Iterator[Grid]:
    name, measure = label["label"], measure_of(label)
    for records, title, unit in (
        (tables["learning"], f"Leakage of {name} by the attacker's rows", "training rows"),
        (tables["pooling"], f"Leakage of {name} when rows are pooled", "rows pooled"),
    ):
        own = [record for record in records if record["label"] == name]
        if len(own) > 1:
            header = [unit, *(f"{record['rows']:,}" for record in own)]
            yield Grid(title, header, [["leakage", *(measure.format(x["leakage"]) for x in own)]])


def notes(report: "PrivacyReport") -> list[str]:
    """The certificate, and how the rows were used."""
    rows = report.rows
    used = f"{rows['train']:,} fresh ones to train attackers, {rows['test']:,} to test"
    if rows["fit"]:
        used = f"{rows['fit']:,} to fit the estimator, {used}"
    found = [
        f"Rows: {used}. Intervals are in brackets, and their lower ends hold together with "
        f"{100 * report.confidence:g}% confidence."
    ]
    if report.certificate:  # Its keys are the public arguments of Certificate.
        found.insert(0, f"Certificate: {Certificate(**report.certificate)}")
    return found
