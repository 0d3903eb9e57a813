"""Naming the columns that leak."""

import numpy as np
import pandas as pd
import pytest

from privsub._input.features import read_features
from privsub._input.labels import read_attacked
from privsub.evaluation._proxies import find_proxies, proxy_table
from privsub.evaluation._split import sampled_fold, strict_split

N = 2000


def noise(width, seed=0, n_rows=N):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, width))).add_prefix("noise ")
    return X, rng.integers(2, size=n_rows), rng


def proxies(X, private, groups=None):
    rng = np.random.default_rng(0)
    (label,) = read_attacked(private, X)
    split = strict_split([label], groups, False, rng)
    fold = sampled_fold(label, split.train, split.test, (len(X), len(X)), rng)
    return {one["column"]: one for one in find_proxies(read_features(X), label, groups, fold, 0)}


def test_the_worst_column_comes_first_with_what_it_gives_away():
    X, private, rng = noise(5)
    X["weak"], X["strong"] = rng.normal(0.8 * private), rng.normal(2 * private)
    found = proxies(X, private)
    assert list(found) == ["strong", "weak"]
    # The best possible are 84% and 66%, and 86% together.
    assert found["strong"]["alone"] == pytest.approx(0.84, abs=0.03)
    assert found["weak"]["alone"] == pytest.approx(0.66, abs=0.04)
    assert found["strong"]["added"] == pytest.approx(0.2, abs=0.04)
    assert found["weak"]["added"] < 0.05


@pytest.mark.parametrize("width", [3, 300])
def test_columns_that_leak_only_together_are_found_beside_their_copies(width):
    X, _, rng = noise(width)
    X["a"], X["b"] = rng.normal(size=N), rng.choice(["p", "q"], N)
    X["a in inches"] = X["a"] / 2.54
    found = proxies(X, (X["a"] > 0).to_numpy() ^ (X["b"] == "p").to_numpy())
    assert set(found) == {"a", "b", "a in inches"}
    assert all(one["alone"] < 0.56 and one["added"] > 0.4 for one in found.values())
    assert found["a"]["partner"] == "b"


def test_three_columns_that_leak_only_together():
    X, _, rng = noise(6)
    X[["a", "b", "c"]] = bits = rng.integers(2, size=(N, 3))
    assert set(proxies(X, bits.sum(axis=1) % 2)) == {"a", "b", "c"}


@pytest.mark.parametrize("outright", [False, True])
def test_a_small_difference_of_two_columns(outright):
    X, private, rng = noise(40)
    X["gross"] = rng.normal(size=N) * 30
    X["net"] = X["gross"] - rng.normal(2 * private)
    X["title"] = private if outright else 0
    assert set(proxies(X, private)) == {"gross", "net", *["title"] * outright}


def test_copies_do_not_hide_each_other():
    X, private, rng = noise(3)
    X["code"] = np.where(rng.random(N) < 0.8, private, rng.integers(4, size=N))
    X["name"] = X["code"].map(dict(enumerate("wzxy")))
    found = proxies(X, private)
    assert set(found) == {"code", "name"}
    assert all(one["added"] > 0.3 for one in found.values())


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_count_as_their_column(drop_first):
    X, private, rng = noise(2)
    X["job_kind"] = np.array(["a_1", "b", "c", "d"])[rng.integers(3, size=N) + private]
    X["job_town"] = rng.choice(["x", "y", "z"], N)
    plain, dummies = proxies(X, private), pd.get_dummies(X, drop_first=drop_first)
    found = proxies(dummies, private)
    assert list(found) == list(plain) == ["job_kind"]
    assert found["job_kind"]["alone"] == pytest.approx(plain["job_kind"]["alone"], abs=0.01)
    if not drop_first:
        assert list(proxies(dummies.to_numpy(float), private)) == ["x2 to x5"]


def test_flags_that_share_only_a_verb_are_not_named_after_it():
    X, private, _ = noise(1)
    X["is_married"], X["is_single"] = (
        (X["noise 0"] + private > 0.5),
        (X["noise 0"] + private <= 0.5),
    )
    assert list(proxies(X.drop(columns="noise 0"), private)) == ["is_married to is_single"]


def test_gaps_and_weekdays_go_under_their_columns():
    X, private, rng = noise(2)
    X["income"] = np.where(rng.random(N) < 0.5 * private, np.nan, rng.normal(size=N))
    days = 7 * rng.integers(300, size=N) + 3 * private
    X["visit"] = pd.Timestamp("2020-01-06") + pd.to_timedelta(days, unit="D")
    assert list(proxies(X, private)) == ["visit", "income"]


def test_a_number_whose_very_value_names_the_class():
    X, private, rng = noise(2)
    X["weight"] = rng.normal(size=(2, 200))[private, rng.integers(200, size=N)]
    (found,) = proxies(X, private).values()
    assert (found["column"], found["alone"] > 0.9) == ("weight", True)


def test_a_quantity():
    X, _, rng = noise(4)
    age = rng.normal(40, 10, N)
    X["tenure"], X["extreme"] = rng.normal(age, 10), rng.normal(abs(age - 40), 3)
    found = proxies(X, age)
    assert list(found) == ["tenure", "extreme"]
    assert found["tenure"]["alone"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("seed", range(8))
def test_a_clean_table_names_nothing(seed):
    X, _, rng = noise([3, 60][seed % 2], seed, n_rows := [200, 1500][seed // 4])
    X["kind"], X["rare"] = rng.choice(list("abcdefgh"), n_rows), rng.random(n_rows) < 0.03
    private = [rng.random(n_rows) < 0.1, rng.normal(size=n_rows), rng.integers(5, size=n_rows)]
    assert not proxies(X, private[seed % 3])


def test_rows_of_one_person_are_not_counted_as_many():
    X, private, rng = noise(20, n_rows=60)
    groups = rng.integers(60, size=N)
    assert not proxies(X.iloc[groups].reset_index(drop=True), private[groups], groups)


def test_components_send_the_search_to_the_raw_columns():
    X, _, rng = noise(3)
    X["job"] = rng.choice(["a", "b"], N)
    raw = read_features(X)
    for named in (X[["noise 1"]], pd.get_dummies(X[["job"]]).add_prefix("onehot__")):
        assert proxy_table(released := read_features(named), raw) is released
    assert proxy_table(read_features(rng.normal(size=(N, 4))), raw) is raw
