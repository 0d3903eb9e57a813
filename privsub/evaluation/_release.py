"""The second step of an audit: make the release, and the views of it that attackers try.

The attackers must see just what a recipient would, with the same columns, index and order.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from privsub._compose.steps import Labels, Steps
from privsub._input import containers
from privsub._input.features import MOST_COLUMNS, AttackerInput, Pixels, read_features, read_index
from privsub._input.types import Array, Data, Index
from privsub.attacks._registry import Attacker, unreduced_attacker

# --------------------------------------------------------------------------------------------------
# What an attacker gets to see: the released features, and the raw ones that they came from.

_MOST_PROBES = 4000


@dataclass(frozen=True)
class Release:
    """Some rows as released. Made-up rows may follow the real ones, at the positions ``probes``."""

    data: Data
    features: AttackerInput
    index: Array | None
    raw: "Release | None"
    probes: Index

    @classmethod
    def of(
        cls,
        data: Data,
        X: Data | None = None,
        *,
        attack_raw: bool = True,
        row_numbers: bool = False,
    ) -> "Release":
        """Features that were made elsewhere, from ``X`` if that is given.

        Without ``attack_raw``, ``X`` is only mapped back onto, and its numbers are enough. With
        ``row_numbers``, an index of bare numbers is attacked like any other.
        """
        data, raw = containers.in_memory(data), None
        if X is not None and attack_raw:
            raw = cls.of(X, row_numbers=row_numbers)
        elif X is not None:
            raw = cls(X, read_features(X, with_details=False), None, None, np.arange(0))
        return cls(
            data, read_features(data), read_index(data, row_numbers=row_numbers), raw, np.arange(0)
        )

    def without(self, names: Collection[str]) -> "Release":
        """The same rows without the columns of these names, unless there are no others."""
        dropped = [at for at, name in enumerate(self.features.names) if name in names]
        kept = ~np.isin(self.features.value_sources, dropped)
        if not isinstance(self.data, pd.DataFrame) or kept.all() or not kept.any():
            return self
        return replace(
            self,
            data=self.data.drop(columns=self.data.columns[dropped]),
            features=AttackerInput(self.features.values[:, kept]),
            raw=self.raw and self.raw.without(names),
        )


def release_rows(
    steps: Steps,
    X: Data,
    n_known: int | None,
    rng: np.random.Generator,
    labels: Labels | None = None,
    *,
    attack_raw: bool = True,
    row_numbers: bool = False,
) -> Release:
    """Run the steps on ``X``, and on made-up rows if ``n_known`` real ones are too few.

    An attacker with few rows of their own maps features back badly, which would make whitening
    look like privacy. But they can feed the desensitizer rows of shuffled values, and do so here.
    Steps that need the private label, from ``labels``, are
    not probed, since a made-up row has none.
    """
    n_rows = containers.count_rows(X)
    width = _table_width(X)
    n_probes = 0 if n_known is None else int(np.clip(3 * width - n_known, 0, _MOST_PROBES))
    if not n_probes or steps.needs_label:
        return Release.of(
            steps.transform(X, labels), X, attack_raw=attack_raw, row_numbers=row_numbers
        )
    real = np.broadcast_to(np.arange(n_rows)[:, None], (n_rows, width))
    extended = containers.take_cells(
        X, np.vstack([real, rng.integers(n_rows, size=(n_probes, width))])
    )
    release = Release.of(steps.transform(extended), extended, attack_raw=attack_raw)
    # The made-up rows have cost a frame its index, which may be what leaks.
    index = (
        None
        if containers.row_index(X) is None
        else read_index(steps.transform(X), row_numbers=row_numbers)
    )
    probes = np.arange(n_rows, n_rows + n_probes)
    return Release(release.data, release.features, index, release.raw, probes)


def _table_width(X: Data) -> int:
    """How many columns can be shuffled: none for images, text or a wide sparse table."""
    shape = containers.shape_of(X)
    kind = containers.kind_of(X)
    if isinstance(X, list | tuple) and containers.kind_of(X[0]) in ("list", "array"):
        shape = (len(X), *np.array(X[0], dtype=object).shape)
    if len(shape) != 2 or kind == "other" or (kind == "sparse" and shape[1] > MOST_COLUMNS):
        return 0
    return shape[1]


# --------------------------------------------------------------------------------------------------
# The views of a release that attackers try, and which attacker tries which.

CENTRED = "centred"
STANDARDISED = "standardised"
MAPPED_BACK = "mapped back"
UNREDUCED = "unreduced"
AS_RECORDED = "as recorded"
INDEX = "index"
SCALINGS = (CENTRED, STANDARDISED, MAPPED_BACK)

# The centred view repeats the standardised one if no column is this much wider than another.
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
