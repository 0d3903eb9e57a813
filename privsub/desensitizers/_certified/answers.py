"""What each cell says of the utility label.

A certificate covers every function of the cell, however it was chosen, so the certifying rows may
help here.
"""

from typing import TypedDict

import numpy as np

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub.desensitizers._certified.split import Part

# A wrapped model may be far surer of its own rows, so in each cell they count as this many.
_OWN_ROWS = 10


class Answers(TypedDict):
    """For each cell: its class probabilities or mean quantity, and what ``predict`` gives."""

    means: Array
    predictions: Array


def make_answers(
    own: Part,
    own_cells: Index,
    held: Part,
    held_cells: Index,
    names: Array | None,
    *,
    trust_own: bool,
) -> Answers | None:
    """None without a utility label. ``names`` is what to predict for each of its classes."""
    if own.utility is None or held.utility is None:
        return None
    n_cells, unit = own_cells.max() + 1, own.weights.mean()
    (own_sums, own_sizes), (sums, sizes) = (
        (
            _sums(cells, label, n_cells) / unit,
            np.bincount(cells, label.row_weights / unit, n_cells)[:, None],
        )
        for cells, label in ((own_cells, own.utility), (held_cells, held.utility))
    )
    share = 1 if trust_own else np.minimum(1, _OWN_ROWS / own_sizes)
    sums, sizes = sums + share * own_sums, sizes + share * own_sizes
    if names is None:
        return {"means": sums / sizes, "predictions": (sums / sizes)[:, 0]}
    # Half a row of no known class, so that no class is ever called impossible.
    means = (sums + 0.5 / sums.shape[1]) / (sizes + 0.5)
    return {"means": means, "predictions": names[means.argmax(axis=1)]}


def class_names(columns: list[Label], joint: Label) -> Array | None:
    """Each class of ``joint`` as ``y`` has it: one value, or a row of them."""
    if len(columns) == 1:
        return joint.classes
    first = np.unique(joint.values, return_index=True)[1]
    values = [label.take(first).decoded() for label in columns]
    alike = len({one.dtype for one in values}) == 1
    return np.column_stack(values if alike else [one.astype(object) for one in values])


def _sums(cells: Index, label: Label, n_cells: int) -> Array:
    if label.continuous:
        return np.bincount(cells, label.row_weights * label.values, n_cells)[:, None]
    pairs = cells * label.n_classes + label.values
    return np.bincount(pairs, label.row_weights, n_cells * label.n_classes).reshape(n_cells, -1)
