"""Hide a private label in features, keep them useful, and measure what still leaks."""

from typing import TYPE_CHECKING, Any

from privsub.evaluation._scorer import PrivacyAttackScorer
from privsub.evaluation._selection import best_utility
from privsub.subspace._identity import NoDesensitizer
from privsub.subspace._rdca import RDCA, RDCADesensitizer
from privsub.subspace._utility import UtilityDesensitizer

if TYPE_CHECKING:
    from privsub.deep import DisPNet as DisPNet

__version__ = "0.1.0"

__all__ = [
    "RDCA",
    "NoDesensitizer",
    "PrivacyAttackScorer",
    "RDCADesensitizer",
    "UtilityDesensitizer",
    "best_utility",
]


def __getattr__(name: str) -> Any:
    if name == "DisPNet":
        from privsub.deep import DisPNet

        return DisPNet
    raise AttributeError(f"module 'privsub' has no attribute {name!r}")
