"""Everything that an attacker can get out of a container, as matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input import containers
from privsub._input.features import reduction
from privsub._input.features.cleaning import cleaned
from privsub._input.features.meaning import Meaning, read_column
from privsub._input.features.precision import precision_details
from privsub._input.features.reduction import MOST_COLUMNS, Pixels
from privsub._input.types import Array, Data

# The most values that a sparse table is unpacked to.
_MOST_DENSE_VALUES = 4e7


@dataclass(frozen=True)
class Features:
    """Released data as numbers. Each part has a row for each of its rows.

    ``values`` is finite and dense. If it had to be reduced for that, ``whole`` is the original.
    ``details`` holds how the values were recorded: their precision, a date's weekday, and so on.
    """

    values: Array
    whole: sparse.csr_array | Pixels | None = None
    details: Array | None = None


def read_features(data: Data, *, with_details: bool = True) -> Features:
    """Read any container by the meaning of its columns."""
    data = containers.in_memory(data)
    if containers.kind_of(data) == "list":
        data = np.array(data, dtype=object)
    if containers.is_images(data):
        pixels = Pixels(data)
        values = np.hstack(cleaned(reduction.averaged_down(data)))
        return Features(values, pixels if pixels.shape[1] > MOST_COLUMNS else None)
    numbers, rest = _numbers_and_rest(data)
    details = rest.details + (precision_details(numbers) if with_details else [])
    values = np.hstack(cleaned(numbers))
    whole = None
    if rest.categories:
        table = reduction.without_empty_columns(sparse.csr_array(sparse.hstack(rest.categories)))
        width = _dense_width(len(values))
        if table.shape[1] > width:
            whole = sparse.csr_array(sparse.hstack([sparse.csr_array(values), table]))
        values = np.hstack([values, *cleaned(reduction.folded(table, width))])
    varying = [np.nan_to_num(detail.astype(float), nan=-1) for detail in details]
    varying = [detail for detail in varying if np.ptp(detail) > 0]
    return Features(_varying(values), whole, np.column_stack(varying) if varying else None)


def read_index(data: Data) -> Array | None:
    """What a frame's index ships beside its columns. Plain row numbers count for nothing."""
    index = containers.row_index(data)
    if index is None:
        return None
    if index.name is None and index.dtype.kind in "iu" and index.is_unique:
        return None
    return read_features(index).values


def _numbers_and_rest(data: Data) -> tuple[Array, Meaning]:
    """The numeric columns as one matrix, and the meaning of the others."""
    kind = containers.kind_of(data)
    n_rows = containers.count_rows(data)
    if kind == "sparse":
        table = reduction.without_empty_columns(sparse.csr_array(data, dtype=float))
        if table.shape[1] <= _dense_width(n_rows):
            return table.toarray(), Meaning()
        # A gap or an infinity stands out as a value of its own.
        table.data = np.nan_to_num(table.data, nan=-1, posinf=-2, neginf=-3)
        return np.empty((n_rows, 0)), Meaning(categories=[table])
    if kind in ("array", "tensor") and (array := containers.to_host(data)).dtype.kind == "f":
        return np.ma.filled(array.astype(float, copy=False), np.nan).reshape(n_rows, -1), Meaning()
    meaning = Meaning()
    for column in containers.split_columns(data):
        meaning.extend(read_column(pd.Series(column)))
    return np.column_stack([np.empty((n_rows, 0)), *meaning.numbers]), meaning


def _dense_width(n_rows: int) -> int:
    return int(np.clip(_MOST_DENSE_VALUES // n_rows, 256, MOST_COLUMNS))


def _varying(values: Array) -> Array:
    """Without constant columns, which a sparse container would not have had. One column stays."""
    varies = np.ptp(values, axis=0) > 0
    if not varies.any():
        return np.zeros((len(values), 1))
    return np.ascontiguousarray(values if varies.all() else values[:, varies])
