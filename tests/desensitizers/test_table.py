"""A repaired table hides the label, and its repair cannot be undone."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, check_scoring, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from privsub import PrivacyAttackScorer, TableDesensitizer, audit

N = 3000


def staff(n_rows=N, seed=0):
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=n_rows)
    X = pd.DataFrame(
        {
            "skill": rng.normal(size=n_rows),
            "hours": rng.normal(34 + 8 * sex, 6).round().astype(int),
            "grade": rng.binomial(4, 0.3 + 0.4 * sex),
        }
    )
    y = X["skill"] + X["hours"] / 4 + rng.normal(size=n_rows) > 9.5
    return X, y, pd.Series(np.array(["female", "male"])[sex], name="sex")


def leakage(table, private):
    table, private, half = (
        pd.get_dummies(table).to_numpy(float),
        np.asarray(private),
        len(table) // 2,
    )
    if private.dtype.kind == "f":
        trees = ExtraTreesRegressor(15, min_samples_leaf=10, random_state=0)
        return trees.fit(table[:half], private[:half]).score(table[half:], private[half:])
    trees = ExtraTreesClassifier(15, min_samples_leaf=3, class_weight="balanced", random_state=0)
    guesses = trees.fit(table[:half], private[:half]).predict(table[half:])
    return balanced_accuracy_score(private[half:], guesses)


def repair(X, private, y=None, **settings):
    model = TableDesensitizer(**{"random_state": 0} | settings)
    return model.fit_transform(X, y, sensitive_features=private)


@pytest.fixture(scope="module")
def model():
    X, _, sex = staff()
    return TableDesensitizer(random_state=0).fit(X, sensitive_features=sex)


@pytest.mark.parametrize("seed", [0, 1], ids=["fitted rows", "new rows"])
def test_the_label_is_hidden_and_an_innocent_column_is_left(model, seed):
    X, _, sex = staff(seed=seed)
    released = model.transform(X, sensitive_features=sex)
    assert leakage(X, sex) > 0.8
    assert leakage(released, sex) < 0.54
    assert (released["skill"] == X["skill"]).mean() > 0.95
    assert (released == X).mean(axis=None) > 0.8


def _leaks():
    rng = np.random.default_rng(3)
    private, (a, b) = rng.integers(2, size=N), rng.normal(size=(2, N))
    yield "two together", {"a": a, "b": b * np.sign(a * b) * (2 * private - 1)}, private
    bits = rng.integers(2, size=(2, N))
    yield (
        "three together",
        {"a": bits[0], "b": bits[1], "c": (bits.sum(0) + private) % 2, "d": a},
        private,
    )
    yield "a copy", {"title": np.array(["Ms", "Mr"])[private], "a": a}, private
    yield "equal rows", dict(enumerate(rng.random((3, N)) < 0.25 + 0.5 * private)), private
    towns = 2 * rng.integers(150, size=N) + (private ^ (rng.random(N) < 0.1))
    yield "many categories", {"town": pd.Categorical(towns)}, private


@pytest.mark.parametrize(
    ("columns", "private"), [pytest.param(*rest, id=name) for name, *rest in _leaks()]
)
def test_kinds_of_leak(columns, private):
    X = pd.DataFrame(columns)
    assert leakage(X, private) > 0.7
    assert leakage(repair(X, private), private) < 0.54


def test_leaks_in_how_values_were_recorded():
    rng = np.random.default_rng(4)
    private, weight = rng.integers(2, size=N), rng.normal(70, 10, N)
    days = 7 * rng.integers(200, size=N) + rng.integers(2 + 3 * private)
    seconds = 86400 * days + rng.integers(6 * 3600, size=N) + 4 * 3600 * private
    X = pd.DataFrame({"weight": np.where(private, weight.round(), weight.round(3))})
    X["visit"] = pd.Timestamp("2020-01-06") + pd.to_timedelta(seconds, unit="s")
    released = repair(X, private)
    assert released["visit"].dt.day_of_week.max() == 4
    for look in (
        lambda t: t.weight % 1 == 0,
        lambda t: t.visit.dt.day_of_week,
        lambda t: t.visit.dt.hour,
    ):
        assert leakage(look(X).to_frame(), private) > 0.75
        assert leakage(look(released).to_frame(), private) < 0.54


def test_seasons_are_repaired_without_piling_dates_on_the_first_of_a_month():
    rng = np.random.default_rng(7)
    private = rng.integers(2, size=N)
    days = 365 * rng.integers(8, size=N) + rng.integers(180 + 185 * private)
    X = pd.DataFrame({"born": pd.Timestamp("1990-01-01") + pd.to_timedelta(days, unit="D")})
    before, after = (table["born"].dt for table in (X, repair(X, private)))
    assert leakage(before.month.to_frame(), private) > 0.7
    assert leakage(after.month.to_frame(), private) < 0.54
    assert after.day.value_counts(normalize=True).max() < 0.055


@pytest.mark.parametrize("rows", [slice(6000), slice(6000, None)], ids=["fitted", "new"])
def test_a_number_whose_very_value_names_the_class(rows):
    rng = np.random.default_rng(6)
    private = rng.integers(2, size=12_000)
    X = pd.DataFrame(
        {"weight": rng.normal(size=(2, 2000))[private, rng.integers(2000, size=12_000)]}
    )
    X["other"] = rng.normal(size=12_000)
    model = TableDesensitizer(random_state=0).fit(X[:6000], sensitive_features=private[:6000])
    X, private = X[rows], private[rows]

    def looked_up(table):
        weight = table["weight"].to_numpy()
        seen = pd.Series(private[:4000]).groupby(weight[:4000]).mean()
        area = roc_auc_score(private[4000:], seen.reindex(weight[4000:], fill_value=0.5))
        return max(area, 1 - area)  # A twin that is always of the other class names it too.

    assert looked_up(X) > 0.9
    assert looked_up(model.transform(X, sensitive_features=private)) < 0.54


def test_a_quantity_and_a_class_at_once():
    X, _, sex = staff()
    rng = np.random.default_rng(5)
    age = rng.normal(45, 10, N)
    X["tenure"] = rng.normal(age - 20, 4).round(1)
    released = repair(X, pd.DataFrame({"sex": sex, "age": age}))
    assert leakage(X, age) > 0.7
    assert leakage(released, age) < 0.02
    assert leakage(released, sex) < 0.54


def test_a_rare_category_of_one_class_does_not_name_it():
    X, _, sex = staff()
    women = np.flatnonzero(sex == "female")
    X["job"] = "clerk"
    X.loc[women[:3], "job"], X.loc[women[3:28], "job"] = "abbess", "nun"
    job = repair(X, sex)["job"]
    assert "abbess" not in set(job)
    assert 0.25 < (sex[job == "nun"] == "female").mean() < 0.75


def test_rows_of_unknown_class_are_repaired_too(model):
    X, _, sex = staff(seed=1)
    with pytest.warns(UserWarning, match="3,000 of 3,000 rows"):
        released = model.transform(X, sensitive_features=[None, "other"] * (N // 2))
    assert leakage(released, sex) < 0.54
    with pytest.raises(ValueError, match="sensitive_features is missing"):
        model.transform(X)


def test_a_table_beside_its_y_shows_no_more_than_y():
    X, _, sex = staff(6000)
    pay = X["hours"] + 6 * X["skill"] + np.random.default_rng(8).normal(0, 3, len(X))

    def read(table):
        trees = HistGradientBoostingClassifier(max_iter=30, max_depth=4, random_state=0)
        return cross_val_score(trees, table.assign(pay=pay), sex, cv=3).mean()

    alone = read(X[[]])
    assert read(repair(X, sex)) > alone + 0.04
    assert read(repair(X, sex, pay)) < alone + 0.02


def test_y_decides_the_repair_of_new_rows_and_fitted_rows_keep_theirs():
    X, y, sex = staff()
    model = TableDesensitizer(random_state=0)
    released = model.fit_transform(X, y, sensitive_features=sex)
    assert model.transform(X, sensitive_features=sex).equals(released)
    X, y, sex = staff(seed=1)
    assert leakage(model.transform(X, sensitive_features=sex), sex) < 0.54
    beside = model.transform(X, y, sensitive_features=sex).assign(y=y)
    assert leakage(beside, sex) < balanced_accuracy_score(sex == "male", y) + 0.02


def test_y_is_refused_where_fit_had_none(model):
    X, y, sex = staff(seed=1)
    with pytest.raises(ValueError, match="pass y to fit"):
        model.transform(X, y, sensitive_features=sex)


def test_strength_only_adds_repaired_rows():
    X, _, sex = staff(1000)
    none, half, full = (repair(X, sex, strength=strength) for strength in (0, 0.5, 1))
    assert none.equals(X)
    moved = (half != X).any(axis=1)
    assert half[moved].equals(full[moved])
    assert moved.sum() == pytest.approx((full != X).any(axis=1).sum() / 2, rel=0.2)


def test_a_kept_column_stays_and_the_audit_names_it():
    X, y, sex = staff(2000)
    assert repair(X, sex, keep="grade")["grade"].equals(X["grade"])
    report = audit(TableDesensitizer(keep=["grade"]), X, y, sensitive_features=sex, attack="linear")
    proxies = report.proxies()
    assert proxies.index[0] == "grade"
    assert proxies["added"].drop("grade").max() < 0.03 or len(proxies) == 1
    with pytest.raises(ValueError, match=r"keep names \['rank'\]"):
        repair(X, sex, keep=["rank"])


def test_a_row_gets_one_repair_in_any_batch_and_after_saving(model):
    skops = pytest.importorskip("skops.io")
    X, _, sex = staff()
    whole = model.transform(X, sensitive_features=sex)
    saved = skops.dumps(model)
    assert skops.get_untrusted_types(data=saved) == ["privsub.TableDesensitizer"]
    loaded = skops.loads(saved, trusted=["privsub.TableDesensitizer"])
    for rows in (np.random.default_rng(0).permutation(N)[:700], np.flatnonzero(sex == "male"), [5]):
        batch = X.iloc[rows].reset_index(drop=True)
        again = loaded.transform(batch, sensitive_features=sex.to_numpy()[rows])
        np.testing.assert_array_equal(again, whole.iloc[rows])
    assert b"female" not in pickle.dumps(model)


def test_neither_the_defaults_nor_a_seed_give_away_the_draws(model):
    X, _, sex = staff()

    def moved(model):
        return (model.transform(X, sensitive_features=sex) != X).any(axis=1)

    def fitted(table, seed):
        return TableDesensitizer(random_state=seed).fit(table, sensitive_features=sex)

    assert moved(fitted(X, 0)).equals(moved(model))
    nearly = X.assign(hours=X["hours"].mask(X.index == 0, 1))
    assert moved(fitted(nearly, 0)).corr(moved(model)) < 0.3
    assert moved(fitted(X, None)).corr(moved(fitted(X, None))) < 0.3
    with pytest.raises(TypeError, match="stay with the owner"):
        model.transform_only()


def test_the_summary_describes_the_release(model):
    X, _, sex = staff()
    released, summary = model.transform(X, sensitive_features=sex), model.summary()
    np.testing.assert_allclose(summary["changed"], (released != X).mean())
    np.testing.assert_allclose(
        summary["mean_shift"], (released - X).mean() / X.std(ddof=0), atol=1e-9
    )
    assert 0 < summary["distance"].max() < 0.03
    assert list(summary.index) == list(X)


def test_strength_is_searched_in_a_pipeline_without_any_request():
    X, y, sex = staff(1200)
    pipeline = make_pipeline(TableDesensitizer(random_state=0), LogisticRegression())
    grid = {"tabledesensitizer__strength": [0, 1]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, scoring=PrivacyAttackScorer(attack="linear"), cv=2)
        search.fit(X, y, sensitive_features=sex)
        assert search.best_params_ == {"tabledesensitizer__strength": 1}
        assert search.best_estimator_.score(X, y, sensitive_features=sex) > 0.7


def test_a_search_gives_a_score_of_each_kind():
    X, y, sex = staff(1200)
    pipeline = make_pipeline(TableDesensitizer(random_state=0), LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = {"with label": check_scoring(pipeline), "without": "accuracy"}
        search = GridSearchCV(
            pipeline, {"tabledesensitizer__strength": [0.5]}, scoring=scoring, cv=2, refit=False
        )
        with pytest.warns(UserWarning, match="check_scoring"):
            results = search.fit(X, y, sensitive_features=sex).cv_results_
        # scikit-learn 1.6 does not route through a Pipeline's own score either.
        routing = get_routing_for_object(scoring["with label"])
        is_routed = bool(routing.consumes("score", ["sensitive_features"]))
    with_label, without = (results[f"mean_test_{name}"][0] for name in scoring)
    assert without > 0.5
    assert (with_label > without) == is_routed


def test_fidelity_tells_the_price_of_hiding_from_an_error(model):
    X, y, sex = staff()
    released = model.transform(X, sensitive_features=sex)
    found = model.fidelity(X, released, y).set_index(["kind", "name"])
    assert found.loc[("column", "skill"), "cause"] == "chance"
    hours, fitted = found.loc["column", "hours"], found.loc["model", "y"]
    assert hours["changed"] == pytest.approx((released != X)["hours"].mean())
    assert hours["needed"] == pytest.approx(hours["changed"], abs=0.03)
    assert found.loc[("pair", "hours & y"), "cause"] == "hiding"
    assert fitted["raw"] > fitted["repaired"] > 0.7
    assert (model.fidelity(X, X, y)["distance"] == 0).all()
    shuffled = X.assign(grade=X["grade"].sample(frac=1, random_state=0).to_numpy())
    wrong = model.fidelity(X, shuffled).query("cause == 'repair'")
    assert list(wrong["name"]) == ["hours & grade"]
