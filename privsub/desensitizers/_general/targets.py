"""What the code should explain: the rows without what is peculiar to their private class."""

from collections.abc import Sequence

import numpy as np

from privsub._input.types import Array, Index
from privsub._linalg.barycentre import class_sums, shared_part
from privsub.desensitizers._general.components import Components
from privsub.desensitizers._general.private import PrivateColumn

# How far distances and targets are whitened, from 0 to 1. At 0 the first components take it all.
_MATCH_WHITENING = 0.6
# The size of class at which its matches are half trusted.
_HALF_TRUSTED = 15
_TARGET_WHITENING = 0.5


def make_targets(
    components: Components,
    columns: Sequence[PrivateColumn],
    weights: Array,
    share: float,
    rng: np.random.Generator,
) -> Array:
    """One target for each row, moved by ``share`` of the way from its principal components."""
    within = components.scores
    for column in columns:
        within = within - _class_offsets(within, column, weights)
    strata = [column.large_strata for column in columns]
    trust = max(map(_trust, strata))
    if trust > 0:
        scales = components.gains(_MATCH_WHITENING * trust)
        shared = shared_part(within, scales, strata, weights, rng)
        within = within + trust * (shared - within)
    targets = components.scores + share * (within - components.scores)
    return targets * components.gains(_TARGET_WHITENING * trust * share)


def leading_axes(rows: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The ``count`` largest variances of centred rows, and their directions."""
    variances, axes = np.linalg.eigh(rows.T @ (rows * weights[:, None]))
    return variances[::-1][:count], axes[:, ::-1][:, :count]


def _trust(codes: Index) -> float:
    """How far, from 0 to 1, the part that these classes share can stand for a row.

    A mean over many well-sampled classes is nearly free of each one's noise, and its faint
    directions are then worth as much as its loud ones. A mean over two classes is neither.
    """
    sizes = np.unique(codes[codes >= 0], return_counts=True)[1]
    if len(sizes) <= 2:
        return 0.0
    return (1 - 1 / (len(sizes) - 1)) * sizes.mean() / (sizes.mean() + _HALF_TRUSTED)


def _class_offsets(rows: Array, column: PrivateColumn, weights: Array) -> Array:
    """The mean of each row's class; where the class is unknown, a ridge regression's guess."""
    summer = class_sums(column.strata, weights)
    offsets = (summer @ rows / summer.sum(axis=1)[:, None])[column.strata]
    known = column.known
    if not known.all():
        weighted = rows[known] * weights[known, None]
        gram = weighted.T @ rows[known]
        gram += (0.1 * gram.diagonal().mean() or 1.0) * np.eye(len(gram))
        offsets[~known] = rows[~known] @ np.linalg.solve(gram, weighted.T @ offsets[known])
    return offsets
