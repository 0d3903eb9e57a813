"""Released data as the matrices that attackers are trained on.

An audit is only as strong as what its attackers are shown. So each column is read by what it
means, whatever its container or type, and nothing that is cleaned away is lost: it gets a flag.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input import containers
from privsub._input.column_features import number_details, read_column
from privsub._input.containers import shape_of, take_rows, to_host
from privsub._input.types import Array, Data, Index
from privsub._utils.memory import check_memory

# --------------------------------------------------------------------------------------------------
# Keeping gaps, fill values and wild tails from wrecking a column's mean and spread.
#
# Nothing is thrown away: whatever is replaced gets a flag, and a tail keeps its order.

_SAMPLE = 2000
# In widths of a column's core: where fill values such as -9999 begin, and where any is wild.
_FAR = 10
_WILD = 1000
_MOST_FILL_VALUES = 4


def cleaned(values: Array) -> tuple[Array, Array]:
    """The columns with finite and tame values, and after them the flags of what was replaced.

    The second result has, for each of those columns, the position of the one that it came from.
    """
    suspects = np.flatnonzero(_has_extremes(values))
    if len(suspects):
        values = values.copy()
    flags: dict[bytes, Array] = {}
    sources = list(range(values.shape[1]))
    for position in suspects:
        column = values[:, position]
        for flag in _clean(column):
            # On the column's own scale, a flag weighs as much as the column in a distance.
            if flag.tobytes() not in flags:
                flags[flag.tobytes()] = flag * (column.std() or 1.0)
                sources.append(int(position))
    return np.column_stack([values, *flags.values()]), np.array(sources, dtype=np.intp)


def _has_extremes(values: Array) -> Array:
    """A quick screen that lets most columns skip ``_clean``."""
    sample = np.sort(values[:: -(-len(values) // _SAMPLE)], axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(sample, axis=0)
        span = values.max(axis=0) - values.min(axis=0)
        # The span is NaN or infinite with such a value in the column, and fails this test.
        two_valued = np.count_nonzero(gaps, axis=0) < 2
        ordinary = (span < 1.5 * gaps.sum(axis=0)) & (
            two_valued | (gaps.max(axis=0, initial=0) < span / 5)
        )
    return ~(ordinary | (span == 0))


def _clean(column: Array) -> list[Array]:
    """Mend one column in place, and return a flag for each kind of value that was replaced."""
    flags = [np.isnan(column), column == np.inf, column == -np.inf]
    distinct = np.unique(column[np.isfinite(column)])
    if len(distinct) > 2:
        low, high = _core(distinct)
        width = high - low
        far = distinct[(distinct < low - _FAR * width) | (distinct > high + _FAR * width)]
        if len(far) <= _MOST_FILL_VALUES:
            flags += [column == value for value in far]
        else:
            _pull_in(column, high + _WILD * width, high + _FAR * width, width)
            _pull_in(column, low - _WILD * width, low - _FAR * width, -width)
    replaced = np.any(flags, axis=0)
    column[replaced] = 0.0 if replaced.all() else column[~replaced].mean()
    return [flag for flag in flags if flag.any()]


def _core(distinct: Array) -> tuple[float, float]:
    """Where most of the distinct values lie. A fill value counts once, however often it is used."""
    if len(distinct) == 3:
        first = int(np.diff(distinct).argmin())
        return distinct[first], distinct[first + 1]
    n_trimmed = max(len(distinct) // 20, min(len(distinct) // 3, _MOST_FILL_VALUES))
    return distinct[n_trimmed], distinct[-1 - n_trimmed]


def _pull_in(column: Array, wild: float, fence: float, step: float) -> None:
    """If a value lies past ``wild``, spread all past ``fence`` over one ``step``, in order."""
    side = np.sign(step)
    finite = np.isfinite(column)
    if (side * column[finite] > side * wild).any():
        beyond = finite & (side * column > side * fence)
        ranks = np.unique(side * column[beyond], return_inverse=True)[1] + 1
        column[beyond] = fence + step * ranks / ranks.max()


# --------------------------------------------------------------------------------------------------
# Bringing images and wide sparse tables down to a width that every attack can take.

MOST_COLUMNS = 3072


class Pixels:
    """Images as a table with a column for each pixel, whose rows are read when they are wanted."""

    def __init__(self, images: Data) -> None:
        self._images = images
        n_images, *one = shape_of(images)
        self.shape = (n_images, math.prod(one))

    def __getitem__(self, rows: Index) -> Array:
        flat = _read(self._images, rows).reshape(len(rows), -1).astype(np.float32, copy=False)
        return np.nan_to_num(flat, copy=False, posinf=0, neginf=0)


def averaged_down(images: Data) -> Array:
    """Means over squares of pixels, a few images at a time, so that lazy ones stay lazy."""
    n_images, *one = shape_of(images)
    # The two longest axes are the height and the width, wherever the channels are.
    axes = sorted(np.argsort(one)[-2:] + 1)
    side = math.ceil(math.sqrt(math.prod(one) / MOST_COLUMNS))
    parts = []
    for rows in np.array_split(np.arange(n_images), -(-n_images // 64)):
        batch = _read(images, rows).astype(float)
        for axis in axes:
            batch = np.add.reduceat(batch, np.arange(0, batch.shape[axis], side), axis) / side
        parts.append(batch.reshape(len(rows), -1))
    return np.vstack(parts)


def _read(images: Data, rows: Index) -> Array:
    # In sorted order, which is the only one that HDF5 takes.
    distinct, order = np.unique(rows, return_inverse=True)
    return to_host(take_rows(images, distinct))[order]


def without_empty_columns(table: sparse.csr_array) -> tuple[sparse.csr_array, Index]:
    """The columns in use, and their positions. A hashed table has a million, and uses few."""
    used, positions = np.unique(table.indices, return_inverse=True)
    shape = (table.shape[0], len(used))
    return sparse.csr_array((table.data, positions, table.indptr), shape), used


def folded(table: sparse.csr_array, width: int) -> tuple[Array, Index]:
    """The commonest columns as they are, and the others summed into buckets with random signs.

    The second result has the position that each came from, and -1 for a bucket.
    """
    check_memory(
        8 * table.shape[0] * min(table.shape[1], width),
        f"Attacking {table.shape[0]:,} sparse rows",
        "Lower max_rows.",
    )
    if table.shape[1] <= width:
        return table.toarray(), np.arange(table.shape[1])
    order = np.argsort(-np.bincount(table.indices, minlength=table.shape[1]), kind="stable")
    n_own = 2 * width // 3
    rank = np.arange(len(order))
    target = np.where(rank < n_own, rank, n_own + rank % (width - n_own))
    signs = np.where(rank < n_own, 1.0, np.random.default_rng(0).choice([-1.0, 1.0], len(order)))
    dense = (table @ sparse.csr_array((signs, (order, target)), (table.shape[1], width))).toarray()
    return dense, np.where(np.arange(width) < n_own, order[:width], -1)


# --------------------------------------------------------------------------------------------------
# Everything that an attacker can get out of a container, as matrices.

# The most values that a sparse table is unpacked to.
_MOST_DENSE_VALUES = 4e7
# The rows that make a category common, and the columns that all rarer ones and all words share.
_COMMON = 10
_OF_TEXT = 128


@dataclass(frozen=True)
class AttackerInput:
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
    n_values: int | None = None  # of a table's categories; the rest count its words


def read_features(data: Data, *, with_details: bool = True) -> AttackerInput:
    """Read any container by the meaning of its columns."""
    data = containers.in_memory(data)
    if containers.kind_of(data) == "list":
        data = np.array(data, dtype=object)
    if containers.is_images(data):
        pixels = Pixels(data)
        values, _ = cleaned(averaged_down(data))
        unreduced = pixels if pixels.shape[1] > MOST_COLUMNS else None
        return AttackerInput(values, unreduced, value_sources=np.full(values.shape[1], -1))
    parts = _parts(data)
    values, own = cleaned(parts.numbers)
    sources, whole = parts.number_sources[own], None
    if parts.categories is not None:
        table, used = without_empty_columns(parts.categories)
        dense, kept = _dense_part(table, None if parts.n_values is None else used < parts.n_values)
        if dense.shape[1] < table.shape[1]:
            whole = sparse.csr_array(sparse.hstack([sparse.csr_array(values), table]))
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
    return AttackerInput(
        np.ascontiguousarray(values),
        whole,
        np.column_stack([detail for _, detail in details]) if details else None,
        parts.names,
        sources,
        np.array([source for source, _ in details], dtype=np.intp),
    )


def _dense_part(table: sparse.csr_array, is_value: Array | None) -> tuple[Array, Index]:
    """The columns that every attack gets, as in ``folded``. A linear attack also gets them all.

    Names and other free text make thousands of rare columns, in which the slow attacks find no more
    than the linear one. So beside a table's common categories, they get only a few columns.
    """
    width = _dense_width(table.shape[0])
    if is_value is None:
        return folded(table, width)
    is_common = is_value & (np.bincount(table.indices, minlength=len(is_value)) >= _COMMON)
    parts = []
    for own, most in ((np.flatnonzero(is_common), width), (np.flatnonzero(~is_common), _OF_TEXT)):
        dense, kept = folded(table[:, own], most)
        parts.append((dense, np.append(own, -1)[kept]))
    return np.hstack([dense for dense, _ in parts]), np.concatenate([kept for _, kept in parts])


def read_index(data: Data, *, row_numbers: bool) -> Array | None:
    """What a frame's index ships beside its columns. Bare ``row_numbers`` count only if asked."""
    index = containers.row_index(data)
    if index is None or containers.is_row_numbers(index):
        return None
    if not row_numbers and index.name is None and index.dtype.kind in "iu" and index.is_unique:
        return None
    found = read_features(index)
    return found.values if found.details is None else np.hstack([found.values, found.details])


def _parts(data: Data) -> _Parts:
    kind = containers.kind_of(data)
    n_rows = containers.count_rows(data)
    if kind == "sparse":
        full = sparse.csr_array(data, dtype=float)
        table, used = without_empty_columns(full)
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
    values = [(at, part) for at, own in enumerate(meanings) for part in own.categories]
    categories = values + [(at, part) for at, own in enumerate(meanings) for part in own.words]
    return _Parts(
        np.column_stack([np.empty((n_rows, 0)), *(n for own in meanings for n in own.numbers)]),
        positions.repeat([len(meaning.numbers) for meaning in meanings]),
        sparse.csr_array(sparse.hstack([part for _, part in categories])) if categories else None,
        positions[[at for at, _ in categories]].repeat([part.shape[1] for _, part in categories]),
        [(at, detail) for at, meaning in enumerate(meanings) for detail in meaning.details],
        tuple(f"x{at}" if own.name is None else str(own.name) for at, own in enumerate(columns)),
        sum(part.shape[1] for _, part in values),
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
