"""The class that every desensitizer derives from."""

import copy
from typing import ClassVar, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from privsub._state.naming import public
from privsub._state.onnx_hooks import OnnxHooks
from privsub._state.versions import Versioned

__all__ = ["BaseDesensitizer"]


@public("privsub")
class BaseDesensitizer(Versioned, OnnxHooks, TransformerMixin, BaseEstimator):
    """Derive from this class to write a desensitizer of your own.

    Write ``fit(X, y=None, *, sensitive_features=None)`` and ``transform(X)``, and keep what
    ``fit`` learns in attributes whose names end in an underscore. Metadata routing then hands
    ``fit`` the private label unasked, :class:`PrivacyAttackScorer` and :func:`audit` attack what
    ``transform`` gives, and :class:`CertifiedDesensitizer` can wrap it.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import BaseDesensitizer
    >>> class DropMostTelling(BaseDesensitizer):
    ...     def fit(self, X, y=None, *, sensitive_features=None):
    ...         self.column_ = np.abs(np.corrcoef(sensitive_features, X.T)[0, 1:]).argmax()
    ...         return self
    ...     def transform(self, X):
    ...         return np.delete(X, self.column_, axis=1)
    >>> X = np.array([[1, 7], [1, 2], [9, 7], [9, 2]])
    >>> DropMostTelling().fit_transform(X, sensitive_features=[0, 0, 1, 1]).ravel()
    array([7, 2, 7, 2])
    """

    # Weights are declined until asked for, or a Pipeline that sends them to its model would fail.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sample_weight": False}

    def transform_only(self) -> Self:
        """Return a copy to ship, without the statistics of each private class.

        The copy transforms exactly as this model does, and cannot be trained further.
        """
        check_is_fitted(self)
        shipped = copy.deepcopy(self)
        shipped._drop_class_statistics()
        return shipped

    def _drop_class_statistics(self) -> None:
        """Delete, in place, whatever ``transform`` does not need."""
