"""Making and discarding fitted state."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone

from privsub._input.types import Array
from privsub._utils.progress import elapsed_time


@contextmanager
def fresh_fit(estimator: BaseEstimator) -> Iterator[None]:
    """Start a fit from nothing, and leave the estimator unfitted if it fails."""
    _forget(estimator)
    try:
        with elapsed_time(f"Fitting {type(estimator).__name__}"):
            yield
    except BaseException:
        _forget(estimator)
        raise


def _forget(estimator: BaseEstimator) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """An unfitted copy in which every ``random_state`` that was None is ``seed``."""
    if not hasattr(estimator, "get_params"):
        return copy.deepcopy(estimator)
    estimator = clone(estimator)
    unset = (key for key, value in estimator.get_params().items() if value is None)
    seeds = {key: seed for key in unset if key.endswith("random_state")}
    return estimator.set_params(**seeds) if seeds else estimator


def numbered_names(estimator: BaseEstimator, count: int, input_features: ArrayLike | None) -> Array:
    """Output names made of the class's name and a number, once ``input_features`` is checked."""
    if input_features is not None:
        OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    prefix = type(estimator).__name__.lower()
    return np.array([f"{prefix}{number}" for number in range(count)], dtype=object)
