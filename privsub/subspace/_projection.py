"""Applying a fitted linear map to rows, in their own precision and on their own device."""

from collections.abc import Callable
from typing import Any

from privsub._limits import check_memory
from privsub._typing import Array
from privsub.subspace._rows import Rows, like, to_host

# Blocks of this many values stay in cache between the steps of a low-rank update.
_CACHED_VALUES = 2**17


def project(rows: Rows, mean: Array, weights: Array) -> Any:
    """``(rows - mean) @ weights``."""
    if not rows.is_sparse:
        return rows.apply(scores_function(rows.template, mean, weights), weights.shape[1])
    check_memory(
        16 * rows.n_rows * weights.shape[1],
        f"A dense result of {rows.n_rows:,} x {weights.shape[1]:,}",
        "Transform fewer rows at a time, or lower n_components.",
    )
    rows.check_finite(rows.data)
    scores = rows.data @ weights
    scores -= mean @ weights
    return scores.astype(rows.template.dtype, copy=False)


def rebuild(rows: Rows, mean: Array, directions: Array, filters: Array, keep: bool) -> Any:
    """Take ``(rows - mean) @ filters @ directions.T`` out of the rows, or ``keep`` only that."""
    scores = scores_function(rows.template, mean, filters)
    back = like(directions.T, rows.template)
    if keep:
        origin = like(mean, rows.template)
        return rows.apply(lambda block: origin + scores(block) @ back, rows.n_columns)
    on_host = hasattr(rows.template, "flags")
    size = max(32, _CACHED_VALUES // rows.n_columns) if on_host and not rows.is_frame else None
    return rows.apply(lambda block: block - scores(block) @ back, rows.n_columns, size)


def scores_function(template: Any, mean: Array, weights: Array) -> Callable[[Any], Any]:
    """``(block - mean) @ weights`` for blocks like ``template``."""
    origin, placed = like(mean, template), like(weights, template)
    # float32 cannot hold a large mean exactly; what it drops is taken off afterwards.
    rest = like((mean - to_host(origin)) @ weights, template)
    return lambda block: (block - origin) @ placed - rest
