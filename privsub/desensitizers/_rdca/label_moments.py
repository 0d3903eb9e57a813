"""How labels vary with the columns of a table.

For classes this is each class's sum of centred rows, and for a quantity its covariance with each
column. These vectors span the signal subspace: along any direction at right angles to them, the
label has no linear trace.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypedDict, cast

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._input.containers import like, to_host
from privsub._input.label import Label
from privsub._input.labels import caseless_key, class_key
from privsub._input.types import Array, Block, Index
from privsub._utils.errors import Setting, SettingError
from privsub._utils.memory import check_memory
from privsub.desensitizers._rdca.blas import dot

_MOST_DENSE_CLASSES = 32
# What a saved name begins with, and the name of the class into which saving pools the smallest.
_SAVED = "\x1f"
POOL = f"{_SAVED}pool"


class SavedLabelMoments(TypedDict):
    """The saved form of ``LabelMoments``."""

    name: str
    classes: Array | None
    counts: Array
    sizes: Array
    n_unknown: int
    cross: Array
    mean: float
    sum_of_squares: float
    known_sum: Array | None
    settled: Array | None
    guessed: bool


@dataclass(frozen=True)
class LabelMoments:
    """How one label varies with the centred columns.

    A categorical label has a row of ``cross`` for each class: the sum of its centred rows.
    A continuous one has a single row, weighted by the centred label, and ``classes=None``.
    ``counts`` are the weights of the rows where the label is known, and ``sizes`` their numbers.
    If a quantity is unknown for some rows, ``known_sum`` is the sum of the other centred rows,
    which a merge needs. ``settled`` spans the contrasts within ``POOL``: see ``sealing.py``.
    """

    name: str
    classes: Array | None
    counts: Array
    sizes: Array
    n_unknown: int
    cross: Array
    mean: float = 0.0
    sum_of_squares: float = 0.0
    known_sum: Array | None = None
    settled: Array | None = None
    guessed: bool = False

    @property
    def n_distinct(self) -> int:
        """The number of classes seen; for a continuous label, 2 unless it is constant."""
        if self.classes is None:
            return 1 + int(self.sum_of_squares > 0)
        return int(np.count_nonzero(self.counts)) + (
            0 if self.settled is None else len(self.settled)
        )

    def to_state(self) -> SavedLabelMoments:
        return cast(SavedLabelMoments, dict(vars(self)))

    def between(self) -> Array:
        """``G`` such that ``G.T @ G`` is the between-class covariance."""
        n_rows = self.counts.sum()
        if self.classes is None:
            return self.cross / np.sqrt(n_rows * self.sum_of_squares)
        return self.cross / np.sqrt(n_rows * np.where(self.counts > 0, self.counts, 1))[:, None]

    def contrasts(self) -> Array:
        """Rows that span ``between()``, in the columns' units however rare a class is."""
        if self.classes is None:
            return self.between()
        counts = self.counts[self.counts > 0]
        means = self.cross[self.counts > 0] / counts[:, None]
        if len(counts):
            means = np.delete(means, counts.argmax(), axis=0) - means[counts.argmax()]
        return means if self.settled is None else np.vstack([means, self.settled])


def saved_name(name: object, among: Collection[object] = ()) -> object:
    """What stands for a class in a file: a digest, by which its later rows can find it.

    A small number stays, since a digest would not hide it, and it may turn out to be a quantity.
    ``among`` are the names that the model has saved already.
    """
    if isinstance(name, str) and name.startswith(_SAVED):
        return name
    if isinstance(name, Real | np.bool_) and abs(float(name)) < 10_000 and float(name) % 1 == 0:
        return int(class_key(name))
    # Up to format 3 a digest was of the name in any case, and had no mark of its own.
    if among and (caseless := _digest(caseless_key(name))) in among:
        return caseless
    return _digest(class_key(name)) + "="


def _digest(key: str) -> str:
    return _SAVED + hashlib.blake2s(key.encode(errors="replace"), digest_size=8).hexdigest()


def label_scatter(labels: Sequence[Label]) -> Array:
    """The centred scatter of the labels themselves, ordered as their stacked ``cross`` rows."""
    design = Design(labels)
    check_memory(
        40 * design.width**2,
        f"Comparing {design.width:,} classes",
        "Merge classes, or pass sensitive_type='continuous' if the label is a quantity.",
    )
    gram = np.zeros((design.width, design.width))
    for start in range(0, design.n_rows, 65536):
        rows = slice(start, min(start + 65536, design.n_rows))
        gram += (design.matrix(rows) @ design.matrix(rows, weighted=False).T).toarray()
    centred = gram - np.outer(gram[0], gram[0]) / gram[0, 0]  # the first row holds the totals
    # The design holds a quantity standardised, and its cross moments are in its own units.
    units = [
        spread[1] if x.continuous else 1.0 for x, spread in zip(labels, design.spreads, strict=True)
    ]
    scales = np.repeat(units, np.diff(design.starts))
    own = slice(1, design.starts[-1])
    return centred[own, own] * np.outer(scales, scales)


class Design:
    """The labels as weights of the rows.

    First come ones; then each label's class indicators or standardised values, which are zero
    where it is unknown; and last, for each quantity that is partly unknown, where it is known.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = labels
        self.n_rows = len(labels[0].values)
        self.weights = labels[0].weights
        self.total = self.n_rows if self.weights is None else float(self.weights.sum())
        self.starts = np.cumsum([1] + [1 if x.continuous else x.n_classes for x in labels])
        self._partial = [j for j, x in enumerate(labels) if x.continuous and not x.known.all()]
        self.width = int(self.starts[-1]) + len(self._partial)
        self.spreads = [_mean_and_scale(x) if x.continuous else (0.0, 0.0) for x in labels]

    def matrix(self, rows: slice, *, weighted: bool = True) -> sparse.csc_array:
        """The weights of some rows, one row of the table to a column."""
        size = rows.stop - rows.start
        where = np.zeros((size, 1 + len(self.labels) + len(self._partial)), dtype=np.intp)
        entries = np.ones(where.shape)
        for j, (mean, scale) in enumerate(self.spreads):
            label = self.labels[j].take(rows)
            if label.continuous:
                where[:, j + 1] = self.starts[j]
                entries[:, j + 1] = np.nan_to_num((label.values - mean) / (scale or 1.0))
            else:
                where[:, j + 1] = np.where(label.known, self.starts[j] + label.values, 0)
                entries[:, j + 1] = label.known
        for k, j in enumerate(self._partial):
            where[:, 1 + len(self.labels) + k] = self.starts[-1] + k
            entries[:, 1 + len(self.labels) + k] = self.labels[j].take(rows).known
        if weighted and self.weights is not None:
            entries *= self.weights[rows, None]
        pointers = np.arange(size + 1) * where.shape[1]
        return sparse.csc_array((entries.ravel(), where.ravel(), pointers), (self.width, size))

    def scaled(self, rows: slice, block: Block) -> Block:
        """A block whose Gram matrix is the weighted one."""
        if self.weights is None:
            return block
        return block * like(np.sqrt(self.weights[rows, None]), block)

    def counted_rows(self, size: int) -> Index | slice:
        """At most ``size`` evenly spaced rows among those that have some weight."""
        if self.weights is None or not self.weights.any():
            return slice(None, None, -(-self.n_rows // size))
        rows = np.flatnonzero(self.weights)
        return rows[:: -(-len(rows) // size)]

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
            known = label.take(np.flatnonzero(label.known))
            n_unknown = int(np.count_nonzero(~label.known & (label.row_weights > 0)))
            if label.classes is not None:
                counts = np.bincount(known.values, known.weights, minlength=label.n_classes)
                sizes = np.bincount(label.values[label.usable], minlength=label.n_classes)
                cross: Array = own - np.outer(counts, offset)
                result.append(
                    LabelMoments(
                        label.name,
                        label.classes,
                        counts,
                        sizes,
                        n_unknown,
                        cross,
                        guessed=label.guessed,
                    )
                )
                continue
            total = known.row_weights.sum()
            cross = own * scale - np.sum(known.row_weights * (known.values - mean)) * offset
            known_sum = None
            if j in self._partial:
                known_sum = sums[self.starts[-1] + self._partial.index(j)] - total * offset
            sizes = np.array([np.count_nonzero(label.usable)])
            squares = total * scale**2
            result.append(
                LabelMoments(
                    label.name,
                    None,
                    np.array([total]),
                    sizes,
                    n_unknown,
                    cross,
                    mean,
                    squares,
                    known_sum,
                )
            )
        return tuple(result)


def exact_mean(values: Array) -> Array:
    """The mean over rows, which for a constant column is exactly its value."""
    return values[0] + (values - values[0]).mean(axis=0)


def _mean_and_scale(label: Label) -> tuple[float, float]:
    own = label.take(np.flatnonzero(label.usable))
    if not len(own.values):
        return 0.0, 0.0
    mean = own.values[0] + np.average(own.values - own.values[0], weights=own.weights)
    return float(mean), float(np.sqrt(np.average((own.values - mean) ** 2, weights=own.weights)))


def merge_labels(a: LabelMoments, b: LabelMoments, step: Array, share: float) -> LabelMoments:
    """``step`` leads from the mean of the rows of ``a`` to that of ``b``, with its ``share``."""
    # Each part's sums were centred on its own mean, and move to the joint one.
    moves = (-share * step, (1 - share) * step)
    if a.name != b.name:
        unnamed = [name.startswith("sensitive_features") for name in (a.name, b.name)]
        if not any(unnamed):
            raise ValueError(
                f"sensitive_features has the column {b.name!r} where earlier chunks had "
                f"{a.name!r}. Pass the same private columns, in the same order, each time."
            )
    if a.classes is None or b.classes is None:
        return _merge_quantities(_as_continuous(a), _as_continuous(b), moves)
    names = np.concatenate([a.classes, b.classes], dtype=object)
    known = set(a.classes.tolist())
    keys = (
        names if a.classes.tolist() == b.classes.tolist() else [saved_name(x, known) for x in names]
    )
    codes = pd.factorize(np.array(keys, dtype=object))[0]
    classes = names[np.unique(codes, return_index=True)[1]]
    adding = sparse.csr_array(
        (np.ones(len(codes), np.intp), (codes, np.arange(len(codes)))), (len(classes), len(codes))
    )
    moved = [x.cross + np.outer(x.counts, move) for x, move in zip((a, b), moves, strict=True)]
    return LabelMoments(
        a.name,
        classes,
        adding @ np.concatenate([a.counts, b.counts]),
        adding @ np.concatenate([a.sizes, b.sizes]),
        a.n_unknown + b.n_unknown,
        adding @ np.vstack(moved),
        settled=a.settled,  # Only what came first can have been saved.
        guessed=all(x.guessed for x in (a, b) if len(x.counts)),
    )


def _merge_quantities(a: LabelMoments, b: LabelMoments, moves: Sequence[Array]) -> LabelMoments:
    counts = a.counts + b.counts
    mean = a.mean + (b.mean - a.mean) * float(b.counts[0] / (counts[0] or 1))
    cross = a.cross + b.cross
    squares = a.sum_of_squares + b.sum_of_squares
    known_sum = np.zeros(cross.shape[1])
    for part, move in zip((a, b), moves, strict=True):
        own_sum = part.counts[0] * move + (0 if part.known_sum is None else part.known_sum)
        cross += (part.mean - mean) * own_sum
        squares += float(part.counts[0]) * (part.mean - mean) ** 2
        known_sum += own_sum
    sizes, n_unknown = a.sizes + b.sizes, a.n_unknown + b.n_unknown
    return LabelMoments(a.name, None, counts, sizes, n_unknown, cross, mean, squares, known_sum)


def _as_continuous(label: LabelMoments) -> LabelMoments:
    """Reread classes as quantities: a chunk of a continuous label may hold only whole numbers."""
    if label.classes is None:
        return label
    if any(isinstance(name, str) for name in label.classes):
        raise SettingError(
            "sensitive_features was read as classes in one chunk, and is continuous in another. "
            "Pass the same private columns each time, and for a quantity start again with ",
            Setting("sensitive_type", "continuous"),
            ".",
        )
    values = label.classes.astype(float)
    total = label.counts.sum(keepdims=True)
    mean = float(label.counts @ values / (total[0] or 1))
    cross = (values - mean) @ label.cross
    squares = float(label.counts @ (values - mean) ** 2)
    sizes, known_sum = label.sizes.sum(keepdims=True), label.cross.sum(axis=0)
    return LabelMoments(
        label.name, None, total, sizes, label.n_unknown, cross[None], mean, squares, known_sum
    )
