"""The statistics that the solver needs, gathered in one pass and mergeable in any order.

RDCA depends on the rows only through their mean, their covariance and each class's mean. Those of
two sets of rows can be merged exactly, which gives ``partial_fit`` and Dask the same model as
``fit``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple, Self, TypedDict, cast

import numpy as np
from scipy import linalg

from privsub._input.blocks import RowBlocks
from privsub._input.containers import like, to_host
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._utils.memory import check_memory
from privsub.desensitizers._rdca.blas import add_gram, dot, mirror
from privsub.desensitizers._rdca.label_moments import (
    Design,
    LabelMoments,
    SavedLabelMoments,
    exact_mean,
    merge_labels,
)

# Gathering, merging and solving hold about this many d x d matrices at once.
_MATRICES_HELD = 5
_FLUSH_ROWS = 12_000


Form = Literal["auto", "scatter", "factor", "diagonal"]


class SavedMoments(TypedDict):
    """The saved form of ``Moments``, as plain containers."""

    n_rows: int
    n_different: int
    weight: float
    eps: float
    origin: Array
    offset: Array
    squares: Array
    labels: list[SavedLabelMoments]
    scatter: Array | None
    factor: Array | None


class _Sums(NamedTuple):
    """What one pass over the rows gives. ``weighted`` has a row for each row of the design."""

    origin: Array
    weighted: Array
    squares: Array
    scatter: Array | None = None
    factor: Array | None = None


@dataclass(frozen=True)
class Moments:
    """First and second moments of a table, and its cross moments with some labels.

    The mean is held as ``origin + offset``, so that a large origin costs a merge no precision.
    The centred scatter matrix is ``scatter`` itself, or ``factor.T @ factor`` for a wide table,
    or only its diagonal ``squares`` for a large sparse one. ``weight`` is that of all the rows,
    of which no more than ``n_different`` have some weight and differ from each other.
    """

    n_rows: int
    n_different: int
    weight: float
    eps: float
    origin: Array
    offset: Array
    squares: Array
    labels: tuple[LabelMoments, ...]
    scatter: Array | None = None
    factor: Array | None = None

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def variance(self) -> Array:
        return self.squares / self.weight

    def to_state(self) -> SavedMoments:
        return cast(SavedMoments, vars(self) | {"labels": [x.to_state() for x in self.labels]})

    @classmethod
    def from_state(cls, saved: SavedMoments) -> Self:
        return cls(
            saved["n_rows"],
            saved["n_different"],
            saved["weight"],
            saved["eps"],
            saved["origin"],
            saved["offset"],
            saved["squares"],
            tuple(LabelMoments(**label) for label in saved["labels"]),
            saved["scatter"],
            saved["factor"],
        )


def gather(rows: RowBlocks, labels: Sequence[Label], *, form: Form = "auto") -> Moments:
    """Read the rows once.

    ``form`` is how to hold the second moments: ``"scatter"``, ``"factor"``, ``"diagonal"``
    (for sparse rows), or ``"auto"`` for the cheaper of the first two.
    """
    if form == "auto":
        form = "factor" if 2 * rows.n_rows <= rows.n_columns else "scatter"
    design = Design(labels)
    check_memory(
        8 * _MATRICES_HELD * design.width * rows.n_columns,
        f"Holding {design.width:,} class means of {rows.n_columns:,} columns",
        "Merge classes, or pass sensitive_type='continuous' if the label is a quantity.",
    )
    read = {"scatter": _read_scatter, "factor": _read_factor, "diagonal": _read_diagonal}[form]
    with np.errstate(invalid="ignore", over="ignore"):
        sums = read(rows, design)
    offset = sums.weighted[0] / (design.total or 1)
    by_label = design.split(sums.weighted, offset)
    return Moments(
        rows.n_rows,
        int(np.count_nonzero(labels[0].row_weights)),
        design.total,
        rows.eps,
        sums.origin,
        offset,
        sums.squares,
        by_label,
        sums.scatter,
        sums.factor,
    )


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of the rows of both, by Chan's update."""
    if len(a.labels) != len(b.labels):
        raise ValueError(
            f"sensitive_features has {len(b.labels)} column(s), but had {len(a.labels)} in "
            "earlier chunks. Pass the same private columns each time."
        )
    weight = a.weight + b.weight
    share = b.weight / (weight or 1)
    step = (b.origin - a.origin) + (b.offset - a.offset)
    labels = tuple(merge_labels(x, y, step, share) for x, y in zip(a.labels, b.labels, strict=True))
    scatter = _full_scatter(a) + _full_scatter(b)
    scatter += np.outer(step * (a.weight * share), step)
    offset = a.offset + step * share
    squares = scatter.diagonal().copy()
    n_rows, n_different, eps = a.n_rows + b.n_rows, a.n_different + b.n_different, max(a.eps, b.eps)
    return Moments(n_rows, n_different, weight, eps, a.origin, offset, squares, labels, scatter)


def _check_scatter_fits(n_columns: int) -> None:
    check_memory(
        8 * _MATRICES_HELD * n_columns**2,
        f"The {n_columns:,} x {n_columns:,} covariance matrix",
        "For sparse X, call fit with output='components' and a small n_components, which forms "
        "no such matrix. Otherwise reduce the columns first, with PCA or TruncatedSVD.",
    )


def _read_scatter(rows: RowBlocks, design: Design) -> _Sums:
    _check_scatter_fits(rows.n_columns)
    sample = to_host(rows.block(design.counted_rows(256)))
    origin = exact_mean(sample)
    # Rows that already lie around zero go to BLAS as they are.
    shifted = bool((np.abs(origin) > 2 * (sample - origin).std(axis=0)).any())
    origin = origin.astype(float) if shifted else np.zeros(rows.n_columns)
    shift = like(origin, rows.template)
    scatter = np.zeros((rows.n_columns, rows.n_columns))
    sums = np.zeros((design.width, rows.n_columns))
    # float32 products go into float64 every so often, so that their rounding does not pile up.
    single = rows.eps > 1e-10
    recent = np.zeros(scatter.shape, np.float32) if single else scatter
    flushed = 0
    for part in rows.slices():
        block = rows.block(part) - shift if shifted else rows.block(part)
        add_gram(recent, design.scaled(part, block))
        sums += design.sums(part, block)
        if single and (part.stop - flushed >= _FLUSH_ROWS or part.stop == rows.n_rows):
            scatter += recent
            recent.fill(0)
            flushed = part.stop
    rows.check_squares(scatter.diagonal())
    add_gram(scatter, sums[:1], -1 / (design.total or 1))  # centres it
    mirror(scatter)
    return _Sums(origin, sums, np.maximum(scatter.diagonal(), 0), scatter=scatter)


def _read_factor(rows: RowBlocks, design: Design) -> _Sums:
    check_memory(
        8 * (_MATRICES_HELD + 1) * rows.n_rows * rows.n_columns,
        f"The row space of {rows.n_rows:,} x {rows.n_columns:,} values",
        "Reduce the columns first, with TruncatedSVD. For RDCA on sparse X, an n_components below "
        "a quarter of the rows is enough.",
    )
    everything = slice(0, rows.n_rows)
    block = to_host(rows.block(everything))
    origin = exact_mean(block[design.counted_rows(64)].astype(float))
    centred = block - origin
    sums = design.sums(everything, centred)
    centred -= sums[0] / (design.total or 1)
    centred = to_host(design.scaled(everything, centred))
    squares = np.einsum("ij,ij->j", centred, centred)
    rows.check_squares(squares)
    # Turning the rows onto their principal axes keeps the scatter, in the solver's form.
    gram = np.zeros((rows.n_rows, rows.n_rows))
    add_gram(gram, centred.T)
    rotation = linalg.eigh(gram, driver="evd" if len(gram) > 1 else "ev", check_finite=False)[1]
    return _Sums(origin, sums, squares, factor=dot(rotation.T, centred))


def _read_diagonal(rows: RowBlocks, design: Design) -> _Sums:
    n_columns = rows.n_columns
    sums = reduce(np.add, (design.sums(part, rows.sparse[part, :]) for part in rows.slices(65536)))
    mean = sums[0] / design.total
    squares = np.zeros(n_columns)
    stored = np.zeros(n_columns)
    for part in rows.slices(65536):
        block = rows.sparse[part, :].astype(float)
        block.sum_duplicates()
        weights = np.repeat(design.labels[0].take(part).row_weights, np.diff(block.indptr))
        distances = (block.data - mean[block.indices]) ** 2
        squares += np.bincount(block.indices, weights * distances, n_columns)
        stored += np.bincount(block.indices, weights, n_columns)
    squares += (design.total - stored) * mean**2  # from the zeros, which are not stored
    rows.check_squares(squares)
    # A column is constant if it varies by no more than the rounding of its mean.
    squares[squares <= design.total * (1e-12 * mean) ** 2] = 0
    return _Sums(np.zeros(n_columns), sums, squares)


def _full_scatter(moments: Moments) -> Array:
    if moments.scatter is not None:
        return moments.scatter
    assert moments.factor is not None
    _check_scatter_fits(moments.factor.shape[1])
    return moments.factor.T @ moments.factor
