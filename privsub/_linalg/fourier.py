"""Random Fourier features: an RBF kernel that remembers no row."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import linalg

from privsub._input.blocks import MappedBlocks, RowBlocks
from privsub._input.containers import like, namespace, to_host
from privsub._input.label import Label
from privsub._input.types import Array, Block
from privsub._linalg.blas import dot
from privsub._system.memory import check_memory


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
