"""A report for a notebook, and as a page to print and sign. Every user's word is escaped here."""

from html import escape

from privsub.report import _charts, _layout
from privsub.report._layout import Grid
from privsub.report._records import Contents, LabelRecord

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
.privsub .alarming td:last-child{font-weight:700}
.privsub svg{overflow:visible}
.privsub .bar line{stroke:currentColor;stroke-width:2}
.privsub .track{fill:#8883}.privsub .calm{fill:#3b82c4}.privsub .alarm{fill:#d9480f}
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
        f"A range allows for luck in the rows that were tested: data with no leak is found to leak "
        f"in at most {100 * (1 - report.confidence):.3g}% of audits."
    )
    glossary = "".join(_tag("p", part) for part in (_GLOSSARY[0], confidence, _GLOSSARY[1]))
    closing = _section("How to read this", f'{glossary}<div class="signature">{_SIGNATURE}</div>')
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>Privacy audit</title><style>{_PAGE_STYLE}</style></head><body>\n"
        f"{_document(report, closing)}\n</body></html>\n"
    )


def _document(report: Contents, closing: str) -> str:
    parts = [
        f'<style>{_STYLE}</style><div class="privsub tex2jax_ignore mathjax_ignore">',
        _tag("h3", "Privacy audit"),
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
            _table(_layout.checks(report, label, drawn=True), explained),
            _table(_layout.proxies(report, label), explained),
            _pooling(report, label),
            _table(_layout.classes(report, label), explained),
        ]
    parts += [_table(_layout.utility(report), explained), closing, "</div>"]
    return "\n".join(filter(None, parts))


def _verdict(report: Contents) -> str:
    box = _tag("h4", _layout.heading(report)) + _tag("p", report.verdict)
    if report.advice:
        box += _tag("p", report.advice)
    if certificate := _layout.certificate(report):
        box += f"<p><strong>Certificate.</strong> {escape(certificate)}</p>"
    return f'<section class="verdict{" allowed" * report.allows_release}">{box}</section>'


def _pooling(report: Contents, label: LabelRecord) -> str:
    records = [record for record in report.tables["pooling"] if record["label"] == label["label"]]
    if len(records) < 2:
        return ""
    title = f"How well {label['label']} is read from several rows"
    return _section(title, _charts.curve(records, label["chance"]))


def _table(grid: Grid, explained: set[str]) -> str:
    """Its key is left out if it is already among those ``explained``."""
    if not grid.lines:
        return ""
    head = "".join(_tag("th", cell) for cell in ["", *grid.header])
    body = ""
    for line in grid.lines:
        name = _tag("bdi", line.name)
        if line.bar is not None:
            name = f'<div class="name">{name}{_charts.bar(line.bar)}</div>'
        alarming = line.bar is not None and line.bar.alarming and "finding" in grid.header
        body += '<tr class="alarming">' if alarming else "<tr>"
        body += f'<th scope="row">{name}</th>{"".join(_tag("td", x) for x in line.cells)}</tr>'
    key = _tag("p", grid.key, "key") if grid.key and grid.key not in explained else ""
    explained.add(grid.key)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return _section(grid.title, key + table)


def _section(title: str, content: str) -> str:
    return f"<section>{_tag('h4', title)}{content}</section>"


def _tag(name: str, text: str, css_class: str | None = None) -> str:
    opening = name if css_class is None else f'{name} class="{css_class}"'
    return f"<{opening}>{escape(text)}</{name}>"
