"""Linkage: whether two rows can be told to have one owner, even one whom no attacker has met."""

from collections.abc import Callable

import numpy as np
from sklearn.utils.extmath import randomized_svd

from privsub._input.label import Label
from privsub._input.sampling import bags_of
from privsub._input.types import Array, Index
from privsub._measures.estimate import Estimate
from privsub._measures.measures import ROC_AUC
from privsub.evaluation._checks.finding import Evidence, Finding
from privsub.evaluation._views import STANDARDISED

# A label with this many classes is taken for an identity.
MANY_CLASSES = 15
_LEAST_PAIRS = 20
_MOST_PAIRS = 4000
_MOST_AXES = 200

Likeness = Callable[[Array, Array], Array]


def of_groups(evidence: Evidence) -> list[Finding]:
    """Can two rows be told to come from one group?"""
    groups = evidence.target.groups
    return [] if groups is None else _link(evidence, groups)


def of_classes(evidence: Evidence) -> list[Finding]:
    """Can two rows be told to have one private class, where the classes are many?"""
    label = evidence.target.label
    return _link(evidence, label.values) if label.n_classes >= MANY_CLASSES else []


def _link(evidence: Evidence, owners: Index) -> list[Finding]:
    rng = np.random.default_rng(evidence.engine.seed)
    fold, groups = evidence.fold, evidence.target.groups
    # A plain distance learns nothing, so it can be tested on the training rows as well.
    train, test, everywhere = (
        rng.permutation(bags_of(rows, owners, 2, rng))[:_MOST_PAIRS]
        for rows in (fold.train, fold.test, np.concatenate([fold.train, fold.test]))
    )

    def attack(features: Array) -> dict[str, Estimate]:
        found = {"distance": _score(_closeness, features, everywhere, owners, groups)}
        if len(train) >= _LEAST_PAIRS:
            likeness = _learn_likeness(features[train[:, 0]], features[train[:, 1]])
            found["learnt likeness"] = _score(likeness, features, test, owners, groups)
        return {name: estimate for name, estimate in found.items() if estimate is not None}

    found = attack(evidence.views.dense(STANDARDISED))
    baseline = None
    if evidence.utility is not None:
        baseline = max([0.5, *(estimate.value for estimate in attack(evidence.utility).values())])
    return [Finding(found[name], baseline, name, 1 / len(found)) for name in found]


def _score(
    likeness: Likeness, features: Array, pairs: Index, owners: Index, groups: Index | None
) -> Estimate | None:
    """How often a row is more like its mate than like a stranger, who is the next pair's mate."""
    triples = np.column_stack([pairs, np.roll(pairs[:, 1], 1)])
    triples = triples[owners[triples[:, 0]] != owners[triples[:, 2]]]
    if len(triples) < _LEAST_PAIRS:
        return None
    own, mate, stranger = (features[rows] for rows in triples.T)
    scores = np.concatenate([likeness(own, stranger), likeness(own, mate)]).round(9)
    truth = Label("same", np.repeat([0, 1], len(triples)), np.array([False, True]))
    units = np.arange(len(triples)) if groups is None else groups[triples[:, 0]]
    return ROC_AUC.estimate(truth, np.column_stack([-scores, scores]), np.tile(units, 2))


def _closeness(first: Array, second: Array) -> Array:
    return -np.sum((first - second) ** 2, axis=1)


def _learn_likeness(first: Array, second: Array) -> Likeness:
    """The Gaussian likelihood ratio of "one owner" to "two", learnt from pairs with one owner."""
    both = np.vstack([first, second])
    mean = both.mean(axis=0)
    n_axes = min(_MOST_AXES, both.shape[1], len(first) // 4)
    _, sizes, axes = randomized_svd(both - mean, n_axes, random_state=0)
    real = sizes > 1e-6 * sizes[0]
    whiten = axes[real].T / sizes[real] * np.sqrt(len(both))
    # On these axes, the two rows of a pair are correlated one axis at a time.
    cross = ((first - mean) @ whiten).T @ ((second - mean) @ whiten) / len(first)
    correlations, turn = np.linalg.eigh((cross + cross.T) / 2)
    correlations = np.clip(correlations, 0, 0.99)

    def likeness(one: Array, other: Array) -> Array:
        a, b = ((rows - mean) @ whiten @ turn for rows in (one, other))
        return (2 * a * b - correlations * (a**2 + b**2)) @ (correlations / (1 - correlations**2))

    return likeness
