"""Streams, sparse tables and tables too large to copy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from privsub import RDCA, RDCADesensitizer
from privsub.desensitizers._rdca import estimator as _rdca
from tests.helpers import leaky_table, mean_gap


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def words(n_rows, n_columns, density):
    label = np.arange(n_rows) % 3
    rng = np.random.default_rng(0)
    size = int(n_rows * n_columns * density)
    rows = rng.integers(n_rows, size=size)
    columns = (n_columns * rng.random(size) ** 3).astype(int) + label[rows]
    return sparse.csr_array((rng.random(size), (rows, columns)), (n_rows, n_columns + 2)), label


def test_a_stream_is_solved_once_and_only_when_used(monkeypatch):
    solved, real = [], _rdca._subspaces
    monkeypatch.setattr(_rdca, "_subspaces", lambda *args: solved.append(1) or real(*args))
    X, _, label = leaky_table()
    model = RDCADesensitizer()
    for rows in np.array_split(np.arange(300), 10):
        model.partial_fit(X[rows], sensitive_features=label[rows])
    assert not solved
    assert (model.components_.shape, model.n_samples_seen_) == ((10, 12), 300)
    model.transform(X)
    assert solved == [1]


@pytest.mark.parametrize("n_first", [4, 100])
def test_a_stream_goes_on_from_fit_under_a_large_offset(n_first):
    X, _, label = leaky_table()
    X, label = X + 1e9, np.c_[label, np.r_[np.arange(100) % 2, X[100:, 0] ** 2]]
    label[:4, 0] = [0, 0, 1, 1]
    model = RDCADesensitizer().fit(X[:n_first], sensitive_features=label[:n_first])
    model.partial_fit(X[n_first:], sensitive_features=label[n_first:])
    whole = RDCADesensitizer().fit(X, sensitive_features=label)
    assert_allclose(model.components_, whole.components_, atol=1e-9)


def test_a_stream_of_one_class_cannot_transform_yet():
    X, _, label = leaky_table()
    model = RDCADesensitizer().partial_fit(X[label == 0], sensitive_features=label[label == 0])
    with pytest.raises(NotFittedError, match="one class"):
        model.transform(X)
    model.partial_fit(X[label == 1], sensitive_features=label[label == 1])
    assert model.transform(X).shape == (300, 11)


def test_a_bad_chunk_loses_nothing():
    X, _, label = leaky_table()
    model = RDCADesensitizer().partial_fit(X, sensitive_features=pd.Series(label, name="site"))
    expected = model.transform(X)
    for rows, private, message in [
        (np.where(X > 3, np.nan, X), label, "NaN"),
        (X[:, :3], label, "3 features"),
        (X, np.c_[label, label], "earlier chunks"),
        (X, pd.Series(label, name="sex"), "earlier chunks"),
        (X, None, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, sensitive_features=private)
    assert model.n_samples_seen_ == 300
    assert_array_equal(model.transform(X), expected)


@pytest.mark.parametrize("kind", ["offset floats", "bytes", "mixed frame"])
def test_fit_makes_no_copy_of_the_table(kind):
    X = np.random.default_rng(0).integers(100, 200, (150_000, 100), dtype=np.uint8)
    if kind != "bytes":
        X = X.astype(float) if kind == "offset floats" else pd.DataFrame(X).astype({0: float})
    label = pd.Categorical(np.arange(len(X)) % 40)
    peak = peak_bytes(lambda: RDCADesensitizer().fit(X, sensitive_features=label))
    assert peak < 0.5 * X.size * 8


def test_a_wide_table_is_solved_without_a_square_matrix():
    X, label = np.random.default_rng(0).normal(size=(20, 200_000)), np.arange(20) % 2
    model = RDCADesensitizer(output="features").fit(X, sensitive_features=label)
    assert mean_gap(model.transform(X), label) < 1e-9


@pytest.mark.parametrize("n_columns", [40, 1100])
def test_sparse_rows_give_the_dense_answer(n_columns):
    X, label = words(400, n_columns, 0.05)
    for model, fit in [
        (RDCADesensitizer(n_components=5), {"sensitive_features": label}),
        (RDCA(5), {"y": label}),
    ]:
        expected = model.fit_transform(X.toarray(), **fit)
        assert_allclose(model.fit_transform(X.tocoo(), **fit), expected, atol=1e-6)


def test_a_large_sparse_table_is_neither_densified_nor_squared():
    X, label = words(5000, 100_000, 1e-4)
    model = RDCADesensitizer(n_components=4)
    assert peak_bytes(lambda: model.fit(X, sensitive_features=label)) < 1e8
    assert mean_gap(model.transform(X), label) < 1e-9
    with pytest.raises(ValueError, match="Call fit instead"):
        model.partial_fit(X, sensitive_features=label)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("output", ["components", "features"])
def test_a_matrix_that_cannot_fit_in_memory_is_refused(method, output):
    X, label = words(600_000, 1_000_000, 1e-9)
    with pytest.raises(ValueError, match=r"[\d,.]+ GB of memory.*n_components"):
        getattr(RDCADesensitizer(output=output), method)(X, sensitive_features=label)
