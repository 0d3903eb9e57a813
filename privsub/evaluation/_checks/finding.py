"""What a check found, and what the checks have to go on.

A check is a function from ``AttackResults`` to a list of ``Finding``. Each finding is one
statistical test: a score with its error, and the baseline that it must beat. The baseline is the
same test on the utility label alone, since no release that keeps that label can show less.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from privsub._input.label import Label, intersect
from privsub._input.types import Array, Index
from privsub._measures import Estimate
from privsub.attacks._registry import Attacker, attackers
from privsub.evaluation._attack import Engine, Result, Target, worst
from privsub.evaluation._release import STANDARDISED, Views
from privsub.evaluation._split import Fold

UTILITY_ALONE = "utility label"  # the name of an attack that uses nothing else
# A combination of utility classes gets a column of its own while there are no more than this.
_MOST_COMBINATIONS = 200
# A score this far from chance towards perfect reads nearly every row: 90%, of two classes.
NEARLY_ALL = 0.8


def reads_nearly_all(estimate: Estimate) -> bool:
    """Whether an average over all rows leaves few of them hidden."""
    return estimate.excess >= NEARLY_ALL


@dataclass(frozen=True)
class Finding:
    """One statistical test, on the test rows.

    ``baseline`` is what the same test shows when only the utility label is released. ``share`` is
    this test's part of its check's risk of a false alarm: the best of many is high by luck alone.
    A test is ``near_certain`` if it reads the label so surely that the utility label is no excuse.
    """

    estimate: Estimate
    baseline: float | None
    attack: str
    share: float
    near_certain: bool = False
    size: int | None = None  # how many guesses were counted, or how many rows were pooled
    rows: Index = field(default_factory=lambda: np.arange(0))  # the test rows that were exposed
    drawn: tuple[float, float | None] | None = None  # a curve's point, and that of y alone

    @property
    def floor(self) -> float:
        """The score that is no leak."""
        return max(self.estimate.chance, self.baseline or 0.0)

    def interval(self, risk: float) -> tuple[float, float]:
        """The interval at which a check with this ``risk`` judges the test."""
        return self.estimate.interval(risk * self.share)

    def lead(self, risk: float) -> float:
        """How far the interval lies above the floor. Anything over 0 is a leak."""
        return self.interval(risk)[0] - self.floor - 1e-9


@dataclass(frozen=True)
class ReleaseContext:
    """What the recipient gets besides the features, and what the label's classes are."""

    positions: Index  # of the audited rows, among all of the user's
    sequence: Label  # the label of all of the user's rows, in their order
    learnable: Index  # the rows of ``sequence`` whose label an attacker may know
    order_is_released: bool
    utility_is_released: bool
    utility_name: str  # in a sentence
    may_be_people: bool  # whether the classes may be
    new_people: bool
    # y and the label are two halves of one label, so y is meant to tell which half a row is in.
    halves_of_one_label: bool
    source_column: str | None  # the column of classes that this label reads in another way
    is_derived: bool  # whether it is such a reading, or an intersection


@dataclass(frozen=True)
class AttackResults:
    """The attacks on one label, from which each check starts.

    ``results`` come from the released features, and ``from_utility`` from ``utility``, which is the
    utility label as a matrix. ``n_tests`` also counts the trials that screening dropped.
    """

    engine: Engine
    attackers: Sequence[Attacker]
    views: Views
    target: Target
    fold: Fold
    results: Sequence[Result]
    n_tests: int
    utility: Array | None
    from_utility: Sequence[Result]
    context: ReleaseContext

    @property
    def has_owners(self) -> bool:
        """Whether rows may be one person's, so that an attacker could pool them."""
        return self.knows_owners or self.context.may_be_people

    @property
    def knows_owners(self) -> bool:
        """Whether ``groups`` says whose the rows are."""
        return self.target.groups is not None or self.context.new_people

    @property
    def truth(self) -> Target:
        """The test rows."""
        return self.target.take(self.fold.test)

    @property
    def label_leakage(self) -> float | None:
        """The leakage of releasing the true utility label and nothing else."""
        if not self.from_utility:
            return None
        leakage = worst(self.from_utility).leakage
        return max(leakage.value, leakage.chance)


def utility_matrix(labels: Sequence[Label]) -> Array | None:
    """The utility label as an attacker's features: indicators, and standardised quantities.

    A gap gets an indicator of its own.
    """
    classes = [label for label in labels if not label.continuous]
    if len(classes) > 1 and (joint := intersect(classes)).n_classes <= _MOST_COMBINATIONS:
        classes = [*classes, joint]
    columns = [label.values[:, None] == np.unique(label.values) for label in classes]
    for label in labels:
        if label.continuous:
            known = label.values[label.known] if label.known.any() else np.zeros(1)
            centred = np.nan_to_num(label.values - known.mean())
            columns.append(centred[:, None] / (known.std() or 1))
            columns += [] if label.known.all() else [~label.known[:, None]]
    return np.hstack(columns).astype(float) if columns else None


def attack_utility(
    engine: Engine, utility: Array | None, target: Target, fold: Fold
) -> list[Result]:
    """Attack the utility label alone, whichever attacks the user chose for the features."""
    if utility is None:
        return []
    one_class_each = np.isin(utility, (0, 1)).all() and (utility.sum(axis=1) == 1).all()
    # On indicators of one label, a linear model can learn all that there is.
    chosen = attackers("linear" if one_class_each else ["linear", "trees", "kernel"])
    return engine.attack(chosen, Views({STANDARDISED: utility}), target, fold)
