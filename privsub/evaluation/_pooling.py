"""How leakage grows when an attacker knows that several rows are one person's."""

import numpy as np

from privsub._input.label import Label
from privsub._input.sampling import rank_within
from privsub._input.types import Array
from privsub.attacks._catalogue import attackers
from privsub.attacks._views import STANDARDISED
from privsub.evaluation._campaign import Result
from privsub.evaluation._leakage import score_guesses

_SIZES = (2, 4, 8, 16)
_LEAST_BAGS = 20
_REPEATS = 8


def pooled_leakage(result: Result, seed: int) -> dict[int, float]:
    """Leakage by the number of rows pooled, for as many as the test rows allow.

    A person is a group, or without groups a private class. The attacker either combines the
    guesses of ``result`` or learns from each bag's means and spreads, whichever does better.
    """
    target, rng = result.target, np.random.default_rng(seed)
    label, leakage = target.label, {1: result.score.leakage}
    if target.groups is None and label.continuous:
        return leakage
    owners = label.values if target.groups is None else target.groups
    if not label.continuous:
        owners = owners * label.n_classes + label.values
    features = target.views[STANDARDISED]
    guesses = np.zeros(len(owners), dtype=result.guess.dtype)
    guesses[target.test] = result.guess
    for size in _SIZES:
        train, test = (_bags(rows, owners, size, rng) for rows in (target.train, target.test))
        if min(len(train), len(test)) < _LEAST_BAGS * _REPEATS:
            break
        truth, known = _bag_label(label, test), _bag_label(label, train)
        if not label.continuous and any(
            len(np.unique(x.values)) < len(np.unique(label.values[target.test]))
            for x in (truth, known)
        ):
            break
        keep = rng.permutation(len(train))[: max(1000, 3 * label.n_classes)]
        model = attackers("linear")[0].train(
            _summaries(features, train[keep]),
            known.values[keep],
            continuous=label.continuous,
            seed=seed,
        )
        combined = guesses[test].mean(axis=1) if label.continuous else _vote(guesses[test])
        leakage[size] = max(
            score_guesses(truth, guess).value
            for guess in (combined, model.predict(_summaries(features, test)))
        )
    return leakage


def _bags(rows: Array, owners: Array, size: int, rng: np.random.Generator) -> Array:
    """Bags of ``size`` rows of one owner. The rows are dealt several times over."""
    _, codes, counts = np.unique(owners[rows], return_inverse=True, return_counts=True)
    bags = []
    for _ in range(_REPEATS):
        ranks = rank_within(codes, rng)
        order = np.lexsort((ranks, codes))
        bags.append(rows[order[(ranks < counts[codes] // size * size)[order]]].reshape(-1, size))
    return np.vstack(bags)


def _bag_label(label: Label, bags: Array) -> Label:
    if label.continuous:
        return Label(label.name, label.values[bags].mean(axis=1))
    return label.take(bags[:, 0])


def _summaries(features: Array, bags: Array) -> Array:
    parts = (features[part] for part in np.array_split(bags, -(-len(bags) // 200)))
    return np.vstack([np.hstack([part.mean(axis=1), part.std(axis=1)]) for part in parts])


def _vote(guesses: Array) -> Array:
    """The commonest guess of each bag. A bag's rows are in random order, which settles ties."""
    agreeing = (guesses[:, :, None] == guesses[:, None, :]).sum(axis=2)
    return guesses[np.arange(len(guesses)), agreeing.argmax(axis=1)]
