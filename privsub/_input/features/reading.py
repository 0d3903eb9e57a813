"""Everything that an attacker can get out of a container, as matrices."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input import containers
from privsub._input.features import reduction
from privsub._input.features.cleaning import cleaned
from privsub._input.features.meaning import read_column
from privsub._input.features.precision import number_details
from privsub._input.features.reduction import MOST_COLUMNS, Pixels
from privsub._input.types import Array, Data, Index

# The most values that a sparse table is unpacked to.
_MOST_DENSE_VALUES = 4e7


@dataclass(frozen=True)
class Features:
    """Released data as numbers. Each part has a row for each of its rows.

    ``values`` is finite and dense. If it had to be reduced for that, ``whole`` is the original.
    ``details`` holds how the values were recorded: their spelling, last digits, weekday and so on.
    For each column of those two, ``value_sources`` and ``detail_sources`` have the position in
    ``names`` of the user's column that it came from, or -1 if it has no one source.
    """

    values: Array
    whole: sparse.csr_array | Pixels | None = None
    details: Array | None = None
    names: tuple[str, ...] = ()
    value_sources: Index = field(default_factory=lambda: np.arange(0))
    detail_sources: Index = field(default_factory=lambda: np.arange(0))


@dataclass(frozen=True)
class _Parts:
    """A table's numbers, indicators and details, with the position that each column came from."""

    numbers: Array
    number_sources: Index
    categories: sparse.csr_array | None = None
    category_sources: Index = field(default_factory=lambda: np.arange(0))
    details: list[tuple[int, Array]] = field(default_factory=list)
    names: tuple[str, ...] = ()


def read_features(data: Data, *, with_details: bool = True) -> Features:
    """Read any container by the meaning of its columns."""
    data = containers.in_memory(data)
    if containers.kind_of(data) == "list":
        data = np.array(data, dtype=object)
    if containers.is_images(data):
        pixels = Pixels(data)
        values, _ = cleaned(reduction.averaged_down(data))
        unreduced = pixels if pixels.shape[1] > MOST_COLUMNS else None
        return Features(values, unreduced, value_sources=np.full(values.shape[1], -1))
    parts = _parts(data)
    values, own = cleaned(parts.numbers)
    sources, whole = parts.number_sources[own], None
    if parts.categories is not None:
        table, used = reduction.without_empty_columns(parts.categories)
        width = _dense_width(len(values))
        if table.shape[1] > width:
            whole = sparse.csr_array(sparse.hstack([sparse.csr_array(values), table]))
        dense, kept = reduction.folded(table, width)
        dense, own = cleaned(dense)
        values = np.hstack([values, dense])
        sources = np.r_[sources, np.r_[parts.category_sources[used], -1][kept[own]]]
    # Constant columns go, as a sparse container would not have had them. One column stays.
    if not (varies := np.ptp(values, axis=0) > 0).any():
        values, sources = np.zeros((len(values), 1)), np.array([-1])
    elif not varies.all():
        values, sources = values[:, varies], sources[varies]
    found = number_details(parts.numbers) if with_details else []
    details = _distinct([*parts.details, *((parts.number_sources[at], own) for at, own in found)])
    return Features(
        np.ascontiguousarray(values),
        whole,
        np.column_stack([detail for _, detail in details]) if details else None,
        parts.names,
        sources,
        np.array([source for source, _ in details], dtype=np.intp),
    )


def read_index(data: Data) -> Array | None:
    """What a frame's index ships beside its columns. Plain row numbers count for nothing."""
    index = containers.row_index(data)
    if index is None:
        return None
    if index.name is None and index.dtype.kind in "iu" and index.is_unique:
        return None
    return read_features(index).values


def _parts(data: Data) -> _Parts:
    kind = containers.kind_of(data)
    n_rows = containers.count_rows(data)
    if kind == "sparse":
        full = sparse.csr_array(data, dtype=float)
        table, used = reduction.without_empty_columns(full)
        names = _numbered(full.shape[1] if full.shape[1] <= MOST_COLUMNS else 0)
        sources = used if names else np.full(len(used), -1)
        if table.shape[1] <= _dense_width(n_rows):
            return _Parts(table.toarray(), sources, names=names)
        # A gap or an infinity stands out as a value of its own.
        table.data = np.nan_to_num(table.data, nan=-1, posinf=-2, neginf=-3)
        return _Parts(np.empty((n_rows, 0)), sources[:0], table, sources, names=names)
    if kind in ("array", "tensor") and (array := containers.to_host(data)).dtype.kind == "f":
        numbers = np.ma.filled(array.astype(float, copy=False), np.nan).reshape(n_rows, -1)
        return _Parts(numbers, np.arange(numbers.shape[1]), names=_numbered(numbers.shape[1]))
    columns = [pd.Series(column) for column in containers.split_columns(data)]
    meanings = list(map(read_column, columns))
    positions = np.arange(len(columns))
    categories = [part for meaning in meanings for part in meaning.categories]
    return _Parts(
        np.column_stack([np.empty((n_rows, 0)), *(n for own in meanings for n in own.numbers)]),
        positions.repeat([len(meaning.numbers) for meaning in meanings]),
        sparse.csr_array(sparse.hstack(categories)) if categories else None,
        positions.repeat([sum(part.shape[1] for part in own.categories) for own in meanings]),
        [(at, detail) for at, meaning in enumerate(meanings) for detail in meaning.details],
        tuple(f"x{at}" if own.name is None else str(own.name) for at, own in enumerate(columns)),
    )


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def _dense_width(n_rows: int) -> int:
    return int(np.clip(_MOST_DENSE_VALUES // n_rows, 256, MOST_COLUMNS))


def _distinct(details: list[tuple[int, Array]]) -> list[tuple[int, Array]]:
    """As floats, without those that are constant or repeat another of the same source."""
    found = {}
    for source, detail in details:
        floats = np.nan_to_num(np.asarray(detail, dtype=float), nan=-1, posinf=-1, neginf=-1)
        if np.ptp(floats) > 0:
            found[source, hash(floats.tobytes())] = source, floats
    return list(found.values())
