"""A bound on leakage that holds against every attacker, for features with few distinct values."""

import numpy as np

from privsub._input.containers import take_rows
from privsub._input.label import Label, intersect
from privsub._input.labels import read_attacked, read_groups, read_labels
from privsub._input.parameters import check_confidence
from privsub._input.types import Column, Index, LabelKinds
from privsub._state.naming import public
from privsub.evaluation._bound import Evidence, bound_leakage
from privsub.evaluation._units import find_people, index_levels
from privsub.report._certificate import Certificate

# With fewer rows or groups in one of its classes, an intersection's margin would swamp every bound.
_LEAST_IN_INTERSECTION = 10


@public("privsub")
def certify(
    cells: Column,
    sensitive_features: Column,
    *,
    groups: Column = None,
    confidence: float = 0.95,
    sample_weight: Column = None,
    sensitive_type: LabelKinds = "auto",
) -> Certificate:
    """Bound the leakage of any discrete output, against every attacker.

    Parameters
    ----------
    cells : array-like of shape (n_samples,) or (n_samples, n_columns)
        What would be released for rows that played no part in fitting or choosing the encoder.
        Equal values, or equal rows, are one cell.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_labels)
        The private classes of those rows. The certificate covers the classes that occur here.
        Rows where it is missing are left out.
    groups : array-like of shape (n_samples,), optional
        The person or recording of each row. Without it, rows that belong together make the
        bound too low, unless a pandas index names their person. With it, every group counts
        equally however many rows it has.
    confidence : float, default=0.95
    sample_weight : array-like of shape (n_samples,), optional
        How much of the population each row stands for. A heavy row is still one draw, so unequal
        weights widen the margin.
    sensitive_type : {"auto", "categorical"} or list, default="auto"
        ``"categorical"`` says that many whole numbers are classes, such as numbered people.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import certify
    >>> rows = np.arange(6000)
    >>> round(certify(rows % 3, rows % 2).bound, 3)
    0.512
    """
    check_confidence(confidence)
    labels = read_attacked(sensitive_features, cells, sensitive_type, sample_weight)
    codes = intersect(read_labels(cells, argument="cells", label_type="categorical")).values
    group_codes = read_groups(groups, cells)
    check_has_classes(labels)
    if groups is None:
        group_codes = find_people(list(index_levels(cells, sensitive_features)), labels).codes
    return bound_leakage(codes, certifiable(labels, group_codes), confidence)


def check_has_classes(labels: list[Label]) -> None:
    """Refuse a continuous private label."""
    for label in labels:
        if label.continuous:
            raise ValueError(
                f"A certificate needs private classes, and {label.name} is continuous. "
                "Cut it into bands first, for instance with pandas.qcut."
            )


def certifiable(
    labels: list[Label], groups: Index | None, rows: Index | slice = slice(None)
) -> list[Evidence]:
    """The private columns on these rows, and their intersection if it has enough of them."""
    own = [label.take(rows) for label in labels]
    if len(labels) > 1:
        joint = intersect(labels).take(rows)
        counted = np.flatnonzero(joint.usable)
        units = counted if groups is None else groups[rows][counted]
        pairs = np.unique(units * joint.n_classes + joint.values[counted])
        sizes = np.bincount(pairs % joint.n_classes, minlength=joint.n_classes)
        if joint.n_classes > 1 and sizes.min() >= _LEAST_IN_INTERSECTION:
            own.append(joint)
    return [Evidence(label, take_rows(groups, rows)) for label in own]
