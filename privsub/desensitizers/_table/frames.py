"""Taking a table apart into pandas columns, and putting it together as it came."""

from collections.abc import Mapping

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from privsub._input import containers
from privsub._input.types import Data


def open_frame(estimator: BaseEstimator, X: Data, *, reset: bool) -> Data:
    """``X`` as a frame or an array, once its width and names are recorded or compared."""
    if containers.kind_of(X) == "dask":
        raise TypeError("A table is repaired in memory. Pass X.compute(), or one part at a time.")
    if containers.column_names(X) is None:
        X = containers.off_device(X)
        if containers.kind_of(X) == "list" and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # or the numbers among the words would become text
        array = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
        # Text of a fixed width could cut a new cell short.
        X = array.astype(object) if array.dtype.kind in "US" else array
    elif reset and not min(containers.shape_of(X)):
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
