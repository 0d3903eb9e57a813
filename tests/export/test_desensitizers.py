"""Each closed-form desensitizer in ONNX Runtime, beside its ``transform``."""

import importlib.util
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import privsub
from privsub import (
    RDCA,
    CertifiedDesensitizer,
    GeneralDesensitizer,
    NoDesensitizer,
    RDCADesensitizer,
    UtilityDesensitizer,
    datasets,
)

onnx = pytest.importorskip("onnx")

from privsub.export import to_onnx  # noqa: E402
from tests.export.common import PRIVATE, X, Y, assert_matches, metadata, run  # noqa: E402

# Four classes, of which one is rare, and which overlap enough that not every row is snapped.
CLASSES = np.digitize(X[:, 0] + X[:, 1], np.quantile(X[:, 0] + X[:, 1], [0.04, 0.4, 0.7]))
QUANTITY = X[:, 2] + np.sin(X[:, 3])
NEW = X + np.random.default_rng(1).normal(size=X.shape) / 2
DTYPES = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def utility(**params):
    return UtilityDesensitizer(n_fourier=100, random_state=0, **params)


def fitted(model, y=CLASSES, rows=X):
    return clone(model).fit(rows, y, sensitive_features=PRIVATE)


MODELS = {
    "none": (NoDesensitizer(), None),
    "components": (RDCADesensitizer(), None),
    "few components": (RDCADesensitizer(n_components=2), None),
    "features": (RDCADesensitizer(output="features", ridge=0), None),
    "rebuilt features": (RDCADesensitizer(output="features", n_components=3), None),
    "utility": (utility(), CLASSES),
    "graded": (utility(margin=None), CLASSES),
    "linear": (utility(kernel="linear", margin=0.2), CLASSES),
    "quantity": (utility(), QUANTITY),
    "several labels": (utility(), pd.DataFrame({"a": QUANTITY, "b": CLASSES, "c": X[:, 4]})),
    "general": (GeneralDesensitizer(strength=0, random_state=0), None),
}


@DTYPES
@pytest.mark.parametrize("name", MODELS)
def test_the_runtime_gives_what_transform_gives(name, dtype):
    model = fitted(*MODELS[name])
    rows = NEW.astype(dtype)
    exported = to_onnx(model, rows[:1])
    assert_matches(exported, model, rows)
    assert run(exported, rows[:1]).shape == model.transform(rows[:1]).shape
    assert exported == to_onnx(model.transform_only(), rows[5:9])


def test_rdca_and_an_unsolved_stream():
    stream = RDCADesensitizer(output="features").partial_fit(X, sensitive_features=PRIVATE)
    for model in (RDCA(3).fit(X, CLASSES), stream):
        assert_matches(to_onnx(model, X), model, NEW, 1e-12)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the fit needs torch")
@pytest.mark.parametrize("strength", [0.2, 1.0])
def test_a_trained_general_desensitizer(strength):
    model = fitted(
        GeneralDesensitizer(strength=strength, n_steps=5, n_prototypes=12, random_state=0)
    )
    assert_matches(to_onnx(model, X), model, NEW, 1e-10)
    single = NEW.astype(np.float32)
    assert_matches(to_onnx(model, single), model, single, 1e-4)


@DTYPES
@pytest.mark.parametrize("name", ["components", "utility"])
def test_a_large_offset_costs_no_precision(name, dtype):
    rows = (X + 1e5).astype(dtype)
    model = fitted(*MODELS[name], rows=rows)
    assert_matches(to_onnx(model, rows), model, rows)


@DTYPES
def test_snapped_rows_are_their_class_mean_bit_for_bit(dtype):
    model = fitted(utility())
    rows = NEW.astype(dtype)
    expected = model.transform(rows)
    _, which, counts = np.unique(expected, axis=0, return_inverse=True, return_counts=True)
    snapped = counts[which.ravel()] > 1
    assert 0.5 < snapped.mean() < 1
    assert run(to_onnx(model, rows), rows)[snapped].tobytes() == expected[snapped].tobytes()


RING = (np.hypot(*(X[:, :2] - X[:, :2].mean(axis=0)).T) > 2.5).astype(int)
NAMES = np.array(["a", "b", "c", "d"])[CLASSES]
CERTIFIED = {
    "snapped": (utility(), CLASSES, None),
    "graded": (utility(), CLASSES, 12),
    "two classes": (utility(), Y, 5),
    "fewer cells than classes": (utility(), CLASSES, 2),
    "quantity": (utility(), QUANTITY, None),
    "clusters": (RDCADesensitizer(), None, 6),
    "one cell": (RDCADesensitizer(), None, 1),
    "kernel readout": (NoDesensitizer(), RING, 4),
    "pipeline": (make_pipeline(StandardScaler(), utility()), CLASSES, None),
    "classifier": (make_pipeline(RDCADesensitizer(), LogisticRegression()), NAMES, 8),
    "tied votes": (make_pipeline(RDCADesensitizer(), RandomForestClassifier(10)), RING > 0, None),
    "regressor": (make_pipeline(RDCADesensitizer(), Ridge()), QUANTITY, 4),
}


@pytest.mark.parametrize("name", CERTIFIED)
def test_certified_rows_are_their_cell_bit_for_bit(name):
    inner, y, n_cells = CERTIFIED[name]
    model = fitted(CertifiedDesensitizer(inner, n_cells=n_cells, random_state=0), y)
    if name == "kernel readout":
        assert model._readout_["frequencies"] is not None
    for rows in (NEW, NEW.astype(np.float32)):
        exported = to_onnx(model, rows[:1])
        assert run(exported, rows).tobytes() == model.transform(rows).tobytes()
    assert metadata(exported)["certificate"] == asdict(model.certificate_)
    assert metadata(exported)["certificate_text"] == str(model.certificate_)


def test_certified_images_are_averaged_down_as_in_python():
    images = np.random.default_rng(0).random((150, 47, 51, 2), dtype=np.float32)
    model = CertifiedDesensitizer(NoDesensitizer(), n_cells=3, random_state=0)
    model.fit(images, sensitive_features=PRIVATE[:150])
    assert model.cell_centers_.shape[1] < images[0].size
    np.testing.assert_array_equal(run(to_onnx(model, images), images), model.transform(images))


@pytest.mark.parametrize(
    "model", [RDCADesensitizer(), utility(), CertifiedDesensitizer(utility(), random_state=0)]
)
def test_a_row_that_transform_would_refuse_becomes_nan(model):
    model = fitted(model)
    rows = X[:3].copy()
    rows[0, 1] = np.nan
    rows[1, 2] = np.inf
    found = run(to_onnx(model, X), rows)
    assert np.isnan(found[:2]).all()
    np.testing.assert_allclose(found[2], model.transform(X[2:3])[0], atol=1e-4)


def test_the_file_holds_the_map_and_no_class_statistic():
    model = fitted(RDCADesensitizer())
    stored = [onnx.numpy_helper.to_array(one) for one in to_onnx(model, X).graph.initializer]
    numbers = np.concatenate([array.ravel() for array in stored if array.size > 2])
    assert sorted(numbers) == sorted([*model.mean_, *model.components_.ravel()])


def test_metadata_names_the_columns_and_the_version():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = fitted(RDCADesensitizer(output="features"), rows=frame)
    by_column = to_onnx(model, frame)
    as_matrix = to_onnx(model, X)
    assert [port.name for port in by_column.graph.input] == list("abcdefgh")
    assert [port.name for port in as_matrix.graph.input] == ["X"]
    for exported in (by_column, as_matrix):
        assert metadata(exported) == {
            "privsub_version": privsub.__version__,
            "steps": "RDCADesensitizer",
            "input_columns": list("abcdefgh"),
            "input_fields": [{"kind": "number", "typical": float(f"{m:.5g}")} for m in X.mean(0)],
            "output_columns": list("abcdefgh"),
        }


@pytest.mark.parametrize("wrap", [sparse.csr_array, np.ndarray.tolist, lambda x: x.astype(int)])
def test_any_container_serves_as_the_sample(wrap):
    model = fitted(RDCADesensitizer())
    assert to_onnx(model, wrap(X[:2])) == to_onnx(model, X)


def test_bad_calls_name_their_cause():
    model = fitted(RDCADesensitizer())
    with pytest.raises(NotFittedError):
        to_onnx(RDCADesensitizer(), X)
    for sample in (X[0], X[:0]):
        with pytest.raises(ValueError, match="at least one row"):
            to_onnx(model, sample)
    with pytest.raises(ValueError, match="X has 3 features"):
        to_onnx(model, X[:, :3])
    with pytest.raises(ValueError, match="'a' is empty or repeated"):
        to_onnx(model, pd.DataFrame(X, columns=list("aabcdefg")))


def test_the_default_model_of_har_is_under_five_megabytes(real_data, data_home):
    har = datasets.fetch_har(real_data, data_home=data_home)
    # The size depends on the columns and the classes, and not on the number of rows.
    model = UtilityDesensitizer(random_state=0)
    model.fit(har.data[::25], har.target[::25], sensitive_features=har.sensitive_features[::25])
    exported = to_onnx(model, har.data[:1])
    assert exported.ByteSize() < 5_000_000
    assert_matches(exported, model, har.data[1::25], 1e-4)
