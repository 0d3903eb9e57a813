"""Deciding whether the rows are streams: many rows from each of several people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from privsub._input.groups import LEAST_PEOPLE
from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._utils.errors import Setting, SettingError

MANY_ROWS = 40
# One is held out while the others are learnt from.
_LEAST_GROUPS = 3
# Very unequal classes are kinds of people, as races are.
_LARGEST_SHARE = 0.25
# Of one person, when the rows are too many to use all.
_ENOUGH_ROWS = 200
_N_AXES = 20
_N_PERMUTATIONS = 30
_SURE = 5  # standard deviations


def find_people(labels: Sequence[Label], groups: Index | None) -> Index | None:
    """Whose each row is, or -1 where that is unknown; None unless people have many rows each."""
    counted = labels[0].row_weights > 0
    if groups is not None and _have_many_rows(np.bincount(groups[counted]), _LEAST_GROUPS):
        return groups
    if groups is not None and groups.max() + 1 == len(groups):  # Each row is another person's.
        return None
    for label in sorted(labels, key=lambda label: -label.n_classes):
        if label.continuous:
            continue
        sizes = np.bincount(label.values[label.usable])
        if _have_many_rows(sizes, LEAST_PEOPLE) and sizes.max() <= _LARGEST_SHARE * sizes.sum():
            return label.values
    return None


def check_classes_are_people(X: Array, classes: Index) -> None:
    """Ask for groups, unless the rows show that their classes are people.

    Each person does each thing in a way of their own, so their rows differ in spread as well as in
    their mean. Classes that are only shifted may as well be regions, and to release a few cells for
    those would throw most of the data away.
    """
    codes = np.unique(classes, return_inverse=True)[1]
    residuals = X - pd.DataFrame(X).groupby(codes).mean().to_numpy()[codes]
    residuals /= np.maximum(residuals.std(axis=0), 1e-9 * np.abs(X).max(axis=0) + 1e-300)
    axes, lengths, _ = randomized_svd(residuals, min(_N_AXES, *X.shape), random_state=0)
    scores = axes[:, lengths > 1e-6 * lengths[0]]
    first, second = np.triu_indices(scores.shape[1])
    products = scores[:, first] * scores[:, second]
    products = (products - products.mean(axis=0)) / (products.std(axis=0) + 1e-300)

    def unlikeness(own: Index) -> float:
        sums = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ products
        return float(np.sum(sums**2 / np.bincount(own)[:, None]))

    # A permutation test of whether all classes have one covariance.
    rng = np.random.default_rng(0)
    by_chance = [unlikeness(rng.permutation(codes)) for _ in range(_N_PERMUTATIONS)]
    if products.size and unlikeness(codes) < np.mean(by_chance) + _SURE * np.std(by_chance):
        raise SettingError(
            f"The {codes.max() + 1} private classes may be people with many rows each, or kinds of "
            "people, and the two need different releases. Say whose each row is with ",
            Setting("groups"),
            ": the private label itself for people, or else a different number for each row.",
        )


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
