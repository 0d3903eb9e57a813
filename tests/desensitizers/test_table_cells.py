"""A repaired table has the columns, types and kinds of value that it came with."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from privsub import TableDesensitizer

N = 800
RNG = np.random.default_rng(0)
SEX = RNG.integers(2, size=N)
SIZE = RNG.normal(50 + 15 * SEX, 8)
LEVEL = np.clip((SIZE - 35) // 15, 0, 2).astype(int)
WORDS = np.array(["low", "mid", "high"], dtype=object)[LEVEL]
DAYS = pd.Series(pd.Timestamp("2001-01-01") + pd.to_timedelta((SIZE * 90).round(), unit="D"))
GAPS = RNG.random(N) < 0.1 + 0.4 * SEX
COLUMNS = {
    "floats": SIZE,
    "float32": SIZE.round(1).astype(np.float32),
    "infinite": np.where(GAPS, np.inf, SIZE),
    "uint8": SIZE.astype(np.uint8),
    "nullable": pd.Series(SIZE.round()).mask(GAPS).astype("Int64"),
    "decimals": [Decimal(f"{size:.2f}") for size in SIZE],
    "booleans": SIZE > 57,
    "nullable booleans": pd.Series(SIZE > 57, dtype="boolean").mask(GAPS),
    "objects": pd.Series(np.where(GAPS, None, np.array([1, "two", 3.5], object)[LEVEL])),
    "text": pd.Series(WORDS, dtype="string").mask(GAPS),
    "ordered": pd.Categorical(WORDS, ["low", "mid", "high", "unused"], ordered=True),
    "bands": pd.cut(SIZE, 4),
    "dates": DAYS.mask(GAPS),
    "date objects": DAYS.dt.date,
    "zoned": DAYS.dt.tz_localize("Europe/Paris").mask(GAPS),
    "months": DAYS.dt.to_period("M"),
    "durations": pd.Series(pd.to_timedelta(SIZE.round(), unit="min")).mask(GAPS),
}


def repair(X, private=SEX, **settings):
    model = TableDesensitizer(random_state=0, **settings)
    return model.fit_transform(X, sensitive_features=private)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_type(name):
    X = pd.DataFrame({name: COLUMNS[name]}).set_axis(np.arange(N)[::-1])
    untouched, model = X.copy(), TableDesensitizer(random_state=0)
    released = model.fit_transform(X, sensitive_features=SEX, groups=np.arange(N))
    pd.testing.assert_frame_equal(X, untouched)
    assert released.index.equals(X.index)
    before, after = X[name], released[name]
    assert after.dtype == before.dtype
    assert set(map(type, after)) == set(map(type, before))
    for row in np.flatnonzero(before.isna())[:4]:  # A lone gap shows nothing of its type.
        alone = model.transform(X.iloc[[row]], sensitive_features=SEX[[row]], groups=[row])
        pd.testing.assert_frame_equal(alone, released.iloc[[row]])
    assert 0.1 < np.mean(list(map(str.__ne__, map(str, before), map(str, after)))) < 0.6
    if before.nunique() < 100:
        assert after.dropna().isin(before).all()
    else:
        assert after.dropna().between(before.min(), before.max()).all()


def test_a_pattern_of_gaps_is_repaired():
    X = pd.DataFrame({"income": np.where(GAPS, np.nan, RNG.normal(size=N))})
    before, after = (np.ptp(one["income"].isna().groupby(SEX).mean()) for one in (X, repair(X)))
    assert before > 0.35
    assert after < 0.08


@pytest.mark.parametrize(
    ("cells", "pattern"),
    [
        ([f"{size:.2f}" for size in SIZE], r"\d\d\.\d\d"),
        ([f"${size * 100:,.2f}" for size in SIZE], r"\$\d,\d{3}\.\d\d"),
        ([f"{size:.1f} kg".replace(".", ",") for size in SIZE], r"\d\d,\d kg"),
        (np.where(GAPS, "?", SIZE.astype(int).astype(str)), r"\d\d|\?"),
        (DAYS.dt.strftime("%d/%m/%Y"), r"[0-3]\d/(0\d|1[012])/20\d\d"),
        (DAYS.map(lambda day: f"{day.month}/{day.day}/{day.year}"), r"([1-9]\d?/){2}20\d\d"),
        ([f"{size:05.0f}" for size in SIZE], r"000\d\d"),
    ],
    ids=["plain", "money", "comma", "marks", "dates", "unpadded", "codes"],
)
def test_text_is_written_as_it_was(cells, pattern):
    X = pd.DataFrame({"cells": cells})
    released = repair(X)["cells"]
    assert released.str.fullmatch(pattern).all()
    assert 0.1 < (released != X["cells"]).mean() < 0.7


def test_polars_gets_the_repair_that_pandas_does():
    pl = pytest.importorskip("polars")
    names = ["floats", "uint8", "nullable", "booleans", "text", "dates", "date objects", "zoned"]
    rng = np.random.default_rng(1)
    columns = {name: pd.Series(COLUMNS[name]).iloc[rng.permutation(N)].array for name in names}
    X = pd.DataFrame(columns | {"kind": WORDS, "size": SIZE})
    X["zoned"] = X["zoned"].dt.tz_convert("UTC")
    frame = pl.from_pandas(X).with_columns(pl.col("kind").cast(pl.Enum(["low", "mid", "high"])))
    model = TableDesensitizer(random_state=0).fit(frame, sensitive_features=SEX)
    released = model.transform(frame, sensitive_features=SEX)
    assert released.schema == frame.schema
    assert not released.equals(frame)
    from_pandas = pl.from_pandas(model.transform(X, sensitive_features=SEX))
    assert released.equals(from_pandas.cast(dict(frame.schema)))


def test_a_later_batch_may_lack_values_or_bring_new_ones():
    X = pd.DataFrame({"job": pd.Categorical(WORDS), "hours": np.where(GAPS, np.nan, LEVEL)})
    model = TableDesensitizer(random_state=0).fit(X, sensitive_features=SEX)
    batch = pd.DataFrame({"job": pd.Categorical(["low", "nun"] * 20), "hours": 0})
    released = model.transform(batch, sensitive_features=np.zeros(40, int))
    assert set(released["job"]) == {"low", "mid", "high"}
    assert released["hours"].isna().any()
    assert model.transform(X[:0], sensitive_features=SEX[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="'job' is unlike"):
        model.transform(X.assign(job="LOW"), sensitive_features=SEX)


@pytest.mark.parametrize(
    "cells",
    [np.arange(N), [f"Seen on day {day}, and well" for day in range(N)], [[1, 2]] * N],
    ids=["id", "text", "lists"],
)
def test_ids_and_free_text_are_refused_by_name_unless_kept(cells):
    X = pd.DataFrame({"size": SIZE, "remark": cells})
    with pytest.raises(ValueError, match=r"'remark'.*keep"):
        repair(X)
    assert repair(X, keep="remark")["remark"].equals(X["remark"])


def linked_table():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"age": rng.normal(40 + 12 * SEX, 9).round(), "cm": (SIZE + 115).round(1)})
    X["band"] = pd.cut(X["age"], [0, 35, 50, 200]).astype(str)
    X["inches"] = (X["cm"] / 2.54).round(1)
    X["town"] = [f"t{town}" for town in rng.integers(12, size=N) + 6 * SEX]
    X["region"] = X["town"].map(lambda town: "abc"[int(town[1:]) // 6])
    X["price"], X["count"] = rng.uniform(1, 9 + 9 * SEX).round(2), rng.integers(1, 4 + 3 * SEX)
    X["cost"] = (X["price"] * X["count"]).round(2)
    X["pay"], X["bonus"] = (rng.gamma(3 + 3 * SEX, size).round() for size in (900, 500))
    X["total"] = X["pay"] + X["bonus"]
    X["start"] = DAYS.min() + pd.to_timedelta(rng.integers(400 + 400 * SEX), unit="D")
    X["end"] = X["start"] + pd.to_timedelta(rng.integers(300 + 500 * SEX), unit="D")
    return X.join(pd.get_dummies(rng.integers(4, size=N) + 2 * SEX, prefix="job"))


@pytest.mark.parametrize("keep", [None, ["band", "region"]])
def test_columns_that_determine_each_other_still_agree(keep):
    X = linked_table()
    Z = repair(X, keep=keep)
    assert ((Z != X).mean().drop(keep or []) > 0).all()
    assert Z["band"].equals(pd.cut(Z["age"], [0, 35, 50, 200]).astype(str))
    assert (Z.groupby("town")["region"].nunique() == 1).all()
    np.testing.assert_allclose(Z["inches"], Z["cm"] / 2.54, atol=0.051)
    np.testing.assert_allclose(Z["cost"], Z["price"] * Z["count"], atol=0.0051)
    assert Z["total"].equals(Z["pay"] + Z["bonus"])
    assert (Z["start"] <= Z["end"]).all()
    assert (Z.filter(like="job").sum(axis=1) == 1).all()


def test_dates_written_as_numbers_stay_dates():
    X = pd.DataFrame({"born": DAYS.dt.strftime("%Y%m%d").astype(int)})
    born = repair(X)["born"]
    assert (born != X["born"]).mean() > 0.1
    assert pd.to_datetime(born.astype(str), format="%Y%m%d", errors="coerce").notna().all()


@pytest.mark.parametrize("modulus", [2, 7, 10])
def test_the_last_digits_of_a_number_hide_the_label(modulus):
    rng = np.random.default_rng(3)
    sex = rng.integers(2, size=3000)
    X = pd.DataFrame({"amount": modulus * rng.integers(500, 50_000, 3000) + sex})
    amount = repair(X, sex)["amount"]
    assert amount.isin(X["amount"]).all()
    assert np.mean(amount % modulus == sex) < 0.54


@pytest.mark.parametrize("share_empty", [0, 0.3])
def test_an_end_stays_after_its_start_and_within_its_range(share_empty):
    rng = np.random.default_rng(4)
    first = rng.normal(50 + 20 * SEX, 18).clip(0, 100)
    best = (first + rng.exponential(25 - 15 * SEX)).clip(0, 100)
    X = pd.DataFrame({"first": first, "best": best}).round().mask(rng.random((N, 2)) < share_empty)
    Z = repair(X)
    assert (Z.fillna(-1) != X.fillna(-1)).mean(axis=None) > 0.1
    assert not (Z["best"] < Z["first"]).any()
    assert (Z.min() >= X.min()).all()
    assert (Z.max() <= X.max()).all()


def test_one_refusal_names_every_column_at_fault():
    X = pd.DataFrame({"size": SIZE, "serial": np.arange(N), "lists": [[1, 2]] * N})
    with pytest.raises(ValueError, match=r"'serial'.*'lists'"):
        repair(X)
