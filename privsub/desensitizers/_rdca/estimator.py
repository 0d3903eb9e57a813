"""The RDCA estimators.

``RDCA`` keeps the directions in which a label's classes differ, and ``RDCADesensitizer`` removes
them. Each reads the rows once, into ``moments``, and leaves the mathematics to ``solver``. Moments
can be added up, so the rows may come in chunks.
"""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from privsub._input.label import PRIVATE, Label
from privsub._input.label_checks import (
    check_few_enough,
    check_hideable,
    copies_in_moments,
    refuse_copies,
)
from privsub._input.labels import read_labels, read_weights, require_y
from privsub._input.parameters import check_choice, check_count, check_number
from privsub._input.tables import FeatureTable, open_table, table_tags
from privsub._input.types import Array, Column, Data, LabelKinds
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.onnx_hooks import OnnxHooks
from privsub._persistence.versions import State, Versioned, public
from privsub._utils.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._rdca.disclosure import (
    anonymised,
    gather_counting,
    gives_classes_away,
    safe_width,
)
from privsub.desensitizers._rdca.moments import Form, Moments, SavedMoments, merge
from privsub.desensitizers._rdca.projection import Eraser, project, rebuild
from privsub.desensitizers._rdca.solver import Subspaces

# Up to this width, a sparse table is quicker to solve through its covariance matrix.
_NARROW = 1000

# With fewer rows to a class, a column may keep to the classes by chance.
_ROWS_TO_SHOW_A_COPY = 10


def _moments_of(table: FeatureTable, labels: Sequence[Label], n_components: int | None) -> Moments:
    iterative = (
        table.is_sparse
        and n_components is not None
        and table.n_columns > _NARROW
        and 4 * n_components < min(table.n_rows, table.n_columns)
    )
    form: Form = "diagonal" if iterative else "auto"
    return table.summarise(partial(gather_counting, form=form), labels, merge)


def _subspaces(
    moments: Moments,
    estimator: "RDCA | RDCADesensitizer",
    table: FeatureTable | None,
    weights: Array | None,
) -> Subspaces:
    contrasts = np.vstack([label.contrasts() for label in moments.labels])
    subspaces = Subspaces(moments, contrasts, estimator.ridge)
    if table is not None and moments.scatter is None and moments.factor is None:
        assert estimator.n_components is not None
        with_signal = isinstance(estimator, RDCA)
        subspaces.restrict_to_sparse(
            table.rows.sparse, estimator.n_components, weights, with_signal=with_signal
        )
    return subspaces


def _leading(components: Array, n_components: int | None) -> Array:
    if n_components is not None and n_components > components.shape[1]:
        raise ValueError(
            f"n_components={n_components} is more than the {components.shape[1]} component(s) "
            "that these rows have. Lower it, or pass None to keep them all."
        )
    return np.array(components[:, :n_components].T, order="K")


@public("privsub")
class RDCA(Versioned, OnnxHooks, TransformerMixin, BaseEstimator):
    """Find the directions that separate classes, by ridge discriminant component analysis.

    This is the paper's own transform, and it hides nothing: for that, use
    :class:`RDCADesensitizer`.

    The components solve ``S_B w = power * (S + rho I) w``, where ``S`` is the covariance of ``X``
    and ``S_B`` that of its class means. The first ``n_signal_`` separate the classes of ``y``. The
    others do not, and come in order of variance.

    Parameters
    ----------
    n_components : int, optional
        How many components to keep. By default, one for each direction in which ``X`` varies.
    ridge : float, default=1.0
        ``rho`` as a multiple of the columns' mean variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    discriminant_power_ : ndarray of shape (n_components,)
        The eigenvalue of each component, which is 0 in the noise subspace.
    n_signal_ : int
        The dimension of the signal subspace: at most one less than the number of classes.
    mean_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from privsub import RDCA
    >>> RDCA(ridge=0).fit(*load_iris(return_X_y=True)).discriminant_power_.round(2)
    array([0.97, 0.22, 0.  , 0.  ])
    """

    __metadata_request__fit: ClassVar = {"sample_weight": False}

    def __init__(self, n_components: int | None = None, *, ridge: float = 1.0) -> None:
        self.n_components = n_components
        self.ridge = ridge

    def fit(self, X: Data, y: Column, *, sample_weight: Column = None) -> Self:
        """Find the discriminant components of ``y``."""
        with fresh_fit(self):
            check_count("n_components", self.n_components, also=[None])
            check_number("ridge", self.ridge)
            table = open_table(self, X, reset=True)
            require_y(self, y)
            weights = read_weights(sample_weight, table.keys())
            labels = [x.weighted(weights) for x in read_labels(y, table.keys(), argument="y")]
            moments = _moments_of(table, labels, self.n_components)
            if min(label.n_distinct for label in moments.labels) < 2:
                raise ValueError(
                    f"y holds one class in {moments.n_rows} sample(s); RDCA needs at least two."
                )
            if not moments.squares.any():
                raise ValueError("Every column of X is constant, so it has no components.")
            subspaces = _subspaces(moments, self, table, weights)
            signal, power = subspaces.signal(np.vstack([x.between() for x in moments.labels]))
            if self.n_components is None or self.n_components > len(power):
                signal = np.hstack([signal, subspaces.noise()])
            self.components_ = _leading(signal, self.n_components)
            n_kept = len(self.components_)
            self.discriminant_power_ = np.pad(power, (0, n_kept))[:n_kept]
            self.n_signal_ = len(power)
            self.mean_ = moments.mean
        return self

    def transform(self, X: Data) -> Data:
        """Project the centred rows on the components."""
        check_is_fitted(self)
        function = partial(project, mean=self.mean_, weights=self.components_.T)
        return open_table(self, X, reset=False).map(function, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the components ``rdca0``, ``rdca1`` and so on."""
        check_is_fitted(self)
        return numbered_names(self, len(self.components_), input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = table_tags(super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags


@public("privsub")
class RDCADesensitizer(BaseDesensitizer):
    """Remove the directions in which the private classes differ, against linear attackers.

    Afterwards every private class has the same mean on the fitting rows, and a continuous label is
    uncorrelated with every column. **That stops linear attackers only.** The utility label is never
    read, so the features stay general.

    RDCA is ridge discriminant component analysis. Its paper calls what is kept the noise subspace
    of the private label, and what is removed the signal subspace.

    Parameters
    ----------
    ridge : float, default=1.0
        A multiple of the columns' mean variance. It scales the output, from whitened at 0 to
        Euclidean when large: that matters to the model behind it, and buys no privacy.
    n_components : int, optional
        Keep only this many components, those of most variance. Wide sparse input needs it. With
        ``output="features"`` the columns are rebuilt from these components alone. By default
        all are kept, unless they are more than half as many as the rows: the output of the
        fitting rows would then give their classes away, so the smallest are removed too.
    output : {"components", "features"}, default="components"
        New columns for the directions that are kept, or the input's own columns, changed.
        At ``ridge=0``, ``"features"`` is LEACE (least-squares concept erasure).
    sensitive_type : {"auto", "categorical", "continuous"} or list of them, default="auto"
        How to read each private column. ``"auto"`` reads fractions and dates as continuous, and
        up to 30 whole numbers as classes. It refuses more, which may be ages or ids.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        With ``output="components"`` only.
    n_signal_ : int
        The number of directions in which the private classes differed.
    mean_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    private_columns_ : list of str

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from privsub import RDCADesensitizer
    >>> X, grower = load_wine(return_X_y=True)
    >>> Z = RDCADesensitizer().fit_transform(X, sensitive_features=grower)
    >>> Z.shape
    (178, 11)
    >>> np.allclose(Z[grower == 0].mean(axis=0), Z[grower == 1].mean(axis=0))
    True
    """

    __metadata_request__partial_fit: ClassVar = {"sensitive_features": True, "sample_weight": False}
    n_features_in_: int
    _eraser_: Eraser
    _moments_: SavedMoments
    _SOLVED = ("mean_", "n_signal_", "components_", "_eraser_")

    def __init__(
        self,
        *,
        ridge: float = 1.0,
        n_components: int | None = None,
        output: Literal["components", "features"] = "components",
        sensitive_type: LabelKinds = "auto",
    ) -> None:
        self.ridge = ridge
        self.n_components = n_components
        self.output = output
        self.sensitive_type = sensitive_type

    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Find the noise subspace of ``sensitive_features``. ``y`` is ignored."""
        with fresh_fit(self):
            self._check_parameters()
            table = open_table(self, X, reset=True)
            labels = table.read_private(sensitive_features, self.sensitive_type, sample_weight)
            moments = _moments_of(table, labels, self.n_components)
            self._solve(moments, table, labels[0].weights)
            self.n_samples_seen_ = moments.n_rows
            if moments.scatter is not None or moments.factor is not None:
                self._moments_ = moments.to_state()
        return self

    def partial_fit(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Add a chunk of rows. Nothing is solved until the model is next used."""
        first = "n_samples_seen_" not in vars(self)
        with fresh_fit(self) if first else nullcontext():
            self._check_parameters()
            if not first and "_moments_" not in vars(self):
                raise ValueError(
                    "partial_fit cannot go on from this model, which keeps no covariance: it is "
                    "a transform_only() copy, or was fitted on wide sparse rows. Call fit instead."
                )
            table = open_table(self, X, reset=first)
            labels = table.read_private(
                sensitive_features, self.sensitive_type, sample_weight, chunk=True
            )
            moments = table.summarise(partial(gather_counting, form="scatter"), labels, merge)
            if not first:
                moments = merge(Moments.from_state(self._moments_), moments)
            for x in moments.labels:
                check_few_enough(x.name, len(x.counts), x.guessed, PRIVATE)
            for name in self._SOLVED:
                self.__dict__.pop(name, None)
            self._moments_ = moments.to_state()
            self.n_samples_seen_ = moments.n_rows
        return self

    def transform(self, X: Data) -> Data:
        """Desensitize rows. No label is needed."""
        self._solve_if_pending()
        if "components_" in vars(self):
            function = partial(project, mean=self.mean_, weights=self.components_.T)
        else:
            function = partial(rebuild, mean=self.mean_, eraser=self._eraser_)
        return open_table(self, X, reset=False).map(function, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The input's names for ``output="features"``, and numbered names otherwise."""
        self._solve_if_pending()
        if "components_" in vars(self):
            return numbered_names(self, len(self.components_), input_features)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __getattr__(self, name: str) -> object:
        # partial_fit leaves solving for later, so asking for a fitted attribute does it.
        if name in self._SOLVED and "_moments_" in vars(self):
            self._solve_if_pending()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if "_moments_" in state:
            state["_moments_"] = anonymised(Moments.from_state(self._moments_)).to_state()
        return state

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())

    def _check_parameters(self) -> None:
        check_number("ridge", self.ridge)
        check_count("n_components", self.n_components, also=[None])
        check_choice("output", self.output, ("components", "features"))

    def _solve_if_pending(self) -> None:
        check_is_fitted(self)
        if "mean_" not in vars(self):
            moments = Moments.from_state(self._moments_)
            self._check_no_copy(moments)
            try:
                self._check_parameters()
                for x in moments.labels:
                    check_hideable(x.name, moments.n_rows, x.n_distinct, x.classes is None)
                self._solve(moments, None, None)
            except ValueError as error:
                raise NotFittedError(f"The chunks seen so far are not enough. {error}") from None

    def _check_no_copy(self, moments: Moments) -> None:
        """Chunks of one class each cannot show a copy of the label, but all of them together do."""
        for x in moments.labels:
            if x.classes is not None and moments.n_rows >= _ROWS_TO_SHOW_A_COPY * len(x.counts):
                found = copies_in_moments(x.counts, x.cross, moments.squares, moments.eps)
                refuse_copies(x.name, found, getattr(self, "feature_names_in_", None))

    def _solve(self, moments: Moments, table: FeatureTable | None, weights: Array | None) -> None:
        if not moments.squares.any():
            raise ValueError("Every column of X is constant, so there is nothing to release.")
        subspaces = _subspaces(moments, self, table, weights)
        # To erase the signal alone needs no components, which take half of the time.
        erase_only = (
            self.output == "features"
            and self.n_components is None
            and not gives_classes_away(moments, int(np.count_nonzero(moments.squares)))
        )
        noise = np.zeros((len(moments.squares), 0)) if erase_only else subspaces.noise()
        anything_left = subspaces.has_noise() if erase_only else noise.size > 0
        if not anything_left:
            raise SettingError(
                f"Nothing is left of X: sensitive_features takes up all {subspaces.n_signal} "
                f"direction(s) in which its {self.n_features_in_} feature(s) vary. Add columns or "
                "rows, merge private classes, or for a quantity pass ",
                Setting("sensitive_type", "continuous"),
                ".",
            )
        kept = _leading(noise, self._width(moments, noise.shape[1]))
        if self.output == "components":
            self.components_ = kept
        elif self.n_components is None:
            # What the fitting rows never spanned stays, so that new rows lose little.
            directions, filters = subspaces.eraser()
            dropped = noise[:, len(kept) :]
            self._eraser_ = {
                "directions": np.hstack([directions, subspaces.loadings(dropped)]),
                "filters": np.hstack([filters, dropped]),
                "keep": False,
            }
        else:
            directions = subspaces.loadings(kept.T)
            self._eraser_ = {"directions": directions, "filters": kept.T, "keep": True}
        self.n_signal_ = subspaces.n_signal
        self.mean_ = moments.mean

    def _width(self, moments: Moments, n_noise: int) -> int:
        if self.n_components is None:
            return safe_width(moments) if gives_classes_away(moments, n_noise) else n_noise
        if self.n_components <= n_noise and gives_classes_away(moments, self.n_components):
            warnings.warn(
                f"With n_components={self.n_components} for {moments.n_different} rows, the "
                "transformed fitting rows give their private classes away, even to an attacker "
                "with no labels. Leave it as None, or release only rows that were not in the fit.",
                UserWarning,
                stacklevel=5,
            )
        return self.n_components

    def _drop_class_statistics(self) -> None:
        self._solve_if_pending()
        self.__dict__.pop("_moments_", None)
