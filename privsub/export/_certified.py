"""A ``CertifiedDesensitizer``: the steps that it wraps, and then its cells."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from privsub._compose.steps import Steps, released_steps
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.export._cells import Prediction, cell_centres, read_out
from privsub.export._predictions import predict
from privsub.export._table import Path, Table, naming

# ``_steps.convert_steps``, which is handed in since that module imports this one.
ConvertSteps: TypeAlias = Callable[[Steps, Table, Path], Table]


def certified(
    convert_steps: ConvertSteps, model: CertifiedDesensitizer, table: Table, path: Path
) -> Table:
    inner = model.desensitizer_
    if model._readout_ is None:
        prediction = _predict(convert_steps, model, inner, table, path)
    else:
        seen = convert_steps(released_steps(inner, guess=True), table, path).numbers()
        prediction = read_out(seen.finite(), model._readout_)
    single = all(block.dtype == np.float32 for block in table.blocks)
    centres = cell_centres(model, prediction, np.dtype(np.float32 if single else np.float64))
    return Table([centres], certificate=model.certificate_)


def _predict(
    convert_steps: ConvertSteps,
    certified: CertifiedDesensitizer,
    model: BaseEstimator,
    table: Table,
    path: Path,
) -> Prediction:
    """As ``CertifiedDesensitizer._predictions``."""
    if isinstance(model, FrozenEstimator):
        return _predict(convert_steps, certified, model.estimator, table, path)
    if hasattr(model, "best_estimator_"):
        return _predict(convert_steps, certified, model.best_estimator_, table, path)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        table = convert_steps(Steps(tuple(before)), table, path)
        return _predict(convert_steps, certified, last, table, (*path, name))
    with naming(model, path):
        return predict(certified, model, table.numbers())
