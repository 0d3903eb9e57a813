"""Choosing a candidate of a search that scores both utility and privacy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from privsub._input.parameters import check_number
from privsub._input.search_results import mean_scores
from privsub._state.naming import public


@public("privsub")
def best_utility(
    *, min_privacy: float, utility: str = "utility", privacy: str = "privacy"
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit=`` callable that picks the most useful candidate that is private enough.

    Candidates with a NaN score are ignored, and a tie goes to the more private. If none
    qualifies, the search raises a ValueError whose ``cv_results`` attribute holds its results.

    Parameters
    ----------
    min_privacy : float
        The least mean privacy score to accept.
    utility, privacy : str
        The names of the two scores in the search's ``scoring`` dictionary.

    Examples
    --------
    >>> from privsub import best_utility
    >>> results = {"mean_test_utility": [0.99, 0.95, 0.9], "mean_test_privacy": [0.2, 0.92, 0.99]}
    >>> best_utility(min_privacy=0.9)(results)
    1
    """
    check_number("min_privacy", min_privacy, -1, 1)
    return _BestUtility(min_privacy, utility, privacy)


@dataclass(frozen=True, repr=False)
class _BestUtility:
    min_privacy: float
    utility: str
    privacy: str

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        utility, privacy = (mean_scores(cv_results, name) for name in (self.utility, self.privacy))
        scored = np.isfinite(utility) & np.isfinite(privacy)
        allowed = np.flatnonzero(scored & (privacy >= self.min_privacy))
        if len(allowed):
            return int(max(allowed, key=lambda row: (utility[row], privacy[row])))
        if scored.any():
            best = int(np.where(scored, privacy, -np.inf).argmax())
            which = f", with {cv_results['params'][best]}" if "params" in cv_results else ""
            error = ValueError(
                f"No candidate reaches min_privacy={self.min_privacy}. The best privacy found is "
                f"{privacy[best]:.3f}{which}. Try UtilityDesensitizer, or lower min_privacy."
            )
        else:
            error = ValueError(
                f"No candidate reaches min_privacy={self.min_privacy}: every one has a NaN score. "
                "Search again with error_score='raise' to see why."
            )
        vars(error)["cv_results"] = cv_results
        raise error

    def __repr__(self) -> str:
        return f"best_utility(min_privacy={self.min_privacy})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved search names the public function only."""
        return partial(best_utility, **vars(self)), ()
