"""Random Fourier features: an RBF kernel that remembers no row."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypedDict

import numpy as np

from privsub._input.blocks import MappedBlocks, RowBlocks
from privsub._input.containers import namespace, to_host
from privsub._input.label import Label
from privsub._input.types import Array, Block
from privsub._linalg.projection import scores_function
from privsub._system.memory import check_memory


class FourierMap(TypedDict):
    """The saved form of the features: cosines and sines of ``(x - centre) @ frequencies``."""

    centre: Array
    frequencies: Array


class Spread(NamedTuple):
    """The mean of some rows, and their summed squared distance from it."""

    n_rows: int
    mean: Array
    squares: float


def measure_spread(rows: RowBlocks, labels: Sequence[Label]) -> Spread:
    """One pass over the rows, which sets the kernel's width."""

    def of_block(part: slice) -> Spread:
        block = to_host(rows.block(part))
        mean = block.mean(axis=0, dtype=float)
        return Spread(len(block), mean, float(np.linalg.norm(block - mean) ** 2))

    with np.errstate(invalid="ignore", over="ignore"):
        spread = reduce(merge_spreads, map(of_block, rows.slices()))
    rows.check_squares(np.array(spread.squares))
    return spread


def merge_spreads(a: Spread, b: Spread) -> Spread:
    """The spread of the rows of both."""
    share = b.n_rows / (a.n_rows + b.n_rows)
    step = b.mean - a.mean
    squares = a.squares + b.squares + a.n_rows * share * float(step @ step)
    return Spread(a.n_rows + b.n_rows, a.mean + share * step, squares)


def draw_frequencies(n_columns: int, count: int, random_state: np.random.RandomState) -> Array:
    """Standard normal columns, made orthogonal in blocks, which estimates the kernel better."""
    check_memory(
        24 * n_columns * count,
        f"Drawing {count:,} frequencies for {n_columns:,} columns",
        "Lower n_fourier, or reduce the columns first, with PCA or TruncatedSVD.",
    )
    size = min(n_columns, count, 1024)
    blocks = random_state.standard_normal((-(-count // size), n_columns, size))
    axes, triangle = np.linalg.qr(blocks)
    # QR's own signs are biased; these make the directions uniform.
    signs = np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
    lengths = np.linalg.norm(blocks, axis=1, keepdims=True)
    return np.hstack(list(axes * signs * lengths))[:, :count]


def fourier_rows(rows: RowBlocks, centre: Array, frequencies: Array) -> RowBlocks:
    """The cosine and the sine of each frequency, computed as the rows are read."""
    phases_of = scores_function(rows.template, centre, frequencies)

    def features(block: Block) -> Block:
        phases = phases_of(block)
        xp = namespace(block)
        return xp.concat([xp.cos(phases), xp.sin(phases)], axis=1)

    return MappedBlocks(rows, features)
