"""A report as HTML, with its charts.

The page is one file with no script, so it can be mailed, printed and signed. Every word that came
from the user's data is escaped in ``_tag``.
"""

import math
from collections.abc import Sequence
from html import escape

from privsub.report import _layout
from privsub.report._layout import Bar, Grid
from privsub.report._records import Contents, LabelRecord, PoolingRecord

# --------------------------------------------------------------------------------------------------
# A report's charts. The browser draws them and their text, so any script and theme will do.

# The plot's edges, within a picture of 340 by 190.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 326, 10, 150


def bar(one: Bar) -> str:
    """A score on a track from 0 to 100%. The cells beside it say the same in figures."""
    value, mark = (f"{100 * min(max(x, 0), 1):.1f}%" for x in (one.value, one.mark))
    return (
        '<svg class="bar" width="100%" height="16" aria-hidden="true">'
        '<rect class="track" y="3" width="100%" height="10"/>'
        f'<rect class="{one.colour}" y="3" width="{value}" height="10"/>'
        f'<line x1="{mark}" x2="{mark}" y2="16"/></svg>'
    )


def key_to_bars() -> str:
    """What each colour and the mark stand for."""
    meanings = {
        '<rect class="alarm" width="14" height="10"/>': "a leak",
        '<rect class="calm" width="14" height="10"/>': "no leak found, or one within the limit",
        '<rect class="neutral" width="14" height="10"/>': "too few rows, or only for comparison",
        '<line x1="7" x2="7" y1="-2" y2="12"/>': "the score to compare with",
    }
    items = (
        f'<span><svg class="bar" width="14" height="10">{shape}</svg> {meaning}</span>'
        for shape, meaning in meanings.items()
    )
    return f'<p class="legend">{"".join(items)}</p>'


def curve(records: Sequence[PoolingRecord], chance: float) -> str:
    """Leakage against the rows seen together, beside what their utility labels alone give."""
    span = math.log(max(record["rows"] for record in records))

    def x(rows: int) -> float:
        return round(_LEFT + 8 + (_RIGHT - _LEFT - 16) * math.log(rows) / span, 1)

    def y(score: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * score, 1)

    parts = [
        f'<line class="rule" x1="{_LEFT}" x2="{_RIGHT}" y1="{y(level)}" y2="{y(level)}"/>'
        f'<text x="{_LEFT - 6}" y="{y(level) + 4}" text-anchor="end">{level:.0%}</text>'
        for level in (0, 0.25, 0.5, 0.75, 1)
    ]
    parts += [
        f'<text x="{x(one["rows"])}" y="{_BOTTOM + 16}" text-anchor="middle">{one["rows"]:d}</text>'
        for one in records
    ]
    parts.append('<text x="185" y="185" text-anchor="middle">rows seen together</text>')
    series: dict[str, tuple[str, list[float | None]]] = {
        "guess": ("a blind guess", [chance for _ in records]),
        "alone": ("the utility label alone", [one["label_leakage"] for one in records]),
        "data": ("this data", [one["leakage"] for one in records]),
    }
    legend: list[str] = []
    for kind, (name, scores) in series.items():
        pairs = zip(records, scores, strict=True)
        points = [f"{x(one['rows'])},{y(score)}" for one, score in pairs if score is not None]
        if points:
            parts.append(f'<polyline class="{kind}" points="{" ".join(points)}"/>')
            sample = f'<polyline class="{kind}" points="0,5 24,5"/>'
            legend.insert(0, f'<span><svg width="24" height="10">{sample}</svg> {name}</span>')
    return (
        '<svg class="curve" viewBox="0 0 340 190" role="img" '
        f'aria-label="Leakage by the number of rows seen together">{"".join(parts)}</svg>'
        f'<p class="legend">{"".join(legend)}</p>'
    )


# --------------------------------------------------------------------------------------------------
# A report for a notebook, and as a page to print and sign. Every user's word is escaped here.

# Text takes the colour of its surroundings and fills are translucent, so any theme will do.
_STYLE = """
.privsub{max-width:50em;line-height:1.45;color:inherit;overflow-wrap:anywhere}
.privsub section{break-inside:avoid;margin:1.5em 0}
.privsub h4{margin:0 0 .25em;font-size:1.1em}
.privsub p{margin:.4em 0}
.privsub ul{margin:.3em 0;padding-left:1.2em}
.privsub .verdict{margin:.8em 0;padding:.7em 1em;border-left:6px solid #d9480f;background:#8882}
.privsub .verdict.allowed{border-color:#3b82c4}
.privsub .verdict h4{font-size:1.3em}
.privsub .verdict h5{margin:.8em 0 0;font-size:1em}.privsub .verdict p{margin:.15em 0}
.privsub .key,.privsub .legend{opacity:.8;font-size:.9em}
.privsub .legend span{display:inline-block;margin-right:1.2em}
.privsub dl{display:grid;grid-template-columns:11em minmax(0,1fr);gap:.2em 1em;font-size:.92em}
.privsub dt{grid-column:1;opacity:.8;float:none;width:auto;padding:0}
.privsub dd{grid-column:2;margin:0;float:none;width:auto;padding:0}
.privsub table{border-collapse:collapse;width:100%;color:inherit;table-layout:auto;margin:0}
.privsub tr{background:none;border-bottom:1px solid #8885}
.privsub th,.privsub td{padding:.3em 0 .3em .9em;text-align:right;white-space:nowrap;width:1%}
.privsub thead th{font-weight:400;opacity:.8;font-size:.9em}
.privsub tr>:first-child{padding-left:0;text-align:left;white-space:normal;width:auto}
.privsub tbody th{font-weight:400}
.privsub .name{display:grid;grid-template-columns:minmax(0,1fr) 11em;gap:0 1em;align-items:center}
.privsub small{display:block;font-size:.88em;opacity:.8}
.privsub .alarming small{font-weight:700;opacity:1}
.privsub svg{overflow:visible}
.privsub .bar line{stroke:currentColor;stroke-width:2}
.privsub .track{fill:#8883}.privsub .calm{fill:#3b82c4}.privsub .alarm{fill:#d9480f}
.privsub .neutral{fill:#999}
.privsub .curve{display:block;width:100%;max-width:400px;font-size:11px}
.privsub .curve text{fill:currentColor}
.privsub .rule{stroke:#8884}
.privsub polyline{fill:none;stroke:currentColor;stroke-width:1.5;stroke-linejoin:round}
.privsub polyline.data{stroke:#3b82c4;stroke-width:3}
.privsub .alone{stroke-dasharray:6 3}.privsub .guess{stroke-dasharray:1.5 3}
@media screen and (max-width:36em){
.privsub .name,.privsub dl{display:block}.privsub dd{margin-bottom:.4em}
.privsub table{font-size:.9em}}
"""
_PAGE_STYLE = """
:root{color-scheme:light dark}
body{font-family:system-ui,sans-serif;max-width:50em;margin:1.5em auto;padding:0 1em}
.privsub h3{font-size:1.5em;margin:0 0 .3em}
.signature{display:flex;gap:1.5em;margin:3.5em 0 0}
.signature span{flex:1;border-top:1px solid;padding-top:.2em;font-size:.9em}
@page{size:A4;margin:18mm}
@media print{:root{color-scheme:light}body{font-size:10pt;margin:0;padding:0;max-width:none}
.privsub{max-width:none}.privsub .curve{max-width:300px}}
"""
_GLOSSARY = (
    "The private label is what should stay hidden, and the utility label is what the data is for. "
    "An attacker is a program that learns from some rows to guess the private label, and is then "
    "tested on others. Except among the most exposed rows, rare classes count as much as common "
    "ones.",
    "An attack that succeeds proves a leak. One that fails does not prove that there is none: "
    "someone with more rows, other information or a better method may do better.",
)
_SIGNATURE = "".join(f"<span>{name}</span>" for name in ("Reviewed by", "Date", "Signature"))


def fragment(report: Contents) -> str:
    """For a notebook."""
    return _document(report, closing="")


def page(report: Contents) -> str:
    """One file that loads nothing else."""
    confidence = (
        f"By bad luck, data with no leak is found to leak in at most "
        f"{100 * (1 - report.confidence):.3g}% of audits."
    )
    glossary = "".join(_tag("p", part) for part in (_GLOSSARY[0], confidence, _GLOSSARY[1]))
    closing = _section("How to read this", f'{glossary}<div class="signature">{_SIGNATURE}</div>')
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"{_tag('title', _layout.title(report))}<style>{_PAGE_STYLE}</style></head><body>\n"
        f"{_document(report, closing)}\n</body></html>\n"
    )


def _document(report: Contents, closing: str) -> str:
    parts = [
        f'<style>{_STYLE}</style><div class="privsub tex2jax_ignore mathjax_ignore">',
        _tag("h3", _layout.title(report)),
        _verdict(report),
    ]
    if report.warnings:
        items = "".join(_tag("li", warning) for warning in report.warnings)
        parts.append(_section("Warnings", f"<ul>{items}</ul>"))
    facts = "".join(
        _tag("dt", name) + "".join(_tag("dd", line) for line in lines)
        for name, lines in _layout.facts(report)
    )
    parts.append(_section("What was audited", f"<dl>{facts}</dl>"))
    explained: set[str] = set()
    for label in report.tables["labels"]:
        parts += [
            _table(_layout.checks(report, label), explained),
            _table(_layout.proxies(report, label), explained),
            _pooling(report, label),
            _table(_layout.classes(report, label), explained),
        ]
    parts += [
        _table(_layout.utility(report), explained),
        _table(_layout.fidelity(report), explained),
        closing,
        "</div>",
    ]
    return "\n".join(filter(None, parts))


def _verdict(report: Contents) -> str:
    box = _tag("h4", _layout.heading(report))
    for question, paragraphs in _layout.answers(report):
        box += _tag("h5", question) + "".join(_tag("p", one) for one in paragraphs)
    return f'<section class="verdict{" allowed" * report.allows_release}">{box}</section>'


def _pooling(report: Contents, label: LabelRecord) -> str:
    records = [record for record in report.tables["pooling"] if record["label"] == label["label"]]
    if len(records) < 2:
        return ""
    title = f"How well {label['label']} is read from several rows"
    return _section(title, curve(records, label["chance"]))


def _table(grid: Grid, explained: set[str]) -> str:
    """Its key is left out if it is already among those ``explained``."""
    if not grid.lines:
        return ""
    head = "".join(_tag("th", cell) for cell in ["", *grid.header])
    body = ""
    for line in grid.lines:
        name = _tag("bdi", line.name)
        if line.remark:
            name = f"<span>{name}{_tag('small', line.remark)}</span>"
        if line.bar is not None:
            name = f'<div class="name">{name}{bar(line.bar)}</div>'
        alarming = line.bar is not None and line.bar.colour == "alarm"
        body += '<tr class="alarming">' if alarming else "<tr>"
        body += f'<th scope="row">{name}</th>{"".join(_tag("td", x) for x in line.cells)}</tr>'
    key = _tag("p", grid.key, "key") if grid.key and grid.key not in explained else ""
    if not explained:  # The first table always has bars.
        key += key_to_bars()
    explained.add(grid.key)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return _section(grid.title, key + table)


def _section(title: str, content: str) -> str:
    return f"<section>{_tag('h4', title)}{content}</section>"


def _tag(name: str, text: str, css_class: str | None = None) -> str:
    opening = name if css_class is None else f'{name} class="{css_class}"'
    return f"<{opening}>{escape(text)}</{name}>"
