"""Choosing rows so that no class is lost and no group is split."""

import numpy as np
from numpy.typing import ArrayLike

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    rank_in_order,
)


def rank_within(codes: Index, rng: np.random.Generator) -> Index:
    """Number the rows of each code from 0, in random order."""
    order = rng.permutation(len(codes))
    ranks = np.empty(len(codes), dtype=np.intp)
    ranks[order] = rank_in_order(codes[order])
    return ranks


def balanced_sample(codes: Index, size: int, rng: np.random.Generator) -> Index:
    """At most ``size`` rows. The largest classes give up rows first, and none gives up its last."""
    if len(codes) <= size:
        return np.arange(len(codes))
    ranks = rank_within(codes, rng)
    size = max(size, int(np.sum(ranks == 0)))
    return np.sort(np.argsort(ranks, kind="stable")[:size])


def split_rows(
    strata: Index, shares: ArrayLike, rng: np.random.Generator, groups: Index | None = None
) -> list[Index]:
    """Deal the rows into parts of the given shares, evenly within each stratum.

    A group goes whole into one part, and counts under the rarest stratum among its rows. Its size
    plays no part, or the small parts would get none of the large groups.
    Neighbouring strata share their remainders, so put the label that matters most first when
    combining several into one code.
    """
    shares = np.asarray(shares, dtype=float) / np.sum(shares)
    if groups is None:
        order = np.lexsort((rng.random(len(strata)), strata))
        parts = np.empty(len(strata), dtype=np.intp)
        # Dealing is a Python loop, and rows fall into a cycle, so repeat a short one.
        cycle = _deal(np.zeros(min(len(strata), 300), dtype=np.intp), shares)
        parts[order] = np.resize(cycle, len(strata))
    else:
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        # Sorted by group and then by rarity, each group's first row names its stratum.
        by_rarity = np.lexsort((strata, np.bincount(strata)[strata], groups))
        own = strata[by_rarity[np.cumsum(sizes) - sizes]]
        order = np.lexsort((rng.random(len(sizes)), own))
        dealt = np.empty(len(sizes), dtype=np.intp)
        dealt[order] = _deal(own[order], shares)
        parts = dealt[groups]
    return [np.flatnonzero(parts == part) for part in range(len(shares))]


def _deal(strata: Index, shares: Array) -> Index:
    """Give each unit to the part furthest behind, but never a stratum's first two to one part."""
    parts = np.empty(len(strata), dtype=np.intp)
    wanted = shares.tolist()
    owed = [0.0] * len(wanted)
    seen = 0  # how many units of this stratum came before
    for unit in range(len(strata)):
        same_stratum = unit > 0 and strata[unit] == strata[unit - 1]
        seen = seen + 1 if same_stratum else 0
        owed = [debt + share for debt, share in zip(owed, wanted, strict=True)]
        allowed = list(range(len(wanted)))
        if seen == 1 and len(allowed) > 1:
            allowed.remove(int(parts[unit - 1]))
        part = max(allowed, key=owed.__getitem__)
        parts[unit] = part
        owed[part] -= 1
    return parts


def bags_of(rows: Index, owners: Index, size: int, rng: np.random.Generator) -> Index:
    """Deal ``rows`` at random into bags of ``size`` rows of one owner, one bag to a line."""
    _, codes, counts = np.unique(owners[rows], return_inverse=True, return_counts=True)
    ranks = rank_within(codes, rng)
    fills_a_bag = ranks < counts[codes] // size * size
    order = np.lexsort((ranks, codes))
    return rows[order[fills_a_bag[order]]].reshape(-1, size)
