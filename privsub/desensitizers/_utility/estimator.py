"""The desensitizer that keeps only what the utility label needs.

RDCA can only make the private classes' means equal. So the rows are first mapped to non-linear
``features``, in which a difference of spread or an interaction becomes a difference of means. Of
what is left after removing those, it keeps the few directions that separate the utility classes.
``snapping`` then replaces each clear row by its class's mean.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from privsub._input.blocks import MappedBlocks, RowBlocks
from privsub._input.containers import like, to_host
from privsub._input.label import Label
from privsub._input.label_checks import MOST_CLASSES
from privsub._input.labels import read_utility, require_y
from privsub._input.parameters import check_choice, check_count, check_number
from privsub._input.tables import FeatureTable, open_table, table_tags
from privsub._input.types import Array, Block, Column, Data, LabelKinds, Seed
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.versions import public
from privsub._utils.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._people import find_people
from privsub.desensitizers._rdca.label_moments import LabelMoments
from privsub.desensitizers._rdca.moments import Moments, gather, merge
from privsub.desensitizers._rdca.projection import project
from privsub.desensitizers._rdca.solver import Subspaces
from privsub.desensitizers._utility.conditioning import (
    Conditioned,
    cell_contrasts,
    conditioned,
    independent_rows,
    private_contrasts,
    smoothed,
)
from privsub.desensitizers._utility.features import (
    FourierMap,
    choose_scales,
    draw_frequencies,
    fourier_map,
    fourier_rows,
    measure_spread,
    merge_spreads,
)
from privsub.desensitizers._utility.snapping import Snapper, snap

_MARGIN = 0.15
# How often a person's rows fall between two classes shows once many of them are seen together.
_STREAM_MARGIN = 1e-6
# A fit of more products than this does them in float32, if its ridge swamps their rounding.
_LARGE_JOB = 4e10
_LEAST_RIDGE = 0.05
# The small model that chooses the columns' scales.
_TRIAL_FREQUENCIES = 250
_TRIAL_RIDGE = 0.1
# Twice the classes of ImageNet.
_MOST_UTILITY_CLASSES = 2000
# Up to this many cells of the two labels, the mean of each is made equal exactly.
_EXACT_CELLS = 500


class FeatureMap(NamedTuple):
    """Fourier features, in float32 if ``single``; or the columns, divided by any ``scales``."""

    fourier: FourierMap | None
    scales: Array | None = None
    single: bool = False


class UtilityMap(TypedDict):
    """The saved form of what follows the Fourier features: a projection, and then snapping."""

    mean: Array
    weights: Array
    snappers: list[Snapper]


@public("privsub")
class UtilityDesensitizer(BaseDesensitizer):
    """Keep only what predicts the utility label, for one known task.

    The output has one column fewer than ``y`` has classes, or one for a continuous ``y``. It holds
    against non-linear attackers far better than :class:`RDCADesensitizer` does. It still reveals
    whatever ``y`` itself reveals. Columns may be in any units.

    Parameters
    ----------
    kernel : {"rbf", "linear"}, default="rbf"
        ``"linear"`` needs more columns than there are pairs of a utility and a private class.
    ridge : float, default=0.1
        A multiple of the features' mean variance. More is smoother. If ``y`` is noisy, the RBF
        model raises this by cross-validation, and ``ridge_`` is the value that it used.
    conditional : bool, default=True
        Make the private classes' means equal within each utility class. ``False`` makes them
        equal overall, which also removes the linear trace of ``y``, at a cost in utility.
    random_state : int, RandomState or None, default=None
        Seeds the Fourier features.
    margin : float, "auto" or None, default="auto"
        A row whose likeliest utility class leads the next by this much probability is replaced
        by that class's mean. Smaller is more private, and None keeps graded scores for ranking.
        ``"auto"`` is 0.15 for the conditional RBF model, and None otherwise. Every row is replaced
        where the private classes look like people with many rows, as
        :class:`GeneralDesensitizer` judges it.
    gamma : float, default=0.4
        The width of the kernel, as in an SVM. Unlike :class:`DisPNet`'s ``gamma``, it is no
        protection. The RBF kernel is ``exp(-gamma * squared distance / total variance)``.
    n_fourier : int, default=4000
        The number of random Fourier features. The fit's time grows with its square.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list, default="auto"
        How to read each column of the two labels. ``"auto"`` reads fractions and dates as
        continuous, and up to 30 whole numbers as classes. It refuses more, which may be ages or
        ids, but a ``y`` with more than 20 values and fewer than ten rows to a value is continuous.

    Attributes
    ----------
    n_components_ : int
        The number of output columns.
    n_signal_ : int
        The number of private directions removed.
    ridge_ : float
        The ridge that was used.
    n_samples_seen_ : int
    private_columns_ : list of str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import UtilityDesensitizer
    >>> X, digit = load_digits(return_X_y=True)
    >>> hide = UtilityDesensitizer(random_state=0)
    >>> hide.fit(X[:500], digit[:500] % 2, sensitive_features=digit[:500] // 2).transform(X).shape
    (1797, 1)
    """

    def __init__(
        self,
        *,
        kernel: Literal["rbf", "linear"] = "rbf",
        ridge: float = 0.1,
        conditional: bool = True,
        random_state: Seed = None,
        margin: float | Literal["auto"] | None = "auto",
        gamma: float = 0.4,
        n_fourier: int = 4000,
        sensitive_type: LabelKinds = "auto",
        utility_type: LabelKinds = "auto",
    ) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.conditional = conditional
        self.random_state = random_state
        self.margin = margin
        self.gamma = gamma
        self.n_fourier = n_fourier
        self.sensitive_type = sensitive_type
        self.utility_type = utility_type

    def fit(
        self, X: Data, y: Column, *, sensitive_features: Column = None, sample_weight: Column = None
    ) -> Self:
        """Find what separates ``y`` and not ``sensitive_features``. Either may have columns."""
        with fresh_fit(self):
            self._check_parameters()
            table = open_table(self, X, reset=True)
            require_y(self, y)
            utility = read_utility(y, table.keys(), self.utility_type)
            private = table.read_private(sensitive_features, self.sensitive_type, sample_weight)
            utility = [label.weighted(private[0].weights) for label in utility]
            given = utility if self.conditional else []
            hidden = [conditioned(given, label, bands=self.kernel == "rbf") for label in private]
            self._check_size(hidden, utility, table.n_columns)
            n_rows = independent_rows(utility[0].row_weights)
            features = self._features(table, utility, n_rows)
            labels = [*utility, *(label for one in hidden for label in one.labels)]
            moments = table.summarise(partial(_gather, features=features), labels, merge)
            by_label = iter(moments.labels)
            of_utility = [next(by_label) for _ in utility]
            each = [self._contrasts(x, [next(by_label) for _ in x.labels], moments) for x in hidden]
            self._solve(moments, of_utility, np.vstack(each), n_rows, self._margin(private))
            if features.scales is not None:  # so that the map takes the columns as they come
                self._map_["mean"] *= features.scales
                self._map_["weights"] /= features.scales[:, None]
            self.n_samples_seen_ = moments.n_rows
        if given_away := [x.name for x, own in zip(private, each, strict=True) if not len(own)]:
            warnings.warn(
                f"y determines {' and '.join(given_away)}, so keeping y gives that away.",
                UserWarning,
                stacklevel=3,
            )
        return self

    def transform(self, X: Data) -> Data:
        """Desensitize rows. No label is needed."""
        check_is_fitted(self)
        function = partial(_transform, fourier=self._fourier_, linear=self._map_)
        return open_table(self, X, reset=False).map(function, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Number the output columns."""
        check_is_fitted(self)
        return numbered_names(self, self.n_components_, input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = table_tags(super().__sklearn_tags__())
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        check_choice("conditional", self.conditional, (True, False))
        check_number("ridge", self.ridge)
        check_number("gamma", self.gamma, 1e-9)
        check_count("n_fourier", self.n_fourier, 2)
        check_number("margin", self.margin, 1e-9, also=["auto", None])

    def _check_size(
        self, hidden: Sequence[Conditioned], utility: Sequence[Label], n_columns: int
    ) -> None:
        """Refuse, before any work, a job that is too large or would leave nothing."""
        n_classes = sum(label.n_classes for label in utility)
        if n_classes > _MOST_UTILITY_CLASSES:
            raise SettingError(
                f"y has {n_classes:,} classes, and the limit is {_MOST_UTILITY_CLASSES:,}. Merge "
                "them, or for a quantity pass ",
                Setting("utility_type", "continuous"),
                ".",
            )
        n_cells = max(one.n_cells for one in hidden)
        limit = MOST_CLASSES if self.kernel == "rbf" else max(n_columns + 1, _EXACT_CELLS)
        if n_cells > limit:
            raise SettingError(
                f"The private classes and those of y make {n_cells:,} cells, and the limit is "
                f"{limit:,}. ",
                "Nothing is left of X past it: use kernel='rbf'. " * (self.kernel == "linear"),
                "Fit on fewer private classes, or for a quantity pass ",
                Setting("sensitive_type", "continuous"),
                ".",
            )

    def _features(self, table: FeatureTable, utility: Sequence[Label], n_rows: float) -> FeatureMap:
        """What the linear step is fitted on. This sets ``_fourier_``."""
        if min(len(np.unique(label.values[label.usable])) for label in utility) < 2:
            raise ValueError("y holds one class or value, so there is nothing to keep.")
        draws = None
        if self.kernel == "rbf":
            random_state = check_random_state(self.random_state)
            draws = draw_frequencies(table.n_columns, self.n_fourier // 2, random_state)
        spread = table.summarise(measure_spread, utility[:1], merge_spreads)
        if (spread.squares <= spread.weight * 1e-28 * spread.mean**2).all():
            raise ValueError("Every column of X is constant, so it says nothing of y.")

        def with_scales(scales: Array | None, count: int | None = None) -> FeatureMap:
            if draws is None:
                return FeatureMap(None, None if scales is None else 2 ** np.round(np.log2(scales)))
            return FeatureMap(fourier_map(spread, draws[:, :count], self.gamma, scales))

        def error_with(scales: Array) -> float:
            trial = with_scales(scales, _TRIAL_FREQUENCIES)
            moments = table.summarise(partial(_gather, features=trial), utility, merge)
            return smoothed(_unconstrained(moments), moments.labels, n_rows)[1]

        features = with_scales(choose_scales(table, spread, utility, error_with))
        self._fourier_ = features.fourier
        single = self.ridge >= _LEAST_RIDGE and table.n_rows * self.n_fourier**2 > _LARGE_JOB
        return features._replace(single=single)

    def _contrasts(
        self, private: Conditioned, own: Sequence[LabelMoments], moments: Moments
    ) -> Array:
        """The directions to remove. Those of very many cells would span all, so take the chief."""
        most = -(-self.n_fourier // 16)
        if self.kernel == "linear" or private.n_cells <= max(most, _EXACT_CELLS):
            return private_contrasts(private, own, moments.weight)
        return _unconstrained(moments).strongest(cell_contrasts(private, own), most)

    def _margin(self, private: Sequence[Label]) -> float | None:
        if self.margin != "auto":
            return self.margin
        if not (self.conditional and self.kernel == "rbf"):
            return None
        return _MARGIN if find_people(private, None) is None else _STREAM_MARGIN

    def _solve(
        self,
        moments: Moments,
        utility: Sequence[LabelMoments],
        contrasts: Array,
        n_rows: float,
        margin: float | None,
    ) -> None:
        subspaces = Subspaces(moments, contrasts, self.ridge)
        if self.kernel == "rbf":
            subspaces = smoothed(subspaces, utility, n_rows)[0]
        weights: list[Array] = []
        snappers: list[Snapper] = []
        for label in utility:
            axes = subspaces.within_noise(label.between(), len(label.contrasts()))
            if not axes.size:
                raise ValueError(
                    f"Nothing is left of {label.name}: it has no signal in X's "
                    f"{self.n_features_in_} feature(s) once {subspaces.n_signal} private "
                    "direction(s) are removed. Use kernel='rbf' and conditional=True, raise "
                    "n_fourier, or merge private classes."
                )
            start = sum(block.shape[1] for block in weights)
            weights.append(axes)
            if margin is not None and label.classes is not None:
                means = label.cross @ axes / label.counts[:, None]
                priors = label.counts / moments.weight
                snappers.append(
                    {"start": start, "means": means, "priors": priors, "margin": margin}
                )
        self._map_: UtilityMap = {
            "mean": moments.mean,
            "weights": np.hstack(weights),
            "snappers": snappers,
        }
        self.n_components_ = sum(block.shape[1] for block in weights)
        self.n_signal_ = subspaces.n_signal
        self.ridge_ = subspaces.rho / float(moments.variance.mean())


def _unconstrained(moments: Moments) -> Subspaces:
    return Subspaces(moments, np.zeros((0, len(moments.squares))), _TRIAL_RIDGE)


def _gather(rows: RowBlocks, labels: Sequence[Label], features: FeatureMap) -> Moments:
    if features.fourier is not None:
        rows = fourier_rows(rows, features.fourier, single=features.single)
    elif features.scales is not None:
        # A power of two divides exactly, so a large offset loses nothing.
        factors = like(1 / features.scales, rows.template)
        rows = MappedBlocks(rows, lambda block: block * factors)
    return gather(rows, labels)


def _transform(rows: RowBlocks, fourier: FourierMap | None, linear: UtilityMap) -> Block:
    features = rows if fourier is None else fourier_rows(rows, fourier)
    Z = project(features, linear["mean"], linear["weights"])
    for snapper in linear["snappers"]:
        means = snapper["means"]
        columns = slice(snapper["start"], snapper["start"] + means.shape[1])
        for part in rows.slices(max(1, 2**20 // len(means))):
            mix = snap(to_host(Z[part, columns]), means, snapper["priors"], snapper["margin"])
            Z[part, columns] = like(mix, Z) @ like(means, Z)
    return Z
