"""Setting up an audit: splitting the rows, fitting the estimator, and making the views."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from privsub._input.containers import count_rows, take_rows
from privsub._input.label import Label
from privsub._input.label_checks import check_rows_match
from privsub._input.matrix import as_matrix
from privsub._input.sampling import balanced_sample, split_rows
from privsub._input.types import Array, Column, Data
from privsub.attacks._views import make_views
from privsub.evaluation._campaign import FITTING, FRESH, Target
from privsub.evaluation._leakage import attackable_rows, strata_of
from privsub.evaluation._release import fit_clone, release_with_probes, released_steps

_LEAST_ROWS = 20


@dataclass(frozen=True)
class Split:
    """The rows that fit the estimator, train fresh attackers and test them, in random order."""

    fit: Array
    train: Array
    test: Array


@dataclass(frozen=True)
class Arena:
    """The sampled rows, numbered afresh, with their features before and after."""

    split: Split
    views: dict[str, dict[str, Array]]
    targets: list[Target]
    utility: list[Label]
    notes: list[str]


def split_for_audit(
    labels: list[Label], groups: Array | None, needs_fit: bool, rng: np.random.Generator
) -> Split:
    """50, 30 and 20% of the rows, stratified by all labels; 60 and 40% if nothing is fitted."""
    strata = np.zeros(len(labels[0].values), dtype=np.intp)
    for label in labels if groups is None else labels[:1]:
        codes = strata_of(label)
        strata = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]
    parts = split_rows(strata, (5, 3, 2) if needs_fit else (3, 2), rng, groups)
    if len(strata) < _LEAST_ROWS or min(map(len, parts)) < 4:
        raise ValueError(
            f"There are too few rows ({len(strata)}){' or groups' * (groups is not None)} to "
            f"audit: each part of the split needs some, and {_LEAST_ROWS} rows are the least."
        )
    *fit, train, test = map(rng.permutation, parts)
    return Split(fit[0] if fit else train[:0], train, test)


def is_features(estimator: BaseEstimator) -> bool:
    """Whether an audit was handed released features in place of an estimator."""
    return isinstance(estimator, list) or (
        hasattr(estimator, "shape") and not hasattr(type(estimator), "fit")
    )


def fit_release(
    estimator: BaseEstimator, step: Any, X: Data, rows: Array, y: Column, seed: int, **metadata: Any
) -> list[tuple[str, Any]]:
    """Fit a copy of the steps that make the released features, and no later ones."""
    metadata = {name: take_rows(value, rows) for name, value in metadata.items()}
    X, y = take_rows(X, rows), take_rows(y, rows)
    if (
        hasattr(estimator, "cv")
        and hasattr(estimator, "refit")
        and not hasattr(estimator, "best_estimator_")
    ):
        return released_steps(fit_clone(estimator, X, y, seed, **metadata), step, guess=True)
    steps = released_steps(estimator, step, guess=True)
    if len(steps) == 1:
        return [(steps[0][0], fit_clone(steps[0][1], X, y, seed, **metadata))]
    return fit_clone(Pipeline(steps), X, y, seed, **metadata).steps if steps else steps


def build_arena(
    release: Any,
    X: Data,
    utility: list[Label],
    private: list[Label],
    joint: Label | None,
    groups: Array | None,
    split: Split,
    max_rows: int,
    rng: np.random.Generator,
) -> Arena:
    """``release`` is fitted steps, features aligned with ``X``, or None if ``X`` is released."""
    plans, notes = [], []
    for label in [*private, joint] if joint else private:
        try:
            parts, note = _rows_for(label, groups, split, max_rows, rng)
        except ValueError as error:
            if label is not joint:
                raise
            parts, note = None, f"The intersection of the private columns was not attacked. {error}"
        notes += [note] if note else []
        plans += [(label, parts)] if parts else []
    plain = Split(split.fit[:max_rows], split.train[:max_rows], split.test[:max_rows])
    splits = [plain, *(parts for _, parts in plans)]
    rows = np.unique(np.concatenate([part for one in splits for part in vars(one).values()]))

    def renumbered(one: Split) -> Split:
        return Split(*(np.searchsorted(rows, part) for part in vars(one).values()))

    plain, groups = renumbered(plain), take_rows(groups, rows)
    views = _views(release, X, rows, plain, rng)
    targets = []
    for label, parts in plans:
        label, parts = label.take(rows), renumbered(parts)
        kinds = [(stage, FRESH, parts.train) for stage in views]
        kinds += [("after", FITTING, parts.fit)] * (len(np.unique(label.values[parts.fit])) > 1)
        targets += [
            Target(label, stage, kind, views[stage], train, parts.test, groups)
            for stage, kind, train in kinds
        ]
    return Arena(plain, views, targets, [label.take(rows) for label in utility], notes)


def _views(
    release: Any, X: Data, rows: Array, split: Split, rng: np.random.Generator
) -> dict[str, dict[str, Array]]:
    """The views of the sampled ``rows``, by stage."""
    sample, known = take_rows(X, rows), split.fit if len(split.fit) else split.train
    if release is None:
        return {"after": make_views(as_matrix(sample), None, known)}
    if isinstance(release, tuple):
        # The fitting rows map back best, and need no help however few they are.
        n_known = np.iinfo(np.int32).max if len(split.fit) else len(known)
        released, raw, probes = release_with_probes(list(release), sample, n_known, rng)
    else:
        check_rows_match(release, count_rows(release), X, "the released features")
        released, raw, probes = as_matrix(take_rows(release, rows)), as_matrix(sample), rows[:0]
    views = {
        "before": make_views(raw, None, split.train),
        "after": make_views(released, raw, known, probes),
    }
    return {
        stage: {name: view[: len(rows)] for name, view in own.items()}
        for stage, own in views.items()
    }


def _rows_for(
    label: Label, groups: Array | None, split: Split, max_rows: int, rng: np.random.Generator
) -> tuple[Split, str | None]:
    """The rows of the classes that can be attacked, capped so that rare classes stay."""
    attackable_rows(label, groups)
    parts, note, strata = list(vars(split).values()), None, strata_of(label)
    if label.classes is not None:
        usable = np.intersect1d(label.values[split.train], label.values[split.test])
        if len(usable) < label.n_classes:
            lost = np.delete(label.classes, usable).tolist()
            note = (
                f"{len(lost)} of the {label.n_classes} classes of {label.name} (such as "
                f"{lost[:3]}) have too few {'rows' if groups is None else 'groups'} to train an "
                "attacker on and then test it, so nothing is known of how exposed they are."
            )
            if len(usable) < 2:
                raise ValueError(f"{note} Use more data, or merge classes.")
            parts = [part[np.isin(label.values[part], usable)] for part in parts]
    return Split(*(part[balanced_sample(strata[part], max_rows, rng)] for part in parts)), note
