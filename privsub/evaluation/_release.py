"""Finding, fitting and running the part of an estimator whose output would be released."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from privsub._input.containers import count_rows
from privsub._input.matrix import as_matrix
from privsub._input.types import Array, Column, Data
from privsub._state.fitting import seeded_clone
from privsub.base import BaseDesensitizer

_MOST_PROBES = 4000


def released_steps(
    estimator: BaseEstimator, step: str | int | None = None, *, guess: bool = False
) -> list[tuple[str, Any]]:
    """The named steps that lead to the released features.

    They end at ``step``, or at the last top-level step that is or contains a desensitizer.
    Later steps are the recipient's business, and may well throw a leak away. With ``guess``,
    a Pipeline without a desensitizer releases what its last transformer gives.
    """
    estimator = _unwrapped(estimator)
    if not isinstance(estimator, Pipeline):
        if step is not None:
            raise ValueError(f"step={step!r} needs a Pipeline; got a {type(estimator).__name__}.")
        if not hasattr(estimator, "transform"):
            raise TypeError(
                f"{type(estimator).__name__} has no transform, so it releases no features to "
                "attack. Pass a transformer, or a Pipeline that holds one."
            )
        return [(type(estimator).__name__, estimator)]
    *before, (name, last) = estimator.steps[: _last_position(estimator, step, guess) + 1]
    inner = _unwrapped(last)
    ends_in_model = isinstance(inner, Pipeline) and hasattr(inner, "predict")
    if ends_in_model or not (_skipped(last) or hasattr(last, "transform")):
        steps = before + [(f"{name}.{n}", s) for n, s in released_steps(last, guess=guess)]
    else:
        steps = [*before, (name, last)]
    return [(name, step) for name, step in steps if not _skipped(step)]


def run_steps(steps: list[tuple[str, Any]], X: Data) -> Any:
    """What fitted steps make of ``X``."""
    for _, step in steps:
        X = step.transform(X)
    return X


def release_with_probes(
    steps: list[tuple[str, Any]], X: Data, n_known: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The released and the raw matrix, and the positions of made-up rows added at their end.

    An attacker with few rows of their own maps features back badly, which would make whitening
    look like privacy. But they can feed the desensitizer rows of shuffled values, and do so here.
    """
    n_rows = count_rows(X)
    if (isinstance(X, np.ndarray) and X.ndim == 2) or hasattr(X, "columns"):
        n_probes = int(np.clip(3 * X.shape[1] - n_known, 0, _MOST_PROBES))
        picks = rng.integers(n_rows, size=(n_probes, X.shape[1]))
        picks = np.vstack([np.broadcast_to(np.arange(n_rows)[:, None], X.shape), picks])
        if n_probes and isinstance(X, np.ndarray):
            X = np.take_along_axis(X, picks, axis=0)
        elif n_probes and not isinstance(X, pd.DataFrame):  # a polars frame
            X = type(X)([X[:, j].gather(own) for j, own in enumerate(picks.T)])
        elif n_probes:
            columns = [X.iloc[own, j].reset_index(drop=True) for j, own in enumerate(picks.T)]
            X = pd.concat(columns, axis=1)
    return as_matrix(run_steps(steps, X)), as_matrix(X), np.arange(n_rows, count_rows(X))


def fit_clone(estimator: BaseEstimator, X: Data, y: Column, seed: int, **metadata: Any) -> Any:
    """Fit a clone, handing each piece of metadata to whatever inside can take it.

    This works whether or not the user has turned metadata routing on.
    """
    estimator = seeded_clone(estimator, seed)
    metadata = {name: value for name, value in metadata.items() if value is not None}
    with config_context(enable_metadata_routing=True):
        for part in (x for x in nested_parts(estimator) if hasattr(x, "set_fit_request")):
            requests = getattr(getattr(get_routing_for_object(part), "fit", None), "requests", {})
            if unset := [name for name in metadata if requests.get(name, False) is None]:
                part.set_fit_request(**dict.fromkeys(unset, True))
        wanted = get_routing_for_object(estimator).consumes("fit", metadata)
        wanted = {*wanted, *(name for name in metadata if has_fit_parameter(estimator, name))}
        estimator.fit(X, y, **{name: metadata[name] for name in wanted})
    return estimator


def _last_position(pipeline: Pipeline, step: str | int | None, guess: bool) -> int:
    names = [name for name, _ in pipeline.steps]
    if step is not None:
        if step in names:
            return names.index(step)
        if isinstance(step, int) and -len(names) <= step < len(names):
            return step % len(names)
        raise ValueError(f"step={step!r} is not in the Pipeline, whose steps are {names}.")
    for position in reversed(range(len(names))):
        if any(
            isinstance(part, BaseDesensitizer) for part in nested_parts(pipeline.steps[position][1])
        ):
            return position
    if not guess:
        raise ValueError(
            f"None of the steps {names} is a desensitizer, so it is not clear which output would "
            "be released. Name it with step=, or use NoDesensitizer() for an unprotected baseline."
        )
    return len(names) - 1 - hasattr(pipeline, "predict")


def nested_parts(estimator: BaseEstimator) -> list[Any]:
    """The estimator and all estimators inside it, the fitted copies that it holds included."""
    if isinstance(estimator, list | tuple):
        return [part for item in estimator for part in nested_parts(item)]
    if isinstance(estimator, type) or not hasattr(type(estimator), "get_params"):
        return []
    return [estimator, *nested_parts(list(getattr(estimator, "__dict__", {}).values()))]


def _unwrapped(estimator: BaseEstimator) -> Any:
    """The model that a fitted search chose."""
    return (
        _unwrapped(estimator.best_estimator_)
        if hasattr(estimator, "best_estimator_")
        else estimator
    )


def _skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")
