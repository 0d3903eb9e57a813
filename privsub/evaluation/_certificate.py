"""A bound on leakage that holds against every attacker, for features with few distinct values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from privsub._input.label import Label, intersect
from privsub._input.label_checks import check_varies
from privsub._input.labels import read_groups, read_labels
from privsub._input.parameters import check_confidence
from privsub._input.types import Array, Column
from privsub._state.naming import public
from privsub._state.versions import Versioned


@public("privsub")
@dataclass
class Certificate(Versioned):
    """With probability ``confidence``, no attacker who sees one row's cell beats ``bound``.

    It assumes that the certified rows, or groups, are independent draws from the population met
    in use, that they played no part in making the cells, and that the attacker sees nothing else.

    Attributes
    ----------
    bound : float
        The cap on balanced accuracy: ``observed + margin``, and at most 1.
    observed : float
        The best score that any function of the cell has on the certified rows.
    margin : float
        The allowance for sampling error.
    chance, confidence : float
    n_rows, n_groups, n_cells : int
    label : str
        The private column that the figures above describe: the one with the largest bound.
    bounds : dict
        The bound of each private column, and of their intersection. All hold together.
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

    def __str__(self) -> str:
        groups = f" in {self.n_groups:,} groups" * (self.n_groups < self.n_rows)
        return (
            f"With {100 * self.confidence:g}% confidence, no attacker who sees a single row reads "
            f"{self.label} with a balanced accuracy above {np.ceil(1000 * self.bound) / 1000:.1%} "
            f"(chance is {self.chance:.1%}), on data like the {self.n_rows:,} rows{groups} "
            "that were certified."
        )


@public("privsub")
def certify(
    cells: Any, sensitive_features: Column, *, groups: Column = None, confidence: float = 0.95
) -> Certificate:
    """Bound the leakage of any discrete output, against every attacker.

    Parameters
    ----------
    cells : array-like of shape (n_samples,) or (n_samples, n_columns)
        What would be released for rows that played no part in fitting or choosing the encoder.
        Equal values, or equal rows, are one cell.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_labels)
        The private classes of those rows. The certificate covers the classes that occur here.
    groups : array-like of shape (n_samples,), optional
        The person or recording of each row. Without it, rows that belong together make the
        bound too low.
    confidence : float, default=0.95

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import certify
    >>> rows = np.arange(6000)
    >>> round(certify(rows % 3, rows % 2).bound, 3)
    0.516
    """
    check_confidence(confidence)
    labels = read_labels(sensitive_features, cells)
    codes = intersect(read_labels(cells, argument="cells", label_type="categorical")).values
    return bound_leakage(codes, labels, read_groups(groups, cells), confidence)


def certifiable(labels: list[Label]) -> list[Label]:
    """The private columns, and their intersection if there are several."""
    for label in labels:
        check_varies(label)
        if label.continuous:
            raise ValueError(
                f"A certificate needs private classes, and {label.name} is continuous. "
                "Cut it into bands first, for instance with pandas.qcut."
            )
    return [*labels, intersect(labels)] if len(labels) > 1 else labels


def bound_leakage(
    cells: Array, labels: list[Label], groups: Array | None, confidence: float, n_choices: int = 1
) -> Certificate:
    """Hoeffding's bound, valid for whichever of ``n_choices`` encoders is picked afterwards."""
    labels = certifiable(labels)
    risk = (1 - confidence) / (n_choices * len(labels))
    terms = []
    for label in labels:
        weights = class_weights(label)
        shares = sparse.coo_array((weights, (cells, label.values))).tocsr()
        totals = weights if groups is None else np.bincount(groups, weights)
        terms.append((shares.max(axis=1).sum(), np.sqrt(-np.log(risk) / 2 * np.sum(totals**2))))
    bounds = [min(1.0, float(observed + margin)) for observed, margin in terms]
    worst = int(np.argmax(bounds))
    return Certificate(
        bound=bounds[worst],
        observed=min(1.0, float(terms[worst][0])),
        margin=float(terms[worst][1]),
        chance=1 / labels[worst].n_classes,
        confidence=float(confidence),
        n_rows=len(cells),
        n_groups=len(cells if groups is None else np.unique(groups)),
        n_cells=len(np.unique(cells)),
        label=labels[worst].name,
        bounds={label.name: bound for label, bound in zip(labels, bounds, strict=True)},
    )


def class_weights(label: Label) -> Array:
    """Row weights under which a hit rate is a balanced accuracy."""
    return 1 / (label.n_classes * np.bincount(label.values)[label.values])
