"""The same person gets the same repair, and different people get independent ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

from privsub import TableDesensitizer


def read(table, sex):
    trees = HistGradientBoostingClassifier(max_iter=30, class_weight="balanced", random_state=0)
    return cross_val_score(trees, np.asarray(table), sex, cv=3, scoring="balanced_accuracy").mean()


def common_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=n_rows)
    job, shift = 1 * (rng.random((2, n_rows)) < 0.15 + 0.7 * sex)
    return pd.DataFrame({"job": job, "shift": shift, "floor": rng.integers(40, size=n_rows)}), sex


def bodies(n_rows=3000):
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=n_rows)
    X = pd.DataFrame(
        {"height": rng.normal(165 + 13 * sex, 7), "weight": rng.normal(62 + 20 * sex, 8)}
    )
    return X.round(3).assign(visits=rng.poisson(3, n_rows)), sex


@pytest.fixture(scope="module")
def model():
    X, sex = common_rows(2000, 0)
    return TableDesensitizer(random_state=0).fit(X, sensitive_features=sex)


def test_many_new_rows_that_equal_each_other(model):
    X, sex = common_rows(12_000, 1)
    assert read(X, sex) > 0.8
    assert read(model.transform(X, sensitive_features=sex), sex) < 0.55


def test_one_row_at_a_time(model):
    X, sex = common_rows(1, 1)
    jobs = [model.transform(X, sensitive_features=sex)["job"][0] for _ in range(60)]
    assert 0 < np.mean(jobs) < 1


def test_the_order_and_the_index_of_a_batch_change_nothing(model):
    X, sex = common_rows(500, 2)
    order = np.random.default_rng(0).permutation(500)
    first = model.transform(X, sensitive_features=sex)
    second = model.transform(X.iloc[order].reset_index(drop=True), sensitive_features=sex[order])
    assert sorted(first.to_numpy().tolist()) == sorted(second.to_numpy().tolist())


@pytest.mark.parametrize("ids", [None, np.arange(3000)], ids=["no ids", "groups"])
def test_a_harmless_change_gives_the_same_repair(ids):
    X, sex = bodies()
    model = TableDesensitizer(keep="visits", random_state=0)
    first = model.fit_transform(X, sensitive_features=sex, groups=ids)
    later = X.assign(visits=X["visits"] + 1).astype("float32")
    ids = None if ids is None else ids.astype(str)
    second = model.transform(later, sensitive_features=sex, groups=ids)
    assert np.isclose(first[["height", "weight"]], second[["height", "weight"]]).mean() > 0.99


def test_a_repair_that_had_ids_needs_them_and_one_row_a_person():
    X, sex = bodies(300)
    model = TableDesensitizer().fit(X, sensitive_features=sex, groups=np.arange(300))
    with pytest.raises(ValueError, match="needs groups"):
        model.transform(X, sensitive_features=sex)
    with pytest.raises(ValueError, match="several of these rows"):
        model.transform(X, sensitive_features=sex, groups=np.arange(300) // 2)


@pytest.mark.parametrize("kind", ["traits", "categories", "fresh"])
def test_a_persons_rows_together_hide_the_label(kind):
    rng = np.random.default_rng(1)
    sex, person = rng.integers(2, size=2000), np.repeat(np.arange(2000), 4)
    values = rng.normal(1.5 * sex[:, None], 1, (2000, 2))[person] + rng.normal(0, 0.05, (8000, 2))
    if kind == "fresh":
        values = rng.normal(sex[person, None], 1, (8000, 2))
    X = pd.DataFrame(values.round(0 if kind == "categories" else 2))

    def together(groups):
        model = TableDesensitizer(random_state=0)
        table = model.fit_transform(X, sensitive_features=sex[person], groups=groups)
        return read(table.groupby(person).agg(["min", "max", "mean", "std"]), sex)

    assert read(X.groupby(person).mean(), sex) > 0.8
    assert together(person) < 0.56


def test_a_trait_that_never_changes_does_not_change_in_the_repair():
    X, sex = bodies(1000)
    person = np.repeat(np.arange(1000), 3)
    X = X.iloc[person].assign(weight=lambda X: X["height"] - 100 + np.tile([0, 2, 5], 1000))
    model = TableDesensitizer(random_state=0)
    table = model.fit_transform(X, sensitive_features=sex[person], groups=person)
    assert (table["height"] != X["height"]).mean() > 0.4
    assert (table["height"].groupby(person).nunique() == 1).all()
