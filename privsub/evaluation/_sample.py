"""The rows that an audit works on: how many, which for each label, and what is released of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._input import containers
from privsub._input.features.reduction import MOST_COLUMNS
from privsub._input.label import Label, intersect, quantity_reading
from privsub._input.sampling import balanced_sample, rank_within
from privsub._input.types import Data, Index
from privsub.evaluation._checks.pooling import SIZES
from privsub.evaluation._engine import DEFAULT_MAX_ROWS
from privsub.evaluation._splits import (
    Fold,
    Split,
    groups_are_the_label,
    new_people_split,
    rows_of,
    sampled_fold,
    strata_of,
    strict_split,
    testable_split,
)

# Without max_rows, the attacks that scale get as many rows as these limits allow.
_MOST_TRAINING_ROWS = 100_000
_MOST_TEST_ROWS = 40_000
_MOST_VALUES = 2e7
# An attack's output has a score for each test row and class.
_MOST_SCORES = 5e6


@dataclass(frozen=True)
class LabelPlan:
    """The rows for one label. ``available`` is what the folds were sampled from.

    If ``new_people``, the label is the groups, and each person's earlier rows teach the attacker.
    """

    label: Label
    new_people: bool
    available: Split
    fresh: Fold
    fitting: Fold | None
    columns: Sequence[Label]  # the private columns that it is made of


@dataclass(frozen=True)
class Sample:
    """``rows`` is every row that is used, sorted. ``known`` teaches the views, with no label."""

    rows: Index
    plans: list[LabelPlan]
    utility: Fold
    known: Index
    notes: list[str]


def plan_split(
    private: Sequence[Label],
    tasks: Sequence[Label],
    groups: Index | None,
    needs_fit: bool,
    rng: np.random.Generator,
) -> Split:
    """The strict split or, where the groups are a private column, the split for new people."""
    if groups is not None and any(groups_are_the_label(label, groups) for label in private):
        return new_people_split(groups, tasks, needs_fit, rng)
    return strict_split([*private, *tasks], groups, needs_fit, rng)


def plan_sample(
    X: Data,
    private: Sequence[Label],
    groups: Index | None,
    split: Split,
    max_rows: int | None,
    rng: np.random.Generator,
) -> Sample:
    """Choose the rows for each reading of each private column, and for their intersection."""
    people = [label for label in private if groups_are_the_label(label, groups)]
    # Who someone is already sets them apart, so it adds nothing to an intersection.
    categorical = [x for x in private if not x.continuous and not groups_are_the_label(x, groups)]
    labels = [(label, [label]) for label in private]
    labels += [
        (replace(quantity, name=f"{label.name} as a quantity"), [label])
        for label in private
        if (quantity := quantity_reading(label)) is not None
    ]
    labels += [(intersect(categorical), categorical)] if len(categorical) > 1 else []
    few = max_rows or DEFAULT_MAX_ROWS
    many = max_rows or int(np.clip(_MOST_VALUES // _width(X), few, _MOST_TRAINING_ROWS))
    plans, notes = [], []
    for position, (label, columns) in enumerate(labels):
        new_people = groups_are_the_label(label, groups)
        own_groups = None if new_people else groups
        try:
            own = (
                _with_people_apart(label, groups, split, rng)
                if people and not new_people
                else split
            )
            own, note = testable_split(label, own_groups, own, new_people=new_people)
        except ValueError as error:
            if position < len(private):
                raise
            notes.append(f"There was no attack on {label.name}. {error}")
            continue
        notes += [note] if note else []
        n_test = max_rows or int(
            np.clip(_MOST_SCORES // (label.n_classes or 1), few, min(many, _MOST_TEST_ROWS))
        )
        train = _with_whole_groups(label, own.train, own_groups, many, rng)
        test = _with_whole_groups(label, own.test, own_groups, n_test, rng)
        fresh = sampled_fold(label, train, test, (many, n_test), rng)
        fitting = None
        if not new_people and len(np.unique(label.values[own.fit])) > 1:
            fitting = Fold(sampled_fold(label, own.fit, own.test, (few, 0), rng).train, fresh.test)
        plans.append(LabelPlan(label, new_people, own, fresh, fitting, columns))
    weighs = private[0].row_weights > 0
    utility = Fold(*(part[weighs[part]][:few] for part in (split.train, split.test)))
    # The fitting rows map features back best.
    known = (split.fit if len(split.fit) else split.train)[:few]
    folds = [
        utility,
        Fold(known, known),
        *(f for plan in plans for f in (plan.fresh, plan.fitting) if f),
    ]
    return Sample(rows_of(folds), plans, utility, known, notes)


def _with_people_apart(
    label: Label, groups: Index | None, split: Split, rng: np.random.Generator
) -> Split:
    """The new people dealt out again: an attacker who met one would know their other labels."""
    rows = np.concatenate([split.train, split.test])
    dealt = strict_split([label.take(rows)], containers.take_rows(groups, rows), False, rng)
    return Split(split.fit, rows[dealt.train], rows[dealt.test])


def _with_whole_groups(
    label: Label, rows: Index, groups: Index | None, most: int, rng: np.random.Generator
) -> Index:
    """A sample of the rows. Half come by the bagful, or no group would keep enough to pool."""
    if groups is None or len(rows) <= most:
        return rows
    bagged = rows[rank_within(groups[rows], rng) < max(SIZES)]
    bagged = bagged[np.argsort(rng.random(groups.max() + 1)[groups[bagged]])[: most // 2]]
    rest = np.setdiff1d(rows, bagged)
    chosen = balanced_sample(strata_of(label)[rest], most - len(bagged), rng)
    return np.concatenate([bagged, rest[chosen]])


def _width(X: Data) -> int:
    """About how many columns the attacks will see."""
    width = int(np.prod(containers.shape_of(X)[1:]))
    return min(max(width, 1), 1000 if containers.kind_of(X) == "sparse" else MOST_COLUMNS)
