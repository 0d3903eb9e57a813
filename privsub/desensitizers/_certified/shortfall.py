"""Why a limit was out of reach, and how many rows would bring it in."""

import math

from privsub._input.types import Index
from privsub._system.errors import Setting, SettingError
from privsub.evaluation._bound import Evidence, bound_leakage
from privsub.evaluation._units import Units


def check_reach(
    cells: Index,
    expected: float,
    evidence: list[Evidence],
    limit: float,
    confidence: float,
    n_rows: int,
    units: Units,
) -> None:
    """Refuse a limit that the strictest rule misses. It was ``expected`` to leak that much."""
    found = bound_leakage(cells, evidence, confidence)
    if found.bound <= limit:
        return
    easiest = min(evidence, key=lambda one: one.label.n_classes).label
    if limit <= 1 / easiest.n_classes:
        rows = (
            f"No number of rows would do, as guessing reads {easiest.name} at "
            f"{1 / easiest.n_classes:.3f}."
        )
    elif min(expected, found.observed - 2 * found.margin) > limit:
        rows = "No number of rows would do, as X has too few distinct rows to mix the classes."
    else:
        risk = (1 - confidence) / len(evidence)
        growth = max(_growth(one, one.observed(cells), limit, risk) for one in evidence)
        needed = int(float(f"{1.3 * growth * n_rows:.2g}"))  # Err on the high side.
        groups = "" if units.codes is None else ", in as many more groups"
        rows = f"It would need about {needed:,} rows in all{groups}."
        if found.n_cells > 2:
            rows += f" Fewer than its {found.n_cells} cells would need fewer."
    raise SettingError(
        Setting("max_leakage", limit),
        f" cannot be certified for {found.label} from {found.n_rows:,} held-out rows. The lowest "
        "limit that they can prove is ",
        Setting("max_leakage", math.ceil(1000 * found.bound) / 1000),
        f". {rows}{units.remark}",
    )


def _growth(evidence: Evidence, observed: float, limit: float, risk: float) -> float:
    """The strictest rule aims at chance, and its error shrinks with the root of the rows."""
    chance = 1 / evidence.label.n_classes
    error = max(observed - chance, evidence.margin(chance, risk) / 2)
    growth = 1.0
    while chance + error / math.sqrt(growth) + evidence.margin(limit, risk, growth) > limit:
        growth *= 1.05
    return growth
