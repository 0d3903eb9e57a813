"""Choosing rows so that no class is lost and no group is split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = NDArray[np.intp]


def rank_within(codes: Index, rng: np.random.Generator) -> Index:
    """Number the rows of each code from 0, in random order."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    ranks = np.empty(len(codes), dtype=np.intp)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def balanced_sample(codes: Index, size: int, rng: np.random.Generator) -> Index:
    """At most ``size`` rows. The largest classes give up rows first, and none gives up its last."""
    if len(codes) <= size:
        return np.arange(len(codes))
    ranks = rank_within(codes, rng)
    size = max(size, int(np.sum(ranks == 0)))
    return np.sort(np.argsort(ranks, kind="stable")[:size])


def split_rows(
    strata: Index, shares: Any, rng: np.random.Generator, groups: Index | None = None
) -> list[Index]:
    """Deal the rows into parts of the given shares, evenly within each stratum.

    A group goes whole into one part, and counts under the rarest stratum among its rows.
    Neighbouring strata share their remainders, so put the label that matters most first when
    combining several into one code.
    """
    shares = np.asarray(shares, dtype=float) / np.sum(shares)
    if groups is None:
        order = np.lexsort((rng.random(len(strata)), strata))
        parts = np.empty(len(strata), dtype=np.intp)
        cycle = _deal(np.ones(min(len(strata), 300)), np.zeros(300, dtype=np.intp), shares)
        parts[order] = np.resize(cycle, len(strata))
    else:
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        by_rarity = np.lexsort((strata, np.bincount(strata)[strata], groups))
        own = strata[by_rarity[np.cumsum(sizes) - sizes]]
        order = np.lexsort((rng.random(len(sizes)), own))
        dealt = np.empty(len(sizes), dtype=np.intp)
        dealt[order] = _deal(sizes[order], own[order], shares)
        parts = dealt[groups]
    return [np.flatnonzero(parts == part) for part in range(len(shares))]


def _deal(sizes: NDArray[Any], strata: Index, shares: NDArray[Any]) -> Index:
    """Give each unit to the part furthest behind, but never a stratum's first two to one part."""
    parts, wanted = np.empty(len(sizes), dtype=np.intp), shares.tolist()
    owed, seen, every = [0.0] * len(wanted), 0, range(len(wanted))
    for unit, size in enumerate(sizes.tolist()):
        seen = seen + 1 if unit and strata[unit] == strata[unit - 1] else 0
        owed = [debt + size * share for debt, share in zip(owed, wanted, strict=True)]
        allowed = [k for k in every if seen != 1 or k != parts[unit - 1]] or every
        parts[unit] = part = max(allowed, key=owed.__getitem__)
        owed[part] -= size
    return parts
