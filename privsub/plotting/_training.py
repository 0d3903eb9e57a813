"""The training curves of DisPNet."""

from collections.abc import Mapping, Sequence
from typing import Self

import pandas as pd
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from privsub._persistence.versions import public
from privsub.plotting._axes import AxesLike, axes_for, plain, step_with

_PANELS = {"r": "DisP penalty R", "loss": "loss", "accuracy": "accuracy"}


@public("privsub.plotting")
class TrainingDisplay:
    """DisPNet's penalty, loss and accuracy by epoch. Training is dashed, and validation solid.

    Parameters
    ----------
    histories : mapping
        A name and a ``history_`` for each model.

    Attributes
    ----------
    axes_, figure_ : array of matplotlib Axes, and their Figure

    Examples
    --------
    >>> from privsub.plotting import TrainingDisplay
    >>> history = [
    ...     {"epoch": 1, "train_r": 0.6, "train_loss": 0.9, "train_accuracy": 0.7},
    ...     {"epoch": 2, "train_r": 0.3, "train_loss": 0.4, "train_accuracy": 0.9},
    ... ]
    >>> len(TrainingDisplay({"DisP": history}).plot().axes_)
    3
    """

    def __init__(self, histories: Mapping[str, Sequence[Mapping[str, object]]]) -> None:
        self.histories = histories

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: AxesLike = None) -> Self:
        """Draw a fitted :class:`~privsub.DisPNet`, or a mapping from names to several.

        Each may be inside a Pipeline or a search.
        """
        models = estimator if isinstance(estimator, Mapping) else {"": estimator}
        histories = {}
        for name, model in models.items():
            check_is_fitted(model)
            if (net := step_with(model, "history_")) is None:
                raise TypeError(f"{type(model).__name__} has no history_, and holds no DisPNet.")
            histories[name] = net.history_
        return cls(histories).plot(ax)

    def plot(self, ax: AxesLike = None) -> Self:
        """Draw on three axes, or on a new figure."""
        self.axes_ = axes_for(ax, (1, len(_PANELS)), (11, 3.4))
        self.figure_ = self.axes_[0].figure
        for ax, (key, title) in zip(self.axes_, _PANELS.items(), strict=True):
            for number, (name, history) in enumerate(self.histories.items()):
                frame = pd.DataFrame(history)
                for part, style, words in (
                    ("train", ".--", "training"),
                    ("valid", ".-", "validation"),
                ):
                    if f"{part}_{key}" in frame:
                        label = f"{plain(name)}, {words}" if name != "" else words
                        ax.plot(
                            frame["epoch"],
                            frame[f"{part}_{key}"],
                            style,
                            color=f"C{number}",
                            label=label,
                        )
            ax.set(title=title, xlabel="epoch")
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        self.axes_[-1].legend(frameon=False, fontsize="small")
        return self
