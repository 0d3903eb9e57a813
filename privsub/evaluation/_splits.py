"""Which rows fit a desensitizer, which train an attacker and which test it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input.containers import take_rows
from privsub._input.label import Label, banded
from privsub._input.sampling import rank_within, split_rows
from privsub._input.types import Index

_LEAST_ROWS = 20
_N_FOLDS = 3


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


def testable_split(label: Label, groups: Index | None, split: Split) -> tuple[Split, str | None]:
    """The rows on which ``label`` can be learnt and tested, and a note on any class left out."""
    _attackable_rows(label, groups)  # for its clearer refusals
    usable = label.usable
    note = None
    if label.classes is not None:
        train, test = (label.values[part[usable[part]]] for part in (split.train, split.test))
        in_both = np.intersect1d(train, test)
        usable = usable & np.isin(label.values, in_both)
        if lost := np.delete(label.classes, in_both).tolist():
            note = (
                f"{len(lost)} of the {label.n_classes} classes of {label.name} (such as "
                f"{lost[:3]}) have too few {'rows' if groups is None else 'groups'} to train an "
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
    label: Label, groups: Index | None, max_rows: int, rng: np.random.Generator
) -> tuple[list[Fold], str | None]:
    """Up to three folds, but no more than it takes to test ``max_rows``; and a note as above."""
    rows, note = _attackable_rows(label, groups)
    folds: list[Fold] = []
    scorable = False
    for part in split_rows(strata_of(label)[rows], np.ones(_N_FOLDS), rng, take_rows(groups, rows)):
        fold = sampled_fold(label, np.delete(rows, part), rows[part], (max_rows, max_rows), rng)
        if len(fold.test) and len(np.unique(label.values[fold.train])) > 1:
            folds.append(fold)
            tested = np.concatenate([fold.test for fold in folds])
            scorable = label.continuous or len(np.unique(label.values[tested])) > 1
        if scorable and sum(len(fold.test) for fold in folds) >= max_rows:
            break
    if not scorable or len(rows) < 2 * _N_FOLDS:
        raise ValueError(
            f"There are too few rows ({len(rows)}) or groups to train and test an attacker on "
            f"{label.name}. Use fewer folds or more data."
        )
    return folds, note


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
    if n_rows >= 100 and n_groups >= 20 and rarest >= 10:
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
    lonely = label.classes[~enough].tolist()
    cause = (
        f"{len(lonely)} of the {label.n_classes} classes of {label.name} have only one "
        f"{'row' if groups is None else 'group'} here (such as {lonely[:3]}), too few to train an "
        "attacker on and then test it"
    )
    if enough.sum() < 2:
        remedy = "Use more rows" if groups is None else "If the groups are the classes, omit groups"
        raise ValueError(f"{cause}. {remedy}; for a quantity, pass sensitive_type='continuous'.")
    return rows[enough[label.values[rows]]], f"{cause}, so they were not attacked."
