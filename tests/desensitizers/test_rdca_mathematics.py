import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from privsub import RDCA, RDCADesensitizer
from tests.helpers import leaky_table, mean_gap

both_outputs = pytest.mark.parametrize("output", ["components", "features"])
shapes = pytest.mark.parametrize("shape", [(300, 12), (40, 50), (30, 100)], ids=str)


def covariances(X, label, ridge):
    centred = X - X.mean(axis=0)
    means = np.array([centred[label == name].mean(axis=0) for name in label])
    total = centred.T @ centred / len(X)
    rho = ridge * np.trace(total) / X.shape[1]
    return means.T @ means / len(X), total + rho * np.eye(X.shape[1])


def desensitize(X, label, rows=None, **parameters):
    model = RDCADesensitizer(**parameters).fit(X, sensitive_features=label)
    return model.transform(X if rows is None else rows)


@shapes
@pytest.mark.parametrize("ridge", [0.01, 1, 100])
def test_components_solve_the_generalised_eigenproblem(shape, ridge):
    X, _, label = leaky_table(*shape, n_classes=4)
    between, ridged = covariances(X, label, ridge)
    values, vectors = linalg.eigh(between, ridged)
    model = RDCA(ridge=ridge).fit(X, label)
    W = model.components_.T

    assert (model.n_signal_, W.shape[1]) == (3, min(shape[0] - 1, shape[1]))
    assert_allclose(model.discriminant_power_, values[::-1][: W.shape[1]], atol=1e-10)
    assert_allclose(np.abs(W[:, :3]), np.abs(vectors[:, :-4:-1]), atol=1e-8)
    assert_allclose(W.T @ ridged @ W, np.eye(W.shape[1]), atol=1e-8)
    assert_allclose(between @ W, ridged @ W * model.discriminant_power_, atol=1e-8)


@shapes
def test_desensitizer_keeps_the_noise_components_in_order_of_variance(shape):
    X, _, label = leaky_table(*shape)
    Z = desensitize(X, label)
    assert_allclose(Z, RDCA().fit_transform(X, label)[:, 2 : 2 + Z.shape[1]], atol=1e-9)
    covariance = np.cov(Z.T)
    assert_allclose(covariance, np.diag(np.sort(covariance.diagonal())[::-1]), atol=1e-9)
    assert_allclose(desensitize(X, label, n_components=3), Z[:, :3])


@pytest.mark.parametrize("repeats", [1, 20])
def test_features_at_ridge_zero_are_leace(repeats):
    X, _, label = leaky_table()
    X = np.tile(X, repeats)
    new = np.random.default_rng(1).normal(size=(5, X.shape[1]))
    values, vectors = np.linalg.eigh(np.cov(X.T))
    values, vectors = values[values > 1e-10], vectors[:, values > 1e-10]
    whiten, unwhiten = (vectors * values**power @ vectors.T for power in (-0.5, 0.5))
    span = linalg.orth(whiten @ (X - X.mean(axis=0)).T @ np.eye(3)[label], 1e-9)
    expected = new - (new - X.mean(axis=0)) @ (unwhiten @ span @ span.T @ whiten).T
    assert_allclose(desensitize(X, label, new, ridge=0, output="features"), expected, atol=1e-6)


def test_features_are_rebuilt_from_the_components_that_are_kept():
    X, _, label = leaky_table()
    features = desensitize(X, label, output="features")
    assert_allclose(desensitize(X, label, output="features", n_components=10), features, atol=1e-9)
    few = desensitize(X, label, output="features", n_components=3)
    assert np.linalg.matrix_rank(few - X.mean(axis=0), 1e-8) == 3
    assert mean_gap(few, label) < 1e-10


def test_features_at_a_large_ridge_are_the_orthogonal_projection():
    X, _, label = leaky_table()
    span = linalg.orth(covariances(X, label, 0)[0], 1e-9)
    expected = X - (X - X.mean(axis=0)) @ span @ span.T
    assert_allclose(desensitize(X, label, ridge=1e10, output="features"), expected, atol=1e-7)


@both_outputs
def test_a_linear_attack_works_before_and_fails_after(output):
    X, utility, label = leaky_table(2000)
    Z = desensitize(X[:1500], label[:1500], X, output=output)

    def accuracy(features, target):
        model = LogisticRegression().fit(features[:1500], target[:1500])
        return model.score(features[1500:], target[1500:])

    assert accuracy(X, label) > 0.95
    assert accuracy(Z, label) < 0.4
    assert accuracy(Z, utility) > 0.95


@both_outputs
@pytest.mark.parametrize("seed", range(12))
def test_class_means_are_equal_whatever_the_row_order_class_names_and_chunks(output, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(20, 120), rng.integers(7, 90)
    X, _, label = leaky_table(n_rows, n_columns, rng.integers(2, 7), seed)
    X = X * 10 ** rng.uniform(-1, 1, n_columns) + rng.normal(size=n_columns) * 100
    parameters = {"output": output, "ridge": rng.choice([0.01, 1, 50])}
    expected = desensitize(X, label, **parameters)
    assert mean_gap(expected, label) < 1e-9

    order, names = rng.permutation(n_rows), rng.permutation(list("abcdef"))[label]
    assert_allclose(desensitize(X[order], names[order], X, **parameters), expected, atol=1e-7)

    stream = RDCADesensitizer(**parameters)
    by_class = np.argsort(names, kind="stable")
    for rows in np.split(by_class, np.unique([1, *rng.integers(1, n_rows, 5)])):
        stream.partial_fit(X[rows], sensitive_features=names[rows])
    assert_allclose(stream.transform(X), expected, atol=1e-7)


@both_outputs
def test_the_ridge_is_relative_to_the_scale(output):
    X, _, label = leaky_table()
    factor = 1000 if output == "features" else 1
    scaled = desensitize(1000 * X, label, output=output)
    assert_allclose(scaled, factor * desensitize(X, label, output=output), atol=1e-8)


@both_outputs
def test_each_of_several_labels_is_removed_on_its_own_scale(output):
    X, sex, site = leaky_table()
    tiny, huge = 1e-9 * (X[:, 0] ** 3 + X[:, 2]), 1e9 * np.tanh(X[:, 1] - X[:, 3]) + 1e12
    Z = desensitize(X, np.column_stack([sex, site, tiny, huge]), output=output)
    assert max(mean_gap(Z, sex), mean_gap(Z, site)) < 1e-10
    assert np.abs(np.corrcoef(Z.T, [tiny, huge])[-2:, :-2]).max() < 1e-10
    assert np.linalg.matrix_rank(Z - Z.mean(axis=0), 1e-6) == 12 - 5


def test_a_repeated_label_costs_no_direction():
    X, _, label = leaky_table()
    assert desensitize(X, np.column_stack([label, label, label == 0])).shape[1] == 10


@both_outputs
def test_one_row_among_many_is_still_a_class(output):
    X, _, label = leaky_table(50_000, 6, n_classes=2)
    label[7] = 2
    assert mean_gap(desensitize(X, label, output=output), label) < 1e-9


@both_outputs
def test_equal_means_leave_everything_in_place(output):
    X = np.tile(leaky_table(50, 4)[0], (2, 1))
    model = RDCADesensitizer(output=output).fit(X, sensitive_features=np.arange(100) // 50)
    assert (model.n_signal_, model.transform(X).shape) == (0, X.shape)


AWKWARD = {
    "constant": lambda X, s: np.c_[X, np.full(len(X), 0.1), np.zeros(len(X))],
    "duplicated": lambda X, s: np.c_[X, X[:, :3], 1e3 * X[:, 0] - X[:, 1]],
    "one tiny value": lambda X, s: np.c_[X, 1e-7 * (np.arange(len(X)) == 1)],
    "tiny leak": lambda X, s: np.c_[X, 1e-7 * (s + np.cos(np.arange(len(X))) / 100)],
    "scales": lambda X, s: X * np.logspace(-6, 6, X.shape[1]),
    "scales, duplicated": lambda X, s: (X * np.logspace(-6, 6, X.shape[1]))[
        :, [*range(X.shape[1]), 0, -1]
    ],
    "two large columns": lambda X, s: X * np.r_[np.full(X.shape[1] - 2, 1e-6), 1e6, 1e6],
    "offset": lambda X, s: X + 1e9,
}


@both_outputs
@shapes
@pytest.mark.parametrize("ridge", [0, 1])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_columns_give_finite_output_and_equal_means(case, ridge, shape, output):
    X, _, label = leaky_table(*shape, n_classes=5)
    X = AWKWARD[case](X, label)
    Z = desensitize(X, label, ridge=ridge, output=output)
    assert np.isfinite(Z).all()
    if output == "features":  # a column that was all signal keeps only rounding error
        Z = Z[:, Z.std(axis=0) > 1e-9 * X.std(axis=0)]
    assert mean_gap(Z, label) < (1e-5 if case == "offset" else 1e-7)


@shapes
def test_very_unequal_scales_lose_no_direction_at_ridge_zero(shape):
    X, _, label = leaky_table(*shape)
    Z = RDCA(ridge=0).fit_transform(AWKWARD["scales, duplicated"](X, label), label)[:, 2:]
    spectrum = np.linalg.eigvalsh(Z.T @ Z / len(Z))
    assert_allclose(spectrum, np.ones(min(shape[0] - 1, shape[1]) - 2), atol=0.1)


def test_a_leak_between_two_almost_equal_columns_is_removed():
    X, _, label = leaky_table(n_classes=2)
    noise = np.random.default_rng(5).normal(size=len(X))
    for ridge in (0, 1):
        Z = desensitize(
            np.c_[X, noise, noise + 1e-7 * label], label, ridge=ridge, output="features"
        )
        gap = Z[:, -1] - Z[:, -2]
        assert abs(gap[label == 0].mean() - gap[label == 1].mean()) < 1e-13


@both_outputs
@pytest.mark.parametrize("ridge", [0, 1])
def test_the_smallest_table_works(output, ridge):
    label = np.array([0, 1, 1])
    Z = desensitize([[0, 1], [2, 2], [2, 0]], label, output=output, ridge=ridge)
    assert_allclose(Z[0], Z[1:].mean(axis=0), atol=1e-12)
    assert np.ptp(Z, axis=0).max() > 0.5


@both_outputs
def test_float32_stays_accurate_under_a_large_offset(output):
    X, _, label = leaky_table(20_000)
    X = (X + 1e4).astype(np.float32)
    Z = desensitize(X, label, output=output)
    assert Z.dtype == np.float32
    assert_allclose(Z, desensitize(X.astype(float), label, output=output), atol=2e-3)
    assert mean_gap(Z, label) < 1e-4
