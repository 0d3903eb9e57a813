"""Which rows are not independent, where the user has named no groups.

A certificate that counts the rows of one person, or the copies of one row, as so many draws is
too low, and nothing in it would show that.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from privsub._cells import looks_like_person
from privsub._input import containers
from privsub._input.label import Label, intersect
from privsub._input.labels import encode, merge_spellings
from privsub._input.types import Array, Column, Data, Index

# Copies matter once they raise the variance of a mean by this factor.
_NOTICEABLE = 1.05
_LEAST_DISTINCT = 20


class Units(NamedTuple):
    """Each row's group, or None if all are independent; and how groups were found, for messages."""

    codes: Index | None
    remark: str = ""


def find_units(X: Data, sensitive_features: Column, private: list[Label]) -> Units:
    """The people that a column or an index names; failing that, the sets of copied rows."""
    columns = [] if containers.column_names(X) is None else containers.split_columns(X)
    found = find_people([*columns, *index_levels(X, sensitive_features)], private)
    if found.codes is not None:
        return found
    codes = _copies(X, intersect(private).values + 1)
    return found if codes is None else Units(codes, " Copies of one row were counted once.")


def index_levels(*tables: Column) -> Iterator[pd.Series]:
    """Each level of the index of those that have one."""
    for index in map(containers.row_index, tables):
        if index is not None and not isinstance(index, pd.RangeIndex):
            yield from (pd.Series(index.get_level_values(k)) for k in range(index.nlevels))


def find_people(columns: list[pd.Series], private: list[Label]) -> Units:
    """Rows that share an id in any of these columns are one group."""
    ids = [
        merge_spellings(encode(column, str(column.name), "categorical", "groups", True))
        for column in columns
        if looks_like_person(column)
    ]
    # Where the person is what is hidden, the attacker is asked about a row of a known person.
    ids = [one for one in ids if not any(_determines(label, one) for label in private)]
    if not ids:
        return Units(None)
    n_rows = len(ids[0].values)
    rows = np.concatenate([np.flatnonzero(one.known) for one in ids])
    values = np.concatenate([one.values[one.known] + k * n_rows for k, one in enumerate(ids, 1)])
    links = sparse.coo_array((np.ones(len(rows)), (rows, values)), [(len(ids) + 1) * n_rows] * 2)
    codes = connected_components(links, directed=False)[1][:n_rows].astype(np.intp)
    return Units(codes, f" Rows that share {ids[0].name!r} were taken as one person's.")


def _determines(label: Label, ids: Label) -> bool:
    return intersect([label, ids]).n_classes <= label.n_classes


def _copies(X: Data, classes: Index) -> Index | None:
    """Groups of copied rows. Rows of a coarse table are often equal without being copies."""
    rows = _equal_rows(X)
    sizes = np.bincount(rows)
    if len(sizes) < _LEAST_DISTINCT or sizes @ sizes <= _NOTICEABLE * len(rows):
        return None
    pairs, records, repeats = np.unique(
        rows * (classes.max() + 1) + classes, return_inverse=True, return_counts=True
    )
    if (times := math.gcd(*repeats)) > 1:  # The whole table was repeated.
        return np.argsort(np.argsort(records, kind="stable")) // times
    # Strangers with equal rows differ in their private class now and then, and copies never do.
    is_mixed = np.bincount(pairs // (classes.max() + 1)) > 1
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    size, of_size = np.unique(sizes, return_inverse=True)
    by_chance = logsumexp(np.outer(size, np.log(shares)), axis=1)[of_size]
    agree = is_mixed.sum() <= 0.1 * np.sum(1 - np.exp(by_chance))
    is_telling = by_chance[~is_mixed].sum() < -10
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
