"""scikit-learn's classifiers and regressors in ONNX, in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from privsub._compose.routing import nested_parts
from privsub._input.types import Array
from privsub.export import _borrowed
from privsub.export._borrowed import quiet
from privsub.export._graph import Table, Tensor, Unsupported, side_by_side
from privsub.export._preprocessing import look_up

# --------------------------------------------------------------------------------------------------
# Decision trees, walked in float64 with plain operators.
#
# ONNX's own operators for trees round their thresholds or their sums to float32, which sends a
# timestamp down the wrong branch.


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


# --------------------------------------------------------------------------------------------------
# What a fitted classifier or regressor predicts, in float64.

_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_BOOSTED = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_AVERAGED = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)


class Classified(NamedTuple):
    """A column of positions in ``classes_``, and ``predict_proba`` if the model has it."""

    positions: Tensor
    probabilities: Tensor | None


def classify(model: BaseEstimator, x: Tensor) -> Classified:
    """As ``model.predict`` and ``model.predict_proba``."""
    if _is_softmax(model):
        scores = x.finite().astype(np.float64) @ model.coef_.T + model.intercept_
    elif (scores := _tree_scores(model, x)) is None:
        guess, *others = _borrowed.outputs(model, Table([x]))
        positions = look_up(guess.reshape(1), model.classes_, np.arange(len(model.classes_)), 0)
        has_probabilities = hasattr(model, "predict_proba")
        return Classified(positions, others[0].astype(np.float64) if has_probabilities else None)
    if type(model) in _AVERAGED:
        return Classified(scores.row_argmax(), scores)
    if scores.shape == (1,):  # two classes
        factor = 2 if getattr(model, "loss", None) == "exponential" else 1
        scores = side_by_side([scores * 0.0, scores * factor])
    return Classified(scores.row_argmax(), softmax(scores))


def regress(model: BaseEstimator, x: Tensor) -> Tensor:
    """As ``model.predict``, in one column."""
    scores = _tree_scores(model, x)
    if scores is None:
        return _borrowed.outputs(model, Table([x]))[0].reshape(1).astype(np.float64)
    return scores.apply("Exp") if getattr(model, "loss", None) in ("poisson", "gamma") else scores


def softmax(scores: Tensor) -> Tensor:
    """Runtimes approximate their own Softmax and Sigmoid."""
    powers = (scores - scores.row_max()).apply("Exp")
    return powers / powers.row_sum()


def thresholds(step: BaseEstimator, position: int) -> Array:
    """The values of one input at which the output of a step, or of a tree inside it, may jump."""
    found = [np.empty(0)]
    if hasattr(step, "bin_edges_"):
        found.append(step.bin_edges_[position])
    # A few trees show enough thresholds, and a forest has many.
    for part in nested_parts(step)[:8]:
        if type(part) in _HISTOGRAMS and hasattr(part, "n_iter_"):
            trees = _histogram_trees(part, 0)[:8]
        else:
            trees = [_read(part)] if hasattr(vars(part).get("tree_"), "threshold") else []
        found += [one.thresholds[(one.features == position) & (one.left > 0)] for one in trees]
    return np.concatenate(found)


def _is_softmax(model: BaseEstimator) -> bool:
    """Whether it is linear, and does not set each class against the rest."""
    if type(model) is LogisticRegression:
        is_plain = getattr(model, "multi_class", "auto") in ("auto", "deprecated")
        return is_plain and model.solver != "liblinear" and isinstance(model.coef_, np.ndarray)
    return type(model) is LinearDiscriminantAnalysis


def _tree_scores(model: BaseEstimator, x: Tensor) -> Tensor | None:
    """The trees' mean, or if they are boosted their sum. None for any other model."""
    if type(model) in _HISTOGRAMS:
        return _histogram_scores(model, x)
    is_boosted = type(model) in _BOOSTED and model.init in (None, "zero")
    if not is_boosted and type(model) not in _AVERAGED:
        return None
    # These trees round their input themselves.
    x = x.astype(np.float32).finite(allow_nan=get_tags(model).input_tags.allow_nan)
    if is_boosted:
        return _boosted_scores(model, x)
    trees = [_read(one) for one in getattr(model, "estimators_", [model])]
    return add_up(x, trees) / len(trees)


def _read(model: BaseEstimator, weight: float = 1.0) -> Tree:
    nodes = model.tree_
    return Tree(
        nodes.feature,
        nodes.threshold,
        nodes.missing_go_to_left,
        nodes.children_left,
        nodes.children_right,
        weight * nodes.value[:, 0],
    )


def _boosted_scores(model: BaseEstimator, x: Tensor) -> Tensor:
    origin = np.zeros((1, *x.shape))
    with quiet():
        totals = model.decision_function(origin) if is_classifier(model) else model.predict(origin)
    columns = []
    for total, stages in zip(totals.ravel(), model.estimators_.T, strict=True):
        start = total - model.learning_rate * sum(stage.predict(origin) for stage in stages)
        columns.append(add_up(x, [_read(stage, model.learning_rate) for stage in stages], start))
    return side_by_side(columns)


def _histogram_scores(model: BaseEstimator, x: Tensor) -> Tensor:
    if model.is_categorical_ is not None:
        raise Unsupported("it splits on categories. One-hot encode them in a step before it")
    starts = enumerate(model._baseline_prediction.ravel())
    return side_by_side([add_up(x, _histogram_trees(model, k), start) for k, start in starts])


def _histogram_trees(model: BaseEstimator, output: int) -> list[Tree]:
    """scikit-learn shows these in no public attribute, so this reads what skl2onnx reads."""
    fields = ["feature_idx", "num_threshold", "missing_go_to_left", "left", "right"]
    stages = [stage[output].nodes for stage in model._predictors]
    return [Tree._make([*(one[name] for name in fields), one["value"][:, None]]) for one in stages]
