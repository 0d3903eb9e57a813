"""Reading the ``cv_results_`` of a search."""

from collections.abc import Mapping, Sequence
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


def spreads(cv_results: SearchResults, name: str) -> NDArray[np.float64]:
    """Each candidate's standard deviation between folds, or 0 where the results have none."""
    found = cv_results.get(f"std_test_{name}", np.zeros(len(mean_scores(cv_results, name))))
    return np.nan_to_num(np.asarray(found, dtype=float))


def standard_errors(cv_results: SearchResults, name: str) -> NDArray[np.float64]:
    """The standard error of each candidate's mean score."""
    n_folds = sum(key.startswith("split") and key.endswith(f"_test_{name}") for key in cv_results)
    # scikit-learn's deviation divides by the number of folds, so one less is left to divide by.
    return spreads(cv_results, name) / np.sqrt(max(n_folds - 1, 1))


def worst_scores(
    cv_results: SearchResults, names: str | Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each candidate's lowest mean among several scores, and that score's spread. NaN is lowest."""
    names = [names] if isinstance(names, str) else names
    means = np.array([mean_scores(cv_results, name) for name in names])
    worst = means.argmin(axis=0), np.arange(means.shape[1])
    return means[worst], np.array([spreads(cv_results, name) for name in names])[worst]
