"""The rows that an audit works on: how many, which for each label, and what is released of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._input import containers
from privsub._input.features.reduction import MOST_COLUMNS
from privsub._input.label import Label, intersect, quantity_reading
from privsub._input.types import Data, Index
from privsub.evaluation._engine import DEFAULT_MAX_ROWS
from privsub.evaluation._splits import Fold, Split, rows_of, sampled_fold, testable_split

# Without max_rows, the attacks that scale get as many rows as these limits allow.
_MOST_TRAINING_ROWS = 100_000
_MOST_TEST_ROWS = 40_000
_MOST_VALUES = 2e7
# An attack's output has a score for each test row and class.
_MOST_SCORES = 5e6


@dataclass(frozen=True)
class LabelPlan:
    """The rows for one label. ``available`` is what the folds were sampled from."""

    label: Label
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


def plan_sample(
    X: Data,
    private: Sequence[Label],
    groups: Index | None,
    split: Split,
    max_rows: int | None,
    rng: np.random.Generator,
) -> Sample:
    """Choose the rows for each reading of each private column, and for their intersection."""
    categorical = [label for label in private if not label.continuous]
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
        try:
            own, note = testable_split(label, groups, split)
        except ValueError as error:
            if position < len(private):
                raise
            notes.append(f"There was no attack on {label.name}. {error}")
            continue
        notes += [note] if note else []
        n_test = max_rows or int(
            np.clip(_MOST_SCORES // (label.n_classes or 1), few, min(many, _MOST_TEST_ROWS))
        )
        fresh = sampled_fold(label, own.train, own.test, (many, n_test), rng)
        fitting = None
        if len(np.unique(label.values[own.fit])) > 1:
            fitting = Fold(sampled_fold(label, own.fit, own.test, (few, 0), rng).train, fresh.test)
        plans.append(LabelPlan(label, own, fresh, fitting, columns))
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


def _width(X: Data) -> int:
    """About how many columns the attacks will see."""
    width = int(np.prod(containers.shape_of(X)[1:]))
    return min(max(width, 1), 1000 if containers.kind_of(X) == "sparse" else MOST_COLUMNS)
