"""Hide a private label in features, keep them useful, and measure what still leaks."""

from typing import TYPE_CHECKING

from privsub._compare import compare
from privsub._persistence.onnx_hooks import OnnxHooks as _OnnxHooks
from privsub._persistence.versions import LIBRARY_VERSION as __version__  # noqa: F401
from privsub.base import BaseDesensitizer
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.desensitizers._general.estimator import GeneralDesensitizer
from privsub.desensitizers._identity import NoDesensitizer
from privsub.desensitizers._rdca.estimator import RDCA, RDCADesensitizer
from privsub.desensitizers._table.estimator import TableDesensitizer
from privsub.desensitizers._utility.estimator import UtilityDesensitizer
from privsub.evaluation._audit import audit
from privsub.evaluation._certify import certify
from privsub.evaluation._scorer import PrivacyAttackScorer
from privsub.evaluation._selection import best_utility
from privsub.preprocessing._encoder import TableEncoder
from privsub.report._certificate import Certificate
from privsub.report._report import PrivacyReport

if TYPE_CHECKING:
    from privsub.deep import DisPNet as DisPNet
    from privsub.export import to_onnx as to_onnx


_OnnxHooks._onnx_converters = "privsub.export._skl2onnx"

# DisPNet and to_onnx are left out, so that a star import works without their extras.
__all__ = [
    "RDCA",
    "BaseDesensitizer",
    "Certificate",
    "CertifiedDesensitizer",
    "GeneralDesensitizer",
    "NoDesensitizer",
    "PrivacyAttackScorer",
    "PrivacyReport",
    "RDCADesensitizer",
    "TableDesensitizer",
    "TableEncoder",
    "UtilityDesensitizer",
    "audit",
    "best_utility",
    "certify",
    "compare",
]


def __getattr__(name: str) -> object:
    if name == "DisPNet":
        from privsub.deep import DisPNet

        return DisPNet
    if name == "to_onnx":
        from privsub.export import to_onnx

        return to_onnx
    raise AttributeError(f"module 'privsub' has no attribute {name!r}")
