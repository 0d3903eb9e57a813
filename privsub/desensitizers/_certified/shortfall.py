"""Why a bound was out of reach, and how many rows would bring it in."""

import numpy as np

from privsub._input.label import Label
from privsub._input.sampling import split_rows
from privsub._input.types import Array
from privsub.evaluation._certify import class_weights
from privsub.report._certificate import Certificate


def explain_shortfall(
    found: Certificate, cells: Array, label: Label, wanted: float, holdout: float
) -> str:
    """Say how many rows would do, given that all but the true leakage shrinks with their root."""
    known = np.flatnonzero(label.usable)
    cells, label = cells[known], label.take(known)
    halves = split_rows(label.values, (1, 1), np.random.default_rng(0))
    weights = class_weights(label)
    hits = 0.0
    for train, test in (halves, halves[::-1]):
        shares = np.zeros((cells.max() + 1, label.n_classes))
        np.add.at(shares, (cells[train], label.values[train]), weights[train])
        hits += weights[test] @ (shares.argmax(axis=1)[cells[test]] == label.values[test])
    estimate = min(found.observed, max(hits, found.chance))
    start = (
        f"max_leakage={wanted} cannot be certified: even {found.n_cells} cell(s) give a bound of "
        f"{found.bound:.3f} on {found.label}, from {found.n_rows:,} held-out rows."
    )
    if estimate >= wanted:
        return (
            f"{start} No number of rows would do, as those cells leak about {estimate:.3f} "
            f"(chance is {found.chance:.3f}). Raise max_leakage, or lower n_cells."
        )
    estimate = (estimate + min(found.observed, (estimate + wanted) / 2)) / 2  # err on the high side
    growth = ((found.observed + found.margin - estimate) / (wanted - estimate)) ** 2
    needed = int(np.ceil(found.n_rows * growth / holdout))
    groups = ", in as many more groups" if found.n_groups < found.n_rows else ""
    return f"{start} It would need about {needed:,} rows in all{groups}."
