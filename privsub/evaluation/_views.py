"""The views of a release that attackers try, and which attacker tries which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse

from privsub._input.features.reduction import Pixels
from privsub._input.types import Array, Index
from privsub.attacks._registry import Attacker, unreduced_attacker
from privsub.evaluation._release import Release

CENTRED = "centred"
STANDARDISED = "standardised"
MAPPED_BACK = "mapped back"
UNREDUCED = "unreduced"
AS_RECORDED = "as recorded"
INDEX = "index"
SCALINGS = (CENTRED, STANDARDISED, MAPPED_BACK)

# Two views count as one if no direction is stretched by more than this beside another.
_ALIKE = 1.2

Matrix: TypeAlias = Array | sparse.csr_array | Pixels


@dataclass(frozen=True, eq=False)
class Trial:
    """One attacker on one view."""

    attacker: Attacker
    view: str


@dataclass(frozen=True)
class Views:
    """Matrices by name. Those in ``repeats`` have about the distances of an earlier one."""

    matrices: Mapping[str, Matrix]
    repeats: set[str] = field(default_factory=set)

    def dense(self, name: str = STANDARDISED) -> Array:
        """The view of this name, or the standardised one if that is too wide to be dense."""
        matrix = self.matrices[name]
        return matrix if isinstance(matrix, np.ndarray) else self.dense()

    def trials(self, attackers: Sequence[Attacker]) -> list[Trial]:
        """Each attacker on each view that can make a difference to it."""
        trials = [
            Trial(attacker, view)
            for attacker in attackers
            for view in SCALINGS
            if view in self.matrices
            and not (attacker.picks_columns and view == CENTRED)
            and not (attacker.is_closed_form and attacker.picks_columns and self.is_narrow(view))
            and not (attacker.ignores_rotation and view in self.repeats)
        ]
        # These views are a few coded columns, which trees read best.
        reader = max(attackers, key=lambda attacker: attacker.ignores_scale)
        trials += [Trial(reader, view) for view in (AS_RECORDED, INDEX) if view in self.matrices]
        if UNREDUCED in self.matrices:
            trials.append(Trial(unreduced_attacker(), UNREDUCED))
        return trials

    def is_narrow(self, view: str) -> bool:
        """Whether it has too few columns for a telling one to be lost among the others."""
        return self.matrices[view].shape[1] < 4


def make_views(release: Release, known: Index) -> Views:
    """The views of all rows, learnt from the ``known`` rows, which must hold no test row."""
    values = release.features.values
    centred = values - values[known[0]]  # first by one row, so that a huge offset costs no digits
    centred -= centred[known].mean(axis=0)
    spread = centred[known].std(axis=0)
    spread[spread == 0] = 1
    standardised = centred / spread
    matrices: dict[str, Matrix] = {CENTRED: centred, STANDARDISED: standardised}
    repeats = {CENTRED} if spread.max() < _ALIKE * spread.min() else set()

    raw = None if release.raw is None else release.raw.features.values
    if raw is not None and values.shape[1] > 1 and not np.array_equal(raw, values):
        weights = _map_back(standardised, raw, np.concatenate([known, release.probes]))
        matrices[MAPPED_BACK] = standardised @ weights
        if _keeps_distances(weights) or _keeps_distances(weights / spread[:, None]):
            repeats.add(MAPPED_BACK)

    for name, extra in ((AS_RECORDED, release.features.details), (INDEX, release.index)):
        if extra is not None:
            matrices[name] = (extra - extra.mean(axis=0)) / np.maximum(extra.std(axis=0), 1e-300)
    if release.features.whole is not None:
        matrices[UNREDUCED] = release.features.whole
    return Views(matrices, repeats)


def _map_back(standardised: Array, raw: Array, rows: Index) -> Array:
    """Weights that undo the desensitizer's scaling and rotation, by least squares.

    Whoever holds a desensitizer can learn them from rows of their own. That needs no label, so
    made-up rows serve too.
    """
    basis, target = (x[rows] - x[rows].mean(axis=0) for x in (standardised, raw))
    wide = basis.shape[1] > len(basis)
    gram = basis @ basis.T if wide else basis.T @ basis
    # A ridge just large enough for collinear columns.
    gram[np.diag_indices_from(gram)] += 1e-9 * (gram.diagonal().max() or 1.0)
    solved = linalg.cho_solve(linalg.cho_factor(gram), target if wide else basis.T @ target)
    weights = basis.T @ solved if wide else solved
    if weights.shape[1] > max(64, 2 * len(weights)):
        # Fewer columns with the same distances between rows.
        axes, lengths, _ = np.linalg.svd(weights, full_matrices=False)
        weights = axes * lengths
    return weights


def _keeps_distances(weights: Array) -> bool:
    lengths = np.linalg.norm(weights, axis=1)
    if len(weights) > weights.shape[1] or lengths.max() >= _ALIKE * lengths.min():
        return False
    stretches = linalg.svdvals(weights)
    return bool(stretches.max() < _ALIKE * stretches.min())
