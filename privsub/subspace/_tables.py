"""One way to read, summarise and map a table, whether it is in memory or a Dask collection."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from privsub._labels import Label, check_not_in_features, read_labels, read_private, read_utility
from privsub.subspace._rows import Rows

_T = TypeVar("_T")


def open_table(estimator: Any, X: Any, *, reset: bool) -> "Table":
    """Check ``X``, and record or compare its width and column names."""
    table = DaskTable(X) if _is_dask(X) else Table(X, estimator)
    validate_data(estimator, table.header, reset=reset, skip_check_array=True)
    return table


def table_tags(tags: Tags) -> Tags:
    """Declare what a transformer that reads through ``open_table`` accepts and preserves."""
    tags.input_tags.sparse = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags


def _is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def _in_memory(label: Any) -> Any:
    return label.compute() if _is_dask(label) else label


class Table:
    """A table in memory, on disk or on a device."""

    def __init__(self, X: Any, estimator: Any) -> None:
        self.rows = Rows(X, estimator)
        self.n_rows, self.n_columns = self.rows.n_rows, self.rows.n_columns
        self.is_sparse = self.rows.is_sparse
        self.header = X if hasattr(X, "columns") else self.rows.data

    def read_private(self, sensitive_features: Any, **options: Any) -> list[Label]:
        return read_private(_in_memory(sensitive_features), self._row_keys(), **options)

    def read_utility(self, y: Any, estimator: Any, label_type: Any) -> list[Label]:
        """With ``label_type=None``, whole numbers are always classes."""
        if y is None:
            raise ValueError(
                f"{type(estimator).__name__} requires y to be passed, but the target y is None."
            )
        if label_type is None:
            return read_labels(_in_memory(y), self._row_keys(), argument="y")
        return read_utility(_in_memory(y), self._row_keys(), label_type)

    def summarise(
        self,
        function: Callable[[Rows, Sequence[Label]], _T],
        labels: Sequence[Label],
        merge: Callable[[_T, _T], _T],
    ) -> _T:
        """``function`` of all the rows; where they come in parts, ``merge`` joins two results."""
        return function(self.rows, labels)

    def map(self, function: Callable[[Rows], Any], get_names: Callable[[], Any]) -> Any:
        """``function`` of the rows, which gives a column for each of ``get_names()``."""
        return function(self.rows)

    def _row_keys(self) -> Any:
        return self.header


class DaskTable(Table):
    """A Dask array or frame. Only labels and summaries ever reach the calling process."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D Dask array or frame for X; got {X.ndim} dimension(s).")
        self._X, self._is_frame, self.is_sparse = X, hasattr(X, "columns"), False
        if not self._is_frame and np.isnan(X.shape[1]):
            self._X = X[:].compute_chunk_sizes()
        self.n_columns = self._X.shape[1]
        self.header = np.empty((0, self.n_columns))
        if self._is_frame:
            self.header = pd.DataFrame(self.header, columns=X.columns)
        self._lengths: list[int] = []
        self._index: pd.Index | None = None

    def read_private(self, sensitive_features: Any, **options: Any) -> list[Label]:
        sensitive_features = _in_memory(sensitive_features)
        labels = super().read_private(sensitive_features, **options)
        check_not_in_features(sensitive_features, self.header)
        return labels

    def summarise(
        self,
        function: Callable[[Rows, Sequence[Label]], _T],
        labels: Sequence[Label],
        merge: Callable[[_T, _T], _T],
    ) -> _T:
        from dask import delayed

        self._row_keys()
        summarise_part, merge_parts = delayed(_summarise_part), delayed(reduce)
        shared = delayed(function, traverse=False)
        results = [
            summarise_part(
                shared,
                part,
                delayed([x.take(slice(end - size, end)) for x in labels], traverse=False),
            )
            for part, size, end in zip(
                self._parts(), self._lengths, np.cumsum(self._lengths), strict=True
            )
            if size
        ]
        while len(results) > 1:
            results = [merge_parts(merge, results[i : i + 2]) for i in range(0, len(results), 2)]
        return results[0].compute()

    def map(self, function: Callable[[Rows], Any], get_names: Callable[[], Any]) -> Any:
        names = get_names()
        dtypes = self._X.dtypes if self._is_frame else [self._X.dtype]
        dtype = np.float32 if all(kind == np.float32 for kind in dtypes) else np.float64
        mapper = _PartMapper(function, pd.DataFrame(columns=names, dtype=dtype))
        if self._is_frame:
            return self._X.map_partitions(mapper, meta=mapper.empty)
        X = self._X.rechunk({1: -1})
        chunks = (X.chunks[0], (len(names),))
        return X.map_blocks(mapper, chunks=chunks, meta=mapper.empty.to_numpy())

    def _parts(self) -> list[Any]:
        if self._is_frame:
            return self._X.to_delayed()
        return list(self._X.rechunk({1: -1}).to_delayed().ravel())

    def _row_keys(self) -> Any:
        """Something with the length and the index of the table, to check labels against."""
        from dask import compute, delayed

        if not self._lengths:
            if self._is_frame:
                indexes = compute(*(part.index for part in self._parts()))
                self._lengths = [len(index) for index in indexes]
                self._index = indexes[0].append(list(indexes[1:]))
            elif np.isnan(self._X.shape[0]):
                self._lengths = list(compute(*map(delayed(len), self._parts())))
            else:
                self._lengths = list(self._X.chunks[0])
            self.n_rows = sum(self._lengths)
        return (
            np.empty((self.n_rows, 0)) if self._index is None else pd.DataFrame(index=self._index)
        )


def _summarise_part(function: Callable[..., _T], part: Any, labels: Sequence[Label]) -> _T:
    return function(Rows(part), labels)


class _PartMapper:
    """Maps one part of a Dask collection. As an object, Dask does not look inside it."""

    def __init__(self, function: Callable[[Rows], Any], empty: pd.DataFrame) -> None:
        self.function, self.empty = function, empty

    def __call__(self, part: Any) -> Any:
        values = self.empty.to_numpy()
        if part.shape[0]:
            values = self.function(Rows(part)).astype(values.dtype, copy=False)
        if isinstance(part, pd.DataFrame):
            return pd.DataFrame(values, index=part.index, columns=self.empty.columns)
        return values
