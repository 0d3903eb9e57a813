"""A CertifiedDesensitizer in ONNX: the wrapped model's output, and then each row's cell.

The certificate holds only if the file puts each row in the cell that Python does. So all of it is
in float64, and the released value is looked up from the cell's number.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from privsub._compose.steps import Steps, released_steps
from privsub._input.features import MOST_COLUMNS
from privsub._input.types import Array
from privsub._persistence.onnx_hooks import transform_owner
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.desensitizers._certified.rounding import Readout, ScoreBins
from privsub.desensitizers._certified.scores import REACH, ColumnScaler, Scores, Trees
from privsub.desensitizers._certified.search import ChosenRule
from privsub.desensitizers._certified.wrapped import Method, first_steps, positions
from privsub.export import _networks
from privsub.export._graph import Path, Table, Tensor, Unsupported, naming, side_by_side
from privsub.export._maps import centre, fourier
from privsub.export._models import Classified, classify, regress, softmax

# --------------------------------------------------------------------------------------------------
# From the output of the model inside a ``CertifiedDesensitizer`` to a row's cell, by rounding.


class Prediction(NamedTuple):
    """A column of class numbers and a column of scores. None stands for a column of zeros."""

    kinds: Tensor | None
    scores: Tensor | None


def read_out(z: Tensor, readout: Readout) -> Prediction:
    """As ``rounding.read_out``."""
    features = centre(z, readout["mean"]) / readout["scale"]
    if (frequencies := readout["frequencies"]) is not None:
        origin = np.zeros(len(frequencies))
        features = fourier(features, {"centre": origin, "frequencies": frequencies, "reach": None})
    scores = features @ readout["weights"] + readout["bias"]
    if readout["classes"] is None or len(readout["classes"]) == 1:
        return Prediction(None, scores)
    if scores.shape == (1,):  # two classes
        scores = side_by_side([scores * 0.0, scores])
    best = scores.largest(2)
    kinds = scores.row_argmax().pick(readout["classes"].astype(np.int64))
    return Prediction(kinds, best.columns([0]) - best.columns([1]))


def assign_cells(cells: ScoreBins, prediction: Prediction) -> Tensor:
    """As ``rounding.assign_cells``."""
    kinds, scores = prediction
    if kinds is None:
        assert scores is not None
        kinds = scores.row_argmax()  # of one column, so zeros
    edges = cells["edges"]
    group_of = cells["group_of"]
    counts = np.array([len(own) for own in edges], dtype=np.int64)
    first_cells = np.cumsum(counts + 1) - (counts + 1)
    kinds = kinds.reshape()
    numbers = kinds.pick(first_cells[group_of])
    if scores is not None and counts.any():
        # No score is above infinity, so it pads the groups to one length.
        padded = np.full((len(edges), counts.max()), np.inf, dtype=scores.dtype)
        for row, own in zip(padded, edges, strict=True):
            row[: len(own)] = own
        passed = scores.apply("Greater", kinds.pick(padded[group_of]))
        numbers = numbers + passed.astype(np.int64).row_sum().reshape()
    return numbers


def averaged_down(images: Tensor) -> Tensor:
    """As ``features.averaged_down``, with a matrix product along each of the two longest axes."""
    side = math.ceil(math.sqrt(math.prod(images.shape) / MOST_COLUMNS))
    last = len(images.shape)
    for axis in np.argsort(images.shape)[-2:] + 1:
        swap = list(range(last + 1))
        swap[axis], swap[last] = last, int(axis)
        squares = np.arange(images.shape[axis - 1]) // side
        means = np.eye(squares[-1] + 1)[squares] / side
        images = (images.apply("Transpose", perm=swap) @ means).apply("Transpose", perm=swap)
    return images.reshape(math.prod(images.shape))


# --------------------------------------------------------------------------------------------------
# The cell that a ``CertifiedDesensitizer`` with a limit gives a row. All of it is in float64.


def assign(search: ChosenRule, said: Tensor, table: Tensor) -> Tensor:
    """As ``reader.read`` and then ``rules.assign``."""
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


def _scaled(x: Tensor, scaling: ColumnScaler) -> Tensor:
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


# --------------------------------------------------------------------------------------------------
# What the model inside a ``CertifiedDesensitizer`` predicts.


def predict(model: BaseEstimator, classes: Array | None, x: Tensor) -> Prediction:
    """Each row's class and how sure ``model`` is of it, or else the predicted quantity."""
    if classes is None:
        return Prediction(None, regress(model, x))
    found = _classify(model, x)
    kinds = found.positions.pick(positions(classes, model.classes_).astype(np.int64))
    return Prediction(kinds, None if found.probabilities is None else found.probabilities.row_max())


def model_output(model: BaseEstimator, method: Method, classes: Array | None, x: Tensor) -> Tensor:
    """As ``wrapped.model_output``."""
    if classes is None:
        return regress(model, x)
    if not hasattr(model, "classes_"):
        raise Unsupported("it does not name its classes, as scikit-learn's classifiers do")
    one_hot = np.eye(len(classes))[positions(classes, model.classes_)]
    if method == "decision_function":
        if not hasattr(model, "coef_") or hasattr(model, "support_vectors_"):
            raise Unsupported("only a linear decision_function can be. Use one with predict_proba")
        margins = x.astype(np.float64).finite() @ np.atleast_2d(model.coef_).T + model.intercept_
        return probabilities(margins * 2.0) @ one_hot
    found = _classify(model, x)
    if found.probabilities is None:
        return found.positions.reshape().pick(one_hot)
    return found.probabilities @ one_hot


def _classify(model: BaseEstimator, x: Tensor) -> Classified:
    if transform_owner(type(model)) != "privsub.DisPNet":
        return classify(model, x)
    logits, _ = _networks.logits_and_bottleneck(model, x.finite())
    return Classified(logits.row_argmax(), softmax(logits.astype(np.float64)))


# --------------------------------------------------------------------------------------------------
# A ``CertifiedDesensitizer``: the steps that it wraps, and then its cells.

# ``_steps.convert_steps``, which is handed in since that module imports this one.
ConvertSteps: TypeAlias = Callable[[Steps, Table, Path], Table]
_Said = TypeVar("_Said")


def certified(
    convert_steps: ConvertSteps, model: CertifiedDesensitizer, table: Table, path: Path
) -> Table:
    """The centres are looked up, and not computed, so they carry nothing but the cell's number."""
    model._check_certified()
    inner, classes, search = model.desensitizer_, model._classes_, model._search_
    ask = partial(_ask, convert_steps, inner, table, path)

    def output() -> Tensor:
        steps = Steps(()) if inner is None else released_steps(inner, guess=True)
        z = convert_steps(steps, table, path).numbers().finite()
        return averaged_down(z) if len(z.shape) > 1 else z

    if search is not None:
        method, private = search["reader"]["method"], search["reader"]["private"]
        if method == "transform":
            said = rows = output()
        else:
            said = rows = ask(lambda last, x: model_output(last, method, classes, x))
        if private is not None and private["depth"] is not None:
            rows = convert_steps(first_steps(inner, private["depth"]), table, path).numbers()
            rows = rows.finite(allow_nan=True)
        elif private is not None and (encoder := private["encoder"]) is not None:
            rows = convert_steps(Steps((("encoder", encoder),)), table, path).numbers()
        cells = assign(search, said, rows)
    else:
        assert model._cells_ is not None
        if model._readout_ is None:
            prediction = ask(lambda last, x: predict(last, classes, x))
        else:
            prediction = read_out(output(), model._readout_)
        cells = assign_cells(model._cells_, prediction)
    single = all(block.dtype == np.float32 for block in table.blocks)
    centres = cells.pick(model.cell_centers_.astype(np.float32 if single else np.float64))
    return Table([centres], certificate=model.certificate_)


def _ask(
    convert_steps: ConvertSteps,
    model: BaseEstimator,
    table: Table,
    path: Path,
    question: Callable[[BaseEstimator, Tensor], _Said],
) -> _Said:
    """Put ``question`` to the last step of ``model``, with the rows that reach it."""
    if isinstance(model, FrozenEstimator):
        return _ask(convert_steps, model.estimator, table, path, question)
    if hasattr(model, "best_estimator_"):
        return _ask(convert_steps, model.best_estimator_, table, path, question)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        table = convert_steps(Steps(tuple(before)), table, path)
        return _ask(convert_steps, last, table, (*path, name), question)
    with naming(model, path):
        return question(model, table.numbers())
