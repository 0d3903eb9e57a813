"""``certify``: a bound on leakage against every attacker, for features with few values.

The bound itself is in ``_bound``. This module reads the rows, and finds which are independent.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input import containers
from privsub._input.containers import split_columns
from privsub._input.groups import (
    LOG_CHANCE,
    MOST_DISAGREEMENT,
    NOTICEABLE,
    columns_and_index,
    find_groups,
    index_levels,
    log_agreement,
)
from privsub._input.label import Label, intersect
from privsub._input.labels import read_attacked, read_groups, read_labels
from privsub._input.parameters import check_confidence
from privsub._input.types import Array, Column, Data, Index, LabelKinds
from privsub._persistence.versions import public
from privsub.evaluation._bound import CertifyingRows, bound_leakage
from privsub.report._certificate import Certificate

# --------------------------------------------------------------------------------------------------
# Which rows are not independent, where the user has named no groups.
#
# A certificate that counts the rows of one person, or the copies of one row, as so many draws is
# too low, and nothing in it would show that.

_LEAST_DISTINCT = 20


class InferredGroups(NamedTuple):
    """Each row's group, or None if all are independent; and how groups were found, for messages."""

    codes: Index | None
    remark: str = ""


def infer_groups(X: Data, sensitive_features: Column, private: list[Label]) -> InferredGroups:
    """The people that a column or an index shows; failing that, the sets of copied rows."""
    if found := find_groups(columns_and_index(X, sensitive_features), private):
        remark = (
            f" Rows that share {found.named} were taken as one person's, as they share their "
            "private class too. If they are not, pass groups."
        )
        return InferredGroups(found.codes, remark)
    codes = _copies(X, intersect(private).values + 1)
    return InferredGroups(codes, "" if codes is None else " Copies of one row were counted once.")


def _copies(X: Data, classes: Index) -> Index | None:
    """Groups of copied rows. Rows of a coarse table are often equal without being copies."""
    rows = _equal_rows(X)
    sizes = np.bincount(rows)
    if len(sizes) < _LEAST_DISTINCT or sizes @ sizes <= NOTICEABLE * len(rows):
        return None
    pairs, records, repeats = np.unique(
        rows * (classes.max() + 1) + classes, return_inverse=True, return_counts=True
    )
    if (times := math.gcd(*repeats)) > 1:  # The whole table was repeated.
        return np.argsort(np.argsort(records, kind="stable")) // times
    # Strangers with equal rows differ in their private class now and then, and copies never do.
    is_mixed = np.bincount(pairs // (classes.max() + 1)) > 1
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    by_chance = log_agreement(sizes, shares)
    agree = is_mixed.sum() <= MOST_DISAGREEMENT * np.sum(1 - np.exp(by_chance))
    is_telling = by_chance[~is_mixed].sum() < LOG_CHANCE
    return rows if agree and is_telling and _is_fine(X, len(sizes)) else None


def _equal_rows(X: Data) -> Index:
    """A code that equal rows share. Images on disk are not read for it."""
    kind = containers.kind_of(X)
    keys: Array | list[int] = np.arange(containers.count_rows(X))
    if kind == "sparse":
        table = sparse.csr_array(X).sorted_indices()
        parts = map(slice, table.indptr, table.indptr[1:])
        keys = [hash(table.indices[p].tobytes() + table.data[p].tobytes()) for p in parts]
    elif kind in ("array", "tensor") and (array := containers.to_host(X)).dtype != object:
        keys = [hash(row.tobytes()) for row in array]
    elif kind == "list":
        keys = [hash(_content(row)) for row in containers.native(containers.off_device(X))]
    elif kind != "other" and not containers.is_images(X):
        hashes = np.zeros(len(keys), dtype=np.uint64)
        for column in containers.split_columns(X):
            cells = column.map(_content) if column.dtype == object else column
            hashes = 1_000_003 * hashes + pd.util.hash_pandas_object(cells, index=False).to_numpy()
        keys = hashes
    return pd.factorize(np.asarray(keys))[0]


def _content(value: object) -> str:
    """NumPy prints only the ends of a long array."""
    return repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_fine(X: Data, n_distinct: int) -> bool:
    """Whether the columns allow many more rows than there are, so that few match by chance."""
    shape = containers.shape_of(X)
    if len(shape) != 2 or shape[1] > 100 or containers.kind_of(X) == "sparse":
        return True
    columns = containers.split_columns(X)
    counts = [(c.map(_content) if c.dtype == object else c).nunique(dropna=False) for c in columns]
    return max(counts) >= 100 or math.prod(counts) >= 20 * n_distinct


# --------------------------------------------------------------------------------------------------
# A bound on leakage that holds against every attacker, for features with few distinct values.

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
    """Prove a limit on what any attacker can read from an output of a few values.

    Parameters
    ----------
    cells : array-like of shape (n_samples,) or (n_samples, n_columns)
        What would be released for rows that played no part in fitting or choosing the encoder.
        Values or rows that are written alike are one cell, so ``0.0`` and ``-0.0`` are two.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, n_labels)
        The private classes of those rows. The certificate covers the classes that occur here.
        Rows where it is missing are left out.
    groups : array-like of shape (n_samples,), optional
        The person or recording of each row. Without it, rows that belong together make the
        bound too low, unless a pandas index names their person. With it, the bound holds for
        a random row and for a row of a random group.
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
    0.511
    """
    check_confidence(confidence)
    labels = read_attacked(sensitive_features, cells, sensitive_type, sample_weight)
    read_labels(cells, argument="cells", label_type="categorical")  # for its refusals
    codes = intersect([_as_written(column) for column in split_columns(cells, "cells")]).values
    group_codes = read_groups(groups, cells)
    check_has_classes(labels)
    if groups is None and (found := find_groups(index_levels(cells, sensitive_features), labels)):
        group_codes = found.codes
    return bound_leakage(codes, certifiable(labels, group_codes), confidence)


def _as_written(column: pd.Series) -> Label:
    """A class for each value that a recipient can tell apart: 0.0 from -0.0, and 1 from True."""
    keys: pd.Series | Array = column
    if column.dtype.kind == "f":
        values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype))
        keys = 2 * pd.factorize(values)[0] + np.signbit(values)
    elif column.dtype == object or column.dtype.kind == "c":
        keys = np.array([f"{type(value)} {value!r}" for value in column], dtype=object)
    codes, distinct = pd.factorize(keys)
    return Label("cells", codes, np.arange(len(distinct)))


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
) -> list[CertifyingRows]:
    """The private columns on these rows, and any finer classes that have enough of them."""
    own = list(labels)
    finer = [label.by_case for label in labels if label.by_case is not None]
    for joint in [*finer, *([intersect(labels)] if len(labels) > 1 else [])]:
        counted = np.arange(len(joint.values))[rows][joint.usable[rows]]
        units = counted if groups is None else groups[counted]
        pairs = np.unique(units * joint.n_classes + joint.values[counted])
        sizes = np.bincount(pairs % joint.n_classes, minlength=joint.n_classes)
        if joint.n_classes > 1 and sizes.min() >= _LEAST_IN_INTERSECTION:
            own.append(joint)
    return [CertifyingRows(label, groups, rows) for label in own]
