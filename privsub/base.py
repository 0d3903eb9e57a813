"""The class that every desensitizer derives from."""

import copy
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from privsub._input.index import Level, private_levels, private_names, without_levels
from privsub._input.types import Column
from privsub._persistence.onnx_hooks import OnnxHooks
from privsub._persistence.versions import Versioned, public

__all__ = ["BaseDesensitizer"]


@public("privsub")
class BaseDesensitizer(Versioned, OnnxHooks, TransformerMixin, BaseEstimator):
    """Derive from this class to write a desensitizer of your own.

    Write ``fit(X, y=None, *, sensitive_features=None)`` and ``transform(X)``, and keep what
    ``fit`` learns in attributes whose names end in an underscore. Metadata routing then hands
    ``fit`` the private label unasked, :class:`PrivacyAttackScorer` and :func:`audit` attack what
    ``transform`` gives, and :class:`CertifiedDesensitizer` can wrap it. A frame that ``transform``
    returns loses any level of its index that held the private label in ``fit``, or has its name.

    Attributes
    ----------
    private_columns_ : list of str
        The names of the private columns that ``fit`` was given, where they had names.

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

    private_columns_: list[str]
    _private_levels_: list[Level]

    def __init_subclass__(cls, **kwargs: object) -> None:
        # scikit-learn wraps transform here to make frames, so the guard goes on after it.
        super().__init_subclass__(**kwargs)
        for name in ("fit", "partial_fit", "fit_transform", "transform"):
            owner = next((base for base in cls.__mro__ if name in vars(base)), BaseDesensitizer)
            # An inherited fit_transform only calls the other two. A mixin's method has no guard.
            is_new = owner is cls or not (
                issubclass(owner, BaseDesensitizer) or owner is TransformerMixin
            )
            if is_new and inspect.isfunction(method := vars(owner)[name]):
                setattr(cls, name, _guarded(method, name))

    def _remember_private(self, X: object, label: Column, *, adding: bool = False) -> None:
        """Keep what is needed to know the private label again, in a column or an index."""
        levels, names = private_levels(X, label), private_names(label)
        if adding and "_private_levels_" in vars(self):
            levels = list(dict.fromkeys([*self._private_levels_, *levels]))
            names = list(dict.fromkeys([*self.private_columns_, *names]))
        self._private_levels_, self.private_columns_ = levels, names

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


def _guarded(method: Callable[..., object], name: str) -> Callable[..., object]:
    """``method``, which now remembers the private label if it fits, and cleans what it returns."""
    parameters = list(inspect.signature(method).parameters)[1:]

    @wraps(method)
    def guarded(self: BaseDesensitizer, *args: Any, **kwargs: Any) -> object:
        result = method(self, *args, **kwargs)
        given = dict(zip(parameters, args, strict=False)) | kwargs
        X, label = args[0] if args else given.get("X"), given.get("sensitive_features")
        if name != "transform" and (label is not None or "_private_levels_" not in vars(self)):
            self._remember_private(X, label, adding=name == "partial_fit")
        if name.endswith("fit") or "_private_levels_" not in vars(self):
            return result
        shown = private_levels(X, label) if name == "transform" else []
        return without_levels(result, [*self._private_levels_, *shown])

    return guarded
