"""Choosing the scale of each column, so that its unit does not decide how much it counts.

Distances and the ridge both favour a column of large numbers. Standardising is no cure for every
table: where columns share a unit, as pixels or principal components do, it only magnifies the
quiet ones. So a small model tries the choices, and the columns stay as given unless one is better.
"""

from collections.abc import Callable

import numpy as np

from privsub._input.types import Array
from privsub._linalg.fourier import Spread

# Spreads within this ratio of each other are alike, and one this far from the median is an outlier.
_ALIKE = 1.5
_FAR = 10
# How much of the error, or of what is explained if that is less, a change of scales must gain.
_WORTHWHILE = 0.03


def choose_scales(spread: Spread, error_with: Callable[[Array], float]) -> Array | None:
    """What to divide each column by, or None to leave them all as they are."""
    deviations = np.sqrt(spread.squares / spread.weight)
    varies = deviations > 1e-14 * np.abs(spread.mean)
    if deviations[varies].max() <= _ALIKE * deviations[varies].min():
        return None
    standard = np.where(varies, deviations / np.median(deviations[varies]), 1.0)
    # Most columns may share a unit, and a few have another.
    outliers = np.where(np.abs(np.log(standard)) > np.log(_FAR), standard, 1.0)
    choices = [standard]
    if 0 < np.count_nonzero(outliers != 1) < len(outliers) / 2:
        choices.insert(0, outliers)
    best, least = None, error_with(np.ones(len(standard)))
    for scales in choices:
        error = error_with(scales)
        if least - error > _WORTHWHILE * min(least, max(1 - least, 0.01)):
            best, least = scales, error
    return best
