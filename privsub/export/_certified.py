"""A ``CertifiedDesensitizer``: the steps that it wraps, and then its cells."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from privsub._compose.steps import Steps, released_steps
from privsub.desensitizers._certified.estimator import CertifiedDesensitizer
from privsub.desensitizers._certified.wrapped import first_steps
from privsub.export import _rule
from privsub.export._cells import assign_cells, averaged_down, read_out
from privsub.export._graph import Tensor
from privsub.export._predictions import predict, says
from privsub.export._table import Path, Table, naming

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
            said = rows = ask(lambda last, x: says(last, method, classes, x))
        if private is not None and private["depth"] is not None:
            rows = convert_steps(first_steps(inner, private["depth"]), table, path).numbers()
            rows = rows.finite(allow_nan=True)
        cells = _rule.assign(search, said, rows)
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
