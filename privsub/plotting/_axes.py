"""What the displays share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from privsub._input.types import Array

# One axes, several in any nesting, or None for a new figure.
AxesLike = Axes | Sequence[Axes] | Array | None

GREY, BLUE, ORANGE = "#8c8c8c", "#0072b2", "#d55e00"


def axes_for(ax: AxesLike, shape: tuple[int, int], size: tuple[float, float]) -> Array:
    """The user's axes as a flat array, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(*shape, figsize=size, layout="constrained")[1]
    axes = np.ravel(np.asarray(ax, dtype=object))
    if len(axes) != shape[0] * shape[1]:
        raise ValueError(f"ax must hold {shape[0] * shape[1]} axes; got {len(axes)}.")
    return axes


def plain(name: object, most: int = 48) -> str:
    """A user's name as text that matplotlib neither reads as mathematics nor hides."""
    text = str(name) if len(str(name)) <= most else str(name)[: most - 1] + "…"
    return (" " * text.startswith("_") + text).replace("$", r"\$")


def step_with(estimator: BaseEstimator, attribute: str) -> BaseEstimator | None:
    """The estimator itself or, in a Pipeline or a search, the last step with this attribute."""
    if hasattr(estimator, attribute):
        return estimator
    steps = getattr(estimator, "steps", [("", getattr(estimator, "best_estimator_", None))])
    found = (step_with(step, attribute) for _, step in reversed(steps) if step is not None)
    return next((step for step in found if step is not None), None)
