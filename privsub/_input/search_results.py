"""Reading the ``cv_results_`` of a search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

SearchResults = Mapping[str, Any]


def mean_scores(cv_results: SearchResults, name: str) -> NDArray[np.float64]:
    """Each candidate's mean test score under the scorer called ``name``."""
    if f"mean_test_{name}" not in cv_results:
        found = [key.removeprefix("mean_test_") for key in cv_results if "mean_test_" in key]
        raise ValueError(
            f"The search has no score named {name!r}, only {found}. Give it "
            "scoring={'utility': ..., 'privacy': PrivacyAttackScorer()}, or pass your own names "
            "as utility= and privacy=."
        )
    return np.asarray(cv_results[f"mean_test_{name}"], dtype=float)
