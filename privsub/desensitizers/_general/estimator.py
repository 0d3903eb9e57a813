"""The desensitizer for tasks that are not yet known."""

from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from privsub._input.label import Label
from privsub._input.labels import read_groups, read_private
from privsub._input.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_that,
)
from privsub._input.tables import FeatureTable, open_table, table_tags
from privsub._input.types import Array, Column, Data, Index, LabelKinds, Seed
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.versions import public
from privsub._utils.errors import require
from privsub.base import BaseDesensitizer
from privsub.desensitizers._general import recipe
from privsub.desensitizers._general.embeddings import fit_transport
from privsub.desensitizers._general.maps import GeneralMap, apply_map, count_points, n_outputs_of
from privsub.desensitizers._general.network import Settings, draw_seed, fit_encoder
from privsub.desensitizers._general.recipe import (
    balanced_importance,
    draw_sample,
    private_column,
    sample_size,
    warn_of_small_classes,
)
from privsub.desensitizers._general.streams import fit_cells
from privsub.desensitizers._people import check_classes_are_people, find_people, of_enough_people


@public("privsub")
class GeneralDesensitizer(BaseDesensitizer):
    """Hide the private label from non-linear attackers, in features for tasks not yet known.

    It never reads ``y``; if you know the task, :class:`UtilityDesensitizer` keeps more and leaks
    less. What it releases depends on the data:

    - Where people have many rows each, a row becomes one of a few states, called *cells*, that
      everyone uses alike, so that many rows together tell little of the person. That is so when at
      least half of the rows lie in three or more ``groups`` of 40 rows or more. Without ``groups``,
      six or more such private classes are taken for people if their rows differ as people's do, and
      otherwise ``fit`` asks.
    - Otherwise a small network learns a *code* that is distributed alike in each private class,
      and moves it onto prototypes. Fitting that needs the ``torch`` extra.
    - With ``output="features"``, rows stay in their own space, near their own neighbours.

    Columns may be in any units. It trains on at most 20,000 rows, drawn from all of them. A fitted
    model needs no torch.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of output columns. For cells, ``"auto"`` is one fewer than the cells. For a code
        it is from 8 to 12, by the number of rows, and at most half the rank of ``X``; as
        ``strength`` falls from 1 to 0 it grows fourfold. More than 32 always gives a code, with
        columns of equal variance and no prototypes. It is unused with ``output="features"``.
    strength : float, default=1.0
        Trades utility for privacy. At 0 nothing is hidden, and by about 8 little is left of
        either. Below 0.5 there are no cells.
    output : {"components", "features"}, default="components"
        ``"features"`` keeps the width, names and units of ``X``, and rows of length 1 keep that
        length. It hides less. ``n_components`` and ``n_prototypes`` must then be ``"auto"``.
    random_state : int, RandomState or None, default=None
    n_prototypes : int, "auto" or None, default="auto"
        The most prototypes to use; fewer are more private, and None releases the network's own
        code. Either gives a code, and never cells. For a code, ``"auto"`` is from 8 to 512, by the
        rows in a private class, and falls as ``strength`` passes 1.
    n_steps : int, default=1000
        The number of batches on which the network trains.
    sensitive_type : {"auto", "categorical", "continuous"} or list, default="auto"
        How to read each private column. ``"auto"`` decides from its values.
    device : str, default="auto"
        Where to train: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. ``"auto"`` takes a GPU if there
        is one.
    progress : bool, optional
        Show a progress bar. By default it shows in terminals and notebooks.

    Attributes
    ----------
    n_components_ : int
        The number of output columns.
    n_prototypes_ : int
        The number of cells or prototypes, or 0 for none.
    method_ : {"cells", "code", "features"}
        Which of the three it releases.
    n_samples_seen_ : int
        The number of rows given to ``fit``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import GeneralDesensitizer
    >>> X, digit = load_digits(return_X_y=True)
    >>> hide = GeneralDesensitizer(n_steps=50, random_state=0)
    >>> hide.fit(X[:500], sensitive_features=digit[:500] % 2).transform(X).shape
    (1797, 9)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        n_components: int | Literal["auto"] = "auto",
        strength: float = 1.0,
        output: Literal["components", "features"] = "components",
        random_state: Seed = None,
        n_prototypes: int | Literal["auto"] | None = "auto",
        n_steps: int = 1000,
        sensitive_type: LabelKinds = "auto",
        device: str = "auto",
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.strength = strength
        self.output = output
        self.random_state = random_state
        self.n_prototypes = n_prototypes
        self.n_steps = n_steps
        self.sensitive_type = sensitive_type
        self.device = device
        self.progress = progress

    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        sensitive_features: Column = None,
        sample_weight: Column = None,
        groups: Column = None,
    ) -> Self:
        """Learn to hide each column of ``sensitive_features``. ``y`` is ignored.

        ``groups`` says whose each row is. It is needed if people have many rows and the
        private label is not the person, and wherever the rows do not show what its classes are.
        """
        with fresh_fit(self):
            settings = self._settings()
            table = open_table(self, X, reset=True)
            labels = read_private(
                sensitive_features,
                table.keys(),
                sensitive_type=self.sensitive_type,
                sample_weight=sample_weight,
            )
            group_codes = read_groups(groups, table.keys())
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            self._encoder_ = _fit_map(table, labels, group_codes, settings, rng)
            self.method_ = self._encoder_["kind"]
            self.n_components_ = n_outputs_of(self._encoder_)
            self.n_prototypes_ = count_points(self._encoder_)
            self.n_samples_seen_ = table.n_rows
        return self

    def transform(self, X: Data) -> Data:
        """Desensitize rows. No label is needed."""
        check_is_fitted(self)
        function = partial(apply_map, encoder=self._encoder_)
        return open_table(self, X, reset=False).map(function, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The input's names for ``output="features"``, and numbered names otherwise."""
        check_is_fitted(self)
        if self.method_ == "features":
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return numbered_names(self, self.n_components_, input_features)

    def __sklearn_tags__(self) -> Tags:
        return table_tags(super().__sklearn_tags__())

    def _settings(self) -> Settings:
        check_count("n_components", self.n_components, also=["auto"])
        check_number("strength", self.strength, 0, 1000)
        check_count("n_prototypes", self.n_prototypes, 2, also=["auto", None])
        check_count("n_steps", self.n_steps)
        check_flag("progress", self.progress, also=[None])
        check_choice("output", self.output, ["components", "features"])
        if self.output == "features":
            is_auto = self.n_prototypes == "auto"
            check_that("n_prototypes", self.n_prototypes, is_auto, "'auto' with output='features'")
        return Settings(
            output=self.output,
            n_components=self.n_components,
            strength=float(self.strength),
            n_prototypes=self.n_prototypes,
            n_steps=self.n_steps,
            device=self.device,
            progress=self.progress,
        )


def _fit_map(
    table: FeatureTable,
    labels: list[Label],
    groups: Index | None,
    settings: Settings,
    rng: np.random.Generator,
) -> GeneralMap:
    strength = settings.strength
    if settings.output == "features":
        sample = draw_sample(table, labels, balanced_importance(labels), rng)
        return fit_transport(sample, table.n_rows, strength, draw_seed(rng))

    people = find_people(labels, groups)
    if people is not None and recipe.allows_cells(
        settings.n_components, settings.n_prototypes, strength
    ):
        counted = np.where(labels[0].row_weights > 0, people, -1)
        importance = balanced_importance(labels) * of_enough_people(
            counted, sample_size(table), rng
        )
        sample = draw_sample(table, labels, importance, rng)
        if groups is None:
            check_classes_are_people(sample.X, people[sample.rows])
        columns = [private_column(label) for label in sample.labels if label.known.any()]
        return fit_cells(
            sample, people[sample.rows], columns, settings.n_components, strength, draw_seed(rng)
        )

    if strength > 0:
        require("torch", extra="torch")
    sample = draw_sample(table, labels, balanced_importance(labels), rng)
    columns = [private_column(label) for label in sample.labels]
    encoder = fit_encoder(sample, columns, settings, rng)
    for column in columns:
        warn_of_small_classes(column)
    return encoder
