"""The unprotected baseline."""

from typing import Self

from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._input.containers import (
    detached,
    is_images,
    kind_of,
    on_device,
    to_host,
)
from privsub._input.tables import read_numbers, table_tags
from privsub._input.types import Column, Data
from privsub._persistence.fitting import fresh_fit
from privsub._persistence.versions import public
from privsub.base import BaseDesensitizer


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

    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Record the width and column names of ``X``. All else is ignored."""
        with fresh_fit(self):
            self._checked(X, reset=True)
        return self

    def transform(self, X: Data) -> Data:
        """Return the values of ``X``."""
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())

    def _checked(self, X: Data, *, reset: bool) -> Data:
        if on_device(X) or kind_of(X) == "dask" or is_images(X):
            X = detached(X) if on_device(X) or kind_of(X) != "tensor" else to_host(X)
            is_lazy = kind_of(X) == "dask" or is_images(X)
            return validate_data(self, X, reset=reset, skip_check_array=is_lazy)
        return read_numbers(self, X, reset=reset, accept_sparse="csr")
