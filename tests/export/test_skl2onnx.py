"""skl2onnx's own ``to_onnx``, with nothing imported but privsub."""

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import privsub
from privsub import (
    RDCA,
    BaseDesensitizer,
    CertifiedDesensitizer,
    GeneralDesensitizer,
    NoDesensitizer,
    RDCADesensitizer,
    UtilityDesensitizer,
)
from tests.estimators import all_desensitizers

skl2onnx = pytest.importorskip("skl2onnx")

from tests.export.common import PRIVATE, X, Y, assert_matches, people, run  # noqa: E402

pytestmark = pytest.mark.usefixtures("routing")
UTILITY = UtilityDesensitizer(n_fourier=100, random_state=0)


def fit(*steps, rows=X):
    return make_pipeline(*steps).fit(rows, Y, sensitive_features=PRIVATE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "steps",
    [
        [NoDesensitizer()],
        [RDCADesensitizer(), RDCA(2)],
        [UTILITY],
        [GeneralDesensitizer(strength=0, random_state=0)],
        [CertifiedDesensitizer(UTILITY, random_state=0)],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_a_pipeline(steps, dtype):
    rows = X.astype(dtype)
    model = fit(StandardScaler(), *steps, rows=rows)
    assert_matches(skl2onnx.to_onnx(model, rows[:1]), model, rows)


def test_a_frame_with_text_through_to_the_final_classifier():
    frame = people()[["capital_gain", "released"]].set_axis(["gain", "answer"], axis=1)
    frame = frame.astype({"gain": np.float32})
    columns = ColumnTransformer(
        [("numbers", StandardScaler(), ["gain"]), ("text", OneHotEncoder(), ["answer"])]
    )
    model = fit(columns, UTILITY, LogisticRegression(), rows=frame)
    exported = skl2onnx.to_onnx(model, frame, options={LogisticRegression: {"zipmap": False}})
    np.testing.assert_array_equal(run(exported, frame), model.predict(frame))


def test_a_certified_pipeline_that_reads_text_and_whole_numbers():
    frame = people()[["children", "home town"]].set_axis(["children", "town"], axis=1)
    text = make_pipeline(SimpleImputer(missing_values="", strategy="constant"), OneHotEncoder())
    columns = ColumnTransformer([("text", text, ["town"])], remainder="passthrough")
    model = CertifiedDesensitizer(make_pipeline(columns, NoDesensitizer()), n_cells=3)
    model.set_params(random_state=0).fit(frame, sensitive_features=PRIVATE)
    assert_matches(skl2onnx.to_onnx(model, frame), model, frame, 0)


def test_an_opset_that_is_too_old_is_refused():
    with pytest.raises(ValueError, match="RDCADesensitizer needs target_opset=18"):
        skl2onnx.to_onnx(fit(RDCADesensitizer()), X, target_opset=13)


def test_a_users_desensitizer_takes_the_converter_that_they_register():
    class Negated(BaseDesensitizer):
        def fit(self, X, y=None, *, sensitive_features=None):
            self.fitted_ = True
            return self

        def transform(self, X):
            return -X

    def shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def convert(scope, operator, container):
        container.add_node("Neg", operator.input_full_names, operator.output_full_names)

    model = fit(Negated())
    with pytest.raises(TypeError, match=r"'negated' \(Negated\) .*update_registered_converter"):
        privsub.to_onnx(model, X)
    skl2onnx.update_registered_converter(Negated, "TestNegated", shape, convert)
    assert_matches(privsub.to_onnx(model, X), model, X)
    assert_matches(skl2onnx.to_onnx(model, X), model, X)


def test_every_desensitizer_that_needs_no_label_has_a_converter():
    from privsub.export._steps import _CONVERTERS

    names = {f"privsub.{type(model).__name__}" for model in all_desensitizers()}
    assert names - set(_CONVERTERS) == {"privsub.TableDesensitizer"}
