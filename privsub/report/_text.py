"""A report for a terminal."""

import textwrap
from typing import TYPE_CHECKING

from privsub.report._layout import Grid, grids, limit_sentence, notes

if TYPE_CHECKING:
    from privsub.report._report import PrivacyReport

_WIDTH = 88


def text(report: "PrivacyReport") -> str:
    """The verdict first, and then the tables."""
    title = f"Privacy audit of {report.released}"
    if report.outcome is not None:
        title += f": {report.outcome}"
    paragraphs: list[str | None] = [title, report.verdict]
    for label in report.tables["labels"]:
        if label.get("summary", report.verdict) != report.verdict:
            paragraphs.append(label["summary"])
    paragraphs += [limit_sentence(label, report.max_leakage) for label in report.tables["labels"]]
    blocks = [_wrapped(paragraph) for paragraph in [*paragraphs, report.advice] if paragraph]
    blocks += [_aligned(grid) for grid in grids(report, most_classes=5)]
    if report.warnings:
        blocks.append("\n".join(["Warnings", *(_wrapped(one, "  - ") for one in report.warnings)]))
    return "\n\n".join(blocks + [_wrapped(note) for note in notes(report)])


def _wrapped(paragraph: str, first: str = "") -> str:
    return textwrap.fill(
        paragraph, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first)
    )


def _aligned(grid: Grid) -> str:
    rows = [grid.header, *grid.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [_wrapped(grid.title)]
    for name, *cells in rows:
        padded = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
        lines.append(("  " + "  ".join(padded)).rstrip())
    return "\n".join(lines)
