"""Moving a value that was drawn from ``own`` so that it is a draw from ``wanted``.

Both have a line of chances for each row, or else for each kind of row, and then ``lines`` says
which is each row's. ``luck`` is uniform between 0 and 1.
"""

import numpy as np

from privsub._input.types import Array, Index


def draw(wanted: Array, lines: Index, luck: Array) -> Index:
    """A fresh value, which owes nothing to the old one."""
    running = np.cumsum(wanted, axis=1)
    # Lines are laid end to end, so that one search serves all rows.
    running = running / np.maximum(running[:, -1:], 1e-300) + np.arange(len(wanted))[:, None]
    found = np.searchsorted(running.ravel(), lines + np.clip(luck, 1e-10, 1 - 1e-10))
    return np.minimum(found - lines * wanted.shape[1], wanted.shape[1] - 1)


def keep_rank(values: Index, own: Array, wanted: Array, lines: Index, luck: Array) -> Index:
    """The value at the same quantile."""
    running = np.cumsum(own, axis=1)
    rank = running[lines, values] - luck * own[lines, values]
    return draw(wanted, lines, rank / np.maximum(running[lines, -1], 1e-300))


def keep_value(values: Index, own: Array, wanted: Array, lines: Index, luck: Array) -> Index:
    """The same value as often as can be. Those that must move stay in order among themselves."""
    surplus, lack = np.maximum(own - wanted, 0), np.maximum(wanted - own, 0)
    leaving = surplus[lines, values] / np.maximum(own[lines, values], 1e-300)
    moves = np.flatnonzero((luck < leaving) & lack.any(axis=1)[lines])
    found = values.copy()
    # Among the rows that move, the same luck is uniform again once it is scaled up.
    found[moves] = keep_rank(
        values[moves], surplus, lack, lines[moves], luck[moves] / leaving[moves]
    )
    return found
