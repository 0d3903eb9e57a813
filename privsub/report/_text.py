"""A report for a terminal: its three answers, and then the tables of ``_layout``."""

import re
import textwrap
import unicodedata

from privsub.report import _layout
from privsub.report._layout import Grid
from privsub.report._records import Contents

_WIDTH = 88
# A name must not move the cursor, or reverse the text around it.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def text(report: Contents) -> str:
    """The verdict first, and then the figures behind it."""
    paragraphs = [f"Privacy audit of {report.released}: {_layout.heading(report).lower()}"]
    paragraphs += [f"{question} {' '.join(parts)}" for question, parts in _layout.answers(report)]
    paragraphs += [
        f"This report is for {_layout.with_checksum(x)}." for x in _layout.cleared(report)
    ]
    blocks = [_wrapped(paragraph) for paragraph in paragraphs]
    grids = [
        grid
        for label in report.tables["labels"]
        for grid in (_layout.checks(report, label), _layout.proxies(report, label))
    ]
    grids += [_layout.utility(report), _layout.fidelity(report)]
    blocks += [_aligned(grid) for grid in grids if grid.lines]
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
    remarks = ["", *(line.remark for line in grid.lines)]
    for (name, cells), remark in zip(rows, remarks, strict=True):
        most = room if _cells_taken(name) <= max(room, len(name)) else room // 2
        first, *rest = textwrap.wrap(_CONTROLS.sub(" ", name), max(most, 1)) or [""]
        padded = first + " " * (room - _cells_taken(first))
        lines.append("  " + "  ".join([padded, *map(str.rjust, cells, widths)]).rstrip())
        lines += [f"  {part}" for part in rest]
        lines += [_wrapped(remark, "    ")] if remark else []
    return "\n".join(lines)


def _cells_taken(name: str) -> int:
    """A Chinese character takes two cells of a terminal, and an accent none."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in name)
    return len(name) + wide - sum(bool(unicodedata.combining(character)) for character in name)
