"""The unprotected baseline."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._base import BaseDesensitizer, fresh_fit, public
from privsub.subspace._tables import table_tags


@public("privsub")
class NoDesensitizer(OneToOneFeatureMixin, BaseDesensitizer):
    """Pass ``X`` on unchanged: the unprotected baseline of a grid.

    Use it in place of ``"passthrough"``, which cannot be handed the private label.

    Examples
    --------
    >>> from privsub import NoDesensitizer
    >>> NoDesensitizer().fit_transform([[1.0, 2.0]], sensitive_features=["F"])
    array([[1., 2.]])
    """

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Record the width and column names of ``X``. Both labels are ignored."""
        with fresh_fit(self):
            self._checked(X, reset=True)
        return self

    def transform(self, X: Any) -> Any:
        """Return the values of ``X``."""
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())

    def _checked(self, X: Any, *, reset: bool) -> Any:
        lazy = hasattr(X, "__dask_graph__") or len(getattr(X, "shape", ())) > 2
        return validate_data(self, X, reset=reset, accept_sparse="csr", skip_check_array=lazy)
