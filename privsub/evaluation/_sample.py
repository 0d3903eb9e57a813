"""The rows that an audit works on, and what it can tell of them before any attack.

Time and memory are bounded by sampling. Rows of the largest classes are given up first, since
leakage is a balanced accuracy and a rare class needs every row. Each private label gets rows of its
own, as each may be unknown in different places.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input import containers
from privsub._input.features import MOST_COLUMNS
from privsub._input.groups import may_be_people
from privsub._input.label import Label, intersect, second_reading
from privsub._input.sampling import balanced_sample, rank_within
from privsub._input.types import Data, Index
from privsub.evaluation._attack import DEFAULT_MAX_ROWS
from privsub.evaluation._checks.finding import ReleaseContext
from privsub.evaluation._checks.related_rows import SIZES
from privsub.evaluation._split import (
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
class AuditRows:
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
) -> AuditRows:
    """Choose the rows for each reading of each private column, and for their intersection."""
    people = [label for label in private if groups_are_the_label(label, groups)]
    # Who someone is already sets them apart, so it adds nothing to an intersection.
    categorical = [x for x in private if not x.continuous and not groups_are_the_label(x, groups)]
    labels = [(label, [label]) for label in private]
    labels += [(other, [label]) for label in private if (other := second_reading(label))]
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
    return AuditRows(rows_of(folds), plans, utility, known, notes)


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


# --------------------------------------------------------------------------------------------------
# What an audit can tell of a private label and its release, before any attack.


def context_of(
    plan: LabelPlan,
    rows: Index,
    utility: Sequence[Label],
    *,
    order_is_released: bool,
    as_it_stands: bool,
) -> ReleaseContext:
    """``as_it_stands`` says that ``X`` itself is the release, so that ``y`` may well go with it."""
    label, first = plan.label, plan.columns[0]
    is_named = len(utility) == 1 and utility[0].name not in ("y", "utility")
    return ReleaseContext(
        positions=rows,
        sequence=label,
        learnable=plan.available.train,
        order_is_released=order_is_released,
        utility_is_released=as_it_stands,
        utility_name=utility[0].name if is_named else "the utility label",
        may_be_people=any(map(may_be_people, plan.columns)),
        new_people=plan.new_people,
        halves_of_one_label=halves_of_one_label(label, utility),
        source_column=first.name if len(plan.columns) == 1 and label.name != first.name else None,
        is_derived=label.name != first.name,
    )


def halves_of_one_label(label: Label, utility: Sequence[Label]) -> bool:
    """Whether each row has a real class in just one of the two, as ``split_label`` makes them.

    The other then holds a filler, which stands for "none of these" and is nobody's secret.
    """
    if len(utility) != 1 or min(label.n_classes, utility[0].n_classes) < 3:
        return False
    known = label.known & utility[0].known
    pairs = np.unique(np.c_[label.values[known], utility[0].values[known]], axis=0)
    if len(pairs) != label.n_classes + utility[0].n_classes - 2:
        return False
    fillers = [np.bincount(codes).argmax() for codes in pairs.T]
    return bool(((pairs == fillers).sum(axis=1) == 1).all())
