import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import privsub
from benchmarks import certified_coverage
from privsub import CertifiedDesensitizer, UtilityDesensitizer, certify
from privsub._utils.errors import SettingError


def table(n_rows, seed=0):
    """The first column shows sex, and y follows the first two, so y itself leaks at 0.67."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, 4)) + np.outer(sex, [2, 0, 0, 0])
    score = X[:, 0] + 2 * X[:, 1] + rng.normal(0, 0.5, n_rows)
    return X, score, sex


X, SCORE, SEX = table(4000)
NEW, NEW_SCORE, NEW_SEX = table(10_000, seed=1)
Y, NEW_Y = SCORE > 1, NEW_SCORE > 1


def limited(inner=None, limit=0.56, y=Y, private=SEX, rows=X, groups=None, **options):
    model = CertifiedDesensitizer(inner, max_leakage=limit, random_state=0, **options)
    return model.fit(rows, y, sensitive_features=private, groups=groups)


def leak(model, rows=NEW, private=NEW_SEX):
    return certify(model.apply(rows), private).observed


@pytest.mark.parametrize(
    "inner",
    [
        None,
        make_pipeline(StandardScaler(), LogisticRegression()),
        RidgeClassifier(),
        RandomForestClassifier(15),
    ],
)
def test_it_goes_below_what_y_gives_away_and_keeps_most_of_y(inner):
    assert certify(NEW_Y, NEW_SEX).observed > 0.65
    model = limited(inner)
    assert leak(model) < model.certificate_.bound == 0.56
    assert np.mean(model.predict(NEW) == NEW_Y) > 0.79
    assert model.front_["utility"][-1] > 0.9


def test_a_limit_that_does_not_bind_changes_no_prediction_and_ships_no_model_of_the_label():
    model = limited(LogisticRegression(), 0.9)
    assert_array_equal(model.predict(NEW), model.desensitizer_.predict(NEW))
    assert leak(model) < model.certificate_.bound < 0.73
    assert model._search_["reader"]["private"] is None


def test_every_output_is_a_function_of_the_cell():
    model = limited(n_cells=8, limit=0.6, y=np.where(Y, "rich", "poor"))
    cells = model.apply(NEW)
    for method in (model.transform, model.predict, model.predict_proba):
        assert pd.DataFrame(method(NEW)).groupby(cells).nunique().max(axis=None) == 1
        assert_array_equal(method(NEW[7:8]), method(NEW)[7:8])
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)
    assert list(model.classes_) == ["poor", "rich"]
    auc = roc_auc_score(NEW_Y, model.transform(NEW)[:, 0])
    assert get_scorer("roc_auc")(model, NEW, np.where(NEW_Y, "rich", "poor")) == auc > 0.92
    assert leak(model) < 0.6
    assert len(model.cell_centers_) > 2


@pytest.mark.parametrize("inner", [None, Ridge(), UtilityDesensitizer(kernel="linear")])
def test_a_quantity_is_kept_in_its_own_units(inner):
    model = limited(inner, 0.6, 1e9 + 1000 * SCORE)
    assert r2_score(1e9 + 1000 * NEW_SCORE, model.predict(NEW)) > 0.55
    assert leak(model) < 0.6
    assert not hasattr(model, "predict_proba")


def test_several_classes_and_several_private_columns():
    def labels(rows, score, sex):
        region = np.digitize(rows[:, 1] + rows[:, 2], [-0.7, 0.7])
        return np.digitize(score, [0, 2]), pd.DataFrame({"sex": sex, "region": region})

    (y, private), (new_y, new_private) = labels(X, SCORE, SEX), labels(NEW, NEW_SCORE, NEW_SEX)
    model = limited(limit=0.58, y=y, private=private)
    assert model.certificate_.bounds == dict.fromkeys(["sex", "region", "sex & region"], 0.58)
    assert max(leak(model, private=new_private[name]) for name in private) < 0.58
    assert np.mean(model.predict(NEW) == new_y) > 0.65
    assert model.private_columns_ == ["sex", "region"]
    with pytest.raises(ValueError, match="needs them all"):
        model.recertify(NEW, sensitive_features=new_private["region"])
    alone = limited(limit=0.4, y=y, private=private["region"])
    assert leak(alone, private=new_private["region"]) < 0.4 < certify(y, private["region"]).observed


def test_a_y_of_two_columns_is_predicted_as_two():
    model = limited(limit=0.6, y=np.c_[Y, X[:, 2] > 0])
    assert np.mean(model.predict(NEW) == np.c_[NEW_Y, NEW[:, 2] > 0], axis=0).min() > 0.8


def test_without_y_it_keeps_the_columns_that_do_not_leak_and_no_outlier():
    rows = np.r_[np.full((2, 4), 60.0) * [[1], [-1]], X[2:]]
    model = limited(limit=0.6, y=None, rows=rows)
    kept = r2_score(NEW, model.transform(NEW), multioutput="raw_values")
    assert kept[1:].mean() > 0.55 > kept[0]
    assert leak(model) < 0.6
    assert np.abs(model.cell_centers_).max() < 10
    assert not hasattr(model, "predict")


def test_rows_with_the_same_scores_are_divided_to_meet_the_limit():
    """Both labels can be read without error, so the scores take four values."""
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=12_000)
    y = sex ^ (rng.random(12_000) < 0.25)
    rows = np.c_[y, sex, rng.normal(size=12_000)]
    model = limited(limit=0.6, y=y[:4000], private=sex[:4000], rows=rows[:4000])
    assert 0.54 < leak(model, rows[4000:], sex[4000:]) < 0.6
    assert np.mean(model.predict(rows[4000:]) == y[4000:]) > 0.79


def test_weights_say_whose_leakage_counts():
    """Sex shows only in a quarter of the rows, which stand for most of the people."""
    shows = np.arange(10_000) % 4 == 0
    rows, weights = np.c_[NEW[:, :2], shows], np.where(shows, 9, 1)
    private = np.where(shows, NEW_SEX, NEW_SEX[::-1])
    model = CertifiedDesensitizer(LogisticRegression(), max_leakage=0.58, random_state=0)
    for given, meets in [(weights, True), (None, False)]:
        model.fit(rows, NEW_Y, sensitive_features=private, sample_weight=given)
        assert (certify(model.apply(rows), private, sample_weight=weights).observed < 0.58) == meets


def test_text_and_sparse_tables_are_read():
    frame = pd.DataFrame(X.round().astype(int).astype(str)).add_prefix("x") + " x"
    frame = "level " + frame.assign(x3=X[:, 3].round(1).astype(str))
    encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    for inner, rows in [(None, frame), (encoded, frame), (None, sparse.csr_matrix(X))]:
        model = limited(inner, rows=rows)
        assert leak(model, rows, SEX) < 0.56
        assert np.mean(model.predict(rows) == Y) > 0.75


def test_the_refusal_names_a_limit_and_a_number_of_rows_that_both_work():
    with pytest.raises(SettingError, match="cannot be certified") as caught:
        limited(limit=0.55, y=Y[:500], private=SEX[:500], rows=X[:500])
    found = re.search(r"prove is max_leakage=([\d.]+)\. .* about ([\d,]+) rows", str(caught.value))
    lowest, needed = float(found[1]), int(found[2].replace(",", ""))
    limited(limit=lowest, y=Y[:500], private=SEX[:500], rows=X[:500])
    with pytest.raises(SettingError):
        limited(limit=lowest - 0.002, y=Y[:500], private=SEX[:500], rows=X[:500])
    assert 1000 < needed < 10_000
    limited(limit=0.55, y=NEW_Y[:needed], private=NEW_SEX[:needed], rows=NEW[:needed])
    with pytest.raises(SettingError, match=r"No number of rows.*guessing"):
        limited(limit=0.5)


def test_the_front_is_the_same_whatever_the_limit_and_is_drawn():
    model, front = limited(holdout=0.3), pd.DataFrame(limited(limit=0.65, holdout=0.3).front_)
    assert_array_equal(model.front_["bound"], front["bound"])
    assert front["bound"].is_monotonic_increasing
    assert front["chosen"].idxmax() == np.flatnonzero(front["bound"] <= 0.65)[-1]
    assert (front["joint_bound"] > front["observed"] + 0.035).all()
    assert front["utility"].iloc[-1] > front["utility"].iloc[0] + 0.08
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from privsub.plotting import TradeoffDisplay

    display = TradeoffDisplay.from_estimator(make_pipeline(model))
    lines = {line.get_label(): line.get_xdata() for line in display.ax_.lines}
    assert_array_equal(lines["proved, all points together"], front["joint_bound"])
    pyplot.close(display.figure_)


def test_a_model_whose_new_bound_is_above_its_limit_releases_nothing_until_it_is_met():
    model = limited(limit=0.6)
    before = model.transform(NEW)
    with pytest.raises(SettingError, match="above max_leakage"):
        model.recertify(NEW, sensitive_features=NEW_Y)
    for copy in (model, pickle.loads(pickle.dumps(model)), model.transform_only()):
        for method in (copy.transform, copy.apply, copy.predict, copy.predict_proba):
            with pytest.raises(SettingError, match="releases no rows"):
                method(NEW)
    assert model.recertify(NEW, sensitive_features=NEW_SEX).certificate_.bound < 0.6
    assert_array_equal(model.transform(NEW), before)


def test_too_few_rows_neither_stop_a_model_nor_certify_it():
    model = limited()
    before = model.certificate_
    with pytest.raises(SettingError, match="too few to tell"):
        model.recertify(NEW[:200], sensitive_features=NEW_SEX[:200])
    assert (model.certificate_, len(model.predict(NEW))) == (before, len(NEW))


def test_checks_share_one_risk_also_after_saving():
    model, margins = limited(limit=0.9), []
    for _ in range(3):
        margins.append(model.recertify(NEW, sensitive_features=NEW_SEX).certificate_.margin)
        model = pickle.loads(pickle.dumps(model))
    assert certify(model.apply(NEW), NEW_SEX).margin < margins[0] < margins[1] < margins[2]


def test_an_audit_of_drifted_rows_does_not_cite_the_certificate():
    model, options = limited(), {"prefit": True, "max_leakage": 0.56, "attack": "linear"}
    report = privsub.audit(model, NEW, NEW_Y, sensitive_features=NEW_SEX, **options)
    assert (report.passed, report.certificate["parity_gap"]) == (True, pytest.approx(0.12))
    assert "at most 12.0 points" in " ".join(str(report).split())
    drifted = NEW + np.outer(NEW_SEX, [0, 0.5, 0, 0])
    for rows in (slice(1500), slice(60)):
        assert not privsub.audit(
            model, drifted[rows], None, sensitive_features=NEW_SEX[rows], **options
        ).passed


@pytest.mark.parametrize("how", ["column", "index", "copies", "some copies", "coarse copies"])
def test_rows_of_one_person_are_not_counted_as_strangers(how):
    times = np.arange(400) % 5 + 1 if how == "some copies" else 5
    person = np.repeat(np.arange(400), times)
    rows = pd.DataFrame((X.round() if how == "coarse copies" else X)[person]).add_prefix("x")
    if how in ("column", "index"):
        rows = (rows + NEW[:2000] / 9).assign(patient_id=person)
        rows = rows.set_index("patient_id") if how == "index" else rows
    model = limited(LogisticRegression(max_iter=999), 1, Y[person], SEX[person], rows)
    assert (model.certificate_.unit, model.certificate_.n_groups) == ("group", 120)
    assert model.recertify(rows, sensitive_features=SEX[person]).certificate_.n_groups == 400


def test_equal_rows_of_a_coarse_table_and_a_hidden_person_are_not_groups():
    assert limited(limit=1, rows=X.round()).certificate_.unit == "row"
    person = pd.Index(np.arange(4000) % 8, name="subject_id")
    model = limited(limit=1, private=person.to_numpy(), rows=pd.DataFrame(X, person))
    assert model.certificate_.unit == "row"


def test_it_is_saved_as_plain_arrays_and_holds_no_row():
    skops = pytest.importorskip("skops.io")
    model = limited(n_cells=4, limit=0.6)
    saved = skops.dumps(model)
    types = skops.get_untrusted_types(data=saved)
    assert set(types) == {"privsub.Certificate", "privsub.CertifiedDesensitizer"}
    assert_array_equal(skops.loads(saved, trusted=types).predict(NEW), model.predict(NEW))
    content = pickle.dumps(model)
    assert not any(value.tobytes() in content for value in X[:300].ravel())


@pytest.mark.parametrize(
    ("inner", "y", "n_cells"),
    [
        (None, Y, 8),
        (None, np.digitize(SCORE, [0, 2]), None),
        (None, None, 4),
        (Ridge(), SCORE, 4),
        (RidgeClassifier(), Y, None),
        (make_pipeline(StandardScaler(), RandomForestClassifier(4, max_depth=5)), Y, None),
    ],
)
def test_onnx_gives_every_row_the_same_cell(inner, y, n_cells):
    runtime = pytest.importorskip("onnxruntime")
    model = limited(inner, 0.59, y, n_cells=n_cells)
    session = runtime.InferenceSession(privsub.to_onnx(model, X).SerializeToString())
    assert_array_equal(
        session.run(None, {session.get_inputs()[0].name: NEW})[0], model.transform(NEW)
    )
    with pytest.raises(SettingError, match="releases no rows"):
        privsub.to_onnx(model.set_params(max_leakage=0.51), X)


def test_the_bound_holds_against_an_attacker_who_shares_no_code_with_it(monkeypatch):
    """benchmarks.certified_coverage runs a hundred fits in each world."""
    monkeypatch.setattr(certified_coverage, "FRESH_UNITS", 20_000)
    fits = [certified_coverage.simulate(world, 0) for world in certified_coverage.WORLDS]
    slack = np.array([bound - truth for truth, bound in filter(None, fits)])
    assert len(slack) > 0.7 * len(fits)
    assert np.sum(slack < 0) <= 1
    assert np.median(slack) < 0.08
