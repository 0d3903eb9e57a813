"""The privacy-utility trade-off of a search, or of the releases that a certified fit tried."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from privsub._input.containers import to_host
from privsub._input.search_results import mean_scores, spreads, worst_scores
from privsub._input.types import Array, Index
from privsub._measures import privacy_of
from privsub._persistence.versions import public
from privsub.plotting._axes import BLUE, GREY, ORANGE, AxesLike, axes_for, plain, step_with


@public("privsub.plotting")
class TradeoffDisplay:
    """Each candidate's privacy and utility, with the Pareto front and the chosen point.

    Parameters
    ----------
    privacy, utility : array-like of shape (n_candidates,)
    names : sequence of str, optional
    chosen : int, optional
    min_privacy : float, optional
    spread : array-like of shape (2, n_candidates), optional
        The standard deviation between folds of privacy, and of utility.
    certified : dict, optional
        A :class:`~privsub.CertifiedDesensitizer`'s ``front_``, with its ``chance`` and ``limit``.
        The axis then shows leakage.
    comparison : DataFrame, optional
        The result of :func:`~privsub.compare`. The axis then shows leakage too.

    Attributes
    ----------
    front_ : ndarray
        The candidates that no other beats on both scores, from the least private.
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from privsub.plotting import TradeoffDisplay
    >>> TradeoffDisplay(privacy=[0.1, 0.5, 0.9], utility=[0.95, 0.7, 0.8]).plot().front_
    array([0, 2])
    """

    def __init__(
        self,
        privacy: ArrayLike,
        utility: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        chosen: int | None = None,
        min_privacy: float | None = None,
        spread: ArrayLike | None = None,
        certified: Mapping[str, ArrayLike] | None = None,
        comparison: pd.DataFrame | None = None,
    ) -> None:
        self.privacy = np.asarray(to_host(privacy), dtype=float)
        self.utility = np.asarray(to_host(utility), dtype=float)
        self.names = names
        self.chosen = chosen
        self.min_privacy = min_privacy
        self.spread = None if spread is None else np.asarray(to_host(spread), dtype=float)
        self.certified = certified
        self.comparison = comparison

    @classmethod
    def from_comparison(cls, frame: pd.DataFrame, *, ax: AxesLike = None) -> Self:
        """Draw the result of :func:`~privsub.compare`, with its intervals."""
        if frame["utility"].isna().all():
            raise ValueError("The comparison has no utility to draw. Give compare a y.")
        privacy = list(map(privacy_of, frame["leakage"], frame["chance"]))
        return cls(privacy, frame["utility"], names=list(frame.index), comparison=frame).plot(ax)

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: AxesLike = None) -> Self:
        """Draw the ``front_`` of a CertifiedDesensitizer, or of the one in a Pipeline or search.

        A point of the solid line is proved for a limit that was set before the line was seen.
        The dashed line is proved at all its points together, so any may be picked from it.
        """
        model = step_with(estimator, "front_")
        if model is None:
            raise ValueError(
                "estimator has no front_: fit a CertifiedDesensitizer with max_leakage first. For "
                "a search, use from_search."
            )
        front, chance = model.front_, model.certificate_.chance
        return cls(
            [privacy_of(bound, chance) for bound in front["bound"]],
            front["utility"],
            chosen=int(np.argmax(front["chosen"])),
            certified={**front, "chance": chance, "limit": model.max_leakage},
        ).plot(ax)

    @classmethod
    def from_search(
        cls,
        search: BaseEstimator,
        *,
        utility: str | None = None,
        privacy: str | Sequence[str] | None = None,
        ax: AxesLike = None,
        show_spread: bool = True,
    ) -> Self:
        """Draw a fitted search, or its ``cv_results_``, from the scores of those names.

        By default they are those of its :func:`~privsub.best_utility`, or else ``"utility"`` and
        ``"privacy"``. Of several privacy scores, the worst is drawn.
        Bars show one standard deviation between folds, unless ``show_spread`` is False.
        """
        results = search if isinstance(search, Mapping) else getattr(search, "cv_results_", None)
        if results is None:
            raise ValueError("search has no cv_results_: fit it first.")
        rule = getattr(search, "refit", None)
        utility = utility or str(getattr(rule, "utility", "utility"))
        worst, spread = worst_scores(
            results, privacy or getattr(rule, "privacy", None) or "privacy"
        )
        return cls(
            worst,
            mean_scores(results, utility),
            names=[_name(parameters) for parameters in results["params"]],
            chosen=getattr(search, "best_index_", None),
            min_privacy=getattr(rule, "min_privacy", None),
            spread=[spread, spreads(results, utility)] if show_spread else None,
        ).plot(ax)

    def plot(self, ax: AxesLike = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        (ax,) = axes_for(ax, (1, 1), (8.5, 4.2))
        x, y = self.privacy, self.utility
        scored = np.flatnonzero(np.isfinite(x + y))
        front, best = [], -np.inf
        for row in scored[np.lexsort((-y[scored], -x[scored]))]:
            if y[row] > best:
                front.append(row)
                best = y[row]
        self.front_ = np.array(front[::-1], dtype=int)
        if self.comparison is not None:
            self._draw_comparison(ax, self.comparison.iloc[scored])
        elif self.certified is None:
            self._draw_candidates(ax, scored)
        else:
            self._draw_bounds(ax, self.certified)
        ax.margins(0.08, 0.12)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_candidates(self, ax: Axes, scored: Index) -> None:
        x, y = self.privacy, self.utility
        if self.spread is not None and self.spread.any():
            across, up = self.spread[:, scored]
            ax.errorbar(
                x[scored],
                y[scored],
                up,
                across,
                fmt="none",
                ecolor=GREY,
                elinewidth=0.8,
                zorder=1,
                label="spread between folds",
            )
        ax.plot(
            x[self.front_], y[self.front_], color=BLUE, drawstyle="steps-pre", label="Pareto front"
        )
        if self.min_privacy is not None:
            ax.axvline(self.min_privacy, color=GREY, linestyle="--", label="min_privacy")
        self._ring_the_chosen(ax, x)
        # Names go in the legend, since points that lie close together have no room for them.
        named = scored if len(scored) <= 12 else self.front_[:12]
        if self.names is None:
            named = named[:0]
        rest = np.setdiff1d(scored, named).astype(int)
        ax.scatter(x[rest], y[rest], color=GREY, s=20)
        for row, marker in zip(named, "osD^v<>PXph*", strict=False):
            assert self.names is not None
            ax.plot(x[row], y[row], marker, label=plain(self.names[int(row)]))
        ax.set(xlabel="privacy (1 is chance)", ylabel="utility", title="Privacy against utility")

    def _draw_comparison(self, ax: Axes, frame: pd.DataFrame) -> None:
        for (name, row), marker in zip(frame.iterrows(), cycle("osD^v<>PXph*")):
            across, up = (
                np.abs([[row[f"{key}_{end}"] - row[key]] for end in ("low", "high")])
                for key in ("leakage", "utility")
            )
            point = row["leakage"], row["utility"]
            ax.errorbar(*point, up, across, fmt=marker, elinewidth=0.8, label=plain(name))
        lines = {
            "a blind guess": (frame["chance"].iloc[0], GREY, ":"),
            "the utility label alone": (frame["label_leakage"].iloc[0], GREY, "--"),
            "max_leakage": (frame.attrs.get("max_leakage"), ORANGE, ":"),
        }
        for name, (place, color, style) in lines.items():
            if pd.notna(place):
                ax.axvline(place, color=color, linestyle=style, label=name)
        ax.set(xlabel="leakage from one row", ylabel="utility", title="Up and left is better")

    def _draw_bounds(self, ax: Axes, front: Mapping[str, ArrayLike]) -> None:
        observed, bound, joint = (
            np.asarray(front[k]) for k in ("observed", "bound", "joint_bound")
        )
        ax.plot(observed, self.utility, ".", color=GREY, label="observed, not proved")
        ax.plot(bound, self.utility, ".-", color=BLUE, label="proved, for a limit set beforehand")
        ax.plot(joint, self.utility, "--", color=BLUE, label="proved, all points together")
        for name, color in (("chance", GREY), ("limit", ORANGE)):
            if front[name] is not None:
                ax.axvline(np.asarray(front[name]).item(), color=color, linestyle=":", label=name)
        self._ring_the_chosen(ax, bound)
        ax.set(
            xlabel="leakage (balanced accuracy of the best attacker)",
            ylabel=f"utility ({front['metric']!s})",
            title="Utility against proved leakage",
        )

    def _ring_the_chosen(self, ax: Axes, x: Array) -> None:
        if self.chosen is not None:
            point = x[self.chosen], self.utility[self.chosen]
            ax.scatter(
                *point, s=260, facecolors="none", edgecolors=ORANGE, linewidths=2, label="chosen"
            )


def _name(parameters: Mapping[str, object]) -> str:
    return ", ".join(
        type(value).__name__ if hasattr(value, "fit") else f"{key.rpartition('__')[2]}={value}"
        for key, value in parameters.items()
    )
