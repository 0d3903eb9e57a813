"""Whose row each is, where the user has not said so with ``groups``.

A person's private label is the same in all their rows. So a column with many values that repeat,
and with one private class in nearly every value, is either people's ids or a total leak. Either
way, the rows that share a value are not independent. Names and the order of the rows play no part.
Where the label varies within a person, only ``groups`` can tell.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from privsub._cells import as_text, guess_values, spelling_key
from privsub._input import containers
from privsub._input.label import Label
from privsub._input.types import Array, Column, Data, Index

# Fewer values than this are kinds of people, as titles are.
LEAST_PEOPLE = 6
# Rows that belong together matter once they raise the variance of a mean by this factor.
NOTICEABLE = 1.05
# The most disagreement within a value, as a share of that between strangers. It allows for typos.
MOST_DISAGREEMENT = 0.1
# The logarithm of the probability below which agreement is not put down to chance.
LOG_CHANCE = -10
# With this many classes, a label may be people however unequal they are.
MANY_CLASSES = 15


class FoundGroups(NamedTuple):
    """Each row's group, numbered from 0, and the columns whose values showed the groups."""

    codes: Index
    columns: list[pd.Series]

    @property
    def named(self) -> str:
        """Those columns, for a message."""
        return " or ".join(dict.fromkeys(repr(column.name) for column in self.columns[:3]))


def columns_and_index(X: Data, *labels: Column) -> Iterator[pd.Series]:
    """Wherever an id may be: each column of a dense table, and each level of an index."""
    kind = containers.kind_of(X)
    if kind == "list":
        X = np.array(containers.off_device(X), dtype=object)
    if kind not in ("sparse", "other", "dask") and len(containers.shape_of(X)) == 2:
        for position, column in enumerate(containers.split_columns(X)):
            yield column.rename(f"x{position}") if column.name is None else column
    yield from index_levels(X, *labels)


def index_levels(*tables: Column) -> Iterator[pd.Series]:
    """Each level of the index of those that have one."""
    for index in map(containers.row_index, tables):
        if index is not None and not isinstance(index, pd.RangeIndex):
            for level in containers.split_columns(index):
                yield level.rename("index") if level.name is None else level


def find_groups(columns: Iterable[pd.Series], private: Sequence[Label]) -> FoundGroups | None:
    """The groups that these columns plainly show, if any. Rows that share any id are one group."""
    classes = [_classes(label) for label in private]
    found = []
    for column in columns:
        values = _value_codes(column)
        if not _repeats_noticeably(values):
            continue
        pairs = zip(private, classes, strict=True)
        # Where the person is what is hidden, the attacker is asked about a row of a known person.
        if any(not label.continuous and _determines(own, values) for label, own in pairs):
            continue
        mixed = [one for own in classes if (one := _mixed_values(column, values, own)) is not None]
        if mixed:
            # A value that mixes the classes, such as 0 for guests, is no person.
            alone = min(mixed, key=len)
            ids = np.where(np.isin(values, alone), -1, values)
            found += [(len(alone), column, ids)] if _repeats_noticeably(ids) else []
    if not found:
        return None
    # A trait of each person, such as their height, passes too, but strangers share it now and then.
    # Joining by many such traits would chain everyone together, so only the cleanest columns count.
    fewest = min(n_mixed for n_mixed, _, _ in found)
    chosen = [(column, ids) for n_mixed, column, ids in found if n_mixed <= fewest + 1]
    return FoundGroups(_joined([ids for _, ids in chosen]), [column for column, _ in chosen])


def once_each(column: pd.Series, groups: Index) -> pd.Series:
    """Each group's distinct cells, among which a person's id is as unique as a row's."""
    return column[
        ~pd.DataFrame({"of": groups, "value": _value_codes(column)}).duplicated().to_numpy()
    ]


def may_be_people(label: Label) -> bool:
    """Whether the classes may be people. A few kinds of people, as sex or race has, are not.

    A kind of people is plain from its size: one of them holds a third of the rows or more.
    """
    if label.continuous:
        return False
    sizes = np.bincount(label.values[label.known])
    return label.n_classes >= MANY_CLASSES or 3 * sizes.max() < sizes.sum()


def _classes(label: Label) -> Index:
    """Each value of a quantity counts as a class. An unknown row has -1."""
    return pd.factorize(label.values)[0] if label.continuous else label.values


def _value_codes(column: pd.Series) -> Index:
    """A code for each value, however it is typed, and -1 for a gap."""
    if column.dtype.kind in "biufcmM":
        return pd.factorize(column)[0]
    codes, cells = pd.factorize(as_text(column))
    return pd.factorize(np.array([spelling_key(cell) or None for cell in cells], object))[0][codes]


def _repeats_noticeably(values: Index) -> bool:
    sizes = np.bincount(values[values >= 0])
    n_pairs = sizes @ (sizes - 1)
    return bool(np.sum(sizes > 1) >= LEAST_PEOPLE and n_pairs > (NOTICEABLE - 1) * len(values))


def _determines(classes: Index, values: Index) -> bool:
    both = (classes >= 0) & (values >= 0)
    pairs = classes[both] * (values.max() + 1) + values[both]
    return len(pd.unique(pairs)) == len(pd.unique(classes[both]))


def _mixed_values(column: pd.Series, values: Index, classes: Index) -> Index | None:
    """The few values that mix the classes; or None, unless all the others plainly keep to one."""
    rows = np.flatnonzero((values >= 0) & (classes >= 0))
    shape = values.max() + 1, classes.max() + 1
    counts = sparse.csr_array((np.ones(len(rows)), (values[rows], classes[rows])), shape)
    sizes = counts.sum(axis=1)
    repeated = np.flatnonzero(sizes > 1)
    if len(repeated) < LEAST_PEOPLE:
        return None
    counts, sizes = counts[repeated], sizes[repeated]
    shares = sparse.csr_array(counts / sizes[:, None])
    # How often two rows differ in class: if they share a value, and if they do not.
    within = 1 - (counts.power(2).sum(axis=1) - sizes) / (sizes * (sizes - 1))
    overall = shares.mean(axis=0)
    by_chance = 1 - overall @ overall
    is_mixed = within > by_chance / 2
    # One value may stand for "no id", so the worst is not held against the column.
    disagreement = np.sum(within) - within.max()
    if disagreement > MOST_DISAGREEMENT * by_chance * (len(within) - 1):
        return None
    if log_agreement(sizes[~is_mixed], overall).sum() > LOG_CHANCE:
        return None
    # A measurement that sets the classes well apart keeps them apart in its neighbouring values
    # too, and mixes them where they meet. An id does not mix them even there.
    if (numbers := guess_values(column)) is not None:
        ranks = numbers.rank().groupby(values).first()[repeated]
        shares = shares[np.argsort(ranks.to_numpy(), kind="stable")]
        between = np.sum(1 - (shares[1:] * shares[:-1]).sum(axis=1))
        if disagreement > MOST_DISAGREEMENT * between:
            return None
    return repeated[is_mixed]


def log_agreement(sizes: Array, shares: Array) -> Array:
    """For each size, the log probability that so many strangers are of one class."""
    size, of_size = np.unique(sizes, return_inverse=True)
    return logsumexp(np.outer(size, np.log(shares[shares > 0])), axis=1)[of_size]


def _joined(ids: Sequence[Index]) -> Index:
    """Number the sets of rows that any chain of shared ids links."""
    n_rows = len(ids[0])
    rows = np.concatenate([np.flatnonzero(own >= 0) for own in ids])
    values = np.concatenate([own[own >= 0] + k * n_rows for k, own in enumerate(ids, 1)])
    links = sparse.coo_array((np.ones(len(rows)), (rows, values)), [(len(ids) + 1) * n_rows] * 2)
    return connected_components(links, directed=False)[1][:n_rows].astype(np.intp)
