"""The attacker who holds a bag of rows of one person, and not just one row.

Noise that hides a person in one row averages out over many. How their rows are spread can also
name them where no single row does, so a vote over rows is only one of the attacks here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import euclidean_distances

from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.sampling import bags_of
from privsub._input.types import Array, Index
from privsub._measures import Estimate, Share, leakage_measure
from privsub._utils.statistics import (
    class_means,
)
from privsub.evaluation._attack import Result, Target, without_selection_bias, worst
from privsub.evaluation._release import Views
from privsub.evaluation._split import Fold

_LEAST_BAGS = 10
_MOST_BAGS = 2000
_TRAINING_BAGS = 2400
_MOST_DEALS = 10
_LANDMARKS = 200
_LANDMARK_ROWS = 2000
_MOST_COLUMNS = 300
# With so many classes, how unequally they are exposed counts towards the error.
_MANY_CLASSES = 5
# A later session is never quite the same, and fine descriptions feel that most.
_SHRINKAGE = {"means": 0.01, "spreads": 0.05, "cells": 2.0, "wide": 0.01, "narrow": 0.5}


@dataclass(frozen=True)
class Pooled:
    """What each attack made of the test bags of one size.

    The test rows are dealt into bags several times over, which steadies a score. Its error is that
    of the bags marked ``apart``, which share no row.
    """

    truth: Target
    apart: Array
    outputs: dict[str, Array]

    @classmethod
    def join(cls, parts: Sequence["Pooled"]) -> "Pooled":
        """The bags of several folds together."""
        labels, groups = [x.truth.label for x in parts], [x.truth.groups for x in parts]
        label = replace(
            labels[0],
            values=np.concatenate([one.values for one in labels]),
            weights=np.concatenate([one.row_weights for one in labels]),
        )
        known = [one for one in groups if one is not None]
        return cls(
            Target(label, np.concatenate(known) if known else None),
            np.concatenate([part.apart for part in parts]),
            {name: np.concatenate([x.outputs[name] for x in parts]) for name in parts[0].outputs},
        )

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The leakage of each attack. The best of them is high by luck, so each is one test."""
        return {name: self.leakage(output) for name, output in self.outputs.items()}

    def fair_output(self) -> Array:
        """The best attack's output, without the luck of being the best of several."""
        estimates = {name: self._of_bags(output) for name, output in self.outputs.items()}
        best = max(estimates, key=lambda name: estimates[name].value)
        return without_selection_bias(
            estimates[best], self.outputs[best], list(self.outputs.values())
        )

    def leakage(self, output: Array) -> Estimate:
        """The leakage of an attack that gave ``output`` for the bags."""
        estimate, codes = self._of_bags(output), self.truth.label.values
        if not isinstance(estimate, Share) or self.truth.groups is not None:
            return estimate
        counts = np.bincount(codes)
        recalls = (
            np.bincount(codes, output.argmax(axis=1) == codes)[counts > 0] / counts[counts > 0]
        )
        if len(recalls) < _MANY_CLASSES or not np.ptp(recalls):
            return estimate
        # One person's bags tend to be right or wrong together.
        spread = estimate.value * (1 - estimate.value)
        n_bags = min(estimate.n_effective, len(recalls) * spread / recalls.var(ddof=1))
        return replace(estimate, error=float(np.sqrt(spread / n_bags)), n_effective=n_bags)

    def _of_bags(self, output: Array) -> Estimate:
        measure = leakage_measure(self.truth.label)
        apart = self.truth.take(np.flatnonzero(self.apart))
        estimate = measure.estimate(apart.label, output[self.apart], apart.groups)
        return replace(estimate, value=measure.estimate(self.truth.label, output).value)


def attack_bags(
    views: Views,
    results: Sequence[Result],
    target: Target,
    fold: Fold,
    sizes: Sequence[int],
    seed: int,
) -> dict[int, Pooled]:
    """Attack bags of each size that the test rows can fill.

    ``results`` are the attacks on single rows of these ``views`` and this ``fold``. A bag holds
    rows of one group or, without groups, of one class. It depends on ``target``, ``fold`` and
    ``seed`` alone, so the utility label can be attacked on the very same bags.
    """
    label, owners, best = target.label, owners_of(target), worst(results)
    if owners is None:
        return {}
    votes = np.zeros((len(owners), max(label.n_classes, 1)))
    votes[fold.test] = best.output[:, None] if label.continuous else np.log(best.output + 1e-3)
    found, training = {}, {}
    for size in sizes:
        rng = np.random.default_rng([seed, size])
        if deals := _test_bags(label, owners, fold.test, size, rng):
            train, test = _training_bags(label, owners, fold.train, size, rng), np.vstack(deals)
            training[size] = (
                _label_of(label, train),
                _averaging(np.vstack([train, test]), len(owners)),
            )
            vote = _averaging(test, len(owners)) @ votes
            found[size] = Pooled(
                Target(_label_of(label, test), take_rows(target.groups, test[:, 0])),
                np.arange(len(test)) < len(deals[0]),
                {"vote": vote[:, 0] if label.continuous else softmax(vote, axis=1)},
            )
    if found:
        for name, rows in _describe(views.dense(best.trial.view)[: len(owners)], fold, seed):
            for size, (known, means) in training.items():
                bags = np.split(_summarised(name, means @ rows), [len(known.values)])
                found[size].outputs[name] = _learn(bags[0], known, bags[1], _SHRINKAGE[name])
    return found


def owners_of(target: Target) -> Index | None:
    """Whose each row is. A group that holds several classes gives bags of each."""
    label, groups = target.label, target.groups
    if label.continuous:
        return groups
    return label.values if groups is None else groups * label.n_classes + label.values


def _test_bags(
    label: Label, owners: Index, rows: Index, size: int, rng: np.random.Generator
) -> list[Index]:
    """Equally long deals of the rows into bags, or none if the bags are too few."""
    deals = [rng.permutation(bags_of(rows, owners, size, rng))[:_MOST_BAGS]]
    if len(deals[0]) < _LEAST_BAGS or not np.ptp(label.values[deals[0][:, 0]]):
        return []
    n_deals = min(_MOST_DEALS, _MOST_BAGS // len(deals[0]))
    return deals + [bags_of(rows, owners, size, rng) for _ in range(n_deals - 1)]


def _training_bags(
    label: Label, owners: Index, rows: Index, size: int, rng: np.random.Generator
) -> Index:
    """As many bags for each owner, drawn with replacement so that few rows give varied bags."""
    rows = rows[np.argsort(owners[rows], kind="stable")]
    _, starts, counts = np.unique(owners[rows], return_index=True, return_counts=True)
    n_bags = max(_TRAINING_BAGS, 4 * label.n_classes, min(len(starts), 8 * _TRAINING_BAGS))
    chosen = np.resize(rng.permutation(len(starts)), n_bags)[:, None]
    return rows[starts[chosen] + rng.integers(counts[chosen], size=(n_bags, size))]


def _label_of(label: Label, bags: Index) -> Label:
    values = label.values[bags].mean(axis=1) if label.continuous else label.values[bags[:, 0]]
    weights = None if label.weights is None else label.weights[bags].mean(axis=1)
    return replace(label, values=values, weights=weights)


def _averaging(bags: Index, n_rows: int) -> sparse.csr_array:
    """The matrix that takes each bag's mean."""
    shares = np.full(bags.size, 1 / bags.shape[1], dtype=np.float32)
    starts = np.arange(0, bags.size + 1, bags.shape[1])
    return sparse.csr_array((shares, bags.ravel(), starts), (len(bags), n_rows))


def _describe(view: Array, fold: Fold, seed: int) -> Iterator[tuple[str, Array]]:
    """Ways to write a row such that the mean over a bag says how the bag is spread."""
    sample = view[fold.train[:_LANDMARK_ROWS]]
    centre, spread = sample.mean(axis=0), np.sqrt(sample.var(axis=0).sum()) or 1.0
    points, sample = (
        np.clip((x - centre) / spread, -1e3, 1e3).astype(np.float32) for x in (view, sample)
    )
    if points.shape[1] > _MOST_COLUMNS:
        # One step towards the main axes is enough to keep most of the variance.
        mixtures = np.random.default_rng(seed).normal(size=(len(sample), _MOST_COLUMNS))
        axes = np.linalg.qr(sample.T @ mixtures.astype(np.float32))[0]
        points, sample = points @ axes, sample @ axes
    yield "means", points
    yield "spreads", np.hstack([points, points**2])

    landmarks = np.unique(sample.round(5), axis=0)
    if len(landmarks) > _LANDMARKS:
        landmarks = kmeans_plusplus(sample, _LANDMARKS, random_state=seed, n_local_trials=1)[0]
    distances = euclidean_distances(points, landmarks, squared=True)
    yield "cells", np.eye(len(landmarks), dtype=np.float32)[distances.argmin(axis=1)]
    for name, sharpness in (("wide", 1), ("narrow", 8)):
        yield name, np.exp(-np.minimum(sharpness * distances, 30))


def _summarised(name: str, means: Array) -> Array:
    """Square roots give rare and common cells, and small and large spreads, like errors."""
    if name == "means":
        return means
    if name == "spreads":
        first, second = np.hsplit(means, 2)
        return np.hstack([first, np.sqrt(np.maximum(second - first**2, 0))])
    return np.sqrt(means)


def _learn(known: Array, label: Label, unknown: Array, shrinkage: float) -> Array:
    """Discriminant analysis or ridge regression. Means over bags are near enough to normal."""
    centre = known.mean(axis=0)
    known, unknown = known - centre, unknown - centre
    if label.continuous:
        level = np.average(label.values, weights=label.row_weights)
        pull = known.T @ ((label.values - level) * label.row_weights) / label.row_weights.sum()
        return level + unknown @ _against_scatter(known, pull, shrinkage)
    present, codes = np.unique(label.values, return_inverse=True)
    centres = class_means(codes, label.row_weights).astype(np.float32) @ known
    directions = _against_scatter(known - centres[codes], centres.T, shrinkage)
    scores = unknown @ directions - np.sum(centres.T * directions, axis=0) / 2
    output = np.zeros((len(unknown), label.n_classes))
    output[:, present] = softmax(scores, axis=1)
    return output


def _against_scatter(rows: Array, vectors: Array, shrinkage: float) -> Array:
    """Divide by the rows' covariance, shrunk towards a sphere."""
    scatter = (rows.T @ rows).astype(float) / len(rows)
    scatter[np.diag_indices_from(scatter)] += shrinkage * scatter.diagonal().mean() + 1e-10
    return np.linalg.solve(scatter, vectors)
