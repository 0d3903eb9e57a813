"""The cell that a ``CertifiedDesensitizer`` with a limit gives a row. All of it is in float64."""

import numpy as np

from privsub.desensitizers._certified.boosting import Trees
from privsub.desensitizers._certified.scores import REACH, Scaling, Scores
from privsub.desensitizers._certified.search import Search
from privsub.export._graph import Tensor, side_by_side
from privsub.export._models import softmax


def assign(search: Search, said: Tensor, table: Tensor) -> Tensor:
    """As ``reader.read`` and then ``path.assign``."""
    reader, rule = search["reader"], search["rule"]
    targets = said.astype(np.float64)
    if reader["scaling"] is not None:
        targets = _scaled(targets, reader["scaling"])
        model = reader["utility"]
        targets = targets.clip(-REACH, REACH) if model is None else _predict(model, targets)
    odds = targets @ rule["weights"] + rule["bias"]
    if (private := reader["private"]) is None or rule["charges"] is None:
        return odds.row_argmax().reshape()
    features = _scaled(table.astype(np.float64), private["scaling"])
    odds += side_by_side([_predict(one, features) for one in private["models"]]) @ rule["charges"]
    turns = (features.clip(-REACH, REACH) @ private["direction"] + 0.25).apply("Abs")
    draws = (turns.apply("Mod", 1.0, fmod=1) * 2.0 - 1.0).apply("Abs")
    n_cells = len(rule["bias"])
    reached = (odds - odds.row_max()).apply("Max", -50.0).apply("Exp") @ np.tri(n_cells).T
    passed = reached.apply("Less", draws * reached.columns([n_cells - 1]))
    return passed.astype(np.int64).row_sum().reshape()


def probabilities(scores: Tensor) -> Tensor:
    """As ``scores.probabilities``."""
    return softmax(side_by_side([scores * 0.0, scores]) if scores.shape == (1,) else scores)


def _scaled(x: Tensor, scaling: Scaling) -> Tensor:
    table = (x.columns(scaling["columns"]) - scaling["mean"]) / scaling["scale"]
    return table.replace(table.apply("IsNaN"), 0.0)


def _predict(model: Scores, x: Tensor) -> Tensor:
    scores = x.clip(-REACH, REACH) @ model["weights"] + model["bias"]
    if len(model["trees"]["leaves"]):
        scores += _add_up(model["trees"], x)
    return scores if model["continuous"] else probabilities(scores)


def _add_up(trees: Trees, x: Tensor) -> Tensor:
    n_trees, n_leaves, n_scores = trees["leaves"].shape
    depth = trees["columns"].shape[1]
    answers = x.graph.node("Gather", [x, trees["columns"]], axis=1)
    answers = answers.apply("Greater", trees["thresholds"]).astype(np.float32)
    leaves = (answers @ 2.0 ** np.arange(depth)[::-1, None]).reshape(n_trees).astype(np.int64)
    values = (leaves + n_leaves * np.arange(n_trees)).pick(trees["leaves"].reshape(-1, n_scores))
    return values.row_sum().reshape(n_scores)
