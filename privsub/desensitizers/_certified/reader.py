"""From a row to what a rule reads: models of the utility label and of the private label.

A new row comes without its private label, so a rule acts on predictions of it. These models only
steer rows between cells. If they are wrong, the held-out rows show it, and a stricter rule is
taken.
"""

from contextlib import suppress
from typing import TypedDict

import numpy as np
from sklearn.base import BaseEstimator

from privsub._input.containers import column_names
from privsub._input.label import Label
from privsub._input.types import Array, Data
from privsub.desensitizers._certified import wrapped
from privsub.desensitizers._certified.rules import Rows
from privsub.desensitizers._certified.scores import (
    REACH,
    ColumnScaler,
    Matrix,
    Scores,
    fit_scaling,
    fit_scores,
    predict,
    scaled,
)
from privsub.preprocessing._encoder import TableEncoder

_BLOCK_ENTRIES = 4_000_000


class PrivateModels(TypedDict):
    """A model of each private column, and the direction along which a row's draw goes round.

    They read the rows after ``depth`` wrapped steps. Where the rows are never numbers, as when the
    model takes categories itself, they read what ``encoder`` makes of them, or else what it says.
    """

    depth: int | None
    encoder: TableEncoder | None
    scaling: ColumnScaler
    models: list[Scores]
    direction: Array


class Reader(TypedDict):
    """A row's target is what ``method`` says, then scaled, then put through ``utility``."""

    method: wrapped.Method
    scaling: ColumnScaler | None
    utility: Scores | None
    private: PrivateModels | None


def fit_reader(
    model: BaseEstimator | None,
    method: wrapped.Method,
    X: Data,
    utility: Label | None,
    private: list[Label],
    n_train: int,
    rng: np.random.Generator,
) -> tuple[Reader, Rows]:
    """Fit on the first ``n_train`` rows, check on the others, and read them all."""
    classes = None if utility is None else utility.classes
    said = wrapped.model_output(model, method, classes, X)
    reader: Reader = {"method": method, "scaling": None, "utility": None, "private": None}
    if method == "transform" or classes is None:
        reader["scaling"] = scaling = fit_scaling(said)
        if utility is None and model is not None:  # The columns of an output share their unit.
            scaling["scale"][:] = scaling["scale"].max()
        elif utility is not None and method == "transform":
            reader["utility"] = fit_scores(scaled(said, scaling), utility, n_train, rng)
    depth = None if model is None else wrapped.table_depth(model, X)
    encoder = None
    if depth is None and column_names(X) is not None and not isinstance(model, TableEncoder | None):
        with suppress(ValueError):  # A frame of free text has no column that it can use.
            encoder = TableEncoder().set_output(transform="default").fit(X)
    table = _table(model, depth, encoder, said, X)
    scaling = fit_scaling(table)
    features = scaled(table, scaling)
    reader["private"] = {
        "depth": depth,
        "encoder": encoder,
        "scaling": scaling,
        "models": [fit_scores(features, label, n_train, rng) for label in private],
        "direction": rng.normal(0, 10 / np.sqrt(features.shape[1]), (features.shape[1], 1)),
    }
    return reader, _rows(reader, said, table)


def read(
    reader: Reader,
    model: BaseEstimator | None,
    classes: Array | None,
    X: Data,
    predictor: BaseEstimator | None = None,
) -> Rows:
    """What a rule reads of these rows. Another ``predictor`` of ``y`` may answer for the model."""
    said = wrapped.model_output(
        model if predictor is None else predictor, reader["method"], classes, X
    )
    if (private := reader["private"]) is None:
        return _rows(reader, said, said)
    return _rows(reader, said, _table(model, private["depth"], private["encoder"], said, X))


def _table(
    model: BaseEstimator | None,
    depth: int | None,
    encoder: TableEncoder | None,
    said: Matrix,
    X: Data,
) -> Matrix:
    """What the models of the private label read."""
    if encoder is not None:
        return encoder.transform(X)
    return said if depth is None else wrapped.table_at(model, depth, X)


def _rows(reader: Reader, said: Matrix, table: Matrix) -> Rows:
    size = max(2000, _BLOCK_ENTRIES // max(said.shape[1], table.shape[1]))
    blocks = [
        Rows(_targets(reader, said[part]), *_private(reader["private"], table[part]))
        for part in (slice(start, start + size) for start in range(0, said.shape[0], size))
    ]
    return Rows._make(map(np.concatenate, zip(*blocks, strict=True)))


def _targets(reader: Reader, said: Matrix) -> Array:
    if reader["scaling"] is None:
        return said
    table = scaled(said, reader["scaling"])
    if reader["utility"] is None:
        return table.clip(-REACH, REACH)
    return predict(reader["utility"], table)


def _private(private: PrivateModels | None, table: Matrix) -> tuple[Array, Array]:
    if private is None:
        return np.empty((table.shape[0], 0)), np.empty(table.shape[0])
    features = scaled(table, private["scaling"])
    # A triangle wave, so that rounding moves a draw by a little and never from 1 to 0.
    turns = np.abs(features.clip(-REACH, REACH) @ private["direction"][:, 0] + 0.25)
    draws = np.abs(2 * (turns % 1) - 1)
    return np.hstack([predict(model, features) for model in private["models"]]), draws
