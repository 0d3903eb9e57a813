"""A bound on leakage that holds against every attacker, for features with few distinct values."""

import numpy as np
from scipy import sparse

from privsub._input.containers import take_rows
from privsub._input.label import Label, intersect
from privsub._input.label_checks import check_varies
from privsub._input.labels import read_attacked, read_groups, read_labels
from privsub._input.parameters import check_confidence
from privsub._input.types import Array, Column, Index
from privsub._state.naming import public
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
        bound too low. With it, every group counts equally however many rows it has.
    confidence : float, default=0.95
    sample_weight : array-like of shape (n_samples,), optional
        How much of the population each row stands for. A heavy row is still one draw, so unequal
        weights widen the margin.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import certify
    >>> rows = np.arange(6000)
    >>> round(certify(rows % 3, rows % 2).bound, 3)
    0.516
    """
    check_confidence(confidence)
    labels = read_attacked(sensitive_features, cells, sample_weight=sample_weight)
    codes = intersect(read_labels(cells, argument="cells", label_type="categorical")).values
    group_codes = read_groups(groups, cells)
    return bound_leakage(codes, certifiable(labels, group_codes), group_codes, confidence)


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
) -> list[Label]:
    """The private columns on these rows, and their intersection if it has enough of them."""
    check_has_classes(labels)
    own = [label.take(rows) for label in labels]
    for label in own:
        check_varies(label)
    if len(labels) > 1:
        joint = intersect(labels).take(rows)
        counted = np.flatnonzero(joint.usable)
        units = counted if groups is None else groups[rows][counted]
        pairs = np.unique(units * joint.n_classes + joint.values[counted])
        sizes = np.bincount(pairs % joint.n_classes, minlength=joint.n_classes)
        if joint.n_classes > 1 and sizes.min() >= _LEAST_IN_INTERSECTION:
            own.append(joint)
    return own


def bound_leakage(
    cells: Array, labels: list[Label], groups: Index | None, confidence: float, n_choices: int = 1
) -> Certificate:
    """Hoeffding's bound, valid for whichever of ``n_choices`` encoders is picked afterwards."""
    risk = (1 - confidence) / (n_choices * len(labels))
    certificates = []
    for label in labels:
        rows = np.flatnonzero(label.usable)
        own = label.take(rows)
        units = np.arange(len(rows)) if groups is None else groups[rows]
        weights = class_weights(own, take_rows(groups, rows))
        # The best attacker names, in each cell, the class that has most weight there.
        observed = sparse.coo_array((weights, (cells[rows], own.values))).tocsr().max(axis=1).sum()
        margin = _margin(sparse.coo_array((weights, (units, own.values))).tocsr(), risk)
        certificates.append(
            Certificate(
                bound=min(1.0, float(observed + margin)),
                observed=min(1.0, float(observed)),
                margin=margin,
                chance=1 / label.n_classes,
                confidence=float(confidence),
                n_rows=len(rows),
                n_groups=len(np.unique(units)),
                n_cells=len(np.unique(cells)),
                label=label.name,
                bounds={},
                unit="row" if groups is None else "group",
            )
        )
    worst = max(certificates, key=lambda certificate: certificate.bound)
    worst.bounds = {certificate.label: certificate.bound for certificate in certificates}
    return worst


def class_weights(label: Label, groups: Index | None = None) -> Array:
    """Row weights under which a hit rate is a balanced accuracy.

    Within a class, every group that has it counts equally. Were rows to count equally, one large
    group that the sample happens to lack could outweigh all that it holds, and no bound would do.
    """
    weights = label.row_weights
    if groups is not None:
        _, own, sizes = np.unique(
            groups * label.n_classes + label.values, return_inverse=True, return_counts=True
        )
        weights = weights / sizes[own]
    return weights / (label.n_classes * np.bincount(label.values, weights)[label.values])


def _margin(weights: sparse.csr_array, risk: float) -> float:
    """The allowance for sampling, from the weight of each class in each independent unit."""
    n_classes = weights.shape[1]
    classes_in_unit = set(np.diff(weights.indptr).tolist()) - {0}
    if classes_in_unit in ({1}, {n_classes}):
        return float(np.sqrt(-np.log(risk) / 2 * np.sum(weights.sum(axis=1) ** 2)))
    # Which classes a group holds is then random too, so each class's recall is bounded by itself.
    squares = weights.power(2).sum(axis=0)
    return float(np.sum(np.sqrt(-np.log(risk / n_classes) / 2 * squares)))
