"""A label once it has been read. Only this form travels below a public call.

Users pass lists, columns and frames of any type. ``labels`` turns each column into a ``Label``
once, so that no later code has to ask what kind it is, or which rows have it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    band_edges,
)

PRIVATE = "sensitive_features"
# Up to this many whole numbers are classes. Up to the next, they may also be a quantity.
SURELY_CLASSES = 10
MOST_GUESSED_CLASSES = 30


@dataclass(frozen=True)
class Label:
    """One label column: codes into ``classes``, or floats where ``classes`` is None.

    Where a private label is unknown, the code is -1 and the float is NaN. ``weights`` are the
    user's ``sample_weight``, which travels with each label so that no split can lose it.
    ``guessed`` says that the classes are whole numbers, and that nobody said they are classes.
    Where classes that differ only in letter case were merged, ``by_case`` keeps them apart.
    """

    name: str
    values: Array
    classes: Array | None = None
    weights: Array | None = None
    guessed: bool = False
    by_case: "Label | None" = None

    @property
    def kind(self) -> Literal["categorical", "continuous"]:
        """How the label was read, as ``sensitive_type`` or ``utility_type`` would say it."""
        return "continuous" if self.classes is None else "categorical"

    @property
    def may_be_quantity(self) -> bool:
        """Whether the classes may as well be ages or scores, and so need attacking both ways."""
        return self.guessed and self.n_classes > SURELY_CLASSES

    @property
    def continuous(self) -> bool:
        return self.classes is None

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 for a continuous label."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def known(self) -> Array:
        """Which rows have the label."""
        return ~np.isnan(self.values) if self.continuous else self.values >= 0

    @property
    def row_weights(self) -> Array:
        """The weights, which are ones if none were given."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def usable(self) -> Array:
        """Which rows say something of the label: those that have it, and have some weight."""
        return self.known & (self.row_weights > 0)

    def take(self, rows: Index | slice) -> "Label":
        """The same label on some of the rows, with its codes unchanged."""
        weights = None if self.weights is None else self.weights[rows]
        by_case = self.by_case and self.by_case.take(rows)
        return replace(self, values=self.values[rows], weights=weights, by_case=by_case)

    def weighted(self, weights: Array | None) -> "Label":
        """The same label with these weights. A class that has no weight becomes unknown."""
        if weights is None or self.classes is None:
            return replace(self, weights=weights)
        kept = np.unique(self.values[self.known & (weights > 0)])
        codes = np.where(np.isin(self.values, kept), np.searchsorted(kept, self.values), -1)
        return replace(self, values=codes, classes=self.classes[kept], weights=weights)

    def decoded(self) -> Array:
        """The values as the user gave them. Every row must be known."""
        return self.values if self.classes is None else self.classes[self.values]


def as_quantity(label: Label) -> Label:
    """Classes that are numbers, read as those numbers."""
    assert label.classes is not None
    numbers = np.append(label.classes.astype(float), np.nan)  # where the code -1 points
    return Label(label.name, numbers[label.values], None, label.weights)


def second_reading(label: Label) -> Label | None:
    """What else undeclared classes may be: a quantity, or more classes that differ in case."""
    if label.may_be_quantity:
        return replace(as_quantity(label), name=f"{label.name} as a quantity")
    return label.by_case


def intersect(labels: Sequence[Label]) -> Label:
    """One categorical label with a class for each combination of classes that occurs.

    It is known where all of ``labels`` are.
    """
    if len(labels) == 1:
        return labels[0]
    rows = np.flatnonzero(np.all([label.known for label in labels], axis=0))
    joint = np.zeros(len(rows), dtype=np.intp)
    for label in labels:
        # Numbering afresh after each label keeps the codes from overflowing.
        _, first, joint = np.unique(
            joint * label.n_classes + label.values[rows], return_index=True, return_inverse=True
        )
    codes = np.full(len(labels[0].values), -1, dtype=np.intp)
    codes[rows] = joint
    parts = [label.take(rows[first]).decoded() for label in labels]
    classes = np.array([" & ".join(map(str, row)) for row in zip(*parts, strict=True)], object)
    return Label(" & ".join(label.name for label in labels), codes, classes, labels[0].weights)


def banded(label: Label, quantiles: Sequence[float] | Array) -> Label:
    """A quantity as classes, cut at these quantiles. Tied values share a band."""
    edges = band_edges(label.values[label.known], quantiles)
    codes = np.where(label.known, np.searchsorted(edges, label.values), -1)
    names = [f"up to {edge:.4g}" for edge in edges] + [f"above {edges[-1]:.4g}"]
    return Label(label.name, codes, np.array(names, dtype=object), label.weights)


def describe(name: str, argument: str) -> str:
    """How a message names the column ``name`` of the user's ``argument``."""
    return name if name.startswith(argument) else f"{argument} (column {name!r})"
