"""The checks that use how rows go together: by their owner, likeness or order.

A recipient gets a table, and not one row at a time. They can average a person's rows, match two
rows to each other, or read a sorted label from the row number.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft
from sklearn.utils.extmath import randomized_svd

from privsub._input.containers import take_rows
from privsub._input.groups import MANY_CLASSES
from privsub._input.label import Label
from privsub._input.sampling import bags_of, split_rows
from privsub._input.types import Array, Index
from privsub._measures import ROC_AUC, Estimate
from privsub.evaluation._attack import Target
from privsub.evaluation._bags import Pooled, attack_bags
from privsub.evaluation._checks.finding import AttackResults, Finding, reads_nearly_all
from privsub.evaluation._release import STANDARDISED, Views
from privsub.evaluation._split import strata_of

# --------------------------------------------------------------------------------------------------
# Leakage to an attacker who knows that several rows belong together.
#
# They belong together if they share a group or, without groups, a private class.

SIZES = (2, 4, 8, 16, 30)


def pooled(evidence: AttackResults) -> list[Finding]:
    """Each attack on bags, for each number of rows that the data allows."""
    shared = evidence.target, evidence.fold, SIZES, evidence.engine.seed
    by_size = attack_bags(evidence.views, evidence.results, *shared)
    from_utility: dict[int, Pooled] = {}
    if by_size and evidence.utility is not None:
        views = Views({STANDARDISED: evidence.utility})
        from_utility = attack_bags(views, evidence.from_utility, *shared)
    findings = []
    for size, bags in by_size.items():
        baseline = drawn_baseline = None
        if (alone := from_utility.get(size)) is not None:
            # The best of several is high by luck, which allows for the baseline's own noise.
            baseline = max(max(one.value, one.chance) for one in alone.estimates.values())
            drawn_baseline = _fair_leakage(alone)
        estimates, drawn = bags.estimates, (_fair_leakage(bags), drawn_baseline)
        share = size / sum(by_size) / len(estimates)  # the largest bags show most
        for name, estimate in estimates.items():
            near_certain = evidence.has_owners and reads_nearly_all(estimate)
            findings.append(
                Finding(estimate, baseline, name, share, near_certain, size, drawn=drawn)
            )
    return findings


def _fair_leakage(bags: Pooled) -> float:
    return max(0.0, bags.leakage(bags.fair_output()).value)


# --------------------------------------------------------------------------------------------------
# Linkage: whether two rows can be told to have one owner, even one whom no attacker has met.

_LEAST_PAIRS = 20
_MOST_PAIRS = 4000
_MOST_AXES = 200

Likeness = Callable[[Array, Array], Array]


def of_groups(evidence: AttackResults) -> list[Finding]:
    """Can two rows be told to come from one group?"""
    groups = evidence.target.groups
    return [] if groups is None else _link(evidence, groups)


def of_classes(evidence: AttackResults) -> list[Finding]:
    """Can two rows be told to have one private class, where the classes are many?"""
    label = evidence.target.label
    return _link(evidence, label.values) if label.n_classes >= MANY_CLASSES else []


def _link(evidence: AttackResults, owners: Index) -> list[Finding]:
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


# --------------------------------------------------------------------------------------------------
# The order of the rows: sorted by the label, in blocks, or taking turns.
#
# The attacker knows the label of the training rows, and guesses that a row is like its neighbours.
# Where classes take turns, its neighbours are the rows a whole number of turns away.

# How many known rows are consulted on each side. Few see short blocks, and many a slow drift.
_REACHES = (1, 8, 128)
_MOST_TEST_ROWS = 8000


def row_order(evidence: AttackResults) -> list[Finding]:
    """Leakage from the row number alone. New people's rows must be in order, and are exempt."""
    context = evidence.context
    tested = evidence.fold.test[:_MOST_TEST_ROWS]
    truth = evidence.target.take(tested)
    if np.ptp(truth.label.values) == 0 or context.new_people:
        return []
    rng = np.random.default_rng(evidence.engine.seed)
    attacks = list(
        _attacks(context.sequence, context.learnable, context.positions[tested], truth, rng)
    )
    # A table that is sorted by y tells no more than y does.
    return [
        Finding(
            estimate, evidence.label_leakage, name, 1 / len(attacks), reads_nearly_all(estimate)
        )
        for name, estimate in attacks
    ]


def order_leakage(label: Label, groups: Index | None) -> Estimate | None:
    """The best attack on the order alone, with half of the rows known. None if they are too few."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(label.known)
    if len(np.unique(label.values[rows])) < 2:
        return None
    halves = split_rows(strata_of(label)[rows], (1, 1), rng, take_rows(groups, rows))
    known, asked = rows[halves[0]], rng.permutation(rows[halves[1]])[:_MOST_TEST_ROWS]
    if min(len(np.unique(label.values[half])) for half in (known, asked)) < 2:
        return None
    attacks = _attacks(label, known, asked, Target(label, groups).take(asked), rng)
    return max((estimate for _, estimate in attacks), key=lambda estimate: estimate.excess)


def _attacks(
    label: Label, known: Index, asked: Index, truth: Target, rng: np.random.Generator
) -> Iterator[tuple[str, Estimate]]:
    for name, stride in {"neighbours": 1, "turns": _period(label, known, rng)}.items():
        for reach in _REACHES:
            yield name, truth.leakage(_vote(label, known, asked, stride, reach))


def _period(label: Label, known: Index, rng: np.random.Generator) -> int:
    """The distance, from 2 up, at which known rows are most alike."""
    values = label.values[known]
    if not label.continuous:
        # With the classes spread round a circle, unlike ones cancel out.
        values = np.exp(2j * np.pi * rng.permutation(label.n_classes) / label.n_classes)[values]
    n_rows = len(label.values)
    signal = np.zeros(n_rows, dtype=complex)
    signal[known] = values - values.mean()
    spectrum = fft.fft(signal, fft.next_fast_len(2 * n_rows))
    likeness = fft.ifft(np.abs(spectrum) ** 2).real[2 : max(3, n_rows // 3)]
    # Every multiple of a period is as good, but the shortest best survives a missing row.
    return 2 + int(np.argmax(likeness >= 0.8 * likeness.max()))


def _vote(label: Label, known: Index, asked: Index, stride: int, reach: int) -> Array:
    """An attack's output for the ``asked`` rows, from the ``known`` ones nearest to each."""
    n_rows = len(label.values)
    # Rows a whole number of strides apart come side by side, and far from all others.
    places, at = (rows % stride * 2 * n_rows + rows // stride for rows in (known, asked))
    order = np.argsort(places)
    places, values = places[order], label.values[known[order]]
    near = np.searchsorted(places, at)[:, None] + np.arange(-reach, reach)
    inside = (near >= 0) & (near < len(places))
    near = np.clip(near, 0, len(places) - 1)
    distances = np.abs(places[near] - at[:, None])
    weights = inside * (distances < n_rows) / (distances + reach - 1.0) + 1e-12
    if label.continuous:
        return np.average(values[near], axis=1, weights=weights)
    weights /= np.bincount(values)[values[near]]
    cells = np.arange(len(asked))[:, None] * label.n_classes + values[near]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(asked) * label.n_classes)
    return votes.reshape(len(asked), -1) / weights.sum(axis=1, keepdims=True)
