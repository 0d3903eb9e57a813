"""An export equals ``transform`` on rows unlike its example, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from privsub import CertifiedDesensitizer, NoDesensitizer, RDCADesensitizer, UtilityDesensitizer

pytest.importorskip("skl2onnx")

from privsub.export import _preprocessing, _steps, to_onnx
from tests.export.common import PRIVATE, X, Y, assert_matches, metadata, run

pytestmark = pytest.mark.filterwarnings("ignore")
NUMBER_STEPS = [
    "passthrough",
    SimpleImputer(strategy="median", add_indicator=True),
    pre.StandardScaler(),
    pre.RobustScaler(),
    pre.MinMaxScaler(clip=True),
    pre.MaxAbsScaler(),
    pre.Normalizer("l1"),
    pre.Binarizer(threshold=3),
    pre.KBinsDiscretizer(3, strategy="uniform", encode="onehot-dense"),
    pre.PolynomialFeatures(interaction_only=True),
    make_pipeline(pre.FunctionTransformer(np.abs), pre.FunctionTransformer(np.log1p)),
    PCA(),
]
ENCODERS = [
    pre.OneHotEncoder(sparse_output=False),
    pre.OneHotEncoder(sparse_output=False, handle_unknown="infrequent_if_exist", max_categories=3),
    pre.OrdinalEncoder(encoded_missing_value=-5),
    pre.OrdinalEncoder(encoded_missing_value=-5, max_categories=2),
    make_pipeline(
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
        SimpleImputer(),
    ),
    make_pipeline(pre.OrdinalEncoder(), SimpleImputer()),
    make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OrdinalEncoder()),
    pre.TargetEncoder(),
    "drop",
]
LAST = [NoDesensitizer(), RDCADesensitizer(), UtilityDesensitizer(n_fourier=20, random_state=0)]


def fit(*steps, rows=X, y=Y):
    model = clone(make_pipeline(*steps))
    return model.fit(rows, y, **{f"{model.steps[-1][0]}__sensitive_features": PRIVATE})


def random_table(rng):
    size, offset = [(1, 0), (1e-7, 0), (1e4, 5e4), (100, 1.7e9)][rng.integers(4)]
    frame = pd.DataFrame(X[:, :3] * size + offset, columns=["a", "b", "c"])
    frame["town"] = pd.Series(rng.choice(["x", "y", "é z"], len(X)), dtype=object)
    frame["rooms"] = rng.choice([1, 2.5, 2**24 + 1], len(X))
    frame["owner"] = rng.random(len(X)) < 0.5
    if rng.random() < 0.5:
        frame.loc[rng.random(len(X)) < 0.1, ["town", "rooms"]] = np.nan
    return frame


def spoilt(frame, rng):
    """Ordinary rows, and then rows in each of which one cell is awkward."""
    cells = [("town", "new"), ("town", np.nan), ("rooms", 2**24), ("rooms", np.nan)]
    cells += [(rng.choice(["a", "b"]), value) for value in (np.nan, -np.inf, 0, 3, 1e-12, -1e12)]
    rows = frame[:30].copy()
    for row, (name, value) in enumerate(cells, start=30 - len(cells)):
        rows.loc[row, name] = value
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_a_random_pipeline_gives_what_transform_gives_or_nan_where_that_raises(seed):
    rng = np.random.default_rng(seed)
    frame = random_table(rng)
    numbers = [NUMBER_STEPS[i] for i in (rng.integers(len(NUMBER_STEPS)), seed % len(NUMBER_STEPS))]
    encoders = [ENCODERS[i] for i in (seed % len(ENCODERS), rng.integers(len(ENCODERS)))]
    prepare = make_column_transformer(
        (make_pipeline(*numbers, pre.StandardScaler()), ["a", "b", "c"]),
        (encoders[0], ["town"]),
        (encoders[1], ["rooms", "owner"]),
    )
    model = fit(prepare, LAST[rng.integers(len(LAST))], rows=frame, y=Y + (X[:, 3] > 0))
    rows = spoilt(frame, rng)
    found = run(to_onnx(model), rows)
    np.testing.assert_allclose(found[:20], model.transform(rows[:20]), rtol=1e-4, atol=1e-4)
    for row in range(20, 30):
        try:
            expected = model.transform(rows[row : row + 1])[0]
        except ValueError:
            expected = np.nan
        np.testing.assert_allclose(found[row], expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def tiny_logarithms():
    rows = (1e-7 * np.exp(X / 2)).astype(np.float32)
    steps = pre.FunctionTransformer(np.log1p), pre.StandardScaler(), RDCADesensitizer()
    return fit(*steps, rows=rows), rows


def test_log1p_keeps_the_digits_of_small_values():
    model, rows = tiny_logarithms()
    assert_matches(to_onnx(model, rows[:1]), model, rows)


def test_the_check_sees_a_loss_of_small_values_from_a_row_of_zeros(monkeypatch):
    monkeypatch.setattr(_preprocessing, "_log1p", lambda x: (x + 1.0).apply("Log"))
    model, rows = tiny_logarithms()
    with pytest.raises(ValueError, match=r"does not give what transform gives for values .* 1e-09"):
        to_onnx(model, 0 * rows[:1])


@pytest.mark.parametrize(
    ("towns", "fault"), [(["x", "y"], "a (row of )?gap|unknown"), (["x", np.nan], "gap|category")]
)
def test_the_check_sees_an_encoder_that_is_wrong_on_gaps_or_new_values(monkeypatch, towns, fault):
    monkeypatch.delitem(_steps._CONVERTERS, "sklearn.OrdinalEncoder")
    frame = pd.DataFrame({"town": pd.Series(200 * towns, dtype=object)})
    model = fit(pre.OrdinalEncoder(encoded_missing_value=-5), NoDesensitizer(), rows=frame)
    with pytest.raises(ValueError, match=fault):
        to_onnx(model)


def test_trees_on_timestamps_keep_their_cells_or_are_refused():
    rows = 1.7e9 + 100 * X
    trees = HistGradientBoostingClassifier(max_iter=5)

    def certified(classifier):
        model = CertifiedDesensitizer(make_pipeline(NoDesensitizer(), classifier), random_state=0)
        return model.fit(rows, Y, sensitive_features=PRIVATE)

    model = certified(trees)
    np.testing.assert_array_equal(run(to_onnx(model), rows), model.transform(rows))
    # skl2onnx converts this one, in float32.
    voting = certified(VotingClassifier([("a", trees)], voting="soft", flatten_transform=False))
    with pytest.raises(ValueError, match="at a threshold"):
        to_onnx(voting, 0 * rows[:1])
    with pytest.raises(ValueError, match=r"VotingClassifier in float32.* Pass a real row"):
        to_onnx(voting)


@pytest.mark.parametrize("step", [VarianceThreshold(), TruncatedSVD(2)], ids=str)
def test_a_row_that_a_step_of_skl2onnx_refuses_is_nan_despite_a_later_imputer(step):
    model = fit(step, SimpleImputer(), NoDesensitizer())
    rows = X[:2].copy()
    rows[0, 0] = np.inf
    assert np.isnan(run(to_onnx(model), rows)).all(axis=1).tolist() == [True, False]


def test_a_model_that_names_its_dates_takes_them_as_days():
    frame = pd.DataFrame(X[:, :3] + [0, 0, 19000], columns=["a", "b", "when"])
    model = fit(pre.StandardScaler(), RDCADesensitizer(), rows=frame)
    model.date_columns_ = ["when"]
    exported = to_onnx(model)
    assert_matches(exported, model, frame)
    assert metadata(exported)["input_fields"][2]["kind"] == "date"


def test_without_an_example_the_model_describes_its_inputs():
    frame = random_table(np.random.default_rng(0)).assign(note="free text")
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder())
    prepare = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value=7), ["a"]),
        (text, ["town"]),
        (pre.OneHotEncoder(), ["rooms", "owner"]),
    )
    model = fit(prepare, RDCADesensitizer(), rows=frame)
    exported = to_onnx(model)
    assert exported == to_onnx(model, frame)
    assert metadata(exported)["input_columns"] == ["a", "town", "rooms", "owner"]
    assert metadata(exported)["input_fields"] == [
        {"kind": "number", "typical": 7},
        {"kind": "text", "choices": ["x", "y", "é z"]},
        {"kind": "number", "choices": [1, 2.5, 2**24 + 1]},
        {"kind": "boolean"},
    ]
