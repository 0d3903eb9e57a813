"""What every desensitizer shares: its mark, its routing request and how it is saved."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

FORMAT_VERSION = 1

_T = TypeVar("_T")


def public(module: str) -> Callable[[_T], _T]:
    """Make pickles name an object by its public import path, so that its file can move."""

    def rename(obj: _T) -> _T:
        obj.__module__ = module
        return obj

    return rename


def check_format_version(found: Any, what: str) -> None:
    """Refuse saved state that a later privsub wrote."""
    if not isinstance(found, int) or found > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was saved in format version {found!r}, and this privsub reads "
            f"versions up to {FORMAT_VERSION}. Upgrade privsub to open it."
        )


class Versioned:
    """Stamps an estimator's saved state with the format version."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**state, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format_version(state.pop("_format_version", None), type(self).__name__)
        self.__dict__.update(state)


class BaseDesensitizer(Versioned, TransformerMixin, BaseEstimator):
    """Marks an estimator whose ``transform`` gives the features that would be released.

    Fitted state lives in attributes whose names end in an underscore, private ones too.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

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


def numbered_names(estimator: BaseEstimator, count: int, input_features: Any) -> Any:
    """Output names made of the class's name and a number, once ``input_features`` is checked."""
    if input_features is not None:
        OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    prefix = type(estimator).__name__.lower()
    return np.array([f"{prefix}{number}" for number in range(count)], dtype=object)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state`` that was None is ``seed``."""
    if not hasattr(estimator, "get_params"):
        return copy.deepcopy(estimator)
    estimator = clone(estimator)
    unset = (key for key, value in estimator.get_params().items() if value is None)
    seeds = {key: seed for key in unset if key.endswith("random_state")}
    return estimator.set_params(**seeds) if seeds else estimator


def _forget(estimator: BaseEstimator) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


@contextmanager
def fresh_fit(estimator: BaseEstimator) -> Iterator[None]:
    """Start a fit from nothing, and leave the estimator unfitted if it fails."""
    _forget(estimator)
    try:
        yield
    except BaseException:
        _forget(estimator)
        raise
