"""Released features on their first two principal components."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA

from privsub._compose.steps import released_steps
from privsub._input.containers import off_device, take_rows
from privsub._input.features import read_features
from privsub._input.labels import read_attacked, read_labels, read_utility
from privsub._input.parameters import check_count
from privsub._input.types import Array, Column, Data
from privsub._persistence.versions import public
from privsub.attacks._registry import attackers
from privsub.plotting._axes import AxesLike, axes_for, plain


@public("privsub.plotting")
class ProjectionDisplay:
    """Two principal components, coloured by utility label, private label and DBSCAN cluster.

    Classes that look mixed here may still be told apart in the other components.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 2)
    colourings : mapping
        A title, and a value for each point, for every panel.

    Attributes
    ----------
    axes_, figure_ : array of matplotlib Axes, and their Figure

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from privsub.plotting import ProjectionDisplay
    >>> X, grower = load_wine(return_X_y=True)
    >>> display = ProjectionDisplay.from_features(X, X[:, 0] > 13, sensitive_features=grower)
    >>> [ax.get_title() for ax in display.axes_]
    ['utility label', 'private label', 'DBSCAN cluster']
    """

    def __init__(self, points: Array, colourings: Mapping[str, Column]) -> None:
        self.points = off_device(points)
        self.colourings = colourings

    @classmethod
    def from_features(
        cls,
        Z: Data,
        y: Column,
        *,
        sensitive_features: Column,
        max_rows: int = 2000,
        random_state: int = 0,
        ax: AxesLike = None,
    ) -> Self:
        """Draw at most ``max_rows`` of the released ``Z``, by each label's first column."""
        check_count("max_rows", max_rows, 2)
        private = read_attacked(sensitive_features, Z)[0]
        rows = np.random.default_rng(random_state).permutation(np.flatnonzero(private.known))
        rows = rows[:max_rows]
        private = private.take(rows)
        utility = read_utility(y, Z)[0].take(rows)
        Z = read_features(take_rows(Z, rows), with_details=False).values
        points = PCA(min(2, Z.shape[1]), random_state=random_state).fit_transform(Z)
        attack = attackers("dbscan")[0].train(Z, private, random_state).model
        clusters = np.where(attack.labels_ < 0, "noise", attack.labels_.astype(str))
        colourings = {
            "utility label": utility.decoded(),
            "private label": private.decoded(),
            "DBSCAN cluster": clusters,
        }
        return cls(np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), colourings).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Column,
        *,
        sensitive_features: Column,
        **options: Any,
    ) -> Self:
        """Draw what a fitted transformer, Pipeline or search releases of ``X``.

        Options are those of ``from_features``.
        """
        labels = {"sensitive_features": sensitive_features}
        Z = released_steps(estimator, guess=True).transform(X, labels)
        return cls.from_features(Z, y, sensitive_features=sensitive_features, **options)

    def plot(self, ax: AxesLike = None) -> Self:
        """Draw on one axes for each panel, or on a new figure."""
        count = len(self.colourings)
        self.axes_ = axes_for(ax, (1, count), (4 * count, 4.6))
        self.figure_ = self.axes_[0].figure
        for ax, (title, values) in zip(self.axes_, self.colourings.items(), strict=True):
            (label,) = read_labels(values, argument=title)
            ax.set(title=plain(title), xlabel="first component", ylabel="second component")
            if label.classes is None:
                ax.figure.colorbar(ax.scatter(*self.points.T, c=label.values, s=8), ax=ax)
                continue
            palette = colormaps["tab10" if label.n_classes <= 10 else "tab20"]
            colours = palette(np.arange(label.n_classes) % palette.N)
            colours[[name == "noise" for name in label.classes]] = (0.8, 0.8, 0.8, 1)
            ax.scatter(*self.points.T, c=colours[label.values], s=8, alpha=0.7, linewidths=0)
            if label.n_classes > 12:
                ax.set_title(f"{plain(title)} ({label.n_classes} of them)")
                continue
            for name, colour in zip(label.classes, colours, strict=True):
                ax.scatter([], [], color=colour, label=plain(name, 20))
            columns = 2 if max(len(str(name)) for name in label.classes) > 7 else 4
            ax.legend(
                loc="upper center",
                bbox_to_anchor=(0.5, -0.17),
                ncols=columns,
                frameon=False,
                fontsize="small",
            )
        return self
