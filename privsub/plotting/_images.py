"""Images before and after desensitization."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from privsub._compose.steps import released_steps
from privsub._input.containers import count_rows, take_rows, to_host, to_numeric_array
from privsub._input.parameters import check_count
from privsub._input.types import Data
from privsub._persistence.versions import public
from privsub.plotting._axes import AxesLike, axes_for


@public("privsub.plotting")
class ImageDisplay:
    """Images, what ``output="features"`` makes of them, and the difference.

    Parameters
    ----------
    before, after : ndarray of shape (n_images, height, width) or (n_images, height, width, 3)

    Attributes
    ----------
    axes_, figure_ : array of matplotlib Axes of shape (3, n_images), and their Figure

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import RDCADesensitizer
    >>> from privsub.plotting import ImageDisplay
    >>> X, digit = load_digits(return_X_y=True)
    >>> hide = RDCADesensitizer(output="features").fit(X, sensitive_features=digit % 2)
    >>> ImageDisplay.from_estimator(hide, X, image_shape=(8, 8), n_images=4).axes_.shape
    (3, 4)
    """

    def __init__(self, before: ArrayLike, after: ArrayLike) -> None:
        self.before = np.asarray(to_host(before), dtype=float)
        self.after = np.asarray(to_host(after), dtype=float)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        *,
        image_shape: tuple[int, ...],
        n_images: int = 6,
        ax: AxesLike = None,
    ) -> Self:
        """Draw the first rows of ``X``, each a flattened image. Colour may come first or last."""
        check_count("n_images", n_images)
        X = take_rows(X, np.arange(min(n_images, count_rows(X))))
        before = to_host(to_numeric_array(X))
        after = to_host(released_steps(estimator, guess=True).transform(X))
        if after.shape != before.shape:
            raise ValueError(
                f"The estimator turns {before.shape[1]} columns into {after.shape[1]}, which are "
                "no image. Use RDCADesensitizer(output='features')."
            )
        if math.prod(image_shape) != before.shape[1] or len(image_shape) not in (2, 3):
            raise ValueError(
                f"image_shape={image_shape} does not fit rows of {before.shape[1]} values."
            )
        pair = np.stack([before, after]).reshape(2, -1, *image_shape)
        if len(image_shape) == 3 and image_shape[2] not in (1, 3):
            pair = np.moveaxis(pair, 2, -1)
        return cls(*pair).plot(ax)

    def plot(self, ax: AxesLike = None) -> Self:
        """Draw on three rows of axes, or on a new figure."""
        shape = (3, len(self.before))
        self.axes_ = axes_for(ax, shape, (1.5 * shape[1] + 0.4, 4.4)).reshape(shape)
        self.figure_ = self.axes_[0, 0].figure
        low, span, removed = self.before.min(), np.ptp(self.before) or 1, self.before - self.after
        rows = {
            "before": (self.before - low) / span,
            "after": (self.after - low) / span,
            "removed": 0.5 + removed / (2 * np.abs(removed).max() or 1),
        }
        for axes, (name, images) in zip(self.axes_, rows.items(), strict=True):
            for ax, image in zip(axes, images.clip(0, 1), strict=True):
                ax.imshow(image, cmap="RdBu_r" if name == "removed" else "gray", vmin=0, vmax=1)
                ax.set(xticks=[], yticks=[])
            axes[0].set_ylabel(name)
        return self
