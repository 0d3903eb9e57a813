"""The three views of released features that every attacker tries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from privsub._input.label import Label
from privsub._input.types import Array
from privsub.attacks._catalogue import Attacker

CENTRED, STANDARDISED, MAPPED_BACK = "centred", "standardised", "mapped back"


def make_views(
    released: Array, raw: Array | None, known: Array, probes: Any = ()
) -> dict[str, Array]:
    """The views of all rows, learnt from the ``known`` rows, which must hold no test row.

    Whoever holds a desensitizer can run it on rows of their own, and so learn by least squares
    how to undo its scaling and rotation. That needs no label, so made-up rows serve too: their
    positions are ``probes``.
    """
    centred = released - released[known[0]]
    centred -= centred[known].mean(axis=0)
    spread = centred[known].std(axis=0)
    standardised = centred / np.where(spread > 0, spread, 1)
    views = {CENTRED: centred, STANDARDISED: standardised}
    if raw is not None and not np.array_equal(raw, released):
        rows = np.concatenate([known, probes]).astype(np.intp)
        weights = _least_squares(*(x[rows] - x[rows].mean(axis=0) for x in (standardised, raw)))
        if weights.shape[1] > max(64, 2 * len(weights)):
            # Fewer columns with the same distances between rows.
            axes, lengths, _ = np.linalg.svd(weights, full_matrices=False)
            weights = axes * lengths
        views[MAPPED_BACK] = standardised @ weights
    return views


def _least_squares(basis: Array, target: Array) -> Array:
    """With a ridge just large enough for collinear columns, and through the smaller Gram."""
    wide = basis.shape[1] > len(basis)
    gram = basis @ basis.T if wide else basis.T @ basis
    gram[np.diag_indices_from(gram)] += 1e-9 * (gram.diagonal().max() or 1.0)
    solved = linalg.cho_solve(linalg.cho_factor(gram), target if wide else basis.T @ target)
    return basis.T @ solved if wide else solved


@dataclass(frozen=True, eq=False)
class Trial:
    """One attacker on one view."""

    attacker: Attacker
    view: str

    def guess(self, view: Array, label: Label, train: Array, test: Array, seed: int) -> Array:
        """Train on some rows, and guess the label of others."""
        model = self.attacker.train(
            view[train], label.values[train], continuous=label.continuous, seed=seed
        )
        return np.asarray(model.predict(view[test])).reshape(len(test))


def make_trials(attackers: list[Attacker], views: Any) -> list[Trial]:
    """Each attacker on each view that can make a difference to it."""
    return [
        Trial(attacker, view)
        for attacker in attackers
        for view in views
        if not (attacker.ignores_scale and view == CENTRED)
    ]
