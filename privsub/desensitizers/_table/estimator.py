"""The desensitizer that returns a table with the same columns."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from privsub._input import containers
from privsub._input.label_checks import UnknownLabelWarning
from privsub._input.labels import read_private, read_utility
from privsub._input.parameters import check_number
from privsub._input.types import Column, Data, LabelKinds, Seed
from privsub._state.fitting import fresh_fit
from privsub._state.naming import public
from privsub._system.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._table import private, secret
from privsub.desensitizers._table.cells import (
    UNSEEN,
    Cells,
    Format,
    find_format,
    read_cells,
    written,
)
from privsub.desensitizers._table.frames import open_frame, with_columns
from privsub.desensitizers._table.planning import fit_chain
from privsub.desensitizers._table.repair import plan_swaps, repaired
from privsub.desensitizers._table.summary import change_of


@public("privsub")
class TableDesensitizer(OneToOneFeatureMixin, BaseDesensitizer):
    """Repair a table in place: the same columns and types, with few cells changed.

    Each row is dealt a private label at random, and is changed as little as it takes to look like
    a row with that label. The table as a whole keeps its distribution.

    **The fitted model stays with the owner of the data.** It holds the secret key of the repair
    and how each class differs, and ``transform`` needs the private label. Ship only its output.

    Parameters
    ----------
    strength : float, default=1.0
        The share of the rows that are repaired. The others are released as they are.
    keep : column name or list of them, optional
        Columns that must not change. They still leak what they did. An array's columns are
        named by position.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list of them
        As in :class:`UtilityDesensitizer`.
    random_state : int, RandomState or None, default=None
        With None the key comes from the operating system. A seed is hashed with the whole fitted
        table and its labels, so that a fit repeats, and yet knowing the seed gives nobody the key.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from privsub import TableDesensitizer
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.choice(["F", "M"], 2000)
    >>> X = pd.DataFrame({"height": rng.normal(165 + 13 * (sex == "M"), 7).round().astype(int)})
    >>> released = TableDesensitizer(random_state=0).fit_transform(X, sensitive_features=sex)
    >>> [bool(np.ptp(table.height.groupby(sex).mean()) < 2) for table in (X, released)]
    [False, True]
    """

    __metadata_request__transform: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        *,
        strength: float = 1.0,
        keep: Hashable | Sequence[Hashable] | None = None,
        sensitive_type: LabelKinds = "auto",
        utility_type: LabelKinds = "auto",
        random_state: Seed = None,
    ) -> None:
        self.strength = strength
        self.keep = keep
        self.sensitive_type = sensitive_type
        self.utility_type = utility_type
        self.random_state = random_state

    def fit(self, X: Data, y: Column = None, *, sensitive_features: Column = None) -> Self:
        """Learn how the columns depend on the private label and on each other.

        Parameters
        ----------
        X : pandas or polars frame, or array-like
            Numbers, categories, booleans, dates and gaps, typed or as text. Ids and free text are
            refused, unless they are in ``keep``.
        y : array-like, optional
            The utility label. With it, more cells change, so that a row keeps its rank in the
            predicted label. Only its first column is used.
        sensitive_features : array-like
            The private label: classes or quantities, in one column or several.
        """
        with fresh_fit(self):
            check_number("strength", self.strength, 0, 1)
            X = open_frame(self, X, reset=True)
            found = read_private(
                sensitive_features, X, sensitive_type=self.sensitive_type, allow_copies=True
            )
            labels = list(map(private.as_cells, found))
            known = np.flatnonzero(private.is_known(labels))
            if len(known) < 2:
                raise ValueError("Too few rows have every column of sensitive_features.")
            utility = None
            if y is not None:
                utility = read_utility(y, X, self.utility_type, allow_unknown=True)[0].take(known)
            self._names_ = [
                str(name) for name in containers.column_names(X) or range(self.n_features_in_)
            ]
            self._kept_ = self._kept_positions(X)
            columns = containers.split_columns(X)
            formats = [
                find_format(column, name, at in self._kept_)
                for at, (column, name) in enumerate(zip(columns, self._names_, strict=True))
            ]
            table = self._cells(columns, formats)
            self._key_ = secret.new_key(self.random_state, [*table, *labels])
            self._codings_ = [private.find_coding(label, self._key_) for label in found]
            self._chain_ = fit_chain(
                [cells.take(known) for cells in table],
                formats,
                [cells.take(known) for cells in labels],
                self._kept_,
                utility,
                np.random.default_rng(int(secret.keyed(self._key_, "training"), 16)),
            )
            prints = self._fingerprints(columns, table)
            self._common_ = secret.common_rows(prints)
            prints = secret.told_apart(prints, self._common_, containers.row_index(X))
            plan_swaps(self._chain_, table, labels, prints)
            new, _ = repaired(self._chain_, table, labels, prints, self.strength)
            self._changes_ = list(map(change_of, table, new, formats))
        return self

    def transform(self, X: Data, *, sensitive_features: Column = None) -> Data:
        """Return a repaired copy of ``X``, with its columns, types, order and index.

        A row gets the same repair in any batch. Only where many rows are equal do their copies go
        different ways, by their index in pandas and otherwise by their position.

        Parameters
        ----------
        X : pandas or polars frame, or array-like
        sensitive_features : array-like
            The private label of these rows. Where it is unknown, every cell that could tell of it
            is made up.
        """
        check_is_fitted(self)
        check_number("strength", self.strength, 0, 1)
        X = open_frame(self, X, reset=False)
        if not containers.count_rows(X):
            return with_columns(X, {})
        labels = private.read_again(
            sensitive_features, X, self._codings_, self.private_columns_, self._key_
        )
        columns, formats = containers.split_columns(X), self._chain_["formats"]
        table = self._cells(columns, formats)
        free = [at for at in range(len(columns)) if at not in self._kept_]
        for at in free:
            if np.sum(table[at].marks == UNSEEN) > max(50, 0.9 * len(columns[at])):
                raise ValueError(
                    f"Nearly every cell of the column {self._names_[at]!r} is unlike those that "
                    "fit saw, and would be replaced. Write it as it was written then, or fit again."
                )
        prints = self._fingerprints(columns, table)
        prints = secret.told_apart(prints, self._common_, containers.row_index(X))
        new, chosen = repaired(self._chain_, table, labels, prints, self.strength)
        return with_columns(
            X, {at: written(columns[at], formats[at], table[at], new[at], chosen) for at in free}
        )

    def fit_transform(
        self, X: Data, y: Column = None, *, sensitive_features: Column = None
    ) -> Data:
        """Fit, and repair the same rows. They are protected as well as new ones."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnknownLabelWarning)  # transform gives the count
            self.fit(X, y, sensitive_features=sensitive_features)
        return self.transform(X, sensitive_features=sensitive_features)

    def summary(self) -> pd.DataFrame:
        """Say what the repair does to each column of the fitted rows.

        Returns
        -------
        DataFrame
            ``changed`` is the share of cells that differ. ``distance`` is how far the column's
            distribution moved, from 0 to 1: the most by which the share of any set of categories,
            or of the numbers below any value, changed. ``mean_shift`` is the move of the mean, in
            standard deviations.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._changes_, pd.Index(self._names_, name="column"))

    def transform_only(self) -> NoReturn:
        """Refuse, since no copy that can repair rows is safe to ship."""
        raise TypeError(
            "A TableDesensitizer holds the secret key of its repair, and must stay with the owner "
            "of the data. Ship the table that transform returns."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _kept_positions(self, X: Data) -> list[int]:
        names = containers.column_names(X) or list(range(self.n_features_in_))
        wanted = [] if self.keep is None else [self.keep]
        if isinstance(self.keep, Iterable) and not isinstance(self.keep, str):
            wanted = list(self.keep)
        if lacking := [name for name in wanted if name not in names]:
            raise SettingError(Setting("keep"), f" names {lacking}, and X has no such column.")
        return [at for at, name in enumerate(names) if name in wanted]

    def _cells(self, columns: Sequence[pd.Series], formats: Sequence[Format]) -> list[Cells]:
        return list(map(read_cells, columns, formats, self._names_))

    def _fingerprints(self, columns: Sequence[pd.Series], table: Sequence[Cells]) -> list[bytes]:
        formats = self._chain_["formats"]
        opaque = [
            column for column, own in zip(columns, formats, strict=False) if own["kind"] == "opaque"
        ]
        return secret.fingerprints(self._key_, table, opaque)
