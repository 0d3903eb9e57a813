"""The order of the rows: sorted by the label, in blocks, or taking turns.

The attacker knows the label of the training rows, and guesses that a row is like its neighbours.
Where classes take turns, its neighbours are the rows a whole number of turns away.
"""

import numpy as np
from scipy import fft

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub.evaluation._checks.finding import Evidence, Finding, reads_nearly_all

# How many known rows are consulted on each side. Few see short blocks, and many a slow drift.
_REACHES = (1, 8, 128)
_MOST_TEST_ROWS = 8000


def row_order(evidence: Evidence) -> list[Finding]:
    """Leakage from the row number alone. New people's rows must be in order, and are exempt."""
    scene = evidence.scene
    tested = evidence.fold.test[:_MOST_TEST_ROWS]
    truth = evidence.target.take(tested)
    if np.ptp(truth.label.values) == 0 or scene.new_people:
        return []
    rng = np.random.default_rng(evidence.engine.seed)
    strides = {"neighbours": 1, "turns": _period(scene.sequence, scene.learnable, rng)}
    # A table that is sorted by y tells no more than y does.
    baseline = evidence.label_leakage
    share = 1 / (len(strides) * len(_REACHES))
    findings = []
    for name, stride in strides.items():
        for reach in _REACHES:
            output = _vote(scene.sequence, scene.learnable, scene.positions[tested], stride, reach)
            estimate = truth.leakage(output)
            findings.append(Finding(estimate, baseline, name, share, reads_nearly_all(estimate)))
    return findings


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
