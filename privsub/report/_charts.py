"""A report's charts. The browser draws them and their text, so any script and theme will do."""

import math
from collections.abc import Sequence

from privsub.report._layout import Bar
from privsub.report._records import PoolingRecord

# The plot's edges, within a picture of 340 by 190.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 326, 10, 150


def bar(one: Bar) -> str:
    """A score on a track from 0 to 100%. The cells beside it say the same in figures."""
    value, mark = (f"{100 * min(max(x, 0), 1):.1f}%" for x in (one.value, one.mark))
    return (
        '<svg class="bar" width="100%" height="16" aria-hidden="true">'
        '<rect class="track" y="3" width="100%" height="10"/>'
        f'<rect class="{"alarm" if one.alarming else "calm"}" y="3" width="{value}" height="10"/>'
        f'<line x1="{mark}" x2="{mark}" y2="16"/></svg>'
    )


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
