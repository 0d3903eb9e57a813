"""A model that holds its training rows is not exported."""

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, decomposition, kernel_approximation, manifold, neighbors, svm
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline, make_union

import privsub
from privsub import CertifiedDesensitizer, RDCADesensitizer, TableEncoder
from privsub._compose.rows import check_holds_no_rows
from tests.helpers import leaky_table

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y, PRIVATE = leaky_table(200, 4)


class Remembering(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        self.seen_ = X.copy()
        return self

    def transform(self, X):
        return X


def fit(step, rows=X):
    model = make_pipeline(clone(step), RDCADesensitizer())
    return model.fit(rows, Y, rdcadesensitizer__sensitive_features=PRIVATE)


@pytest.mark.parametrize(
    "step",
    [
        KNNImputer(),
        neighbors.KNeighborsTransformer(),
        kernel_approximation.Nystroem(n_components=5),
        decomposition.KernelPCA(3),
        manifold.LocallyLinearEmbedding(n_components=3),
        cluster.KMeans(100),
        pre.QuantileTransformer(),
        pre.QuantileTransformer(n_quantiles=200),
        pre.KBinsDiscretizer(150, encode="ordinal"),
        pre.OrdinalEncoder(),
        make_union(pre.TargetEncoder(), pre.StandardScaler()),
        Remembering(),
        make_union(pre.StandardScaler(), make_column_transformer((KNNImputer(), [0]))),
        FrozenEstimator(KNNImputer().fit(X)),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_keeps_rows_is_found(step):
    with pytest.raises(ValueError, match="could read its training data"):
        check_holds_no_rows(fit(step))


@pytest.mark.parametrize(
    "step",
    [
        pre.QuantileTransformer(n_quantiles=20),
        pre.KBinsDiscretizer(encode="ordinal"),
        kernel_approximation.RBFSampler(n_components=200),
        decomposition.PCA(),
        cluster.KMeans(4, random_state=0),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_keeps_only_statistics_passes(step):
    assert check_holds_no_rows(fit(step)) is None


def test_identifiers_are_told_from_categories():
    frame = pd.DataFrame({"town": [f"t{i % 40}" for i in range(200)]})
    frame["who"] = [f"person {i}" for i in range(200)]
    check_holds_no_rows(fit(pre.OneHotEncoder(), frame[["town"]]))
    with pytest.raises(ValueError, match="200 values of column 'who'"):
        check_holds_no_rows(fit(pre.OrdinalEncoder(), frame.assign(rooms=X[:, 0].round())))
    serials = pd.DataFrame({"c": [f"P{i % 40:04}" for i in range(200)]})
    for encoder in (pre.OneHotEncoder(), TableEncoder()):
        with pytest.raises(ValueError, match="40 values of column 'c'"):
            check_holds_no_rows(fit(encoder, serials))
    check_holds_no_rows(fit(TableEncoder(classes=["c"]), serials))


@pytest.mark.parametrize(
    "classifier",
    [
        neighbors.KNeighborsClassifier(),
        GaussianProcessClassifier(optimizer=None),
        CalibratedClassifierCV(svm.SVC(), cv=2),
    ],
    ids=lambda step: type(step).__name__,
)
def test_neither_exporter_writes_a_certified_model_that_keeps_rows(classifier):
    skl2onnx = pytest.importorskip("skl2onnx")
    model = CertifiedDesensitizer(make_pipeline(RDCADesensitizer(), classifier), random_state=0)
    model.fit(X, Y, sensitive_features=PRIVATE)
    for export in (privsub.to_onnx, skl2onnx.to_onnx):
        with pytest.raises(ValueError, match="keeps training rows"):
            export(model, X[:1])


def test_the_rows_that_skl2onnx_would_ship_are_refused():
    skl2onnx = pytest.importorskip("skl2onnx")
    rows = X.astype(np.float32)
    model = fit(KNNImputer(), rows)
    assert rows[7].tobytes() in skl2onnx.to_onnx(model[0], rows[:1]).SerializeToString()
    with pytest.raises(ValueError, match=r"KNNImputer keeps its training rows\. Use SimpleImputer"):
        privsub.to_onnx(model, np.zeros((1, 4)))
