"""A small network for the chance of each bin of one variable, given the levels of others.

It is a multinomial regression with one hidden layer beside it, held as plain arrays.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import softmax

from privsub._input.types import Array, Index
from privsub.desensitizers._table.levels import Levels, bin_of, normal_scores

_N_HIDDEN = 48
_BATCH = 384
_N_EPOCHS = 7
_FEWEST_STEPS = 200
_RATE = 0.03
# How much more the prior holds back the hidden layer, so that few rows get a linear model.
_HIDDEN_DECAY = 8.0
# The prior's scale for an ordered bin of its own, beside that of a trend across the bins.
_ROUGHNESS = 0.5
_TREND = 1.5


class Network(TypedDict):
    """Its logits are ``relu(x @ into + shift) @ out + x @ direct + bias``."""

    into: Array
    shift: Array
    out: Array
    direct: Array
    bias: Array


def features(inputs: Sequence[Levels], found: Sequence[Index], dtype: type = float) -> Array:
    """What the network is shown of each row's levels."""
    parts: list[Array] = []
    for levels, own in zip(inputs, found, strict=True):
        scales = np.append(_bin_scales(levels), 0)
        parts.append(np.diag(scales.astype(dtype))[:, :-1][bin_of(levels, own)])
        if len(levels["low"]) > 2:
            parts.append(normal_scores(levels).astype(dtype)[own, None])
    return np.hstack(parts)


def logits(network: Network, shown: Array) -> Array:
    """For each row, the log of each bin's chance, up to a constant."""
    hidden = np.maximum(shown @ network["into"] + network["shift"], 0)
    return hidden @ network["out"] + shown @ network["direct"] + network["bias"]


def fit_network(
    shown: Array, levels: Levels, bins: Index, rng: np.random.Generator, n_free: int = 0
) -> Network:
    """The most probable weights under a normal prior, by Adam.

    The prior is wide for the last ``n_free`` features, since what it held back of them would leak.
    """
    n_rows, width = shown.shape
    basis = _output_basis(levels).astype(np.float32)
    counts = np.bincount(bins, minlength=basis.shape[1])
    weights = [
        rng.normal(scale=0.2, size=(width, _N_HIDDEN)),
        np.zeros(_N_HIDDEN),
        np.zeros((_N_HIDDEN, len(basis))),
        np.zeros((width, len(basis))),
        np.log(counts + 0.1),
    ]
    weights = [one.astype(np.float32) for one in weights]
    into, shift, out, direct, bias = weights
    direct_decay = np.where(np.arange(width) < width - n_free, 1, 0.1)[:, None]
    decays = [
        np.float32(one / n_rows) for one in (_HIDDEN_DECAY, 0, _HIDDEN_DECAY, direct_decay, 0)
    ]
    means, squares = ([np.zeros_like(one) for one in weights] for _ in range(2))
    size = min(_BATCH, n_rows)
    n_steps = max(_FEWEST_STEPS, _N_EPOCHS * n_rows // size)
    order = np.concatenate([rng.permutation(n_rows) for _ in range(n_steps * size // n_rows + 1)])
    for step, rows in enumerate(order[: n_steps * size].reshape(n_steps, size), start=1):
        batch = shown[rows]
        hidden = np.maximum(batch @ into + shift, 0)
        # The floor keeps clear of subnormal floats, which are slow.
        error = softmax((hidden @ out + batch @ direct) @ basis + bias, axis=1) + 1e-12
        error[np.arange(size), bins[rows]] -= 1
        error /= size
        back = error @ basis.T
        inner = (back @ out.T) * (hidden > 0)
        slopes = [
            batch.T @ inner,
            inner.sum(axis=0),
            hidden.T @ back,
            batch.T @ back,
            error.sum(axis=0),
        ]
        rate = _RATE * (1 - step / n_steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for own, slope, decay, mean, square in zip(
            weights, slopes, decays, means, squares, strict=True
        ):
            slope += decay * own + 1e-12
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            own -= rate * mean / (np.sqrt(square) + 1e-6)
    return Network(into=into, shift=shift, out=out @ basis, direct=direct @ basis, bias=bias)


def _bin_scales(levels: Levels) -> Array:
    scales = np.ones(len(levels["homes"]))
    if len(levels["low"]) > 2:
        scales[levels["bins"][: len(levels["low"])]] = _ROUGHNESS
    return scales


def _output_basis(levels: Levels) -> Array:
    """Ordered bins can shift and spread together, which takes far fewer rows to learn."""
    basis = np.diag(_bin_scales(levels))
    if len(levels["low"]) <= 2:
        return basis
    counts, bins = levels["counts"], levels["bins"]
    scores = np.bincount(bins, counts * normal_scores(levels)[:-1]) / np.bincount(bins, counts)
    return np.vstack([basis, _TREND * scores, _TREND * scores**2 / 3])
