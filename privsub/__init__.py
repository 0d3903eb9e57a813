"""Hide a private label in features, keep them useful, and measure what still leaks."""

from typing import TYPE_CHECKING, Any

from privsub.certified._certified import CertifiedDesensitizer
from privsub.evaluation._audit import audit
from privsub.evaluation._certificate import Certificate, certify
from privsub.evaluation._report import PrivacyReport
from privsub.evaluation._scorer import PrivacyAttackScorer
from privsub.evaluation._selection import best_utility
from privsub.subspace._identity import NoDesensitizer
from privsub.subspace._rdca import RDCA, RDCADesensitizer
from privsub.subspace._utility import UtilityDesensitizer

if TYPE_CHECKING:
    from privsub.deep import DisPNet as DisPNet

__version__ = "0.1.0"

# DisPNet is left out so that a star import works without torch.
__all__ = [
    "RDCA",
    "Certificate",
    "CertifiedDesensitizer",
    "NoDesensitizer",
    "PrivacyAttackScorer",
    "PrivacyReport",
    "RDCADesensitizer",
    "UtilityDesensitizer",
    "audit",
    "best_utility",
    "certify",
]


def __getattr__(name: str) -> Any:
    if name == "DisPNet":
        from privsub.deep import DisPNet

        return DisPNet
    raise AttributeError(f"module 'privsub' has no attribute {name!r}")
