"""The desensitizer that returns a table with the same columns.

It reads the table into ``ParsedColumn`` form, fits a chain, and writes the repaired cells back in
the table's own types. With ``y`` it fits a second chain, for rows that go out beside their ``y``.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import ClassVar, NoReturn, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._input import containers
from privsub._input.index import private_names
from privsub._input.label import Label
from privsub._input.labels import read_private
from privsub._input.parameters import check_number
from privsub._input.tables import read_as_cells
from privsub._input.types import Array, Column, Data, LabelKinds, Seed
from privsub._persistence.fitting import fresh_fit
from privsub._persistence.versions import public
from privsub._utils.errors import Setting, SettingError
from privsub.base import BaseDesensitizer
from privsub.desensitizers._table import fidelity, secret
from privsub.desensitizers._table.chain import Chain
from privsub.desensitizers._table.columns import (
    UNSEEN,
    ParsedColumn,
    find_format,
    read_cells,
    why_opaque,
    written,
)
from privsub.desensitizers._table.labels import (
    all_unknown,
    as_cells,
    batch_of,
    find_coding,
    find_ids,
    first_column_of_y,
    is_known,
    one_row_each,
    read_again,
    read_ids,
    read_y,
    remembered,
    steady_columns,
    y_of_batch,
)
from privsub.desensitizers._table.planning import fit_chain, share_draws
from privsub.desensitizers._table.repair import Batch, plan_swaps, repair_rows

# --------------------------------------------------------------------------------------------------
# Taking a table apart into pandas columns, and putting it together as it came.


def open_frame(estimator: BaseEstimator, X: Data, *, reset: bool) -> Data:
    """``X`` as a frame or an array, once its width and names are recorded or compared."""
    if containers.kind_of(X) == "dask":
        raise TypeError("A table is repaired in memory. Pass X.compute(), or one part at a time.")
    X = read_as_cells(X, estimator)
    if reset and not min(containers.shape_of(X)):
        raise ValueError(f"X has shape {containers.shape_of(X)}; it needs rows and columns.")
    validate_data(estimator, containers.header(X), reset=reset, skip_check_array=True)
    has_names = any(isinstance(name, str) for name in containers.column_names(X) or ())
    # A model that was fitted on an array gives arrays, whose columns set_output can name.
    is_unnamed = has_names and not reset and not hasattr(estimator, "feature_names_in_")
    return np.asarray(X) if is_unnamed else X


def with_columns(X: Data, columns: Mapping[int, pd.Series]) -> Data:
    """A copy of ``X`` that has these columns at these positions."""
    if isinstance(X, pd.DataFrame):
        frame = X.copy()
        for position, column in columns.items():
            frame.isetitem(position, column)
        return frame
    if isinstance(X, np.ndarray):
        array = np.array(X, dtype=np.result_type(X, *(one.to_numpy() for one in columns.values())))
        for position, column in columns.items():
            array[:, position] = column.to_numpy()
        return array
    frame = nw.from_native(containers.native(X), eager_only=True)
    own = [_like(frame[:, position], column) for position, column in columns.items()]
    return frame.with_columns(own).to_native()


def _like(old: nw.Series, column: pd.Series) -> nw.Series:
    dtype = old.dtype
    if column.dtype.kind in "mM":
        times = column.dt.as_unit("us") if column.dt.unit == "s" else column
        new = nw.new_series(old.name, times.to_numpy(), backend=old.implementation)
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            new = new.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
        return new.cast(dtype)
    values = column.astype(object).where(column.notna(), None).tolist()
    new = nw.new_series(old.name, values, backend=old.implementation)
    has_fractions = dtype.is_integer() and (column.dropna() % 1 != 0).any()
    return new if has_fractions or dtype == nw.Unknown else new.cast(dtype)


@public("privsub")
class TableDesensitizer(OneToOneFeatureMixin, BaseDesensitizer):
    """Hide the private label in a table that people can read, by changing few of its cells.

    Each row is dealt a private label at random, and is changed as little as it takes to look like a
    row with that label. The table keeps its columns, types and distribution.

    **Pass ``y`` only if it goes out with the table.** The two together then show no more than ``y``
    alone does, and the table by itself shows about as much. Without ``y``, it shows nothing.

    **The fitted model stays with the owner of the data.** It holds the secret key of the repair and
    how each class differs, and ``transform`` needs the private label. Ship only its output.

    Parameters
    ----------
    strength : float, default=1.0
        The share of the rows that are repaired. The others are released as they are.
    keep : column name or list of them, optional
        Columns that must not change. They still leak what they did. An array's columns are
        named by position. A kept id also says whose each row is, as ``groups`` does.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list of them
        As in :class:`UtilityDesensitizer`.
    random_state : int, RandomState or None, default=None
        With None the key comes from the operating system. A seed is hashed with the whole fitted
        table and its labels, so that a fit repeats, and yet knowing the seed gives nobody the key.

    Attributes
    ----------
    utility_columns_ : list of str or None
        The names of the columns of ``y``, where they had any; None if ``fit`` had no ``y``.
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

    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__transform: ClassVar = {"sensitive_features": True, "groups": True}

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

    def fit(
        self, X: Data, y: Column = None, *, sensitive_features: Column = None, groups: Column = None
    ) -> Self:
        """Learn how the columns depend on the private label and on each other.

        Parameters
        ----------
        X : pandas or polars frame, or array-like
            Numbers, categories, booleans, dates and gaps, typed or as text. Ids and free text are
            refused, unless they are in ``keep``.
        y : array-like, optional
            The utility label, if it is released beside the table.
        sensitive_features : array-like
            The private label: classes or quantities, in one column or several.
        groups : array-like, optional
            The id of each row's person. Pass it if people have several rows, or if their rows may
            change and be released again.
        """
        self._fit(X, y, sensitive_features, groups)
        return self

    def fit_transform(
        self, X: Data, y: Column = None, *, sensitive_features: Column = None, groups: Column = None
    ) -> Data:
        """Fit, and repair the same rows."""
        return self._written(*self._fit(X, y, sensitive_features, groups))

    def transform(
        self, X: Data, y: Column = None, *, sensitive_features: Column = None, groups: Column = None
    ) -> Data:
        """Return a repaired copy of ``X``, with its columns, types, order and index.

        A person gets the same repair in any batch. Without an id, that holds for a row that hardly
        anyone else could have, and a common row gets a new repair in each new batch.

        Parameters
        ----------
        X : pandas or polars frame, or array-like
        y : array-like, optional
            The utility label of new rows, if it is released beside them. ``fit`` must have had it.
            The fitted rows keep the repair that they got in ``fit``, also without it.
        sensitive_features : array-like
            The private label of these rows. Where it is unknown, every cell that could tell of it
            is made up.
        groups : array-like, optional
            As in ``fit``.
        """
        check_is_fitted(self)
        check_number("strength", self.strength, 0, 1)
        X = open_frame(self, X, reset=False)
        if not (n_rows := containers.count_rows(X)):
            return with_columns(X, {})
        if sensitive_features is None:
            may_be_scored = self._with_y_ is not None and get_config()["enable_metadata_routing"]
            labels = all_unknown(n_rows, len(self._codings_), may_be_scored=may_be_scored)
        else:
            names = self.private_columns_
            labels = read_again(sensitive_features, X, self._codings_, names, self._key_)
        batch = self._batch(X, self._cells(X), labels, groups)
        for at, (cells, name) in enumerate(zip(batch.table, self._names_, strict=True)):
            if at not in self._kept_ and np.sum(cells.categories == UNSEEN) > max(50, 0.9 * n_rows):
                raise ValueError(
                    f"Nearly every cell of the column {name!r} is unlike those that fit saw, and "
                    "would be replaced. Write it as it was written then, or fit again."
                )
        return self._written(
            X, batch, self._repaired(batch, *y_of_batch(self._with_y_, y, X, batch))
        )

    def fidelity(self, X: Data, released: Data, y: Column = None) -> pd.DataFrame:
        """Say how far conclusions from a repaired table can differ from those of the raw one.

        Parameters
        ----------
        X, released : pandas or polars frame, or array-like
            The same rows, in the same order, before and after the repair.
        y : array-like, optional
            A label to predict. Only its first column is used.

        Returns
        -------
        DataFrame
            A row for each ``"column"``, each ``"pair"`` of columns, each column paired with ``y``,
            and a ``"model"`` of ``y``, as ``kind`` says. The worst of each kind comes first.

            - ``distance``: from 0 to 1, the most by which the share of any set of values moved. For
              the model, how much lower it scores on raw rows if it is trained on repaired ones.
            - ``noise``: how far two samples of this size would differ anyway.
            - ``cause``: ``"chance"`` if the distance is within that. Otherwise ``"hiding"`` if it
              is the price of hiding the label, and ``"repair"`` if it is an error of the repair.
            - ``changed`` and ``needed``: the share of a column's cells that changed, and the least
              that would hide the label in that column alone.
            - ``raw`` and ``repaired``: the rank correlation of a pair of numbers, or the model's
              ROC AUC or R squared.
        """
        check_is_fitted(self)
        X, released = (open_frame(self, one, reset=False) for one in (X, released))
        if containers.count_rows(X) != containers.count_rows(released):
            raise ValueError("X and released must be the same rows, but they differ in number.")
        raw, new = (dict(zip(self._names_, self._cells(one), strict=True)) for one in (X, released))
        needed = dict(zip(self._names_, self._needed_, strict=True))
        target = None if y is None else first_column_of_y(y, X, self.utility_type)
        return fidelity.distances(raw, new, needed, target)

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

    def _fit(
        self, X: Data, y: Column, sensitive_features: Column, groups: Column
    ) -> tuple[Data, Batch, list[ParsedColumn]]:
        """Fit, and give the rows with their repair."""
        with fresh_fit(self):
            check_number("strength", self.strength, 0, 1)
            X = open_frame(self, X, reset=True)
            found = read_private(
                sensitive_features, X, sensitive_type=self.sensitive_type, allow_copies=True
            )
            labels = list(map(as_cells, found))
            if np.sum(known := is_known(labels)) < 2:
                raise ValueError("Too few rows have every column of sensitive_features.")
            self._names_ = [
                str(name) for name in containers.column_names(X) or range(self.n_features_in_)
            ]
            self._kept_, columns = self._kept_positions(X), containers.split_columns(X)
            self._ids_, whose = find_ids(columns, self._kept_, found, groups, X)
            formats = list(map(find_format, columns, self._names_, self._opaque(columns, found)))
            table = list(map(read_cells, columns, formats, self._names_))
            self._key_, self._common_ = secret.new_key(self.random_state, [*table, *labels]), None
            self._codings_ = [find_coding(label, self._key_) for label in found]
            rng = np.random.default_rng(int(secret.keyed(self._key_, "training"), 16))
            rows = one_row_each(np.flatnonzero(known), whose, rng)
            steady = steady_columns(table, whose)
            y_formats, y_cells = read_y(y, X, self.utility_type)

            def learn(n_given: int) -> Chain:
                """A chain in which so many columns of ``y`` follow those of ``X``, and are kept."""
                whole, kept = (
                    table + y_cells[:n_given],
                    [*self._kept_, *range(len(table), len(table) + n_given)],
                )
                own, theirs = ([cells.take(rows) for cells in one] for one in (whole, labels))
                chain = fit_chain(own, formats + y_formats[:n_given], theirs, kept, steady, rng)
                if whose is not None:
                    share_draws(chain, whole, labels, whose)
                return chain

            self._chain_ = learn(0)
            batch, self._with_y_ = self._batch(X, table, labels, groups), None
            if y_cells:
                self._with_y_ = remembered(learn(len(y_cells)), batch, y_cells)
            else:
                plan_swaps(self._chain_, batch)
            self.utility_columns_ = None if y is None else private_names(y)
            new = self._repaired(batch, y_cells, np.full(len(known), bool(y_cells)))
            self._changes_ = list(map(fidelity.change_of, table, new))
            self._needed_ = [fidelity.least_change(cells, labels) for cells in table]
        return X, batch, new

    def _opaque(self, columns: Sequence[pd.Series], labels: Sequence[Label]) -> list[bool]:
        """Which columns cannot be repaired. Those that are not kept are refused, all at once."""
        reasons = [why_opaque(column, labels) for column in columns]
        faults = [
            f"The column {name!r} {reason}, so it cannot be repaired."
            for at, (name, reason) in enumerate(zip(self._names_, reasons, strict=True))
            if reason and at not in self._kept_
        ]
        if faults:
            remedy = "Drop each, or if it is safe to release as it is, name it in "
            raise SettingError(f"{' '.join(faults)} {remedy}", Setting("keep"), ".")
        return [bool(reason) or at == self._ids_["column"] for at, reason in enumerate(reasons)]

    def _cells(self, X: Data) -> list[ParsedColumn]:
        return list(
            map(read_cells, containers.split_columns(X), self._chain_["formats"], self._names_)
        )

    def _batch(
        self, X: Data, table: list[ParsedColumn], labels: list[ParsedColumn], groups: Column
    ) -> Batch:
        key, chain = self._key_, self._chain_
        ids = read_ids(self._ids_, groups, X)
        if ids is not None:
            return batch_of(key, chain, table, labels, ids)
        if self._common_ is None:
            return Batch(table, labels, secret.of_rows(key, chain, table, labels), None)
        pairs = zip(containers.split_columns(X), chain["formats"], strict=False)
        opaque = [column for column, own in pairs if own["kind"] == "opaque"]
        index = containers.row_index(X)
        return Batch(
            table,
            labels,
            secret.as_in_format_3(key, chain, table, labels, opaque, self._common_, index),
            None,
        )

    def _repaired(self, batch: Batch, y: list[ParsedColumn], has_y: Array) -> list[ParsedColumn]:
        new, chosen = (
            [cells.take(slice(None)) for cells in batch.table],
            batch.chosen(self.strength),
        )
        repair_rows(self._chain_, batch, np.flatnonzero(chosen & ~has_y), new)
        if self._with_y_ is not None:
            beside = batch._replace(table=batch.table + y)
            repair_rows(self._with_y_["chain"], beside, np.flatnonzero(chosen & has_y), new)
        return new

    def _written(self, X: Data, batch: Batch, new: list[ParsedColumn]) -> Data:
        columns, formats = containers.split_columns(X), self._chain_["formats"]
        free, chosen = set(range(len(columns))) - set(self._kept_), batch.chosen(self.strength)
        return with_columns(
            X,
            {
                at: written(columns[at], formats[at], batch.table[at], new[at], chosen)
                for at in free
            },
        )
