"""Dividing the rows into those that make the cells and those that certify them."""

from typing import NamedTuple

import numpy as np

from privsub._input.containers import take_rows
from privsub._input.label import Label, intersect
from privsub._input.sampling import split_rows
from privsub._input.types import Array, Data, Index
from privsub.evaluation._bound import CertifyingRows
from privsub.evaluation._certify import InferredGroups

# Of the fitting rows. These choose the penalty and the number of trees.
_CHECK_SHARE = 0.15
_HOLDOUT, _TIGHT_HOLDOUT = 0.3, 0.5
# A limit is tight if the margin would take more than this share of its distance from chance.
_TIGHT = 0.25


class Part(NamedTuple):
    """Some rows, with their labels and groups."""

    X: Data
    utility: Label | None
    private: list[Label]
    groups: Index | None

    @property
    def weights(self) -> Array:
        return self.private[0].row_weights

    def take(self, rows: Index) -> "Part":
        return Part(
            take_rows(self.X, rows),
            None if self.utility is None else self.utility.take(rows),
            [label.take(rows) for label in self.private],
            take_rows(self.groups, rows),
        )


def share_to_hold_out(
    evidence: list[CertifyingRows], limit: float | None, confidence: float
) -> float:
    """The fitting and the held-out rows differ by luck, and least so when they are equally many."""
    risk = (1 - confidence) / len(evidence)
    is_tight = limit is not None and any(
        one.margin(limit, risk, _HOLDOUT) > _TIGHT * (limit - 1 / one.label.n_classes)
        for one in evidence
    )
    return _TIGHT_HOLDOUT if is_tight else _HOLDOUT


def split_for_certificate(
    private: list[Label], units: InferredGroups, share: float, rng: np.random.Generator
) -> tuple[Index, Index]:
    """The fitting rows and the held-out rows. Both have every private class.

    The bound takes each class's count as given, so a split may even out those counts. Evening out
    anything else, such as ``y`` or a second private column, makes held-out rows depend on each
    other, and is done only to keep a rare class.
    """
    groups = units.codes
    strata = intersect(private).values + 1
    is_plain = len(private) == 1 and (
        groups is None or len(np.unique(groups * (strata.max() + 1) + strata)) == groups.max() + 1
    )
    for codes in [strata] if is_plain else [0 * strata, strata]:
        own, held = split_rows(codes, (1 - share, share), rng, groups)
        missing = [(label, _absent(label, part)) for label in private for part in (own, held)]
        label, absent = max(missing, key=lambda pair: len(pair[1]))
        if not len(absent):
            return own, held
    unit = "rows" if groups is None else "groups"
    raise ValueError(
        f"{len(absent)} class(es) of {label.name}, such as "
        f"{np.asarray(label.classes)[absent[:3]].tolist()}, have too few {unit} to hold any out, "
        f"so no bound can cover them. Each class needs two {unit}: add data or merge classes."
        f"{units.remark}"
    )


def set_aside(whole: Part, own: Index, rng: np.random.Generator) -> tuple[Index, Index]:
    """The fitting rows that train the models, and those on which the models are checked."""
    strata = np.zeros(len(own), dtype=np.intp)
    if whole.utility is not None and not whole.utility.continuous:
        strata = whole.utility.values[own]
    groups = take_rows(whole.groups, own)
    train, check = split_rows(strata, (1 - _CHECK_SHARE, _CHECK_SHARE), rng, groups)
    return own[train], own[check]


def sample(rows: Index, weights: Array, most: int, rng: np.random.Generator) -> Index:
    """At most so many of the rows that have some weight, in their order."""
    return np.sort(rng.permutation(rows[weights[rows] > 0])[:most])


def _absent(label: Label, rows: Index) -> Index:
    return np.setdiff1d(np.arange(label.n_classes), label.values[rows[label.usable[rows]]])
