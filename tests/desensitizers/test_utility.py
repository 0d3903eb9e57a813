import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel

from privsub import PrivacyAttackScorer, RDCADesensitizer, UtilityDesensitizer
from privsub.desensitizers._utility import estimator as _utility
from privsub.desensitizers._utility.features import draw_frequencies
from tests.helpers import leaky_table, mean_gap

kernels = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def desensitize(X, y, private, rows=None, **options):
    model = UtilityDesensitizer(**{"n_fourier": 300, "random_state": 0, **options})
    return model.fit(X, y, sensitive_features=private).transform(X if rows is None else rows)


def test_the_fourier_features_approximate_the_kernel():
    X = np.random.default_rng(0).normal(size=(20, 7)) / 3
    phases = X @ draw_frequencies(7, 4000, np.random.RandomState(0))
    features = np.c_[np.cos(phases), np.sin(phases)]
    assert_allclose(features @ features.T / 4000, rbf_kernel(X, gamma=0.5), atol=0.03)


@kernels
def test_a_non_linear_attack_beats_rdca_and_not_this(kernel):
    X, y, private = leaky_table(2000, 12, n_classes=2)
    X[:, :3] += 5 * private[:, None] * np.random.default_rng(1).normal(size=(2000, 3))
    X[:, -1] += 10 * y
    scorer, fit, test = PrivacyAttackScorer("knn"), slice(600, None), slice(600)
    rdca, ours = (
        model.fit(X[fit], y[fit], sensitive_features=private[fit])
        for model in (
            RDCADesensitizer(),
            UtilityDesensitizer(kernel=kernel, n_fourier=300, random_state=0),
        )
    )
    assert scorer(rdca, X[test], sensitive_features=private[test]) < 0.5
    assert scorer(ours, X[test], sensitive_features=private[test]) > 0.85
    assert LogisticRegression().fit(Z := ours.transform(X[test]), y[test]).score(Z, y[test]) > 0.97


@kernels
@pytest.mark.parametrize("shape", [(600, 12), (60, 200)], ids=str)
def test_means_are_equal_within_each_utility_class_or_overall(kernel, shape):
    X, y, private = leaky_table(*shape)
    private = np.where(np.arange(len(y)) % 3, private, y)
    Z = desensitize(X, y, private, kernel=kernel, margin=None)
    assert max(mean_gap(Z[y == one], private[y == one]) for one in (0, 1)) < 1e-6
    assert mean_gap(Z, private) > 0.2
    assert mean_gap(desensitize(X, y, private, kernel=kernel, conditional=False), private) < 1e-8


def test_clear_rows_become_exactly_equal():
    X, y, private = leaky_table()
    assert len(np.unique(desensitize(X, y, private))) < 10
    assert len(np.unique(desensitize(X, y, private, margin=None))) == len(X)


def test_a_class_too_rare_to_be_predicted_survives_snapping():
    rng = np.random.default_rng(0)
    y = rng.random(8000) < 0.02
    X = rng.normal(size=(8000, 3)) + 1.1 * y[:, None]
    Z = desensitize(X[:4000], y[:4000], rng.integers(2, size=4000), X[4000:], n_fourier=100)
    guess = LogisticRegression(class_weight="balanced").fit(Z, y[4000:]).predict(Z)
    assert balanced_accuracy_score(y[4000:], guess) > 0.7


def test_only_the_rbf_kernel_keeps_a_ring():
    X, _, private = leaky_table(800, 5)
    X[:, :2] = 4 * np.random.default_rng(0).normal(size=(800, 2))
    y = np.hypot(X[:, 0], X[:, 1]) > 4.7
    for kernel, low, high in [("linear", 0, 0.65), ("rbf", 0.9, 1)]:
        Z = desensitize(X[:400], y[:400], private[:400], X[400:], kernel=kernel)
        assert low < LogisticRegression().fit(Z, y[400:]).score(Z, y[400:]) <= high


@kernels
def test_several_labels_of_both_kinds(kernel):
    X, kind, site = leaky_table(1500, 20)
    price, age = np.round(1000 * X[:, 0]), X[:, 1] + 0.2 * X[:, 0]
    Z = desensitize(X, np.c_[kind, price], np.c_[site, age], kernel=kernel, n_fourier=600)
    assert Z.shape == (1500, 2)
    assert LogisticRegression().fit(Z, kind).score(Z, kind) > 0.97
    assert LinearRegression().fit(Z, price).score(Z, price) > 0.5
    known = np.c_[kind, price]
    gain = [LinearRegression().fit(F, age).score(F, age) for F in (X, np.c_[known, Z], known)]
    assert gain[0] > 0.99
    assert gain[1] - gain[2] < 0.005


def test_tiny_cells_are_pooled_and_cost_few_directions():
    rng = np.random.default_rng(0)
    X, y, private = rng.normal(size=(400, 30)), np.arange(400) % 10, np.zeros(400, int)
    X[:, :10] += 6 * np.eye(10)[y]
    private[:20], private[20:30] = 1, 2
    model = UtilityDesensitizer(kernel="linear").fit(X, y, sensitive_features=private)
    Z = model.transform(X)
    assert (model.n_signal_, model.n_components_) == (2, 9)
    assert mean_gap(Z, private) < 1e-9


@kernels
def test_row_order_and_class_names_do_not_matter(kernel):
    X, _, private = leaky_table(700, 20)
    y, order = np.digitize(X[:, 0], [-1, 1]), np.random.default_rng(0).permutation(700)
    renamed = np.array(list("zyx"))
    shuffled = desensitize(X[order], renamed[y[order]], renamed[private[order]], X, kernel=kernel)
    assert_allclose(shuffled, desensitize(X, y, private, kernel=kernel), atol=1e-7)


@kernels
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_awkward_columns_give_finite_output_and_equal_means(kernel, ridge):
    X, y, private = leaky_table()
    X = np.c_[X * np.logspace(-6, 6, 12), X[:, :2] + 1e9, X[:, [0, 0]], np.full(300, 0.1)]
    Z = desensitize(X, y, private, kernel=kernel, ridge=ridge, conditional=False, n_fourier=60)
    assert mean_gap(Z, private) < 1e-5


def test_a_private_label_that_y_determines_draws_a_warning():
    X, y, _ = leaky_table()
    with pytest.warns(UserWarning, match="y determines"):
        desensitize(X, y, 1 - y)
    with pytest.raises(ValueError, match="Nothing is left"):
        desensitize(X, y, 1 - y, conditional=False)


@pytest.mark.parametrize(
    "bad",
    [
        {"kernel": "poly"},
        {"margin": 0},
        {"gamma": -1},
        {"n_fourier": 1},
        {"conditional": "yes"},
        {"n_fourier": 10**12},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        desensitize(*leaky_table(), **bad)


def test_the_ridge_is_raised_for_a_noisy_label_only():
    rng = np.random.default_rng(0)
    X, private = rng.normal(size=(1600, 10)), rng.integers(2, size=600)
    model = UtilityDesensitizer(n_fourier=600, ridge=0.01, margin=None, random_state=0)
    assert model.fit(X[:600], X[:600, 0], sensitive_features=private).ridge_ == pytest.approx(0.01)
    noisy = X[:600, 0] + 2 * rng.normal(size=600) > 0
    assert model.fit(X[:600], noisy, sensitive_features=private).ridge_ > 1
    assert abs(np.corrcoef(model.transform(X[600:])[:, 0], X[600:, 0])[0, 1]) > 0.8


def test_one_wild_column_does_not_cut_a_row_off_from_the_others():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(900, 2)), np.zeros((900, 30))]
    X[np.arange(900)[:30], 2 + np.arange(30)] = 20  # standardised indicators of one row each
    y = X[:, 0] > 0
    model = UtilityDesensitizer(n_fourier=600, gamma=1, random_state=0)
    model.fit(X, y, sensitive_features=rng.integers(2, size=900))
    clear = X[30:][np.abs(X[30:, 0]) > 1]
    marked = clear + 20 * np.eye(32)[rng.integers(2, 32, len(clear))]

    def agreement():
        return np.mean(np.sign(model.transform(marked)) == np.sign(model.transform(clear)))

    held_back = agreement()
    model._fourier_["reach"] = None
    assert agreement() < held_back - 0.1


def test_single_precision_products_give_the_same_model(monkeypatch):
    rng = np.random.default_rng(0)
    X, private = 1e6 + rng.normal(size=(1500, 8)), rng.integers(3, size=1500)
    model = UtilityDesensitizer(n_fourier=400, margin=None, random_state=0)
    exact = model.fit_transform(X, X[:, 0] > 1e6, sensitive_features=private)
    monkeypatch.setattr(_utility, "_LARGE_JOB", 0)
    quick = model.fit_transform(X, X[:, 0] > 1e6, sensitive_features=private)
    assert 0 < np.abs(quick - exact).max() < 0.01
