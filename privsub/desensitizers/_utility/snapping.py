"""Replacing a row by the mean of its utility class, wherever that class is clear.

How far a row lies inside its class says little about the utility label and much about the
person. Snapping is many-to-one, so it destroys that detail; a softmax would only shrink it.
"""

from typing import TypedDict

import numpy as np

from privsub._input.types import Array

# A class is rare when the commonest has this many times its rows.
_RARE = 6


class Snapper(TypedDict):
    """The saved form of one utility label's classes, whose columns begin at ``start``."""

    start: int
    means: Array
    priors: Array
    margin: float


def snap(Z: Array, means: Array, priors: Array, margin: float) -> Array:
    """Weights for the class means, which all go to one class when it leads by ``margin``.

    On whitened discriminant axes, ``priors * (1 + Z @ means.T)`` is the least-squares estimate
    of the class probabilities. A rare class may never lead, so they are read a second time with
    its prior raised: rows that may belong to it then stay apart from those that clearly do not.
    """
    plain = priors * (1 + Z @ means.T)
    boost = np.maximum(1, priors.max() / (_RARE * priors))
    positive = np.maximum(plain, 0)
    raised = plain * boost * (positive.sum(axis=1) / (positive @ boost))[:, None]
    return (_sparsemax(plain / margin) + _sparsemax(raised / margin)) / 2


def _sparsemax(scores: Array) -> Array:
    """The nearest point of the simplex, which is exactly a corner when one score leads by 1."""
    scores = scores - scores.max(axis=1, keepdims=True)
    ordered = -np.sort(-scores, axis=1)
    levels = (np.cumsum(ordered, axis=1) - 1) / np.arange(1, scores.shape[1] + 1)
    return np.maximum(scores - levels.max(axis=1, keepdims=True), 0)
