"""A report for a notebook, and as a page to print and sign. Every user's word is escaped here."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from privsub.report._layout import Grid, grids, limit_sentence, notes
from privsub.report._records import Outcome

if TYPE_CHECKING:
    from privsub.report._report import PrivacyReport

# Text takes the colour of its surroundings and fills are translucent, so any theme will do.
_STYLE = """
.privsub{max-width:54em;line-height:1.45;color:inherit;overflow-wrap:anywhere}
.privsub .grid{overflow-x:auto;break-inside:avoid}
.privsub table{border-collapse:collapse;margin:.3em 0 1em;color:inherit;overflow-wrap:normal}
.privsub th,.privsub td{padding:.25em .8em;text-align:right;border-bottom:1px solid #8885}
.privsub th:first-child,.privsub td:first-child{text-align:left}
.privsub tbody tr{background:none}
.privsub h4{margin:1em 0 .2em;break-after:avoid}
.privsub .verdict{margin:.8em 0;padding:.1em .9em;border-left:5px solid #3b82c4}
.privsub .verdict{background:#8881;break-inside:avoid}
.privsub .verdict h4{margin:.6em 0 0;font-size:1.15em}
.privsub .verdict p{margin:.5em 0 .7em}
.privsub .verdict.leaks{border-color:#d9480f}
.privsub .verdict.inconclusive{border-color:#c99700}
.privsub .note{opacity:.8;font-size:.9em}
.privsub img{max-width:100%;background:#fff;border-radius:4px;margin:.4em 0;break-inside:avoid}
@media (max-width:34em){.privsub table{font-size:.82em}.privsub th,.privsub td{padding:.25em .4em}}
"""
_PAGE_STYLE = """
:root{color-scheme:light dark}
body{font-family:system-ui,sans-serif;max-width:54em;margin:1.5em auto;padding:0 1em}
.privsub h3{font-size:1.5em;margin:0 0 .3em}
.signature{display:flex;gap:2em;margin:3.5em 0 1em;break-inside:avoid}
.signature span{flex:1;border-top:1px solid;padding-top:.2em;font-size:.9em}
@media print{:root{color-scheme:light}body{font-size:10pt;margin:0}.privsub img{max-width:75%}}
"""
_HEADINGS: dict[Outcome, str] = {
    "leaks": "leaks",
    "label only": "revealed no more than by the utility label",
    "none found": "no leak found",
    "inconclusive": "inconclusive",
}
_GLOSSARY = (
    "The private label is what should stay hidden, and the utility label, y, is what the features "
    "are for. An attack is a model trained to guess the private label from the released features. "
    "Its leakage is how often it is right on rows that it has not seen, with every class counting "
    "equally (for a quantity, R squared: the share of the variance that it explains). Chance is "
    "the score of a blind guess, and label leakage is what the utility label gives away by itself.",
    "The other checks look for what an average hides. ROC AUC is how well an attack orders the "
    "rows, from 0.5 by chance to 1. The most exposed rows are those of its surest guesses. Knowing "
    "y, pooled rows and linkage are attackers who also have the utility label, several rows that "
    "belong together, or two rows to compare. Bands are ranges of a quantity.",
    "An attack that succeeds proves a leak. One that does not is evidence only: an attacker with "
    "more rows, other information or a better method may do better.",
)


def fragment(report: "PrivacyReport") -> str:
    """For a notebook."""
    return _document(report, figures="", most_classes=5, closing="")


def page(report: "PrivacyReport", images: Sequence[tuple[str, bytes]]) -> str:
    """One file that loads nothing else."""
    figures = "".join(
        f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        for caption, png in images
    )
    closing = _tag("h4", "How to read this") + "".join(_tag("p", part) for part in _GLOSSARY)
    closing += (
        '<div class="signature"><span>Reviewed '
        "by</span><span>Date</span><span>Signature</span></div>"
    )
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>Privacy audit</title><style>{_PAGE_STYLE}</style></head><body>\n"
        f"{_document(report, figures, 100, closing)}\n</body></html>\n"
    )


def _document(report: "PrivacyReport", figures: str, most_classes: int, closing: str) -> str:
    parts = [
        f'<style>{_STYLE}</style><div class="privsub tex2jax_ignore mathjax_ignore">',
        _tag("h3", f"Privacy audit of {report.released}"),
    ]
    if report.date is not None:
        about = (
            f"Data: {report.audited}. Audited on {report.date} with privsub "
            f"{report.privsub_version}."
        )
        parts.append(_tag("p", about, "note"))
    parts += _outcomes(report)
    if report.warnings:
        items = "".join(_tag("li", warning) for warning in report.warnings)
        parts.append(f"<h4>Warnings</h4><ul>{items}</ul>")
    parts += [_table(grid) for grid in grids(report, most_classes=most_classes)]
    parts.append(figures)
    if report.advice is not None:
        parts += [_tag("h4", "What to try next"), _tag("p", report.advice)]
    parts += [_tag("p", note, "note") for note in notes(report)]
    return "\n".join([*parts, closing, "</div>"])


def _outcomes(report: "PrivacyReport") -> list[str]:
    """A box for each private label. A report of format 1 has only its verdict."""
    labels = report.tables["labels"]
    if report.outcome is None:
        kind = "leaks" if any(label["leaks"] for label in labels) else ""
        return [f'<div class="verdict {kind}">{_tag("p", report.verdict)}</div>']
    boxes = []
    for label in labels:
        kind = "leaks" if label["passed"] is False else label["outcome"].replace(" ", "-")
        box = _tag("h4", f"{label['label']}: {_HEADINGS[label['outcome']]}")
        if limit := limit_sentence(label, report.max_leakage):
            box += f"<p>{_tag('strong', limit)}</p>"
        boxes.append(f'<div class="verdict {kind}">{box}{_tag("p", label["summary"])}</div>')
    return boxes


def _table(grid: Grid) -> str:
    head = "".join(_tag("th", cell) for cell in grid.header)
    body = "".join(f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>" for row in grid.rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'{_tag("h4", grid.title)}<div class="grid">{table}</div>'


def _tag(name: str, text: str, css_class: str | None = None) -> str:
    opening = name if css_class is None else f'{name} class="{css_class}"'
    return f"<{opening}>{escape(text)}</{name}>"
