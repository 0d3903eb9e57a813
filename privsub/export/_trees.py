"""Decision trees, walked in float64 with plain operators.

ONNX's own operators for trees round their thresholds or their sums to float32, which sends a
timestamp down the wrong branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from privsub._input.types import Array
from privsub.export._graph import Tensor, side_by_side


class Tree(NamedTuple):
    """An entry for each node, the root first. A leaf is a node whose ``left`` is not positive.

    A row goes left if its value is at most the threshold. ``values`` has a row for each node.
    """

    features: Array
    thresholds: Array
    missing_left: Array
    left: Array
    right: Array
    values: Array


def add_up(x: Tensor, trees: Sequence[Tree], start: Array | None = None) -> Tensor:
    """``start`` plus the values of each row's leaves, added in order as NumPy would add them."""
    values = np.concatenate([tree.values for tree in trees]).astype(np.float64)
    if start is not None:
        values[: len(trees[0].values)] += start
    leaves = _leaves(x.astype(np.float64), trees).pick(values)
    totals = x.graph.node("CumSum", [leaves, np.array(1)])
    return x.graph.node("Gather", [totals, np.array(len(trees) - 1)], axis=1)


def _leaves(x: Tensor, trees: Sequence[Tree]) -> Tensor:
    """The number of each row's leaf in each tree. All the trees go down one level at a time."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    features, thresholds, missing_left, left, right = (
        np.concatenate(arrays) for arrays in zip(*(tree[:-1] for tree in trees), strict=True)
    )
    is_leaf = left <= 0
    own = np.arange(len(left))
    left, right = (np.where(is_leaf, own, side + np.repeat(roots, sizes)) for side in (left, right))

    # Each test becomes "value >= bound", which a gap fails. Where gaps go right it is made on -x.
    both = side_by_side([x, x.apply("Neg")])
    above = np.where(thresholds == np.inf, np.nan, np.nextafter(thresholds, np.inf))
    bounds = np.where(missing_left, above, -thresholds)
    columns = np.where(is_leaf, 0, np.where(missing_left, features, features + x.shape[0]))
    children = np.where(missing_left, [left, right], [right, left]).T.ravel()

    columns, children = columns.astype(np.int32), children.astype(np.int32)
    nodes = x.columns([0]).apply("IsNaN").astype(np.int32) * 0 + roots
    level = roots
    while len(level := level[~is_leaf[level]]):
        seen = both.apply("GatherElements", nodes.pick(columns), axis=1)
        passed = seen.apply("GreaterOrEqual", nodes.pick(bounds)).astype(np.int32)
        nodes = (nodes + nodes + passed).pick(children)
        level = np.concatenate([left[level], right[level]])
    return nodes
