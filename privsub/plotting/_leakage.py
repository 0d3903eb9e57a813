"""The plot of an audit's attacks."""

from typing import Self

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from privsub._input.parameters import check_choice
from privsub._persistence.versions import public
from privsub.plotting._axes import BLUE, GREY, ORANGE, AxesLike, axes_for, plain
from privsub.report._report import PrivacyReport


@public("privsub.plotting")
class LeakageDisplay:
    """Leakage by attack, before and after, beside chance and the label leakage.

    Parameters
    ----------
    attacks : DataFrame
        The rows of ``PrivacyReport.to_frame()`` for one private label.
    label_leakage : float, optional

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.decomposition import PCA
    >>> from privsub import audit
    >>> from privsub.plotting import LeakageDisplay
    >>> X, grower = load_wine(return_X_y=True)
    >>> report = audit(PCA(2), X, None, sensitive_features=grower, attack=["linear", "knn"])
    >>> LeakageDisplay.from_report(report).ax_.get_ylabel()
    'balanced accuracy'
    """

    def __init__(self, attacks: pd.DataFrame, *, label_leakage: float | None = None) -> None:
        self.attacks = attacks
        self.label_leakage = label_leakage

    @classmethod
    def from_report(
        cls, report: PrivacyReport, *, label: str | None = None, ax: AxesLike = None
    ) -> Self:
        """Draw one private label of a :class:`~privsub.PrivacyReport`; by default the worst."""
        summaries = {row["label"]: row for row in report.tables["labels"]}
        label = report.label if label is None else label
        check_choice("label", label, summaries)
        attacks = report.to_frame()
        own = attacks[attacks["label"] == label]
        return cls(own, label_leakage=summaries[label]["label_leakage"]).plot(ax)

    def plot(self, ax: AxesLike = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        (ax,) = axes_for(ax, (1, 1), (8, 3.8))
        names = list(dict.fromkeys(self.attacks["attack"]))
        first = self.attacks.iloc[0].to_dict()
        kinds = self.attacks.groupby(["stage", "trained_on"], sort=False)
        width, after = 0.8 / len(kinds), iter((BLUE, ORANGE))
        for position, ((stage, trained_on), rows) in enumerate(kinds):
            ax.bar(
                rows["attack"].map(names.index) + (position + 0.5) * width - 0.4,
                rows["leakage"],
                width,
                yerr=np.abs(rows[["low", "high"]].to_numpy().T - rows["leakage"].to_numpy()),
                error_kw={"elinewidth": 0.8},
                color=GREY if stage == "before" else next(after),
                label=stage if stage == "before" else f"after, attacker on {trained_on}",
            )
        ax.set_xticks(range(len(names)), map(plain, names))
        ax.axhline(first["chance"], color="black", linestyle="--", linewidth=1, label="chance")
        ax.set(ylim=(0, 1.03), ylabel=first["measure"])
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        if self.label_leakage is not None:
            ax.axhline(self.label_leakage, color="black", linestyle=":", label="label leakage")
        ax.set(xlabel="attack", title=f"Leakage of {plain(self.attacks['label'].iloc[0])}")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
