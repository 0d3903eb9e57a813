"""A label once it has been read. Only this form travels below a public call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input.types import Array, Index

PRIVATE = "sensitive_features"


@dataclass(frozen=True)
class Label:
    """One label column: codes into ``classes``, or floats where ``classes`` is None."""

    name: str
    values: Array
    classes: Array | None = None

    @property
    def continuous(self) -> bool:
        return self.classes is None

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 for a continuous label."""
        return 0 if self.classes is None else len(self.classes)

    def take(self, rows: Index | slice) -> "Label":
        """The same label on some of the rows, with its codes unchanged."""
        return Label(self.name, self.values[rows], self.classes)


def intersect(labels: Sequence[Label]) -> Label:
    """One categorical label with a class for each combination of classes that occurs."""
    if len(labels) == 1:
        return labels[0]
    codes = np.zeros(len(labels[0].values), dtype=np.intp)
    for label in labels:
        # Numbering afresh after each label keeps the codes from overflowing.
        _, first, codes = np.unique(
            codes * label.n_classes + label.values, return_index=True, return_inverse=True
        )
    parts = [np.asarray(label.classes)[label.values[first]] for label in labels]
    classes = np.array([" & ".join(map(str, row)) for row in zip(*parts, strict=True)], object)
    return Label(" & ".join(label.name for label in labels), codes, classes)


def describe(name: str, argument: str) -> str:
    """How a message names the column ``name`` of the user's ``argument``."""
    return name if name.startswith(argument) else f"{argument} (column {name!r})"
