"""The ways in which an estimator reads ``X``: as numbers, or as cells of any type.

``open_table`` reads numbers in blocks, whether they are in memory, on disk, on a device or in a
Dask collection. ``read_numbers`` is for an estimator that needs them all at once. ``read_as_cells``
leaves each cell as it is, for the estimators that take text and dates.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from privsub._input import containers
from privsub._input.blocks import RowBlocks, naming_text_columns
from privsub._input.label import Label
from privsub._input.label_checks import MOST_ROWS, check_no_copy
from privsub._input.labels import read_private
from privsub._input.types import Array, Block, Column, Data, LabelKinds

if TYPE_CHECKING:
    from dask.delayed import Delayed

_MOST_SAMPLED_VALUES = 2**22

_T = TypeVar("_T")
Summariser = Callable[[RowBlocks, Sequence[Label]], _T]


def open_table(estimator: BaseEstimator, X: Data, *, reset: bool) -> "FeatureTable":
    """Check ``X``, and record or compare its width and column names."""
    table = DaskTable(X) if containers.kind_of(X) == "dask" else FeatureTable(X, estimator)
    validate_data(estimator, table.header, reset=reset, skip_check_array=True)
    return table


def read_numbers(estimator: BaseEstimator, X: Data, *, reset: bool, **options: object) -> Array:
    """All of ``X`` on the host, with its width and names recorded or compared.

    ``options`` go to ``check_array``.
    """
    with naming_text_columns(X):
        values = containers.to_numeric_array(X)
        if containers.column_names(X) is None:
            return validate_data(estimator, values, reset=reset, **options)
        validate_data(estimator, containers.header(X), reset=reset, skip_check_array=True)
        return check_array(values, estimator=estimator, input_name="X", **options)


def read_as_cells(X: Data, estimator: BaseEstimator | None = None) -> Data:
    """A frame as it is, and anything else as a checked array whose cells keep their types."""
    if containers.column_names(X) is not None:
        return X
    X = containers.off_device(X)
    if containers.kind_of(X) == "list" and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or the numbers among the words would become text
    array = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
    # Text of a fixed width could cut a new cell short.
    return array.astype(object) if array.dtype.kind in "US" else array


def table_tags(tags: Tags) -> Tags:
    """Declare what a transformer that reads through ``open_table`` accepts and preserves."""
    tags.input_tags.sparse = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags


class FeatureTable:
    """A table in memory, on disk or on a device."""

    def __init__(self, X: Data, estimator: BaseEstimator) -> None:
        self.rows = RowBlocks(X, estimator)
        self.n_rows = self.rows.n_rows
        self.n_columns = self.rows.n_columns
        self.is_sparse = self.rows.is_sparse
        self.header = containers.header(self.rows.data)

    def keys(self) -> Data:
        """Something with the length, index and column names of X, to check labels against."""
        return self.rows.data

    def read_private(
        self, label: Column, kinds: LabelKinds, sample_weight: Column, *, chunk: bool = False
    ) -> list[Label]:
        """Read the private label, and check it against this table."""
        return read_private(
            label, self.keys(), sensitive_type=kinds, sample_weight=sample_weight, chunk=chunk
        )

    def summarise(
        self, function: Summariser[_T], labels: Sequence[Label], merge: Callable[[_T, _T], _T]
    ) -> _T:
        """``function`` of all the rows; where they come in parts, ``merge`` joins two results."""
        return function(self.rows, labels)

    def map(self, function: Callable[[RowBlocks], Block], get_names: Callable[[], Array]) -> Data:
        """``function`` of the rows, which gives a column for each of ``get_names()``."""
        return function(self.rows)


class DaskTable(FeatureTable):
    """A Dask array or frame. Only labels, summaries and one part ever reach the calling process."""

    def __init__(self, data: Data) -> None:
        X = containers.native(data)
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D Dask array or frame for X; got {X.ndim} dimension(s).")
        self._is_frame = containers.column_names(X) is not None
        if not self._is_frame and np.isnan(X.shape[1]):
            X = X[:].compute_chunk_sizes()  # on a copy, since that method works in place
        self._X = X
        self.is_sparse = False
        self.n_columns = X.shape[1]
        self.header = containers.header(X) if self._is_frame else np.empty((0, self.n_columns))
        self._lengths: list[int] = []
        self._index: pd.Index | None = None

    def keys(self) -> Data:
        self._measure_parts()
        # One value stands in for every cell, so this takes no memory.
        blank = np.broadcast_to(np.nan, (self.n_rows, self.n_columns))
        if self._is_frame:
            return pd.DataFrame(blank, self._index, self._X.columns, copy=False)
        return blank

    def read_private(
        self, label: Column, kinds: LabelKinds, sample_weight: Column, *, chunk: bool = False
    ) -> list[Label]:
        labels = super().read_private(label, kinds, sample_weight, chunk=chunk)
        # The keys hold no values, so a copy of the label is looked for in rows from every part.
        size = min(MOST_ROWS, max(_MOST_SAMPLED_VALUES // self.n_columns, 100))
        rows = np.sort(np.random.default_rng(0).permutation(self.n_rows)[:size])
        chosen = Label("chosen", np.isin(np.arange(self.n_rows), rows))
        sample = pd.DataFrame(
            self.summarise(chosen_rows, [chosen], stacked), columns=containers.column_names(self._X)
        )
        for one in labels:
            check_no_copy(one.take(rows), sample, chunk=chunk)
        return labels

    def summarise(
        self, function: Summariser[_T], labels: Sequence[Label], merge: Callable[[_T, _T], _T]
    ) -> _T:
        from dask import delayed

        self._measure_parts()
        # traverse=False keeps Dask from searching the arrays inside for collections.
        shared = delayed(function, traverse=False)
        results, start = [], 0
        for part, size in zip(self._parts(), self._lengths, strict=True):
            if size:
                own = [label.take(slice(start, start + size)) for label in labels]
                results.append(delayed(_summarise_part)(shared, part, delayed(own, traverse=False)))
            start += size
        # Merging in pairs lets the workers share the merges too.
        while len(results) > 1:
            pairs = [results[first : first + 2] for first in range(0, len(results), 2)]
            results = [delayed(reduce)(merge, pair) for pair in pairs]
        return results[0].compute()

    def map(self, function: Callable[[RowBlocks], Block], get_names: Callable[[], Array]) -> Data:
        names = get_names()
        dtype = np.float32 if containers.is_single_precision(self._X) else np.float64
        mapper = _PartMapper(function, pd.DataFrame(columns=names, dtype=dtype))
        if self._is_frame:
            return self._X.map_partitions(mapper, meta=mapper.empty)
        X = self._X.rechunk({1: -1})
        chunks = (X.chunks[0], (len(names),))
        return X.map_blocks(mapper, chunks=chunks, meta=mapper.empty.to_numpy())

    def _parts(self) -> list["Delayed"]:
        if self._is_frame:
            return self._X.to_delayed()
        return list(self._X.rechunk({1: -1}).to_delayed().ravel())

    def _measure_parts(self) -> None:
        """Learn the length of each part, and a frame's index. It can cost a pass, so only once."""
        from dask import compute, delayed

        if self._lengths:
            return
        if self._is_frame:
            indexes = compute(*(part.index for part in self._parts()))
            self._lengths = [len(index) for index in indexes]
            self._index = indexes[0].append(list(indexes[1:]))
        elif np.isnan(self._X.shape[0]):
            self._lengths = list(compute(*map(delayed(len), self._parts())))
        else:
            self._lengths = list(self._X.chunks[0])
        self.n_rows = sum(self._lengths)


def chosen_rows(rows: RowBlocks, masks: Sequence[Label]) -> Array:
    """A summariser that keeps some rows. Its mask travels as a label, which Dask's parts share."""
    parts = []
    for part in rows.slices(max(_MOST_SAMPLED_VALUES // rows.n_columns, 1)):
        block = rows.block(part)
        rows.check_finite(block)
        parts.append(containers.to_host(block)[masks[0].values[part]])
    return np.vstack(parts)


def stacked(first: Array, second: Array) -> Array:
    """The merge of ``chosen_rows``."""
    return np.vstack([first, second])


def _summarise_part(function: Summariser[_T], part: Data, labels: Sequence[Label]) -> _T:
    return function(RowBlocks(part), labels)


class _PartMapper:
    """Maps one part of a Dask collection. As an object, Dask does not look inside it."""

    def __init__(self, function: Callable[[RowBlocks], Block], empty: pd.DataFrame) -> None:
        self.function = function
        self.empty = empty

    def __call__(self, part: Data) -> Data:
        values = self.empty.to_numpy()
        if containers.count_rows(part):
            values = np.asarray(self.function(RowBlocks(part)), values.dtype)
        if isinstance(part, pd.DataFrame):
            return pd.DataFrame(values, index=part.index, columns=self.empty.columns)
        return values
