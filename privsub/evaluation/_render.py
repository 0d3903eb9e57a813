"""A report as terminal text, as a notebook fragment and as a page."""

import textwrap
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from privsub.evaluation._campaign import FITTING, FRESH
from privsub.evaluation._certificate import Certificate

_WIDTH = 88

# Text takes the colour of its surroundings and fills are translucent, so any theme will do.
_STYLE = """
.privsub{max-width:54em;line-height:1.45;color:inherit}
.privsub table{border-collapse:collapse;margin:.3em 0 1em;color:inherit}
.privsub th,.privsub td{padding:.25em .8em;text-align:right;border-bottom:1px solid #8885}
.privsub th:first-child,.privsub td:first-child{text-align:left}
.privsub tbody tr{background:none}
.privsub h4{margin:1em 0 .2em;overflow-wrap:anywhere}
.privsub p.verdict{padding:.6em .9em;border-left:4px solid #3b82c4;background:#8882}
.privsub p.verdict.leaks{border-color:#d9480f}
.privsub .note{opacity:.8;font-size:.9em}
.privsub img{max-width:100%;background:#fff;border-radius:4px;margin:.4em 0}
"""
_PAGE_STYLE = ":root{color-scheme:light dark}body{font-family:system-ui,sans-serif;margin:2em}"

_GLOSSARY = (
    "The private label is what should stay hidden, and the utility label is what the features "
    "are for. An attack is a model trained to guess the private label from the released features. "
    "Its leakage is how often it is right on rows that it has not seen, with every class counting "
    "equally (for a quantity, the share of the variance that it explains). Chance is the score of "
    "a blind guess, and label leakage is what the utility label gives away by itself. An attack "
    "that succeeds proves a leak. One that fails is evidence only: an attacker with more rows, "
    "other information or a better method may do better."
)


class _Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def text(report: Any) -> str:
    """For a terminal."""

    def wrapped(paragraph: str, first: str = "") -> str:
        return textwrap.fill(
            paragraph, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first)
        )

    blocks = [wrapped(f"Privacy audit of {report.released}"), wrapped(report.verdict)]
    for table in _tables(report):
        lines = [table.header, *table.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = (
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in lines
        )
        blocks.append(wrapped(table.title) + "".join(f"\n  {line}".rstrip() for line in aligned))
    if report.warnings:
        blocks.append("\n".join(["Warnings", *(wrapped(line, "  - ") for line in report.warnings)]))
    return "\n\n".join(blocks + [wrapped(note) for note in _notes(report)])


def fragment(report: Any, figures: str = "", *, every_class: bool = False) -> str:
    """For a notebook. Everything that came from the user is escaped here."""

    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    leaks = " leaks" * any(label["leaks"] for label in report.tables["labels"])
    parts = [
        f'<style>{_STYLE}</style><div class="privsub tex2jax_ignore mathjax_ignore">',
        f"<h3>Privacy audit of {escape(report.released)}</h3>",
        f'<p class="verdict{leaks}">{escape(report.verdict)}</p>',
    ]
    if report.warnings:
        parts += [
            "<h4>Warnings</h4><ul>",
            *(f"<li>{escape(x)}</li>" for x in report.warnings),
            "</ul>",
        ]
    parts.append(figures)
    for table in _tables(report, every_class):
        parts.append(
            f"<h4>{escape(table.title)}</h4><table><thead>{row(table.header, 'th')}</thead>"
        )
        parts += ["<tbody>", *(row(cells, "td") for cells in table.rows), "</tbody></table>"]
    parts += [f'<p class="note">{escape(note)}</p>' for note in _notes(report)]
    return "\n".join([*parts, "</div>"])


def page(report: Any, images: Sequence[tuple[str, bytes]]) -> str:
    """One file that loads nothing else."""
    figures = "".join(
        f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        for caption, png in images
    )
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>Privacy audit</title><style>{_PAGE_STYLE}</style></head><body>\n"
        f"{fragment(report, figures, every_class=True)}\n"
        f'<div class="privsub"><h4>How to read this</h4><p>{_GLOSSARY}</p></div></body></html>\n'
    )


def _number(value: float | None, percent: Any = True) -> str:
    return "-" if value is None else f"{value:.1%}" if percent else f"{value:.2f}"


def _with_interval(record: dict[str, Any] | None, key: str = "leakage") -> str:
    if record is None:
        return "-"
    percent = record.get("chance", True)
    low, high = (
        f"{100 * x:.0f}" if percent else f"{x:.2f}" for x in (record["low"], record["high"])
    )
    return f"{_number(record[key], percent)} [{low}, {high}]"


def _tables(report: Any, every_class: bool = False) -> list[_Table]:
    utility = [
        [f"{x['label']} ({x['metric']})"]
        + [_number(x[stage], x["metric"] != "R squared") for stage in ("before", "after")]
        for x in report.tables["utility"]
    ]
    tables = [_Table("Utility", ["", "before", "after"], utility)] if utility else []
    for summary in report.tables["labels"]:
        own = {
            name: [x for x in records if x["label"] == summary["label"]]
            for name, records in report.tables.items()
        }
        tables += _label_tables(summary, own, every_class)
    return tables


def _label_tables(
    summary: dict[str, Any], own: dict[str, list[Any]], every_class: bool
) -> list[_Table]:
    name, chance = summary["label"], summary["chance"]
    found = {(x["attack"], x["stage"], x["trained_on"]): x for x in own["attacks"]}
    kinds = {
        "before": ("before", FRESH),
        f"after, {FRESH}": ("after", FRESH),
        f"after, {FITTING}": ("after", FITTING),
    }
    kinds = {title: kind for title, kind in kinds.items() if any(key[1:] == kind for key in found)}
    metric = "balanced accuracy" if chance else "R squared"
    title = f"Leakage of {name} ({metric}): chance {_number(chance, chance)}"
    if summary["label_leakage"] is not None:
        title += f", label leakage {_number(summary['label_leakage'], chance)}"
    attacks = [
        [attack, *(_with_interval(found.get((attack, *kind))) for kind in kinds.values())]
        for attack in dict.fromkeys(key[0] for key in found)
    ]
    tables = [_Table(title, ["attack", *kinds], attacks)]
    if classes := sorted(own["classes"], key=lambda x: x["false_alarms"] - x["recall"]):
        shown = classes[: 100 if every_class else 5]
        title = f"Recall by class of {name}" + f" (the {len(shown)} most exposed)" * (
            len(shown) < len(classes)
        )
        rows = [
            [
                x["class"],
                str(x["test_rows"]),
                _with_interval(x, "recall"),
                _number(x["false_alarms"]),
            ]
            for x in shown
        ]
        tables.append(_Table(title, ["class", "test rows", "recall", "false alarms"], rows))
    for table, title, unit in (
        ("learning", f"Leakage of {name} by the attacker's rows", "training rows"),
        ("pooling", f"Leakage of {name} when one person's rows are pooled", "rows pooled"),
    ):
        if len(own[table]) > 1:
            header = [unit, *(f"{x['rows']:,}" for x in own[table])]
            tables.append(
                _Table(
                    title,
                    header,
                    [["leakage", *(_number(x["leakage"], chance) for x in own[table])]],
                )
            )
    return tables


def _notes(report: Any) -> list[str]:
    rows = report.rows
    fitted = f"{rows['fit']:,} to fit the estimator, " * bool(rows["fit"])
    notes = [f"Certificate: {Certificate(**report.certificate)}"] if report.certificate else []
    return [
        *notes,
        f"Rows: {fitted}{rows['train']:,} fresh ones to train attackers, {rows['test']:,} to test. "
        "The attacks' intervals, in brackets, hold together with "
        f"{100 * report.confidence:g}% confidence.",
    ]
