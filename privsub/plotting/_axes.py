"""What the displays share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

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
