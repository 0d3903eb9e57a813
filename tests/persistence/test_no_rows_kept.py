"""A fitted desensitizer gets shipped, so it must hold no training row in any disguise."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

from privsub import RDCADesensitizer, TableDesensitizer
from tests.estimators import all_desensitizers
from tests.helpers import leaky_table


def saved_arrays(value):
    """Every array of numbers in what would be saved, lists of numbers and of rows included."""
    if isinstance(value, str | bytes | type) or value is None:
        return
    if isinstance(value, dict):
        value = list(value.values())
    try:
        yield np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        if isinstance(value, list | tuple | np.ndarray):
            for item in value:
                yield from saved_arrays(item)
        else:
            yield from saved_arrays(value.__getstate__())


def vectors_of_length(length, arrays):
    found = [np.empty((0, length))]
    for array in arrays:
        for axis in np.flatnonzero(np.array(array.shape) == length):
            found.append(np.moveaxis(array, axis, -1).reshape(-1, length))
    return np.nan_to_num(np.vstack(found))


def keeps_rows(model, shape):
    X, y, private = leaky_table(*shape)
    fitted = clone(model).fit(X, y, sensitive_features=private)
    arrays = list(saved_arrays(fitted))

    # Any one row, as it came or on a usual scale, to within half precision.
    centred = X - X.mean(axis=0)
    forms = np.vstack([X, centred, centred / X.std(axis=0), (X - X[0])[1:]])
    distances = cdist(vectors_of_length(X.shape[1], arrays), forms, "chebyshev")
    # Any one column, on any scale and in any order.
    stored = np.sort(vectors_of_length(len(X), arrays), axis=1)
    gaps = cdist(stored, np.sort(X.T, axis=1), "correlation")
    return bool((distances < 0.01).any() or (gaps < 1e-6).any())


def grows_with_the_rows(model):
    """This finds rows in any encoding, as long as there is a copy of each."""
    sizes = []
    for n_rows in (300, 1500):
        X, y, private = leaky_table(n_rows, 6)
        sizes.append(len(pickle.dumps(clone(model).fit(X, y, sensitive_features=private))))
    return sizes[1] - sizes[0] > 1200  # a byte for each further row


class Hoarder(RDCADesensitizer):
    def __init__(self, disguise):
        super().__init__()
        self.disguise = disguise

    def fit(self, X, y=None, *, sensitive_features=None):
        super().fit(X, sensitive_features=sensitive_features)
        self.kept_ = {"deep": [DISGUISES[self.disguise](X), "inside"]}
        return self


DISGUISES = {
    "as they are": np.copy,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "standardised": lambda X: (X - X.mean(axis=0)) / X.std(axis=0),
    "scaled to a range and reversed": lambda X: (X / np.ptp(X, axis=0))[::-1],
    "a list": lambda X: X.tolist(),
    "a list of columns": lambda X: list(X.T),
    "three landmarks": lambda X: X[[4, 9, 11]].astype(np.float32),
}
SHAPES = [(200, 6), (30, 80)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_model_that_keeps_rows_is_caught(disguise, shape):
    assert keeps_rows(Hoarder(disguise), shape)


def test_rows_in_an_unknown_encoding_are_caught_by_their_size(monkeypatch):
    monkeypatch.setitem(DISGUISES, "bytes", lambda X: np.tanh(X).tobytes())
    assert not keeps_rows(Hoarder("bytes"), SHAPES[0])
    assert grows_with_the_rows(Hoarder("bytes"))


@pytest.mark.parametrize("model", all_desensitizers(), ids=repr)
def test_no_desensitizer_keeps_a_training_row(model):
    assert not any(keeps_rows(model, shape) for shape in SHAPES)
    # A table's repair keeps each column's values, and is never shipped.
    assert isinstance(model, TableDesensitizer) or not grows_with_the_rows(model)
