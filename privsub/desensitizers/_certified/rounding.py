"""Cells where no limit is set: they follow the wrapped model, and ignore the private label."""

import numpy as np
from sklearn.base import BaseEstimator

from privsub._input.types import Array, Data, Index
from privsub.desensitizers._certified import wrapped
from privsub.desensitizers._certified.cells import Cells, assign_cells, make_cells
from privsub.desensitizers._certified.readout import Readout, fit_clusters, fit_readout, read_out
from privsub.desensitizers._certified.scores import dense
from privsub.desensitizers._certified.split import Part


def fit_rounding(
    model: BaseEstimator, predicts: bool, own: Part, n_cells: int, seed: int
) -> tuple[Readout | None, Cells, Index]:
    """A model of ``y`` unless the wrapped one ``predicts``, the cells, and each row's cell."""
    utility, readout = own.utility, None
    n_kinds = n_cells if utility is None else utility.n_classes or 1
    if utility is not None and predicts:
        seen = _predictions(model, utility.classes, own.X, graded=n_cells > n_kinds)
    else:
        Z = dense(wrapped.output(model, own.X))
        if utility is None:
            readout = fit_clusters(Z, own.private[0].weights, n_cells, seed)
        else:
            readout = fit_readout(Z, utility, seed)
        seen = read_out(readout, Z)
    cells = make_cells(*seen, n_kinds, n_cells)
    return readout, cells, assign_cells(cells, *seen)


def round_rows(
    model: BaseEstimator, readout: Readout | None, cells: Cells, classes: Array | None, X: Data
) -> Index:
    """The number of each row's cell."""
    if readout is not None:
        return assign_cells(cells, *read_out(readout, dense(wrapped.output(model, X))))
    return assign_cells(cells, *_predictions(model, classes, X, any(map(len, cells["edges"]))))


def _predictions(
    model: BaseEstimator, classes: Array | None, X: Data, graded: bool
) -> tuple[Array, Array]:
    """Each row's predicted class, and a score that orders the rows of a class."""
    guess = np.ravel(model.predict(X))
    if classes is None:
        return np.zeros(len(guess), dtype=np.intp), guess.astype(float)
    kinds = wrapped.positions(classes, guess)
    if graded and hasattr(model, "predict_proba"):
        return kinds, np.max(model.predict_proba(X), axis=1)
    return kinds, np.zeros(len(kinds))
