"""Displays in scikit-learn's manner: ``from_*`` computes and draws, and ``plot`` draws again."""

from privsub._utils.errors import require

require("matplotlib", extra="plot")

from privsub.plotting._images import ImageDisplay  # noqa: E402
from privsub.plotting._leakage import LeakageDisplay  # noqa: E402
from privsub.plotting._projection import ProjectionDisplay  # noqa: E402
from privsub.plotting._tradeoff import TradeoffDisplay  # noqa: E402
from privsub.plotting._training import TrainingDisplay  # noqa: E402

__all__ = [
    "ImageDisplay",
    "LeakageDisplay",
    "ProjectionDisplay",
    "TradeoffDisplay",
    "TrainingDisplay",
]
