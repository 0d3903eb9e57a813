"""A bound on leakage, with what it rests on."""

import math
from dataclasses import dataclass, field
from typing import Literal

from privsub._persistence.versions import Versioned, public


@public("privsub")
@dataclass
class Certificate(Versioned):
    """A proved limit on how well any attacker can read the private label.

    With probability ``confidence``, no attacker who sees one row's output beats ``bound``. The
    few outputs that a release can take are called cells.

    It assumes that the certified rows, or groups, are independent draws from the population met
    in use, that they played no part in making the cells, and that the attacker sees nothing else.

    Attributes
    ----------
    bound : float
        The cap on balanced accuracy: ``observed + margin``, and at most 1. After a search that
        its limit stopped, it is that limit.
    observed : float
        The best score that any function of the cell has on the certified rows.
    margin : float
        The allowance for sampling error.
    chance, confidence : float
    n_rows, n_groups, n_cells : int
    label : str
        The private column that the figures above describe: the one with the largest bound.
    bounds : dict
        The bound of each private column, and of their intersection if each of its classes has
        ten rows or groups. All hold together.
    unit : {"row", "group"}
        What counted as one independent draw.
    covers_rows : bool
        Whether the bound holds for a random row, as well as for a row of a random group. It is
        false only for a certificate of groups that was saved in format 3 or earlier.
    n_classes : dict
        The number of classes behind each of ``bounds``.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import certify
    >>> certificate = certify(np.arange(6000) % 3, np.arange(6000) % 2)
    >>> certificate.bound < 0.52, certificate.chance, certificate.unit
    (True, 0.5, 'row')
    """

    bound: float
    observed: float
    margin: float
    chance: float
    confidence: float
    n_rows: int
    n_groups: int
    n_cells: int
    label: str
    bounds: dict[str, float]
    unit: Literal["row", "group"] = "row"
    covers_rows: bool = False
    n_classes: dict[str, int] = field(default_factory=dict)

    @property
    def parity_gap(self) -> float:
        """The most by which any decision made from the cell differs between two private classes.

        It bounds the difference in demographic parity, for every private column in ``bounds``.
        """
        # The best attacker's recalls add up to at least 1 plus two classes' total variation.
        counts = {self.label: round(1 / self.chance)} | self.n_classes
        gaps = [
            counts[name] * bound - 1 if name in counts else 1.0
            for name, bound in (self.bounds or {self.label: self.bound}).items()
            if " & " not in name or name.split(" & ")[0] not in self.bounds
        ]
        return min(1.0, max(0.0, *gaps))

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} rows"
        if self.n_groups < self.n_rows:
            rows += f" in {self.n_groups:,} groups"
        sentences = [
            f"With {100 * self.confidence:g}% confidence, no attacker who sees a single row reads "
            f"{self.label} with a balanced accuracy above {_rounded_up(self.bound)} "
            f"(chance is {self.chance:.1%}), on data like the {rows} that were certified."
        ]
        others = [
            f"{_rounded_up(b)} for {name}" for name, b in self.bounds.items() if name != self.label
        ]
        if others:
            sentences.append(f"The bound is {', and '.join(others)}.")
            *columns, last = self.bounds
            if last != " & ".join(columns):
                sentences.append("No bound covers their combinations, as some have too few rows.")
        if self.parity_gap < 1:
            sentences.append(
                "So the rate of any decision made from such a row differs between two private "
                f"classes by at most {_rounded_up(self.parity_gap)[:-1]} points."
            )
        if self.unit == "group" and self.covers_rows:
            sentences.append("This holds for a random row, and for a row of a random group.")
        elif self.unit == "group":
            sentences.append(
                "Every group counts equally, so large ones may leak more: certify again."
            )
        elif self.n_groups < self.n_rows:  # as format 1 certified groups
            sentences.append("It holds only if groups are of like size; if not, certify again.")
        return " ".join(sentences)


def _rounded_up(bound: float) -> str:
    return f"{math.ceil(1000 * bound - 1e-9) / 1000:.1%}"
