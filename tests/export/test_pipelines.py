"""Pipelines, frames and scikit-learn's own steps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

from privsub import (
    CertifiedDesensitizer,
    NoDesensitizer,
    RDCADesensitizer,
    UtilityDesensitizer,
)

skl2onnx = pytest.importorskip("skl2onnx")

from privsub.export import to_onnx  # noqa: E402
from tests.export.common import PRIVATE, X, Y, assert_matches, metadata, people, run  # noqa: E402

pytestmark = pytest.mark.usefixtures("routing")
NUMBERS = ["hours per week", "capital-gain", "capital_gain", "children", "never filled"]
TEXT = ["home town", "released"]


def fit(*steps, rows=X):
    return make_pipeline(*steps).fit(rows, Y, sensitive_features=PRIVATE)


def table_encoder():
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    categories = [["Zürich", "", "a b", "東京"], ["yes", "no"]]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, categories=categories)
    return ColumnTransformer(
        [("numbers", make_pipeline(imputer, StandardScaler()), NUMBERS), ("text", one_hot, TEXT)]
    )


def newcomers():
    """Gaps where the fit had none, and categories that it never saw."""
    frame = people().astype({"children": float})
    frame.loc[::7, ["children", "capital-gain"]] = np.nan
    frame.loc[::5, "home town"] = "Atlantis"
    frame.loc[::9, "released"] = ""
    frame.loc[::11, "never filled"] = 3.0
    return frame


@pytest.mark.parametrize(
    "last",
    [
        NoDesensitizer(),
        UtilityDesensitizer(n_fourier=100, random_state=0),
        CertifiedDesensitizer(RDCADesensitizer(), random_state=0),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_frame_with_gaps_text_and_awkward_names(last):
    model = fit(table_encoder(), last, rows=people())
    exported = to_onnx(model, people()[:1])
    assert_matches(exported, model, newcomers())
    used = [name for name in people() if name != "id"]
    assert [port.name for port in exported.graph.input] == used
    assert metadata(exported)["input_columns"] == used
    assert metadata(exported)["output_columns"] == list(model.get_feature_names_out())
    assert ("certificate" in metadata(exported)) == isinstance(last, CertifiedDesensitizer)


def test_the_sample_may_be_reordered_lack_dropped_columns_or_be_all_gaps():
    model = fit(table_encoder(), RDCADesensitizer(), rows=people())
    blank = pd.DataFrame({name: [""] for name in TEXT} | {name: [None] for name in NUMBERS})
    assert_matches(to_onnx(model, blank), model, newcomers(), 1e-10)


def test_a_certified_pipeline_reads_the_frame_itself():
    inner = make_pipeline(table_encoder(), RDCADesensitizer(), LogisticRegression())
    model = CertifiedDesensitizer(inner, random_state=0)
    model.fit(people(), Y, sensitive_features=PRIVATE)
    found = run(to_onnx(model, people()), newcomers())
    np.testing.assert_array_equal(found, model.transform(newcomers()))


def test_a_polars_frame_serves_as_the_sample():
    polars = pytest.importorskip("polars")
    frame = people()[[*TEXT, "children"]]
    model = fit(OneHotEncoder(), RDCADesensitizer(), rows=frame)
    assert to_onnx(model, polars.DataFrame(frame.to_dict("list"))) == to_onnx(model, frame)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="first"),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", max_categories=3),
        OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=60, drop="first"),
        make_pipeline(
            SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
        ),
    ],
    ids=range(5),
)
def test_one_hot_encoders_of_text_and_numbers_with_missing_values(encoder):
    def with_nan(frame):
        frame = frame[["home town", "children", "released"]].astype({"children": float})
        return frame.mask(frame.isin(["", 3]))

    model = fit(encoder, NoDesensitizer(), rows=with_nan(people()))
    assert_matches(to_onnx(model, with_nan(people())), model, with_nan(newcomers()), 0)


def test_a_category_that_transform_would_refuse_gives_a_row_of_nan():
    model = fit(OneHotEncoder(), RDCADesensitizer(), rows=people()[TEXT])
    rows = pd.DataFrame({"home town": ["Atlantis", "a b"], "released": "no"})
    found = run(to_onnx(model, people()[TEXT]), rows)
    assert np.isnan(found).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(with_mean=False),
        MinMaxScaler(clip=True),
        MaxAbsScaler(),
        RobustScaler(),
        Normalizer(),
        PCA(5, whiten=True),
        PolynomialFeatures(),
        KMeans(3, random_state=0),
        PowerTransformer(),
        RBFSampler(gamma=0.1, n_components=5, random_state=0),
        SimpleImputer(missing_values=X[0, 0], add_indicator=True),
        make_pipeline(FunctionTransformer(np.abs), "passthrough", FunctionTransformer(np.log1p)),
        FrozenEstimator(StandardScaler().fit(X)),
        FeatureUnion(
            [("a", PCA(2)), ("b", "passthrough"), ("c", "drop")], transformer_weights={"a": 3}
        ),
        ColumnTransformer(
            [("a", StandardScaler(), slice(1, 3)), ("b", "drop", [0]), ("c", PCA(), [])],
            remainder="passthrough",
        ),
        ColumnTransformer([("a", PCA(2), X[0] > 0), ("b", "passthrough", [-1, 2])]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_before_the_desensitizer(step):
    model = fit(step, NoDesensitizer())
    assert_matches(to_onnx(model, X), model, X)
    single = X[1:].astype(np.float32)
    found = run(to_onnx(model, single), single)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, model.transform(single), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("scaler", [StandardScaler(), RobustScaler(), MinMaxScaler()], ids=str)
def test_a_scaler_keeps_the_digits_of_a_timestamp(scaler):
    model = fit(scaler, NoDesensitizer(), rows=X + 1e9)
    assert_matches(to_onnx(model, X + 1e9), model, X + 1e9, 1e-6)


@pytest.mark.filterwarnings("ignore:Skipping features without any observed values")
def test_columns_chosen_by_name_after_a_step_that_gives_a_frame():
    first = ColumnTransformer(
        [
            ("numbers", SimpleImputer(), make_column_selector(dtype_include="number")),
            ("text", OrdinalEncoder(), TEXT),
        ],
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    second = ColumnTransformer([("hide", RDCADesensitizer(), slice("capital_gain", "released"))])
    model = fit(first, second, rows=people())
    assert_matches(to_onnx(model, people()), model, people())


def test_a_search_is_exported_up_to_its_released_step():
    pipeline = make_pipeline(StandardScaler(), RDCADesensitizer(), PCA(1), LogisticRegression())
    search = GridSearchCV(pipeline, {"rdcadesensitizer__ridge": [1, 10]}, cv=2)
    exported = to_onnx(search.fit(X, Y, sensitive_features=PRIVATE), X)
    assert_matches(exported, search.best_estimator_[:2], X, 1e-12)
    assert metadata(exported)["steps"] == "StandardScaler > RDCADesensitizer"


def test_an_ensemble_of_desensitizers_is_refused():
    model = CalibratedClassifierCV(make_pipeline(RDCADesensitizer(), LogisticRegression()), cv=2)
    with pytest.raises(TypeError, match="2 fitted copies of RDCADesensitizer"):
        to_onnx(model.fit(X, Y, sensitive_features=PRIVATE), X)


def test_a_sampler_is_passed_over():
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.FunctionSampler()
    model = imblearn.pipeline.make_pipeline(sampler, RDCADesensitizer())
    model.fit(X, Y, sensitive_features=PRIVATE)
    assert_matches(to_onnx(model, X), model[-1], X)


@pytest.mark.parametrize(("remainder", "covered"), [("drop", True), ("passthrough", False)])
def test_a_certificate_is_stated_only_if_it_covers_all_that_is_released(remainder, covered):
    certified = CertifiedDesensitizer(RDCADesensitizer(), random_state=0)
    model = fit(ColumnTransformer([("hide", certified, slice(6))], remainder=remainder))
    exported = to_onnx(model, X)
    assert_matches(exported, model, X, 0)
    assert ("certificate" in metadata(exported)) == covered


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return 2 * X


class Rounded(RDCADesensitizer):
    def transform(self, X):
        return super().transform(X).round()


class Renamed(RDCADesensitizer):
    pass


@pytest.mark.parametrize("step", [Doubler(), FunctionTransformer(lambda x: x + 1)])
def test_a_step_that_cannot_be_exported_is_named(step):
    columns = ColumnTransformer([("money", Pipeline([("odd", step)]), [0, 1, 2, 3])])
    model = Pipeline([("prepare", columns), ("hide", RDCADesensitizer())])
    model.fit(X, sensitive_features=PRIVATE)
    with pytest.raises(TypeError, match=rf"'prepare > money > odd' \({type(step).__name__}\)"):
        to_onnx(model, X)


def test_a_subclass_is_exported_unless_it_has_a_transform_of_its_own():
    model = Renamed().fit(X, sensitive_features=PRIVATE)
    assert_matches(to_onnx(model, X), model, X)
    with pytest.raises(TypeError, match=r"^Rounded cannot be exported"):
        to_onnx(Rounded().fit(X, sensitive_features=PRIVATE), X)


def test_released_text_is_refused():
    hide = ColumnTransformer(
        [("hide", NoDesensitizer(), ["children"]), ("as is", "passthrough", TEXT)]
    )
    with pytest.raises(TypeError, match=r"'columntransformer' .* releases text"):
        to_onnx(fit(hide, rows=people()), people())


def test_a_users_converter_is_used_and_checked():
    class Custom(Doubler):
        pass

    def register(operator_type):
        def shape(operator):
            operator.outputs[0].type = operator.inputs[0].type

        def convert(scope, operator, container):
            container.add_node(
                operator_type, 2 * operator.input_full_names, operator.output_full_names
            )

        skl2onnx.update_registered_converter(Custom, "TestCustom", shape, convert)

    model = fit(Custom(), RDCADesensitizer())
    register("Add")
    assert_matches(to_onnx(model, X), model, X)
    register("Mul")
    with pytest.raises(ValueError, match="Custom > RDCADesensitizer does not give what transform"):
        to_onnx(model, X)
