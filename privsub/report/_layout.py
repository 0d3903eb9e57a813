"""The parts of a report as titles and cells, which the text and the page both lay out.

A report goes to someone who must sign it. So it first answers their three questions, and gives each
figure beside what it should be compared with.
"""

from typing import Literal, NamedTuple

from privsub._measures import percent_range
from privsub.report._certificate import Certificate
from privsub.report._records import (
    GIVEN_FEATURES,
    Contents,
    FileRecord,
    LabelRecord,
    MeasureRecord,
)

_MOST_LINES = 5
_CAUSES = {"chance": "chance", "hiding": "hiding the label", "repair": "error of the repair"}
_METRICS = {"ROC AUC": "ranking (ROC AUC)", "R squared": "variation explained (R squared)"}


# A bar's colour: a leak that stops the release; a score that does not; one that says nothing of it.
Colour = Literal["alarm", "calm", "neutral"]


class Bar(NamedTuple):
    """A score from 0 to 1, and a mark at the level to compare it with."""

    value: float
    mark: float
    colour: Colour


class Line(NamedTuple):
    """A row of a table. ``remark`` says in words what its figures mean."""

    name: str
    cells: list[str]
    bar: Bar | None = None
    remark: str = ""


class Grid(NamedTuple):
    """A table. ``header`` is that of the cells, and ``key`` says how to read them."""

    title: str
    header: list[str]
    lines: list[Line]
    key: str = ""


def heading(report: Contents) -> str:
    """The answer in a few words."""
    labels = report.tables["labels"]
    leaks = any(record["outcome"] == "leaks" for record in labels)
    if report.passed is not None and report.passed == report.allows_release:
        return "Within the limit" if report.passed else "Limit not met"
    if leaks:
        return "Leak found"
    return "No leak found" if report.allows_release else "Not cleared"


def title(report: Contents) -> str:
    """It names what is cleared first, so that nobody takes it to clear the raw file."""
    files, output = report.source["files"], report.source["output"]
    if not files:
        return f"Privacy audit of {report.released if output is None else output['name']}"
    if output is not None:
        return f"Privacy audit of {output['name']}, on the rows of {files[0]['name']}"
    is_as_it_stands = (
        report.released == GIVEN_FEATURES and report.tables["labels"][0]["before"] is None
    )
    return f"Privacy audit of {'' if is_as_it_stands else 'a release from '}{files[0]['name']}"


def answers(report: Contents) -> list[tuple[str, list[str]]]:
    """The reader's three questions, each with its paragraphs."""
    sure = [report.certainty]
    if report.certificate is not None:
        # Its other keys are the public arguments of Certificate.
        fields = {name: value for name, value in report.certificate.items() if name != "parity_gap"}
        sure += [f"Certificate: {Certificate(**fields)}", report.beyond_certificate]
    found = {
        "May this data go?": [report.verdict.removesuffix(report.certainty or "").strip()],
        "How sure is that?": list(filter(None, sure)),
        "What do I do next?": list(filter(None, [report.advice])),
    }
    return [(question, parts) for question, parts in found.items() if parts]


def cleared(report: Contents) -> list[FileRecord]:
    """The file that passed: the output if there is one, or else the table that was audited."""
    source = report.source
    if not report.allows_release:
        return []
    if source["output"] is not None:
        return [source["output"]]
    return source["files"] if report.released == GIVEN_FEATURES and not source["left_out"] else []


def with_checksum(file: FileRecord) -> str:
    return f"{file['name']}, SHA-256 {file['sha256']}"


def facts(report: Contents) -> list[tuple[str, list[str]]]:
    """What was audited, under short names."""
    source, rows = report.source, report.rows
    reasons: dict[str, list[str]] = {}
    for column, why in source["left_out"].items():
        reasons.setdefault(why, []).append(column)
    used = [f"{rows['train']:,} rows trained the attackers, and {rows['test']:,} tested them."]
    if rows["fit"]:
        used.append(f"The model was fitted on {rows['fit']:,} other rows.")
    elif source["fitted_on_rows"] is False:
        used.append("The model was fitted on other rows.")
    elif source["fitted_on_rows"]:
        used.append("These rows also fitted the model, so other rows may leak more.")
    elif report.released != GIVEN_FEATURES:
        used.append("If these rows also fitted the model, other rows may leak more.")
    found = {
        "Data": [", from ".join(filter(None, [_capital(report.released), report.audited]))],
        "Report for": list(map(with_checksum, cleared(report))),
        "Files": [with_checksum(file) for file in source["files"] if file not in cleared(report)],
        "Left out": [f"{', '.join(names)} ({why})" for why, names in reasons.items()],
        "Rows": [" ".join(used)],
        "Date": [f"{report.date}, with privsub {report.privsub_version}"] if report.date else [],
    }
    return [(name, lines) for name, lines in found.items() if lines]


def checks(report: Contents, label: LabelRecord) -> Grid:
    """Each way of reading a label, with one score and one range."""
    records = [x for x in report.tables["measures"] if x["label"] == label["label"]]
    lines = [_check_line(report, label, record) for record in records or [_one_row(label)]]
    if (before := label["before"]) is not None:
        bar = Bar(before, max(label["chance"], label["label_leakage"] or 0), "neutral")
        lines.insert(0, Line("From one row, before protection", [f"{before:.1%}", ""], bar))
    key = (
        "A score is how often the best attacker is right or, for a quantity, how much of it they "
        "explain. Its range allows for luck in the test rows."
    )
    return Grid(f"How well {label['label']} is read", ["score", "range"], lines, key)


def _one_row(label: LabelRecord) -> MeasureRecord:
    """The only check that the oldest reports made."""
    return {
        "label": label["label"],
        "check": "leakage",
        "title": "From one row",
        "measure": label["measure"],
        "value": label["leakage"],
        "low": label["low"],
        "high": label["high"],
        "chance": label["chance"],
        "label_leakage": label["label_leakage"],
        "attack": label["attack"],
        "rows": None,
        "outcome": label["outcome"],
        "decides": True,
        "too_few": False,
    }


def _check_line(report: Contents, label: LabelRecord, record: MeasureRecord) -> Line:
    floor = max(record["chance"], record["label_leakage"] or 0)
    baseline = f"a blind guess ({floor:.1%})"
    if floor > record["chance"] + 0.01:
        baseline = f"{_utility_name(report)} alone ({floor:.1%})"
    colour: Colour = "calm"
    if record["outcome"] == "leaks":
        remark = (
            f"above {baseline}"
            if record["low"] > floor
            else f"nearly certain, even from {baseline}"
        )
        if not record["decides"]:
            remark, colour = f"Not counted, but {remark}: see the warnings", "neutral"
        elif label["allows_release"]:
            remark = f"A leak that the limit allows: {remark}"
        else:
            remark, colour = f"Leak: {remark}", "alarm"
    elif record["too_few"]:
        remark, colour = f"Too few rows to tell this from {baseline}", "neutral"
    else:
        remark = f"{'Not clearly above' if record['value'] > floor else 'No more than'} {baseline}"
    cells = [f"{record['value']:.1%}", percent_range(record["low"], record["high"])]
    return Line(record["title"], cells, Bar(record["value"], floor, colour), remark)


def _utility_name(report: Contents) -> str:
    names = {record["label"] for record in report.tables["utility"] if record["task"] == "y"}
    return names.pop() if len(names) == 1 and names - {"y", "utility"} else "the utility label"


def proxies(report: Contents, label: LabelRecord) -> Grid:
    """The worst few columns."""
    name = label["label"]
    records = [record for record in report.tables["proxies"] if record["label"] == name]
    released = all(record["released"] for record in records)
    stops = label["outcome"] == "leaks" and not label["allows_release"]
    colour: Colour = "neutral" if not released else "alarm" if stops else "calm"
    lines = [
        Line(
            x["column"] if x["partner"] is None else f"{x['column']} (with {x['partner']})",
            [f"{x['alone']:.0%}", f"{100 * x['added']:+.1f}"],
            Bar(x["alone"], label["chance"], colour),
        )
        for x in records[:_MOST_LINES]
    ]
    title = (
        f"Columns that tell {name}" if released else f"Columns that told {name} before protection"
    )
    key = "The score from each column alone, and the points that it adds to all the others."
    return Grid(title + _worst_of(len(records)), ["alone", "adds"], lines, key)


def classes(report: Contents, label: LabelRecord) -> Grid:
    """The most recognised classes, if there are several and an attack did better than chance."""
    records = [x for x in report.tables["classes"] if x["label"] == label["label"]]
    if not ((label["leaks"] and len(records) > 2) or any(record["exposed"] for record in records)):
        records = []
    records.sort(key=lambda record: record["false_alarms"] - record["recall"])
    lines = [
        Line(
            x["class"],
            [f"{x['recall']:.0%}", f"{x['false_alarms']:.0%}"],
            Bar(x["recall"], x["false_alarms"], "alarm" if x["exposed"] else "calm"),
        )
        for x in records[:_MOST_LINES]
    ]
    title = f"Classes of {label['label']} that are recognised{_worst_of(len(records))}"
    key = "How many rows of each class are recognised, and how many others are mistaken for it."
    return Grid(title, ["recognised", "mistaken"], lines, key)


def utility(report: Contents) -> Grid:
    """What the data is still good for."""
    records = report.tables["utility"]
    compared = any(record["before"] is not None for record in records)
    lines = []
    for record in records:
        metric = record["metric"]
        spec = ".1%" if "accuracy" in metric or record["task"] == "neighbours" else ".3f"
        scores = [record["before"], record["after"]] if compared else [record["after"]]
        other = ", not seen in the fit" if record["task"] == "other" else ""
        name = f"{record['label']}: {_METRICS.get(metric, metric)}{other}"
        lines.append(Line(name, ["" if x is None else format(x, spec) for x in scores]))
    return Grid("How useful the data is", ["before", "after"] if compared else ["score"], lines)


def fidelity(report: Contents) -> Grid:
    """What a repair changed most."""
    lines = [
        Line(
            f"A model of {x['name']}" if x["kind"] == "model" else x["name"],
            [f"{x['distance']:.1%}", f"{x['noise']:.1%}", _CAUSES[x["cause"]]],
        )
        for x in report.tables["fidelity"]
    ]
    key = (
        "How far the values of a column or a pair moved, or a model's score fell; and how far they "
        "would in another sample of this size."
    )
    return Grid("What the repair changed most", ["moved", "by chance", "cause"], lines, key)


def _worst_of(count: int) -> str:
    return f" (the worst {_MOST_LINES} of {count:,})" if count > _MOST_LINES else ""


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
