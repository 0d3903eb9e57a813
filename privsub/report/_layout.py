"""The parts of a report, and their layout as text."""

import re
import textwrap
import unicodedata
from typing import NamedTuple

from privsub.report._certificate import Certificate
from privsub.report._records import (
    GIVEN_FEATURES,
    Contents,
    FileRecord,
    LabelRecord,
    MeasureRecord,
    Outcome,
)

# --------------------------------------------------------------------------------------------------
# The parts of a report as titles and cells, which the text and the page both lay out.

_MOST_LINES = 5
_FINDINGS: dict[Outcome, str] = {
    "leaks": "leak",
    "label only": "at baseline",
    "none found": "none found",
    "inconclusive": "cannot tell",
}
_CAUSES = {"chance": "chance", "hiding": "hiding the label", "repair": "error of the repair"}
_METRICS = {"ROC AUC": "ranking (ROC AUC)", "R squared": "variation explained (R squared)"}


class Bar(NamedTuple):
    """A score from 0 to 1, and a mark at the level to compare it with."""

    value: float
    mark: float
    alarming: bool


class Line(NamedTuple):
    name: str
    cells: list[str]
    bar: Bar | None = None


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


def certificate_text(report: Contents) -> str | None:
    """What is proved, and what is not."""
    if report.certificate is None:
        return None
    # Its other keys are the public arguments of Certificate.
    fields = {name: value for name, value in report.certificate.items() if name != "parity_gap"}
    return f"{Certificate(**fields)} {report.beyond_certificate or ''}".strip()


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
    fitted = {
        None: "Not known. If they did, other rows may leak more than this shows.",
        True: "Yes, so other rows may leak more than this shows.",
        False: f"No, {rows['fit']:,} others did." if rows["fit"] else "No.",
    }[source["fitted_on_rows"]]
    found = {
        "Data": [", from ".join(filter(None, [_capital(report.released), report.audited]))],
        "Report for": list(map(with_checksum, cleared(report))),
        "Files": [with_checksum(file) for file in source["files"] if file not in cleared(report)],
        "Left out": [f"{', '.join(names)} ({why})" for why, names in reasons.items()],
        "Rows": [f"Attackers learnt from {rows['train']:,} and were tested on {rows['test']:,}."],
        "Did they fit a model?": [fitted],
        "Date": [f"{report.date}, with privsub {report.privsub_version}"] if report.date else [],
    }
    return [(name, lines) for name, lines in found.items() if lines]


def checks(report: Contents, label: LabelRecord, *, drawn: bool) -> Grid:
    """Each way of reading a label. A verdict quotes single scores, so here are their ranges.

    If the bars are ``drawn``, their marks show the baselines.
    """
    records = [x for x in report.tables["measures"] if x["label"] == label["label"]]
    lines = [_check_line(record) for record in records]
    floor = max(label["chance"], label["label_leakage"] or 0)
    if not lines:
        cells = [_range(label["low"], label["high"]), f"{floor:.0%}", _FINDINGS[label["outcome"]]]
        lines = [
            Line("From one row", cells, Bar(label["leakage"], floor, label["outcome"] == "leaks"))
        ]
    if (before := label["before"]) is not None:
        cells = [f"{before:.0%}", "", ""]
        lines.insert(0, Line("Before protection", cells, Bar(before, floor, False)))
    key = (
        "A score is how often the best attacker is right or, for a quantity, how much of it they "
        "explain. The baseline"
        f"{', marked on each bar,' * drawn} is what a blind guess or the utility label gives."
    )
    header = ["score", "baseline", "finding"]
    if drawn:
        header, lines = header[::2], [line._replace(cells=line.cells[::2]) for line in lines]
    return Grid(f"How well {label['label']} is read", header, lines, key)


def _check_line(record: MeasureRecord) -> Line:
    floor = max(record["chance"], record["label_leakage"] or 0)
    leaks = record["outcome"] == "leaks"
    finding = "see warnings" if leaks and not record["decides"] else _FINDINGS[record["outcome"]]
    cells = [_range(record["low"], record["high"]), f"{floor:.0%}", finding]
    return Line(record["title"], cells, Bar(record["value"], floor, leaks and record["decides"]))


def proxies(report: Contents, label: LabelRecord) -> Grid:
    """The worst few columns."""
    name = label["label"]
    records = [record for record in report.tables["proxies"] if record["label"] == name]
    released = all(record["released"] for record in records)
    lines = [
        Line(
            x["column"] if x["partner"] is None else f"{x['column']} (with {x['partner']})",
            [f"{x['alone']:.0%}", f"{100 * x['added']:+.1f}"],
            Bar(x["alone"], label["chance"], released and label["outcome"] == "leaks"),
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
            Bar(x["recall"], x["false_alarms"], x["exposed"]),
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


def _range(low: float, high: float) -> str:
    lowest, highest = f"{100 * low:.0f}", f"{100 * high:.0f}"
    return f"{highest}%" if lowest == highest else f"{lowest} to {highest}%"


def _worst_of(count: int) -> str:
    return f" (the worst {_MOST_LINES} of {count:,})" if count > _MOST_LINES else ""


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


# --------------------------------------------------------------------------------------------------
# A report for a terminal.

_WIDTH = 88
# A name must not move the cursor, or reverse the text around it.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def text(report: Contents) -> str:
    """The verdict first, and then the figures behind it."""
    paragraphs = [
        f"Privacy audit of {report.released}: {heading(report).lower()}",
        f"{report.verdict} {report.advice or ''}",
    ]
    if certificate := certificate_text(report):
        paragraphs.append(f"Certificate: {certificate}")
    paragraphs += [f"This report is for {with_checksum(x)}." for x in cleared(report)]
    blocks = [_wrapped(paragraph) for paragraph in paragraphs]
    grids = [
        grid
        for label in report.tables["labels"]
        for grid in (checks(report, label, drawn=False), proxies(report, label))
    ]
    blocks += [_aligned(grid) for grid in [*grids, utility(report), fidelity(report)] if grid.lines]
    blocks.append(_wrapped(grids[0].key))
    if report.warnings:
        blocks.append("\n".join(["Warnings", *(_wrapped(one, "  - ") for one in report.warnings)]))
    return "\n\n".join(blocks)


def _wrapped(paragraph: str, first: str = "") -> str:
    return textwrap.fill(
        _CONTROLS.sub(" ", paragraph),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
    )


def _aligned(grid: Grid) -> str:
    rows = [("", grid.header), *((line.name, line.cells) for line in grid.lines)]
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in rows), strict=True)]
    room = _WIDTH - 2 - sum(width + 2 for width in widths)
    room = min(room, max(_cells_taken(name) for name, _ in rows))
    lines = [_wrapped(grid.title)]
    for name, cells in rows:
        most = room if _cells_taken(name) <= max(room, len(name)) else room // 2
        first, *rest = textwrap.wrap(_CONTROLS.sub(" ", name), max(most, 1)) or [""]
        padded = first + " " * (room - _cells_taken(first))
        lines.append("  " + "  ".join([padded, *map(str.rjust, cells, widths)]).rstrip())
        lines += [f"  {part}" for part in rest]
    return "\n".join(lines)


def _cells_taken(name: str) -> int:
    """A Chinese character takes two cells of a terminal, and an accent none."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in name)
    return len(name) + wide - sum(bool(unicodedata.combining(character)) for character in name)
