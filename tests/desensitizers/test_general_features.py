"""GeneralDesensitizer(output="features")."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC, SVR

from privsub import GeneralDesensitizer, RDCADesensitizer, to_onnx
from tests.helpers import leaky_table, mean_gap


def vectors(n_classes=2, n_rows=2400, seed=0):
    """Classes that differ in their mean, and in how their first twelve directions are stretched."""
    rng = np.random.default_rng(seed)
    private = rng.integers(n_classes, size=n_rows)
    stretches = np.exp(0.25 * scale(rng.normal(size=(n_classes, 12))))
    rows = rng.normal(size=(n_rows, 30))
    rows[:, :12] *= 2 * stretches[private]
    rows += 1.5 * rng.normal(size=(n_classes, 30))[private] + 0.3
    return rows @ np.linalg.qr(rng.normal(size=(30, 30)))[0], private


X, PRIVATE = vectors()


def fitted(rows=X, private=PRIVATE, **parameters):
    half = len(rows) // 2
    model = GeneralDesensitizer(output="features", **parameters)
    return model.fit(rows[:half], sensitive_features=private[:half])


def read(Z, label):
    """The score of an RBF SVM that learns from the third quarter, on the fourth."""
    train, test = np.array_split(np.arange(len(Z) // 2, len(Z)), 2)
    model, Z = SVR() if label.dtype.kind == "f" else SVC(), scale(Z)
    return model.fit(Z[train], label[train]).score(Z[test], label[test])


def recall(before, after):
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    old, new = (search.fit(rows).kneighbors(return_distance=False) for rows in (before, after))
    return (old[:, :, None] == new[:, None]).any(axis=2).mean()


@pytest.mark.parametrize(("n_classes", "prepare"), [(2, normalize), (4, np.asarray)])
def test_it_hides_what_rdca_leaves_and_keeps_neighbours(n_classes, prepare):
    rows, private = vectors(n_classes)
    rows = prepare(rows)
    rdca = RDCADesensitizer(output="features").fit(rows[:1200], sensitive_features=private[:1200])
    Z = fitted(rows, private).transform(rows)
    chance = 1 / n_classes
    left_by_rdca = read(rdca.transform(rows), private) - chance
    assert left_by_rdca > 0.25
    assert read(Z, private) - chance < left_by_rdca / 2
    own = private == 0
    assert recall(rows[own], Z[own]) > 0.5


def test_a_label_that_is_only_in_the_spread_is_projected_out():
    rows = np.random.default_rng(0).normal(size=(2400, 12))
    rows[:, :2] *= np.where(PRIVATE, 1.0, 0.2)[:, None]
    Z = fitted(rows).transform(rows)
    assert read(Z, PRIVATE) < 0.57 < 0.75 < read(rows, PRIVATE)
    assert LinearRegression().fit(Z, rows[:, 2:]).score(Z, rows[:, 2:]) > 0.8


def test_it_hides_a_quantity_and_classes_at_once():
    rng = np.random.default_rng(1)
    age = rng.uniform(-1, 1, len(X))
    rows = X + np.column_stack([age, age**2]) @ (3 * rng.normal(size=(2, 30)))
    Z = fitted(rows, pd.DataFrame({"age": age, "sex": PRIVATE})).transform(rows)
    assert read(Z, age) < 0.05 < 0.8 < read(rows, age)
    assert read(Z, PRIVATE) < 0.68 < 0.95 < read(rows, PRIVATE)


def test_unit_rows_stay_so_and_zeros_stay_zeros():
    rows = normalize(np.column_stack([X, 1e-20 * X[:, 0]])).astype(np.float32)
    rows[5] = 0
    Z = fitted(rows).transform(rows)
    assert Z.dtype == np.float32
    assert_allclose(np.linalg.norm(Z, axis=1), np.arange(len(Z)) != 5, atol=1e-5)
    assert not Z[:, -1].any()


def test_the_length_of_what_was_removed_cannot_be_read_from_unit_rows():
    rows = normalize(X + 3 * (X[PRIVATE == 1].mean(axis=0) - X[PRIVATE == 0].mean(axis=0)))
    Z = fitted(rows).transform(rows)
    mapped_back = LinearRegression().fit(Z[:1200], rows[:1200]).predict(Z)
    assert read(mapped_back, PRIVATE) < 0.7 < 0.95 < read(rows, PRIVATE)


def test_a_table_keeps_its_names_and_units():
    units = np.logspace(-6, 6, 30)
    table = pd.DataFrame(X * units + 5 * units).add_prefix("x").assign(constant=7.0)
    found = fitted(table).set_output(transform="pandas").transform(table)
    assert list(found) == list(table)
    assert (found.pop("constant") == 7).all()
    assert_allclose(found / units - 5, fitted().transform(X), atol=1e-3)


def test_strength_runs_from_the_rows_themselves_to_fewer_directions():
    assert_allclose(fitted(strength=0).transform(X), X, atol=1e-9)
    assert mean_gap(fitted(strength=0.01).transform(X[:1200]), PRIVATE[:1200]) < 0.01
    found = [fitted(strength=strength).transform(X) for strength in (0.3, 1, 4)]
    assert np.all(np.diff([recall(X[:600], Z[:600]) for Z in found]) < 0)
    assert read(found[0], PRIVATE) > read(found[1], PRIVATE) + 0.05


@pytest.mark.parametrize("shape", [(8, 3), (60, 1600), (200, 3)])
def test_small_and_wide_tables_give_finite_output(shape):
    rows, _, private = leaky_table(*shape, n_classes=2)
    model = GeneralDesensitizer(output="features", random_state=0)
    assert np.isfinite(model.fit_transform(rows, sensitive_features=private)).all()


def test_what_cannot_stay_in_its_space_is_refused():
    with pytest.raises(ValueError, match="would leave nothing"):
        fitted(X[:, :2], np.random.default_rng(0).integers(4, size=len(X)))
    with pytest.raises(ValueError, match="n_prototypes must be 'auto' with output='features'"):
        fitted(n_prototypes=3)


@pytest.mark.parametrize("rows", [X, normalize(X)], ids=["any length", "unit"])
def test_containers_saving_and_export_give_the_same_result(rows):
    torch = pytest.importorskip("torch")
    rows = rows.astype(np.float32)
    model = fitted(rows)
    expected = model.transform(rows)
    assert_allclose(model.transform(sparse.csr_array(rows)), expected, atol=1e-4)
    with config_context(array_api_dispatch=True):
        assert_allclose(model.transform(torch.tensor(rows)).numpy(), expected, atol=1e-4)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["privsub.GeneralDesensitizer"])
    assert_array_equal(loaded.transform(rows), expected)
    session = onnxruntime.InferenceSession(to_onnx(model, rows).SerializeToString())
    (found,) = session.run(None, {session.get_inputs()[0].name: rows})
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("prepare", [normalize, np.asarray], ids=["unit", "any length"])
def test_few_wide_rows_do_not_give_their_classes_away_as_a_set(prepare):
    rows, _, private = leaky_table(100, 300, n_classes=2)
    rows = prepare(rows)

    def found_without_labels(Z):
        """The mixture of rows that comes nearest to cancelling, apart from their plain mean."""
        centred = Z - Z.mean(axis=0)
        mixture = np.linalg.eigh(centred @ centred.T + 1)[1][:, 0]
        return abs(np.corrcoef(mixture, private)[0, 1])

    gap = normalize([rows[private == 1].mean(axis=0) - rows[private == 0].mean(axis=0)])
    assert found_without_labels(rows - rows @ gap.T @ gap) > 0.9
    Z = GeneralDesensitizer(output="features").fit_transform(rows, sensitive_features=private)
    assert found_without_labels(Z) < 0.5


@pytest.mark.parametrize("form", ["one-hot", "scaled", "beside numbers"])
def test_a_label_that_shows_in_categories_is_refused(form):
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=1000)
    table = np.eye(4)[rng.binomial(3, 0.3 + 0.4 * sex)]
    table = table / table.std(axis=0) if form == "scaled" else table
    table = np.c_[table, rng.normal(size=(1000, 20))] if form == "beside numbers" else table
    with pytest.raises(ValueError, match="TableDesensitizer"):
        GeneralDesensitizer(output="features").fit(table, sensitive_features=sex)
