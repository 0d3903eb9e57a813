"""Finding, fitting and running the steps of an estimator whose output would be released.

A Pipeline often goes on from its desensitizer to a classifier. The recipient gets the
desensitizer's whole output, and later steps may throw away a leak that is in it. So the scorer, the
audit and the export all stop at the same step, which is found here.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from privsub._compose.routing import fit_clone, nested_parts, outermost, requests_of
from privsub._input.features import read_features
from privsub._input.types import Column, Data
from privsub.base import BaseDesensitizer

StepName = str | int | None
# ``sensitive_features``, ``groups`` and ``y``, for the steps whose ``transform`` takes them.
Labels = Mapping[str, Column]


@dataclass(frozen=True)
class Steps:
    """The named steps that lead to the released features.

    ``guessed`` says that nothing marked the last of them. ``container`` is the class of Pipeline
    that they came from, which knows how to fit any samplers among them.
    """

    named: tuple[tuple[str, BaseEstimator], ...]
    guessed: bool = False
    container: type[Pipeline] = Pipeline

    @property
    def transformers(self) -> list[BaseEstimator]:
        """A sampler acts in ``fit`` only, and lets other rows pass."""
        return [step for _, step in self.named if not _is_sampler(step)]

    @property
    def needs_label(self) -> bool:
        """Whether a step has to be told each row's private label to transform it."""
        return any(map(_needs_label, self.transformers))

    def transform(self, X: Data, labels: Labels | None = None) -> Data:
        for step in self.transformers:
            if isinstance(step, SideBySide):
                X = step.transform(X, labels)
            elif _needs_label(step):
                # Only routing takes the label to a step inside another.
                with config_context(enable_metadata_routing=True):
                    X = step.transform(X, **_wanted(step, labels or {}))
            else:
                X = step.transform(X)
        return X

    def describe(self) -> str:
        """By class, since an estimator's parameters could hold rows of data."""
        inner = (s.estimator if isinstance(s, FrozenEstimator) else s for s in self.transformers)
        return " > ".join(type(step).__name__ for step in inner)


def released_steps(
    estimator: BaseEstimator, step: StepName = None, *, guess: bool = False, fitted: bool = True
) -> Steps:
    """The steps up to ``step``, or up to the last top-level one that is or holds a desensitizer.

    Later steps are the recipient's business, and may well throw a leak away. With ``guess``, a
    Pipeline without a desensitizer releases what its last transformer gives.
    """
    if isinstance(estimator, FrozenEstimator):
        inner = released_steps(estimator.estimator, step, guess=guess)
        if fitted:
            return inner
        frozen = ((name, FrozenEstimator(s)) for name, s in inner.named if not _is_sampler(s))
        return replace(inner, named=tuple(frozen))
    if isinstance(estimator, Pipeline):
        return _steps_of_pipeline(estimator, step, guess, fitted)
    if wrapped := _wrapped(estimator, fitted):
        copies = [released_steps(one, step, guess=guess, fitted=fitted) for one in wrapped]
        return copies[0] if len(copies) == 1 else Steps((("all", SideBySide(copies)),))
    if step is not None:
        raise ValueError(f"step={step!r} needs a Pipeline; got a {type(estimator).__name__}.")
    if not hasattr(estimator, "transform"):
        raise TypeError(
            f"{type(estimator).__name__} has no transform, so it releases no features to "
            "attack. Pass a transformer, or a Pipeline that holds one."
        )
    return Steps(((type(estimator).__name__, estimator),))


def _steps_of_pipeline(pipeline: Pipeline, step: StepName, guess: bool, fitted: bool) -> Steps:
    position, guessed = _last_position(pipeline, step, guess)
    steps = Steps(tuple(pipeline.steps[: position + 1]), guessed, type(pipeline))
    if steps.named and _holds_a_model(last := steps.named[-1][1]):
        inner = released_steps(last, guess=guess, fitted=fitted)
        renamed = [(f"{steps.named[-1][0]}.{name}", one) for name, one in inner.named]
        container = steps.container if inner.container is Pipeline else inner.container
        steps = Steps((*steps.named[:-1], *renamed), guessed or inner.guessed, container)
    return replace(steps, named=tuple(pair for pair in steps.named if not _is_skipped(pair[1])))


def _last_position(pipeline: Pipeline, step: StepName, guess: bool) -> tuple[int, bool]:
    names = [name for name, _ in pipeline.steps]
    if step in names:
        return names.index(step), False
    if isinstance(step, int) and -len(names) <= step < len(names):
        return step % len(names), False
    if step is not None:
        raise ValueError(f"step={step!r} is not in the Pipeline, whose steps are {names}.")
    for position in reversed(range(len(names))):
        if holds_a_desensitizer(pipeline.steps[position][1]):
            return position, False
    if not guess:
        raise ValueError(
            f"None of the steps {names} is a desensitizer, so it is not clear which output would "
            "be released. Name it with step=, or use NoDesensitizer() for an unprotected baseline."
        )
    return len(names) - (2 if hasattr(pipeline, "predict") else 1), True


def _wrapped(estimator: BaseEstimator, fitted: bool) -> list[BaseEstimator]:
    """What a search chose, or the Pipelines inside a model that calibrates, bags or the like."""
    if hasattr(estimator, "best_estimator_"):
        return [estimator.best_estimator_]
    if _is_desensitizer(estimator) or not hasattr(estimator, "predict"):
        return []
    # Fitted copies are in attributes that end in an underscore, and their templates in the others.
    held = [value for name, value in vars(estimator).items() if name.endswith("_") == fitted]
    inner = outermost(held)
    chosen = [one for one in inner if holds_a_desensitizer(one)]
    return chosen or [one for one in inner if isinstance(one, Pipeline)]


def _is_desensitizer(part: BaseEstimator) -> bool:
    if isinstance(part, BaseDesensitizer):
        return True
    if not hasattr(part, "transform"):
        return False
    return has_fit_parameter(part, "sensitive_features") or "sensitive_features" in requests_of(
        part
    )


def holds_a_desensitizer(estimator: BaseEstimator) -> bool:
    return any(map(_is_desensitizer, nested_parts(estimator)))


def _holds_a_model(step: BaseEstimator) -> bool:
    """Whether a step goes on past its released features, to predict from them."""
    if _is_skipped(step) or _is_sampler(step) or _is_desensitizer(step):
        return False
    goes_on = hasattr(step, "predict") and len(nested_parts(step)) > 1
    return goes_on or not hasattr(step, "transform")


def _needs_label(step: BaseEstimator) -> bool:
    if isinstance(step, SideBySide):
        return any(copy.needs_label for copy in step.copies)
    methods = (part.transform for part in nested_parts(step) if hasattr(part, "transform"))
    return any("sensitive_features" in inspect.signature(one).parameters for one in methods)


def _wanted(step: BaseEstimator, labels: Labels) -> Labels:
    """A repair takes ``y`` only if it was fitted with it, and routing never passes ``y`` on."""
    taken = {"sensitive_features"}
    for part in nested_parts(step):
        if hasattr(part, "transform") and "groups" in inspect.signature(part.transform).parameters:
            taken.add("groups")
    taken |= {"y"} if getattr(step, "utility_columns_", None) is not None else set()
    return {name: value for name, value in labels.items() if name in taken and value is not None}


def _is_sampler(step: BaseEstimator) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


def _is_skipped(step: BaseEstimator | str | None) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


class SideBySide:
    """The outputs of an ensemble's several desensitizers, all of which its user would need."""

    def __init__(self, copies: list[Steps]) -> None:
        self.copies = copies

    def transform(self, X: Data, labels: Labels | None = None) -> Data:
        released = (steps.transform(X, labels) for steps in self.copies)
        outputs = (read_features(one, with_details=False) for one in released)
        return pd.concat([pd.DataFrame(output.values) for output in outputs], axis=1)


def fit_released_steps(
    estimator: BaseEstimator,
    step: StepName,
    X: Data,
    y: Column,
    seed: int,
    metadata: dict[str, Column],
) -> Steps:
    """Fit a copy of the steps that make the released features, and no later ones."""
    is_search = hasattr(estimator, "cv") and hasattr(estimator, "refit")
    if is_search and not hasattr(estimator, "best_estimator_"):  # It has yet to choose its steps.
        return released_steps(fit_clone(estimator, X, y, seed, metadata), step, guess=True)
    steps = released_steps(estimator, step, guess=True, fitted=False)
    return _fit_steps(steps, X, y, seed, metadata)


def _fit_steps(steps: Steps, X: Data, y: Column, seed: int, metadata: dict[str, Column]) -> Steps:
    if not steps.transformers:
        return steps
    *before, (name, last) = steps.named
    if isinstance(last, SideBySide):
        head = _fit_steps(replace(steps, named=tuple(before)), X, y, seed, metadata)
        rows = head.transform(X, {**metadata, "y": y})
        copies = [_fit_steps(one, rows, y, seed, metadata) for one in last.copies]
        return replace(steps, named=(*head.named, (name, SideBySide(copies))))
    if not before:
        return replace(steps, named=((name, fit_clone(last, X, y, seed, metadata)),))
    pipeline = fit_clone(steps.container(list(steps.named)), X, y, seed, metadata)
    return replace(steps, named=tuple(pipeline.steps))
