"""People's own models inside a certificate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from privsub import CertifiedDesensitizer, certify, to_onnx

RNG = np.random.default_rng(0)
SEX = RNG.integers(2, size=8000)
X = RNG.normal(size=(8000, 3)) + np.outer(SEX, [2, 0, 0])
Y = X[:, 0] + 2 * X[:, 1] > 1
OLD, NEW = slice(3000), slice(3000, None)


def fitted(inner, y=Y, rows=X, limit=0.58, weights=None, **options):
    model = CertifiedDesensitizer(inner, max_leakage=limit, random_state=0, **options)
    return model.fit(rows[OLD], y[OLD], sensitive_features=SEX[OLD], sample_weight=weights)


def check(model, y=Y):
    assert np.mean(model.predict(X[NEW]) == np.ravel(y[NEW])) > 0.75
    assert certify(model.apply(X[NEW]), SEX[NEW]).observed < model.certificate_.bound
    assert_array_equal(pickle.loads(pickle.dumps(model)).apply(X[:99]), model.apply(X)[:99])


def check_export(model, name):
    runtime = pytest.importorskip("onnxruntime")
    try:
        session = runtime.InferenceSession(to_onnx(model, X).SerializeToString())
    except (TypeError, ValueError) as error:
        refusal = str(error)
        assert name in refusal
    else:
        assert_array_equal(
            session.run(None, {session.get_inputs()[0].name: X})[0], model.transform(X)
        )


def booster(library, kind="Classifier"):
    module = pytest.importorskip(library)
    if library == "xgboost":
        return getattr(module, f"XGB{kind}")(n_estimators=20, max_depth=3, n_jobs=1)
    return getattr(module, f"LGBM{kind}")(n_estimators=20, num_leaves=8, n_jobs=1, verbose=-1)


TARGETS = {
    "booleans": Y,
    "floats": Y * 1.0,
    "nullable": pd.Series(Y).astype("Int64"),
    "categorical": pd.Series(pd.Categorical(Y * 1)),
    "a frame": pd.DataFrame({"y": Y * 1}),
}


@pytest.mark.filterwarnings("ignore:.*(column-vector|feature names)")
@pytest.mark.parametrize("limit", [0.58, None])
@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_take_any_y_that_they_take_alone(library, kind, limit):
    model = fitted(booster(library), TARGETS[kind], limit=limit, weights=np.ones(3000))
    check(model, TARGETS[kind])
    check_export(model, type(model.desensitizer).__name__)


@pytest.mark.filterwarnings("ignore:.*feature names")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_keep_a_quantity(library):
    model = fitted(booster(library, "Regressor"), X[:, 1])
    assert np.corrcoef(model.predict(X[NEW]), X[NEW, 1])[0, 1] > 0.8


@pytest.mark.parametrize("limit", [0.58, None])
@pytest.mark.parametrize("form", ["alone", "in a Pipeline", "a grid"])
def test_fairlearns_reductions_give_each_row_one_cell(form, limit):
    reductions = pytest.importorskip("fairlearn.reductions")
    arguments = LogisticRegression(), reductions.DemographicParity()
    inner = (
        reductions.GridSearch(*arguments)
        if form == "a grid"
        else reductions.ExponentiatedGradient(*arguments)
    )
    model = fitted(make_pipeline(StandardScaler(), inner) if "Pipe" in form else inner, limit=limit)
    check(model)
    check_export(model, type(inner).__name__)


@pytest.mark.parametrize(
    "scoring", [None, "roc_auc", make_scorer(recall_score), ["accuracy", "f1"]]
)
def test_a_search_is_fitted_with_weights(scoring):
    refit = "f1" if isinstance(scoring, list) else True
    steps = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(
        steps, {"logisticregression__C": [0.1, 1]}, scoring=scoring, refit=refit, cv=2
    )
    model = fitted(search, limit=0.6, weights=np.linspace(0.5, 2, 3000))
    check(model)
    check_export(model, "nothing is refused")
    assert search.scoring is scoring


def test_category_columns_do_as_well_as_their_dummies():
    role = np.where(RNG.random(8000) < 0.9, SEX, 1 - SEX)
    frame = pd.DataFrame({"skill": X[:, 1], "role": pd.Categorical(role * 7)})
    y = 2 * X[:, 1] + 3 * (role - 0.5) + X[:, 2] > 0
    trees = HistGradientBoostingClassifier(max_iter=30, categorical_features="from_dtype")
    native, dummies = (
        roc_auc_score(y[NEW], fitted(trees, y, rows, n_cells=4).predict_proba(rows[NEW])[:, 1])
        for rows in (frame, pd.get_dummies(frame, dtype=float))
    )
    assert native > dummies - 0.02 > 0.75
    words = frame.assign(role=pd.Categorical(np.array(["carer", "driver"])[role]))
    assert np.mean(fitted(None, y, words, None).predict(words[NEW]) == y[NEW]) > 0.8


@pytest.mark.parametrize(
    "wrap",
    [
        FrozenEstimator,
        lambda model: make_pipeline("passthrough", FrozenEstimator(model)),
        lambda model: make_pipeline(FunctionTransformer(model.predict_proba), LogisticRegression()),
    ],
)
def test_a_model_that_is_fitted_already_needs_rows_that_are_said_to_be_fresh(wrap):
    inner = wrap(LogisticRegression().fit(X[-500:], Y[-500:]))
    with pytest.raises(ValueError, match="fresh_rows=True"):
        fitted(inner)
    check(fitted(inner, fresh_rows=True))


def test_the_rows_of_fit_transform_meet_the_bound_though_a_forest_knows_them():
    rows, y = X[:, 1:], X[:, 1] + 2.5 * (SEX - 0.5) > 0
    model = CertifiedDesensitizer(RandomForestClassifier(20), max_leakage=0.55, random_state=0)
    with pytest.warns(UserWarning, match="fit_transform"):
        model.fit(rows, y, sensitive_features=SEX)
    assert certify(model.transform(rows), SEX).observed > 0.6
    released = model.fit_transform(rows, y, sensitive_features=SEX)
    assert certify(released, SEX).observed <= model.certificate_.bound <= 0.55
    assert roc_auc_score(y, released) > 0.57  # New rows give about 0.62 under this limit.
