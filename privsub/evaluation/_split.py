"""Which rows fit a desensitizer, which train an attacker and which test it.

An attacker who is tested on rows that it trained on looks too strong, and a desensitizer that is
attacked on rows that it was fitted on looks too good. So the three sets share no row, and no person
where ``groups`` says whose the rows are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input.containers import take_rows
from privsub._input.label import Label, banded
from privsub._input.sampling import rank_within, split_rows
from privsub._input.types import Array, Index
from privsub._utils.errors import Setting, SettingError
from privsub._utils.statistics import (
    rank_in_order,
)

_LEAST_ROWS = 20
_N_FOLDS = 3
# Without utility classes, a person's rows are cut into up to so many runs, of at least so many
# rows.
_N_RUNS, _LEAST_IN_RUN = 6, 20
# Below any of these a score is too noisy to mean much: test rows, groups, and rows of one class.
_FIRM_ROWS, _FIRM_GROUPS, _FIRM_CLASS = 100, 20, 10


@dataclass(frozen=True)
class Fold:
    """Rows to train an attacker on, and rows to test it on.

    Every beginning of ``train`` is a sample in which the largest classes have given up rows first.
    ``test`` is in random order, so that no tie between rows is broken by their class.
    """

    train: Index
    test: Index

    def among(self, rows: Index) -> "Fold":
        """The same rows, by their positions in the sorted ``rows``."""
        return Fold(np.searchsorted(rows, self.train), np.searchsorted(rows, self.test))


@dataclass(frozen=True)
class Split:
    """The three parts of the strict protocol, each in random order."""

    fit: Index
    train: Index
    test: Index


def strict_split(
    labels: Sequence[Label], groups: Index | None, needs_fit: bool, rng: np.random.Generator
) -> Split:
    """50, 30 and 20% of the rows, stratified by all labels; 60 and 40% if nothing is fitted."""
    strata = np.zeros(len(labels[0].values), dtype=np.intp)
    # A group has many values of the other labels, so only the first can stratify groups.
    for label in labels if groups is None else labels[:1]:
        codes = strata_of(label)
        strata = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]
    parts = split_rows(strata, (5, 3, 2) if needs_fit else (3, 2), rng, groups)
    if len(strata) < _LEAST_ROWS or min(map(len, parts)) < 4:
        raise ValueError(
            f"There are too few rows ({len(strata)}){'' if groups is None else ' or groups'} to "
            f"audit: each part of the split needs some, and {_LEAST_ROWS} rows are the least."
        )
    *fit, train, test = map(rng.permutation, parts)
    return Split(fit[0] if needs_fit else train[:0], train, test)


def groups_are_the_label(label: Label, groups: Index | None) -> bool:
    """Whether each group is one class and each class one group, so that the label says who."""
    if groups is None or label.continuous:
        return False
    codes, groups = label.values[label.known], groups[label.known]
    n_pairs = len(np.unique(groups * label.n_classes + codes))
    return n_pairs == len(np.unique(codes)) == len(np.unique(groups))


def new_people_split(
    groups: Index, utility: Sequence[Label], needs_fit: bool, rng: np.random.Generator
) -> Split:
    """Half of the people fit. The others' earlier rows train an attacker, and the later test it.

    Attack the parts without groups: every person who is tested has also been trained on.
    """
    _, people, counts = np.unique(groups, return_inverse=True, return_counts=True)
    # Someone with one row has no later one, but can still fit.
    new = rng.permutation(np.flatnonzero(counts >= 2))
    new = new[: (len(new) + 1) // 2] if needs_fit else new
    is_new = np.isin(people, new)
    if len(new) < 2 or is_new.sum() < _LEAST_ROWS // 2 or (needs_fit and len(counts) < 4):
        raise ValueError(
            "The groups are the private label itself, so new people are named from their own "
            f"earlier rows. That takes at least {4 if needs_fit else 2} people with several rows "
            f"each, and there are {np.sum(counts >= 2)}. Use more people, or leave the groups out."
        )
    earlier = _is_earlier(people, utility, rng)
    parts = (~is_new & needs_fit, is_new & earlier, is_new & ~earlier)
    return Split(*(rng.permutation(np.flatnonzero(part)) for part in parts))


def _is_earlier(people: Index, utility: Sequence[Label], rng: np.random.Generator) -> Array:
    """Which rows are in the first half of a run: one person's rows of one utility class.

    A person's rows are often sorted by what they were doing, and a plain first half would show the
    attacker other activities than the second. Without classes, stretches of rows stand in for them.
    """
    runs = people
    classes = [label for label in utility if not label.continuous]
    for label in classes:
        runs = np.unique(runs * (label.n_classes + 1) + label.values, return_inverse=True)[1]
    if not classes:
        ranks, sizes = rank_in_order(people), np.bincount(people)[people]
        runs = people * _N_RUNS + ranks * np.clip(sizes // _LEAST_IN_RUN, 1, _N_RUNS) // sizes
    ranks, sizes = rank_in_order(runs), np.bincount(runs)[runs]
    earlier = 2 * ranks + 1 < sizes
    # The middle rows of odd runs go to either side in turn, so that everyone has rows on both.
    middle = np.flatnonzero(2 * ranks + 1 == sizes)
    earlier[middle] = rank_within(people[middle], rng) % 2 == 0
    return earlier


def testable_split(
    label: Label,
    groups: Index | None,
    split: Split,
    new_people: bool = False,  # noqa: PT028
) -> tuple[Split, str | None]:
    """The rows on which ``label`` can be learnt and tested, and a note on any class left out."""
    _attackable_rows(label, groups)  # for its clearer refusals
    usable = label.usable
    note = None
    if label.classes is not None:
        train, test = (label.values[part[usable[part]]] for part in (split.train, split.test))
        in_both = np.intersect1d(train, test)
        usable = usable & np.isin(label.values, in_both)
        # People who only fit the desensitizer were never meant to be attacked.
        only_fit = np.setdiff1d(label.values[split.fit], np.concatenate([train, test]))
        n_lost = label.n_classes - len(in_both) - (np.sum(only_fit >= 0) if new_people else 0)
        if n_lost or len(in_both) < 2:
            note = (
                f"{n_lost} of the {label.n_classes} classes of {label.name} "
                f"have too few {'rows' if groups is None else 'groups'} to train an "
                "attacker on and then test it, so nothing is known of how exposed they are."
            )
        if len(in_both) < 2:
            raise ValueError(f"{note} Use more data, or merge classes.")
    own = Split(*(part[usable[part]] for part in (split.fit, split.train, split.test)))
    if min(len(own.train), len(own.test)) < 2:
        raise ValueError(f"{label.name} is known for too few rows to train and test an attacker.")
    return own, note


def sampled_fold(
    label: Label, train: Index, test: Index, most: tuple[int, int], rng: np.random.Generator
) -> Fold:
    """At ``most`` so many rows to train on and to test on. No class gives up its last."""
    strata = strata_of(label)
    samples = []
    for rows, size in zip((train, test), most, strict=True):
        ranks = rank_within(strata[rows], rng)
        samples.append(rows[np.argsort(ranks, kind="stable")[: max(size, np.sum(ranks == 0))]])
    return Fold(samples[0], rng.permutation(samples[1]))


def cross_folds(
    label: Label,
    groups: Index | None,
    most: tuple[int, int],
    rng: np.random.Generator,
    pool: int = 1,
) -> tuple[list[Fold], str | None]:
    """Up to three folds, but no more than it takes to test ``most[1]`` rows; and a note as above.

    With a ``pool``, an owner's test rows are kept in bags of that size, not thinned at random.
    """
    rows, note = _attackable_rows(label, groups)
    folds: list[Fold] = []
    scorable = False
    for part in split_rows(strata_of(label)[rows], np.ones(_N_FOLDS), rng, take_rows(groups, rows)):
        fold = sampled_fold(label, np.delete(rows, part), rows[part], most, rng)
        if pool > 1 and groups is not None and len(part) > most[1]:
            fold = Fold(fold.train, _in_bags(label, groups, rows[part], pool, most[1], rng))
        if len(fold.test) and len(np.unique(label.values[fold.train])) > 1:
            folds.append(fold)
            tested = np.concatenate([fold.test for fold in folds])
            scorable = label.continuous or len(np.unique(label.values[tested])) > 1
        if scorable and sum(len(fold.test) for fold in folds) >= most[1]:
            break
    if not scorable or len(rows) < 2 * _N_FOLDS:
        raise ValueError(
            f"There are too few rows ({len(rows)}) or groups to train and test an attacker on "
            f"{label.name}. Use fewer folds or more data."
        )
    return folds, note


def _in_bags(
    label: Label, groups: Index, rows: Index, pool: int, size: int, rng: np.random.Generator
) -> Index:
    """``size`` of the rows: everyone's first bag before anyone's second, and classes in turn."""
    _, first, owners = np.unique(groups[rows], return_index=True, return_inverse=True)
    turn = rank_within(strata_of(label)[rows[first]], rng)[owners]
    order = np.lexsort((owners, turn, rank_within(owners, rng) // pool))
    return rng.permutation(rows[order[:size]])


def later_rows_fold(
    label: Label, utility: Sequence[Label], most: tuple[int, int], rng: np.random.Generator
) -> Fold:
    """The one fold in which each person, who is a class, is named from their earlier rows."""
    rows = np.flatnonzero(label.usable)
    split = new_people_split(label.values[rows], [y.take(rows) for y in utility], False, rng)
    return sampled_fold(label, rows[split.train], rows[split.test], most, rng)


def rows_of(folds: Sequence[Fold]) -> Index:
    """Every row that the folds use, sorted."""
    return np.unique(np.concatenate([part for fold in folds for part in (fold.train, fold.test)]))


def strata_of(label: Label) -> Index:
    """Codes to stratify by: the classes, or the fifths of a quantity. Unknown rows get 0."""
    classes = banded(label, [0.2, 0.4, 0.6, 0.8]) if label.continuous else label
    return classes.values + 1


def too_few_rows(truth: Label, groups: Index | None) -> str | None:
    """Describe the test rows if they are too few for a score to mean much."""
    n_rows = len(truth.values)
    n_groups = n_rows if groups is None else len(np.unique(groups))
    rarest = n_rows if truth.continuous else np.unique(truth.values, return_counts=True)[1].min()
    if n_rows >= _FIRM_ROWS and n_groups >= _FIRM_GROUPS and rarest >= _FIRM_CLASS:
        return None
    description = f"{n_rows} rows"
    if n_groups < n_rows:
        description += f" in {n_groups} groups"
    if not truth.continuous:
        description += f", {rarest} of the rarest class"
    return description


def _attackable_rows(label: Label, groups: Index | None) -> tuple[Index, str | None]:
    """The rows of classes that can be both learnt and tested, and a note on any left out."""
    rows = np.flatnonzero(label.usable)
    if label.classes is None:
        return rows, None
    codes = label.values[rows]
    if groups is not None:  # once for each group that has the class
        codes = np.unique(groups[rows] * label.n_classes + codes) % label.n_classes
    enough = np.bincount(codes, minlength=label.n_classes) >= 2
    if enough.all():
        return rows, None
    cause = (
        f"{np.sum(~enough)} of the {label.n_classes} classes of {label.name} have only one "
        f"{'row' if groups is None else 'group'} here, too few to train an "
        "attacker on and then test it"
    )
    if enough.sum() < 2:
        quantity = Setting("sensitive_type", "continuous")
        raise SettingError(f"{cause}. Use more data or, for a quantity, pass ", quantity, ".")
    return rows[enough[label.values[rows]]], f"{cause}, so they were not attacked."
