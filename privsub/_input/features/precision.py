"""What the digits of a number show, which no attack sees in its size.

Two clinics, devices or forms often round differently, and the rounding then names the source.
A national number may be odd for men, or hold a region in its fifth digit.
"""

import numpy as np

from privsub._input.types import Array

_SAMPLE = 2000
# From the coarsest. A value's grain is the position of the first step that divides it.
_STEPS = np.array([m * 10.0**power for power in range(3, -9, -1) for m in (5, 1)])
_LEAST_DISTINCT = 20
# Past this many columns of whole or rounded numbers, they are pixels or counts, and no codes.
_MOST_CODED = 64
_MODULI = (3, 4, 7, 8, 9, 11, 13, 16, 97)


def number_details(values: Array) -> list[tuple[int, Array]]:
    """Each detail, after the position of its column."""
    sample = values[np.random.default_rng(0).permutation(len(values))[:_SAMPLE]]
    return [*_precision_details(values, sample), *_last_digits(values, sample)]


def digit_details(whole: Array) -> list[Array]:
    """Each digit, its parity and some residues. Long numbers may come as Python's integers."""
    size = abs(whole)
    n_digits = min(len(str(int(size.max()))), 40)
    # An attack finds the first digit of a short number by itself.
    digits = [size // 10**place % 10 for place in range(n_digits if n_digits > 4 else 1)]
    moduli = _MODULI if n_digits > 4 else _MODULI[:2]
    return [*digits, *(digit % 2 for digit in digits), *(size % modulus for modulus in moduli)]


def _last_digits(values: Array, sample: Array) -> list[tuple[int, Array]]:
    """Those of the columns that have a fixed, small number of decimals."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):
        sample = np.where(np.abs(sample) < 2**53, sample, 0)
        for position in np.flatnonzero((sample[:50].round(4) == sample[:50]).all(axis=0)).tolist():
            some = np.unique(sample[:, position])
            places = [n for n in range(5) if (some.round(n) == some).all()]
            if places and len(some) >= _LEAST_DISTINCT:
                found[position] = places[0], np.abs(some).max()
        if len(found) > _MOST_CODED:
            codes = sorted((at for at in found if not found[at][0]), key=lambda at: -found[at][1])
            found = {at: found[at] for at in codes[:_MOST_CODED] if found[at][1] >= 2**16}
        details = []
        for position, (n_places, _) in found.items():
            scaled = (values[:, position] * 10**n_places).round()
            whole = np.where(np.abs(scaled) < 2**53, scaled, 0).astype(np.int64)
            own = digit_details(whole % 100 if n_places else whole)
            details += [(position, detail) for detail in own]
    return details


def _precision_details(values: Array, sample: Array) -> list[tuple[int, Array]]:
    """The grain of each value, for the columns in which it varies more than by chance."""
    details = []
    for position, (column, some) in enumerate(zip(values.T, sample.T, strict=True)):
        if 0 < np.signbit(zeros := some[some == 0]).sum() < len(zeros):
            details.append((position, np.where(column == 0, np.signbit(column), 2)))
        distinct, counts = np.unique(some[np.isfinite(some)], return_counts=True)
        if len(distinct) < _LEAST_DISTINCT:
            continue  # Attacks can learn so few values one by one.
        # A zero, or a limit at which many rows pile up, is round whatever recorded it.
        counts[np.argsort(-counts)[:2]] = 1
        if _is_mixed(_grain(distinct), counts):
            details.append((position, _grain(column)))
        if (
            0.01 < np.average(_fits_float32(distinct), weights=counts) < 0.99
            and ((_grain(distinct) == len(_STEPS)) & _fits_float32(distinct)).any()
        ):
            details.append((position, _fits_float32(column)))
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
