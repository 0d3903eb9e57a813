"""The statistics that the solver needs, gathered in one pass and mergeable in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._labels import Label
from privsub._limits import check_memory
from privsub.subspace._rows import Array, Rows, like, to_host

# Gathering, merging and solving hold about this many d x d matrices at once.
_MATRICES_HELD = 5
_MOST_DENSE_CLASSES = 32


@dataclass(frozen=True)
class LabelMoments:
    """How one label varies with the centred columns.

    A categorical label has a row of ``cross`` for each class: the sum of its centred rows.
    A continuous one has a single row, weighted by the centred label, and ``classes=None``.
    """

    name: str
    classes: Array | None
    counts: Array
    cross: Array
    mean: float = 0.0
    sum_of_squares: float = 0.0

    @property
    def n_distinct(self) -> int:
        """The number of classes seen; for a continuous label, 2 unless it is constant."""
        if self.classes is None:
            return 1 + int(self.sum_of_squares > 0)
        return int(np.count_nonzero(self.counts))

    def between(self) -> Array:
        """``G`` such that ``G.T @ G`` is the between-class covariance."""
        n_rows = self.counts.sum()
        if self.classes is None:
            return self.cross / np.sqrt(n_rows * self.sum_of_squares)
        return self.cross / np.sqrt(n_rows * np.maximum(self.counts, 1))[:, None]

    def contrasts(self) -> Array:
        """Rows that span ``between()``, in the columns' units however rare a class is."""
        if self.classes is None:
            return self.between()
        counts = self.counts[self.counts > 0]
        means = self.cross[self.counts > 0] / counts[:, None]
        largest = counts.argmax()
        return np.delete(means, largest, axis=0) - means[largest]


@dataclass(frozen=True)
class Moments:
    """First and second moments of a table, and its cross moments with some labels.

    The mean is held as ``origin + offset``, so that a large origin costs a merge no precision.
    The centred scatter matrix is ``scatter`` itself, or ``factor.T @ factor`` for a wide table,
    or only its diagonal ``squares`` for a large sparse one.
    """

    n_rows: int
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
        return self.squares / self.n_rows

    def to_state(self) -> dict[str, Any]:
        """Plain containers and arrays, which name no private class when they are saved."""
        return {**vars(self), "labels": [dict(vars(label)) for label in self.labels]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Moments":
        labels = tuple(LabelMoments(**label) for label in state["labels"])
        return cls(**{**state, "labels": labels})


def gather(rows: Rows, labels: Sequence[Label], *, form: str = "auto") -> Moments:
    """Read the rows once.

    ``form`` is how to hold the second moments: ``"scatter"``, ``"factor"``, ``"diagonal"``
    (for sparse rows), or ``"auto"`` for the cheaper of the first two.
    """
    if form == "auto":
        form = "factor" if 2 * rows.n_rows <= rows.n_columns else "scatter"
    design = _Design(labels, rows.n_rows)
    check_memory(
        8 * _MATRICES_HELD * design.width * rows.n_columns,
        f"Holding {design.width:,} class means of {rows.n_columns:,} columns",
        "Merge classes, or pass sensitive_type='continuous' if the label is a quantity.",
    )
    read = {"scatter": _read_scatter, "factor": _read_factor, "diagonal": _read_diagonal}[form]
    with np.errstate(invalid="ignore", over="ignore"):
        origin, sums, second = read(rows, design)
    offset = sums[0] / rows.n_rows
    return Moments(
        rows.n_rows, rows.eps, origin, offset, labels=design.split(sums, offset), **second
    )


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of the rows of both, by Chan's update."""
    if len(a.labels) != len(b.labels):
        raise ValueError(
            f"sensitive_features has {len(b.labels)} column(s), but had {len(a.labels)} in "
            "earlier chunks. Pass the same private columns each time."
        )
    n_rows = a.n_rows + b.n_rows
    step = (b.origin - a.origin) + (b.offset - a.offset)
    labels = tuple(_merge_labels(*pair, step) for pair in zip(a.labels, b.labels, strict=True))
    scatter = _full_scatter(a) + _full_scatter(b)
    scatter += np.outer(step * (a.n_rows * b.n_rows / n_rows), step)
    offset = a.offset + step * (b.n_rows / n_rows)
    squares = scatter.diagonal().copy()
    return Moments(n_rows, max(a.eps, b.eps), a.origin, offset, squares, labels, scatter)


def label_scatter(labels: Sequence[Label]) -> Array:
    """The centred scatter of the labels themselves, ordered as their stacked ``cross`` rows."""
    n_rows = len(labels[0].values)
    design = _Design(labels, n_rows)
    check_memory(
        8 * _MATRICES_HELD * design.width**2,
        f"Comparing {design.width:,} classes",
        "Merge classes, or pass sensitive_type='continuous' if the label is a quantity.",
    )
    gram = np.zeros((design.width, design.width))
    for start in range(0, n_rows, 65536):
        matrix = design.matrix(slice(start, min(start + 65536, n_rows)))
        gram += (matrix @ matrix.T).toarray()
    units = [
        1.0 if not x.continuous else s for x, (_, s) in zip(labels, design.spreads, strict=True)
    ]
    scales = np.repeat(units, np.diff(design.starts))
    return (gram - np.outer(gram[0], gram[0]) / n_rows)[1:, 1:] * np.outer(scales, scales)


class _Design:
    """The labels as weights of the rows: ones, then class indicators and standardised values."""

    def __init__(self, labels: Sequence[Label], n_rows: int) -> None:
        self.labels, self.n_rows = labels, n_rows
        self.starts = np.cumsum([1] + [label.n_classes or 1 for label in labels])
        self.width = int(self.starts[-1])
        self.spreads = [_mean_and_scale(x.values) if x.continuous else (0.0, 0.0) for x in labels]

    def matrix(self, rows: slice) -> Any:
        """The weights of some rows, one row of the table to a column."""
        size = rows.stop - rows.start
        where = np.zeros((size, 1 + len(self.labels)), dtype=np.intp)
        weights = np.ones(where.shape)
        for j, (label, (mean, scale)) in enumerate(zip(self.labels, self.spreads, strict=True)):
            if label.continuous:
                where[:, j + 1] = self.starts[j]
                weights[:, j + 1] = (label.values[rows] - mean) / (scale or 1.0)
            else:
                where[:, j + 1] = self.starts[j] + label.values[rows]
        pointers = np.arange(size + 1) * where.shape[1]
        return sparse.csc_array((weights.ravel(), where.ravel(), pointers), (self.width, size))

    def sums(self, rows: slice, block: Any) -> Array:
        """The weighted sums of a block's rows."""
        matrix = self.matrix(rows)
        if sparse.issparse(block):
            return (matrix @ block).toarray()
        if self.width > _MOST_DENSE_CLASSES and isinstance(block, np.ndarray):
            return matrix.astype(block.dtype) @ block
        return to_host(like(matrix.toarray(), block) @ block)

    def split(self, sums: Array, offset: Array) -> tuple[LabelMoments, ...]:
        """Centre the sums and hand each label its own."""
        result = []
        for j, (label, (mean, scale)) in enumerate(zip(self.labels, self.spreads, strict=True)):
            own = sums[self.starts[j] : self.starts[j + 1]]
            if label.continuous:
                counts, squares = np.array([self.n_rows]), self.n_rows * scale**2
                own = own * scale - (label.values - mean).sum() * offset
                result.append(LabelMoments(label.name, None, counts, own, mean, squares))
            else:
                counts = np.bincount(label.values, minlength=label.n_classes)
                own = own - np.outer(counts, offset)
                result.append(LabelMoments(label.name, label.classes, counts, own))
        return tuple(result)


def _exact_mean(values: Array) -> Array:
    """The mean over rows, which for a constant column is exactly its value."""
    return values[0] + (values - values[0]).mean(axis=0)


def _mean_and_scale(values: Array) -> tuple[float, float]:
    mean = float(_exact_mean(values))
    return mean, float(np.sqrt(np.mean((values - mean) ** 2)))


def _check_scatter_fits(n_columns: int) -> None:
    check_memory(
        8 * _MATRICES_HELD * n_columns**2,
        f"The {n_columns:,} x {n_columns:,} covariance matrix",
        "For sparse X, call fit with output='components' and a small n_components, which forms "
        "no such matrix. Otherwise reduce the columns first, with PCA or TruncatedSVD.",
    )


def _read_scatter(rows: Rows, design: _Design) -> tuple[Array, Array, dict[str, Array]]:
    _check_scatter_fits(rows.n_columns)
    sample = rows.sample(256)
    origin = _exact_mean(sample)
    # Rows that already lie around zero go to BLAS as they are.
    shifted = bool((np.abs(origin) > 2 * (sample - origin).std(axis=0)).any())
    origin = origin.astype(float) if shifted else np.zeros(rows.n_columns)
    shift = like(origin, rows.template)
    scatter = np.zeros((rows.n_columns, rows.n_columns))
    sums = np.zeros((design.width, rows.n_columns))
    for part in rows.slices():
        block = rows.block(part) - shift if shifted else rows.block(part)
        scatter += to_host(block.T @ block)
        sums += design.sums(part, block)
    rows.check_squares(scatter.diagonal())
    scatter -= np.outer(sums[0], sums[0] / rows.n_rows)
    return origin, sums, {"scatter": scatter, "squares": np.maximum(scatter.diagonal(), 0)}


def _read_factor(rows: Rows, design: _Design) -> tuple[Array, Array, dict[str, Array]]:
    check_memory(
        8 * _MATRICES_HELD * rows.n_rows * rows.n_columns,
        f"The row space of {rows.n_rows:,} x {rows.n_columns:,} values",
        "For sparse X, use output='components' with a small n_components.",
    )
    everything = slice(0, rows.n_rows)
    block = to_host(rows.block(everything))
    origin = block[0] + (block[:64] - block[0]).mean(axis=0, dtype=float)
    centred = block - origin
    sums = design.sums(everything, centred)
    centred -= sums[0] / rows.n_rows
    squares = np.einsum("ij,ij->j", centred, centred)
    rows.check_squares(squares)
    # Turning the rows onto their principal axes keeps the scatter and none of the rows.
    rotation = np.linalg.eigh(centred @ centred.T)[1]
    return origin, sums, {"factor": rotation.T @ centred, "squares": squares}


def _read_diagonal(rows: Rows, design: _Design) -> tuple[Array, Array, dict[str, Array]]:
    n_columns = rows.n_columns
    sums = sum(design.sums(part, rows.data[part, :]) for part in rows.slices(65536))
    assert isinstance(sums, np.ndarray)
    mean, squares, stored = sums[0] / rows.n_rows, np.zeros(n_columns), np.zeros(n_columns)
    for part in rows.slices(65536):
        block = rows.data[part, :].astype(float)
        block.sum_duplicates()
        squares += np.bincount(block.indices, (block.data - mean[block.indices]) ** 2, n_columns)
        stored += np.bincount(block.indices, minlength=n_columns)
    squares += (rows.n_rows - stored) * mean**2
    rows.check_squares(squares)
    squares[squares <= rows.n_rows * (1e-12 * mean) ** 2] = (
        0  # constant but for the mean's rounding
    )
    return np.zeros(n_columns), sums, {"squares": squares}


def _full_scatter(moments: Moments) -> Array:
    if moments.scatter is not None:
        return moments.scatter
    assert moments.factor is not None
    _check_scatter_fits(moments.factor.shape[1])
    return moments.factor.T @ moments.factor


def _merge_labels(a: LabelMoments, b: LabelMoments, step: Array) -> LabelMoments:
    n_a, n_b = a.counts.sum(), b.counts.sum()
    share = n_b / (n_a + n_b)
    if a.name != b.name:
        unnamed = [name.startswith("sensitive_features") for name in (a.name, b.name)]
        if not any(unnamed):
            raise ValueError(
                f"sensitive_features has the column {b.name!r} where earlier chunks had "
                f"{a.name!r}. Pass the same private columns, in the same order, each time."
            )
    if a.classes is None or b.classes is None:
        a, b = _as_continuous(a), _as_continuous(b)
        gap = b.mean - a.mean
        return replace(
            a,
            counts=a.counts + b.counts,
            cross=a.cross + b.cross + n_a * share * gap * step,
            mean=a.mean + share * gap,
            sum_of_squares=a.sum_of_squares + b.sum_of_squares + n_a * share * gap**2,
        )
    codes, classes = pd.factorize(np.concatenate([a.classes, b.classes], dtype=object))
    counts, cross = np.zeros(len(classes), dtype=np.int64), np.zeros((len(classes), len(step)))
    for part, where, move in (
        (a, codes[: len(a.classes)], -share * step),
        (b, codes[len(a.classes) :], (1 - share) * step),
    ):
        counts[where] += part.counts
        cross[where] += part.cross + np.outer(part.counts, move)
    return LabelMoments(a.name, classes, counts, cross)


def _as_continuous(label: LabelMoments) -> LabelMoments:
    """Reread classes as quantities: a chunk of a continuous label may hold only whole numbers."""
    if label.classes is None:
        return label
    if any(isinstance(name, str) for name in label.classes):
        raise ValueError(
            "sensitive_features holds text in one chunk and continuous values in another. "
            "Pass the same private columns each time."
        )
    values = label.classes.astype(float)
    mean = float(np.average(values, weights=label.counts))
    cross, squares = (values - mean) @ label.cross, float(label.counts @ (values - mean) ** 2)
    return LabelMoments(
        label.name, None, label.counts.sum(keepdims=True), cross[None], mean, squares
    )
