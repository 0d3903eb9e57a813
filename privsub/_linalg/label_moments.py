"""How labels vary with the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input.containers import like, to_host
from privsub._input.label import Label
from privsub._input.types import Array, Block
from privsub._linalg.blas import dot
from privsub._system.memory import check_memory

_MOST_DENSE_CLASSES = 32


class SavedLabelMoments(TypedDict):
    """The saved form of ``LabelMoments``."""

    name: str
    classes: Array | None
    counts: Array
    cross: Array
    mean: float
    sum_of_squares: float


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

    def to_state(self) -> SavedLabelMoments:
        return SavedLabelMoments(
            name=self.name,
            classes=self.classes,
            counts=self.counts,
            cross=self.cross,
            mean=self.mean,
            sum_of_squares=self.sum_of_squares,
        )

    @classmethod
    def from_state(cls, saved: SavedLabelMoments) -> Self:
        return cls(
            saved["name"],
            saved["classes"],
            saved["counts"],
            saved["cross"],
            saved["mean"],
            saved["sum_of_squares"],
        )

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


def label_scatter(labels: Sequence[Label]) -> Array:
    """The centred scatter of the labels themselves, ordered as their stacked ``cross`` rows."""
    n_rows = len(labels[0].values)
    design = Design(labels, n_rows)
    check_memory(
        40 * design.width**2,
        f"Comparing {design.width:,} classes",
        "Merge classes, or pass sensitive_type='continuous' if the label is a quantity.",
    )
    gram = np.zeros((design.width, design.width))
    for start in range(0, n_rows, 65536):
        matrix = design.matrix(slice(start, min(start + 65536, n_rows)))
        gram += (matrix @ matrix.T).toarray()
    # The design holds a quantity standardised, and its cross moments are in its own units.
    units = [
        scale if x.continuous else 1.0 for x, (_, scale) in zip(labels, design.spreads, strict=True)
    ]
    scales = np.repeat(units, np.diff(design.starts))
    centred = gram - np.outer(gram[0], gram[0]) / n_rows  # the first row holds the totals
    return centred[1:, 1:] * np.outer(scales, scales)


class Design:
    """The labels as weights of the rows: ones, then class indicators and standardised values."""

    def __init__(self, labels: Sequence[Label], n_rows: int) -> None:
        self.labels = labels
        self.n_rows = n_rows
        self.starts = np.cumsum([1] + [label.n_classes or 1 for label in labels])
        self.width = int(self.starts[-1])
        self.spreads = [_mean_and_scale(x.values) if x.continuous else (0.0, 0.0) for x in labels]

    def matrix(self, rows: slice) -> sparse.csc_array:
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

    def sums(self, rows: slice, block: Block) -> Array:
        """The weighted sums of a block's rows."""
        matrix = self.matrix(rows)
        if sparse.issparse(block):
            return (matrix @ block).toarray()
        if self.width > _MOST_DENSE_CLASSES and isinstance(block, np.ndarray):
            return matrix.astype(block.dtype) @ block
        return to_host(dot(like(matrix.toarray(), block), block))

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


def exact_mean(values: Array) -> Array:
    """The mean over rows, which for a constant column is exactly its value."""
    return values[0] + (values - values[0]).mean(axis=0)


def _mean_and_scale(values: Array) -> tuple[float, float]:
    mean = float(exact_mean(values))
    return mean, float(np.sqrt(np.mean((values - mean) ** 2)))


def merge_labels(a: LabelMoments, b: LabelMoments, step: Array) -> LabelMoments:
    """``step`` leads from the mean of the rows of ``a`` to that of ``b``."""
    n_a = a.counts.sum()
    share = b.counts.sum() / (n_a + b.counts.sum())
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
    counts = np.zeros(len(classes), dtype=np.int64)
    cross = np.zeros((len(classes), len(step)))
    # Each part's sums were centred on its own mean, and move to the joint one.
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
    cross = (values - mean) @ label.cross
    squares = float(label.counts @ (values - mean) ** 2)
    return LabelMoments(
        label.name, None, label.counts.sum(keepdims=True), cross[None], mean, squares
    )
