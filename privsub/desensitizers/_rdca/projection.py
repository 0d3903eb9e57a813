"""Applying a fitted linear map to rows, in their own precision and on their own device."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from privsub._input.blocks import RowBlocks
from privsub._input.containers import like, to_host
from privsub._input.types import Array, Block
from privsub._utils.memory import check_memory
from privsub.desensitizers._rdca.blas import add_product, dot


class Eraser(TypedDict):
    """The saved form of a map that stays in the table's own columns.

    It takes ``(x - mean) @ filters @ directions.T`` out of each row, or ``keep``s only that.
    """

    directions: Array
    filters: Array
    keep: bool


def project(rows: RowBlocks, mean: Array, weights: Array) -> Block:
    """``(rows - mean) @ weights``."""
    if not rows.is_sparse:
        return rows.apply(scores_function(rows.template, mean, weights), weights.shape[1])
    check_memory(
        16 * rows.n_rows * weights.shape[1],
        f"A dense result of {rows.n_rows:,} x {weights.shape[1]:,}",
        "Transform fewer rows at a time, or lower n_components.",
    )
    rows.check_finite(rows.sparse)
    scores = rows.sparse @ weights
    scores -= mean @ weights
    return scores.astype(rows.template.dtype, copy=False)


def rebuild(rows: RowBlocks, mean: Array, eraser: Eraser) -> Block:
    """Apply an ``Eraser``."""
    directions = eraser["directions"]
    filters = eraser["filters"]
    if not eraser["keep"] and isinstance(rows.template, np.ndarray):
        return _subtract(rows, mean, directions, filters)
    scores = scores_function(rows.template, mean, filters)
    back = like(directions.T, rows.template)
    origin = like(mean, rows.template)
    if eraser["keep"]:
        return rows.apply(lambda block: origin + scores(block) @ back, rows.n_columns)
    return rows.apply(lambda block: block - scores(block) @ back, rows.n_columns)


def _subtract(rows: RowBlocks, mean: Array, directions: Array, filters: Array) -> Array:
    """The low-rank update in NumPy, written straight into the result."""
    # Scores have about unit variance, so a mean that is small beside them costs no precision.
    centre = bool((np.einsum("i,ij->j", np.abs(mean), np.abs(filters)) > 100).any())
    # A last filter of ones shows NaN and infinity without a pass of its own.
    filters = np.hstack([filters, np.ones((len(filters), 1))])
    template = to_host(rows.template)
    origin = like(mean if centre else 0 * mean, template)
    rest = np.einsum("i,ij->j", mean - origin, filters)
    weights, rest, back = (like(x, template) for x in (filters, rest, -directions.T))
    result = to_host(rows.empty(rows.n_columns))
    for part in rows.slices():
        result[part] = rows.block(part)
        block = result[part]
        scores = dot(block - origin if centre else block, weights) - rest
        if not np.isfinite(scores).all():
            rows.check_finite(block)
        add_product(block, scores[:, :-1], back)
    return result


def scores_function(template: Block, mean: Array, weights: Array) -> Callable[[Block], Block]:
    """``(block - mean) @ weights`` for blocks like ``template``."""
    origin = like(mean, template)
    placed = like(weights, template)
    # float32 cannot hold a large mean exactly; what it drops is taken off afterwards.
    rest = like((mean - to_host(origin)) @ weights, template)
    return lambda block: (block - origin) @ placed - rest
