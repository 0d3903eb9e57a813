"""Finding the structure that all private classes share, by balanced soft clustering.

Every class has to spread its rows over the same anchors in the same proportions. That is optimal
transport, solved by Sinkhorn's scaling, and the anchors approach the classes' barycentre. A
cluster that only one class has cannot keep an anchor to itself; one that all classes have can.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from privsub._input.types import Array, Index
from privsub._utils.statistics import class_sums

_N_ANCHORS = 256
_N_MOVES = 15
_REFOCUS_AFTER = (3, 7, 11)  # which moves
_N_SCALINGS = 10
# The softness of the clusters, as a share of the total variance.
_TEMPERATURE = 0.005
# Beyond this exponent all anchors are equally out of a row's reach, and none underflows to zero.
_FARTHEST = 50.0


def shared_part(
    rows: Array, scales: Array, strata: Sequence[Index], weights: Array, rng: np.random.Generator
) -> Array:
    """Each row as the mean of the rows that it is matched with, in every class.

    Distances are measured on ``rows * scales``. Each of ``strata`` holds class codes, with -1
    for a row that need not be balanced. Time and memory are linear in the rows.
    """
    shares = weights / weights.sum()
    points = _unit_variance(rows * scales, shares)
    anchors = points[rng.permutation(len(points))[:_N_ANCHORS]]
    start = points
    for move in range(_N_MOVES):
        plan = _balanced_plan(points, anchors, strata, shares)
        members = plan * shares[:, None]
        members /= members.sum(axis=0)
        if move in _REFOCUS_AFTER:
            points = _refocus(start, plan @ (members.T @ start), shares)
        anchors = members.T @ points
    return plan @ (members.T @ rows)


def _balanced_plan(points: Array, anchors: Array, strata: Sequence[Index], shares: Array) -> Array:
    """The share of each row that goes to each anchor."""
    nearness = 2 * points @ anchors.T - np.sum(anchors**2, axis=1)
    behind = nearness.max(axis=1, keepdims=True) - nearness
    plan = np.exp(-np.minimum(behind / _TEMPERATURE, _FARTHEST))
    summers = [class_sums(codes, shares) for codes in strata]
    for _ in range(_N_SCALINGS):
        for codes, summer in zip(strata, summers, strict=True):
            plan /= plan.sum(axis=1, keepdims=True)
            received = summer @ plan
            due = received.mean(axis=1, keepdims=True)
            factors = np.divide(due, received, out=np.ones_like(received), where=received > 0)
            # The code -1 picks the last row, which changes nothing.
            plan *= np.vstack([factors, np.ones(len(anchors))])[codes]
    return plan / plan.sum(axis=1, keepdims=True)


def _refocus(points: Array, shared: Array, shares: Array) -> Array:
    """New coordinates, in which a direction counts by how much of it the anchors explain.

    This is a discriminant analysis of the clusters. It lets a faint direction that divides every
    class in the same way outweigh a loud one that is only noise.
    """
    rest = points - shared
    noise = rest.T @ (rest * shares[:, None])
    noise += (0.1 * noise.diagonal().mean() + 1e-9) * np.eye(len(noise))
    ratios, axes = linalg.eigh(shared.T @ (shared * shares[:, None]), noise)
    ratios = np.maximum(ratios, 0)
    return _unit_variance(points @ (axes * np.sqrt(ratios / (1 + ratios))), shares)


def _unit_variance(points: Array, shares: Array) -> Array:
    return points / (np.sqrt(shares @ np.sum(points**2, axis=1)) or 1.0)
