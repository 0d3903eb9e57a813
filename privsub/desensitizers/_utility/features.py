"""The non-linear features in which UtilityDesensitizer looks for the utility label.

Random Fourier features (Rahimi and Recht, 2007) stand in for an RBF kernel. A linear eraser on them
removes non-linear traces of the label too, and unlike a kernel's landmarks they keep no training
row.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import linalg, sparse

from privsub._input.blocks import MappedBlocks, RowBlocks
from privsub._input.containers import like, namespace, to_host
from privsub._input.label import Label
from privsub._input.tables import FeatureTable
from privsub._input.types import Array, Block
from privsub._utils.memory import check_memory
from privsub.desensitizers._rdca.blas import dot

# --------------------------------------------------------------------------------------------------
# Random Fourier features: an RBF kernel that remembers no row.


class FourierMap(TypedDict):
    """The saved form of the features: cosines and sines of ``(x - centre) @ frequencies``.

    Each column of ``x - centre`` is first held within its ``reach``, if there is one.
    """

    centre: Array
    frequencies: Array
    reach: Array | None


class Spread(NamedTuple):
    """The weight and the mean of some rows, and each column's summed squares about it."""

    weight: float
    mean: Array
    squares: Array


def measure_spread(rows: RowBlocks, labels: Sequence[Label]) -> Spread:
    """One pass over the rows, which sets the kernel's width. The first label has their weights."""

    def of_block(part: slice) -> Spread:
        block = to_host(rows.block(part))
        weights = labels[0].take(part).row_weights
        origin = block[weights.argmax()].astype(float)  # so that a constant has no spread at all
        centred = block - origin
        offset = np.einsum("i,ij->j", weights, centred) / (weights.sum() or 1)
        centred -= offset
        mean = origin + offset
        return Spread(weights.sum(), mean, np.einsum("i,ij,ij->j", weights, centred, centred))

    with np.errstate(invalid="ignore", over="ignore"):
        spread = reduce(merge_spreads, map(of_block, rows.slices()))
    rows.check_squares(spread.squares)
    return spread


def merge_spreads(a: Spread, b: Spread) -> Spread:
    """The spread of the rows of both."""
    share = b.weight / (a.weight + b.weight or 1)
    step = b.mean - a.mean
    squares = a.squares + b.squares + a.weight * share * step**2
    return Spread(a.weight + b.weight, a.mean + share * step, squares)


def draw_frequencies(n_columns: int, count: int, random_state: np.random.RandomState) -> Array:
    """Standard normal columns, made orthogonal in blocks, which estimates the kernel better."""
    check_memory(
        24 * n_columns * count,
        f"Drawing {count:,} frequencies for {n_columns:,} columns",
        "Lower n_fourier, or reduce the columns first, with PCA or TruncatedSVD.",
    )
    size = min(n_columns, count, 1024)
    blocks = random_state.standard_normal((-(-count // size), n_columns, size))
    return np.hstack([_orthogonalised(block) for block in blocks])[:, :count]


def _orthogonalised(block: Array) -> Array:
    axes, triangle = linalg.qr(block, mode="economic", check_finite=False)
    # QR's own signs are biased; these make the directions uniform.
    return axes * np.sign(triangle.diagonal()) * np.linalg.norm(block, axis=0)


def fourier_map(spread: Spread, draws: Array, gamma: float, scales: Array | None) -> FourierMap:
    """The features of the columns divided by ``scales``, from standard normal ``draws``."""
    scales = np.ones(len(draws)) if scales is None else scales
    scaled = spread._replace(squares=spread.squares / scales**2)
    width = np.sqrt(2 * gamma * scaled.weight / scaled.squares.sum())
    return {
        "centre": spread.mean,
        "frequencies": draws * (width / scales[:, None]),
        "reach": reach_of(scaled) * scales,
    }


def reach_of(spread: Spread) -> Array:
    """How far from its mean each column may count.

    Standardising makes a rare indicator huge, and a row that has it is then far from every other,
    whatever else they share. A value is held back only if it is beyond three standard deviations
    and would also make up a tenth of a typical squared distance.
    """
    variances = spread.squares / spread.weight
    return np.sqrt(np.maximum(9 * variances, variances.sum() / 10))


def fourier_rows(rows: RowBlocks, fourier: FourierMap, *, single: bool = False) -> RowBlocks:
    """The cosine and the sine of each frequency, computed as the rows are read.

    With ``single`` they are float32 whatever the rows are, which makes all that follows quicker.
    """
    xp = namespace(rows.template)
    origin = like(fourier["centre"], rows.template)
    # float32 cannot hold a large centre exactly; what it drops is taken off afterwards.
    rest = like(fourier["centre"] - to_host(origin), rows.template)
    reach = None if fourier["reach"] is None else like(fourier["reach"], rows.template)
    result = xp.astype(rows.template, xp.float32) if single else rows.template
    frequencies = like(fourier["frequencies"], result)

    def features(block: Block) -> Block:
        centred = block - origin - rest
        if reach is not None:
            centred = xp.maximum(xp.minimum(centred, reach), -reach)
        phases = dot(xp.astype(centred, result.dtype, copy=False), frequencies)
        if not isinstance(phases, np.ndarray):
            return xp.concat([xp.cos(phases), xp.sin(phases)], axis=1)
        # NumPy can write both halves in place, which saves a copy of the widest array here.
        both = np.empty((len(phases), 2, phases.shape[1]), phases.dtype)
        np.cos(phases, out=both[:, 0])
        np.sin(phases, out=both[:, 1])
        return both.reshape(len(phases), -1)

    return MappedBlocks(rows, features)


# --------------------------------------------------------------------------------------------------
# Choosing the scale of each column, so that its unit does not decide how much it counts.
#
# Distances and the ridge both favour a column of large numbers. Standardising is no cure for every
# table: where columns share a unit, as pixels or principal components do, it only magnifies the
# quiet ones. So a small model tries the choices, and the columns stay as given unless one is
# better.

# Spreads within this ratio of each other are alike, and a gap of the next may be a change of unit.
_ALIKE = 1.5
_GAP = 4
_MOST_GAPS = 3
# How much of the error, or of what is explained if that is less, a change of scales must gain.
_WORTHWHILE = 0.03


def choose_scales(
    table: FeatureTable,
    spread: Spread,
    utility: Sequence[Label],
    error_with: Callable[[Array], float],
) -> Array | None:
    """What to divide each column by, or None to leave them all as they are."""
    deviations = np.sqrt(spread.squares / spread.weight)
    varies = deviations > 1e-14 * np.abs(spread.mean)
    if deviations[varies].max() <= _ALIKE * deviations[varies].min():
        return None
    standard = np.where(varies, deviations / np.median(deviations[varies]), 1.0)
    # Most columns may share a unit, and the few largest have another.
    largest = np.sort(standard[standard >= 1])[::-1]
    limits = largest[1:][largest[:-1] > _GAP * largest[1:]][:_MOST_GAPS]
    choices = [np.where(standard > limit, standard, 1.0) for limit in limits]
    # The spread that y leaves is a column's noise. Its whole spread would shrink those that tell.
    explained = np.max([_explained(table, spread, label) for label in utility], axis=0)
    choices.append(standard * np.sqrt(1 - np.minimum(explained, 0.9)))
    best, least = None, error_with(np.ones(len(standard)))
    for scales in choices:
        error = error_with(scales)
        if least - error > _WORTHWHILE * min(least, max(1 - least, 0.01)):
            best, least = scales, error
    return best


def _explained(table: FeatureTable, spread: Spread, label: Label) -> Array:
    """The share of each column's variance that the label accounts for."""
    if label.continuous:
        centred = label.values - np.average(label.values, weights=label.weights)
        label = Label(label.name, centred, None, label.weights)
        sizes = np.array([label.row_weights @ centred**2])
    else:
        sizes = np.bincount(label.values[label.known], label.row_weights[label.known])
    sums = table.summarise(partial(_sums, mean=spread.mean), [label], lambda a, b: a + b)
    return (sums**2 / sizes[:, None]).sum(axis=0) / np.where(spread.squares > 0, spread.squares, 1)


def _sums(rows: RowBlocks, labels: Sequence[Label], mean: Array) -> Array:
    """The centred rows, summed by class or weighted by a quantity."""
    total = np.zeros((labels[0].n_classes or 1, rows.n_columns))
    for part in rows.slices():
        own = labels[0].take(part)
        size = len(own.values)
        weights = own.row_weights * (own.values if own.continuous else 1)
        codes = np.zeros(size, np.intp) if own.continuous else np.maximum(own.values, 0)
        design = sparse.csr_array((weights, (codes, np.arange(size))), (len(total), size))
        total += design @ (to_host(rows.block(part)) - mean)
    return total
