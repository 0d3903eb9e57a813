"""Deciding whether the rows are streams: many rows from each of several people."""

from collections.abc import Sequence

import numpy as np

from privsub._input.label import Label
from privsub._input.types import Array, Index

MANY_ROWS = 40
# One is held out while the others are learnt from.
_LEAST_GROUPS = 3
# Classes that are fewer than this, or very unequal, are kinds of people, as sex and race are.
_LEAST_CLASSES = 6
_LARGEST_SHARE = 0.25
# Of one person, when the rows are too many to use all.
_ENOUGH_ROWS = 200


def find_people(labels: Sequence[Label], groups: Index | None) -> Index | None:
    """Whose each row is, or -1 where that is unknown; None unless people have many rows each."""
    counted = labels[0].row_weights > 0
    if groups is not None and _have_many_rows(np.bincount(groups[counted]), _LEAST_GROUPS):
        return groups
    for label in sorted(labels, key=lambda label: -label.n_classes):
        if label.continuous:
            continue
        sizes = np.bincount(label.values[label.usable])
        if _have_many_rows(sizes, _LEAST_CLASSES) and sizes.max() <= _LARGEST_SHARE * sizes.sum():
            return label.values
    return None


def of_enough_people(people: Index, size: int, rng: np.random.Generator) -> Array:
    """Which rows to draw ``size`` from. Drawn from thousands of people, each would have too few."""
    sizes = np.bincount(people[people >= 0])
    order = rng.permutation(len(sizes))
    order = order[np.argsort(sizes[order] < MANY_ROWS, kind="stable")]
    useful = np.minimum(sizes[order], _ENOUGH_ROWS)
    return np.isin(people, order[np.cumsum(useful) - useful < size])


def _have_many_rows(sizes: Index, least: int) -> bool:
    large = sizes[sizes >= MANY_ROWS]
    return len(large) >= least and 2 * large.sum() >= sizes.sum()
