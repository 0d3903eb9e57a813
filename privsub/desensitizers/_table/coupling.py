"""Moving a value that was drawn from ``own`` so that it is a draw from ``wanted``.

Each argument has a line for each row. ``luck`` is uniform between 0 and 1.
"""

import numpy as np

from privsub._input.types import Array, Index


def draw(wanted: Array, luck: Array) -> Index:
    """A fresh value, which owes nothing to the old one."""
    running = np.cumsum(wanted, axis=1)
    found = np.sum(running <= luck[:, None] * running[:, -1:], axis=1)
    return np.minimum(found, wanted.shape[1] - 1)


def keep_rank(values: Index, own: Array, wanted: Array, luck: Array) -> Index:
    """The value at the same quantile."""
    rows, running = np.arange(len(values)), np.cumsum(own, axis=1)
    rank = running[rows, values] - luck * own[rows, values]
    return draw(wanted, np.minimum(rank / np.maximum(running[:, -1], 1e-300), 1 - 1e-12))


def keep_value(values: Index, own: Array, wanted: Array, luck: Array) -> Index:
    """The same value as often as can be. Those that must move stay in order among themselves."""
    rows = np.arange(len(values))
    surplus, lack = np.maximum(own - wanted, 0), np.maximum(wanted - own, 0)
    leaving = surplus[rows, values] / np.maximum(own[rows, values], 1e-300)
    moves = np.flatnonzero(luck < leaving)
    found = values.copy()
    # Among the rows that move, the same luck is uniform again once it is scaled up.
    found[moves] = keep_rank(
        values[moves], surplus[moves], lack[moves], luck[moves] / leaving[moves]
    )
    return found
