"""How finely each number was recorded.

Two clinics, devices or forms often round differently, and the rounding then names the source
even where the values do not. No attack sees that in a number's size.
"""

import numpy as np

from privsub._input.types import Array

_SAMPLE = 2000
# From the coarsest. A value's grain is the position of the first step that divides it.
_STEPS = np.array([m * 10.0**power for power in range(3, -9, -1) for m in (5, 1)])
_LEAST_DISTINCT = 20


def precision_details(values: Array) -> list[Array]:
    """The grain of each value, for the columns in which it varies more than by chance."""
    sample = np.random.default_rng(0).permutation(len(values))[:_SAMPLE]
    details = []
    for column, some in zip(values.T, values[sample].T, strict=True):
        distinct, counts = np.unique(some[np.isfinite(some)], return_counts=True)
        if len(distinct) < _LEAST_DISTINCT:
            continue  # Attacks can learn so few values one by one.
        # A zero, or a limit at which many rows pile up, is round whatever recorded it.
        counts[np.argsort(-counts)[:2]] = 1
        if _is_mixed(_grain(distinct), counts):
            details.append(_grain(column))
        if (
            0.01 < np.average(_fits_float32(distinct), weights=counts) < 0.99
            and ((_grain(distinct) == len(_STEPS)) & _fits_float32(distinct)).any()
        ):
            details.append(_fits_float32(column))
    return details


def _grain(values: Array) -> Array:
    grain = np.full(len(values), len(_STEPS))
    with np.errstate(invalid="ignore", over="ignore"):
        # A value that has been through float32 is only that close to its decimal.
        slack = np.abs(values) * np.where(_fits_float32(values), 1e-7, 1e-14)
        multiples = values / _STEPS[:, None]
        off = np.abs(multiples - np.round(multiples)) * _STEPS[:, None]
        divides = (off <= slack) & ((slack < 0.01 * _STEPS[:, None]) | (off == 0))
    found = divides.any(axis=0)
    grain[found] = divides.argmax(axis=0)[found]
    return grain


def _fits_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32) == values


def _is_mixed(grain: Array, counts: Array) -> bool:
    """Whether round values are too common. At one precision, a fifth end in 0 or 5, and so on."""
    divisible = np.cumsum(np.bincount(grain, counts, minlength=len(_STEPS) + 1))
    coarse, fine = divisible[:-1], divisible[1:]
    expected = fine * np.append(_STEPS[1:] / _STEPS[:-1], 0.05)
    excess = coarse - expected > 5 * np.sqrt(expected) + 10
    return bool((excess & (coarse < divisible[-1])).any())
