"""Choosing a candidate of a search that scores both utility and privacy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from privsub._input.parameters import check_flag, check_number, check_that
from privsub._input.search_results import SearchResults, mean_scores, standard_errors, worst_scores
from privsub._persistence.versions import public


@public("privsub")
def best_utility(
    *,
    min_privacy: float,
    utility: str = "utility",
    privacy: str | Sequence[str] = "privacy",
    within_noise: bool = False,
) -> Callable[[SearchResults], int]:
    """Make a ``refit=`` callable that picks the most useful candidate that is private enough.

    Candidates with a NaN score are ignored, and a tie goes to the more private. If none
    qualifies, the search raises a ValueError whose ``cv_results`` attribute holds its results.

    Parameters
    ----------
    min_privacy : float
        The least mean privacy score to accept.
    utility : str
        The name of a score in the search's ``scoring`` dictionary.
    privacy : str or list of str
        The same, for privacy. Of several, such as one for each attack, the worst counts.
    within_noise : bool, default=False
        Also count as tied every candidate within one standard error, across the folds, of the best
        utility. A search then gives up no privacy for a gain that may be luck.

    Examples
    --------
    >>> from privsub import best_utility
    >>> results = {"mean_test_utility": [0.99, 0.95, 0.9], "mean_test_privacy": [0.2, 0.92, 0.99]}
    >>> best_utility(min_privacy=0.9)(results)
    1
    """
    check_number("min_privacy", min_privacy, -1, 1)
    check_that("privacy", privacy, len(privacy) > 0, "the name of a score, or a list of names")
    check_flag("within_noise", within_noise)
    return _BestUtility(min_privacy, utility, privacy, within_noise)


@dataclass(frozen=True, repr=False)
class _BestUtility:
    min_privacy: float
    utility: str
    privacy: str | Sequence[str]
    within_noise: bool

    def __call__(self, cv_results: SearchResults) -> int:
        utility = mean_scores(cv_results, self.utility)
        privacy, _ = worst_scores(cv_results, self.privacy)
        scored = np.isfinite(utility) & np.isfinite(privacy)
        allowed = np.flatnonzero(scored & (privacy >= self.min_privacy))
        if len(allowed):
            best = int(allowed[utility[allowed].argmax()])
            noise = standard_errors(cv_results, self.utility)[best] if self.within_noise else 0.0
            tied = allowed[utility[allowed] >= utility[best] - noise]
            return int(max(tied, key=lambda row: (privacy[row], utility[row])))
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
        option = ", within_noise=True" if self.within_noise else ""
        return f"best_utility(min_privacy={self.min_privacy}{option})"

    def __reduce__(self) -> tuple[object, ...]:
        """A saved search names the public function only."""
        return partial(best_utility, **vars(self)), ()
