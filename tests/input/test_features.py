"""A column is read as what it means, whatever holds it."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from privsub._input.features.reading import read_features

VALUES = (2000 * np.random.default_rng(0).normal(size=(200, 2))).round(3)
FRAME = pd.DataFrame(VALUES, columns=["a", "b"])
DAYS = pd.Series(pd.Timestamp("2001-01-13") + pd.to_timedelta(np.arange(200) * 7 % 900, "D"))

SAME_NUMBERS = {
    "objects": FRAME.astype(object),
    "text": FRAME.astype(str),
    "padded text": FRAME.map(" {:.3f} ".format),
    "thousands": FRAME.map("{:,.3f}".format),
    "decimal commas": FRAME.map(lambda value: f"{value:.3f}".replace(".", ",")),
    "decimals": FRAME.map(lambda value: Decimal(f"{value:.3f}")),
    "categories": FRAME.astype("category"),
    "array of text": VALUES.astype(str),
    "bytes": VALUES.astype(bytes),
    "lists": VALUES.tolist(),
    "a column of lists": pd.DataFrame({"v": VALUES.tolist()}),
    "a column of arrays": pd.Series(list(VALUES)),
    "a column of records": pd.Series(FRAME.to_dict("records")),
    "polars": pl.DataFrame(VALUES),
    "polars arrays": pl.DataFrame({"v": VALUES}),
    "polars decimals": pl.DataFrame(VALUES).cast(pl.Decimal(12, 3)),
    "arrow lists": pa.table({"v": VALUES.tolist()}),
    "sparse": sparse.csr_array(VALUES),
}


@pytest.mark.parametrize("form", SAME_NUMBERS)
def test_numbers_are_the_same_in_any_container(form):
    found = read_features(SAME_NUMBERS[form])
    assert_allclose(found.values, VALUES, rtol=1e-12)
    assert found.details is None


@pytest.mark.parametrize("mark", ["?", "", "n/a", None, -9999999.0, 9.96921e36, np.inf, -1e308])
@pytest.mark.parametrize("step", [50, 3])
def test_a_mark_or_a_fill_value_is_a_gap(mark, step):
    marked, gaps = FRAME.astype(object), FRAME.copy()
    marked.iloc[::step, 0], gaps.iloc[::step, 0] = mark, np.nan
    assert_allclose(read_features(marked).values, read_features(gaps).values)
    assert_array_equal(read_features(gaps).values[:, 2] > 0, gaps.a.isna())


def test_huge_whole_numbers_keep_their_last_digits():
    assert_array_equal(read_features(2**60 + np.arange(5)).values[:, 0], np.arange(5))


def test_a_wild_tail_is_pulled_in_and_keeps_its_order():
    column = np.r_[VALUES[:, 0], np.geomspace(1e9, 1e200, 8)]
    found = read_features(column).values[:, 0]
    assert_array_equal(np.argsort(found), np.argsort(column))
    assert found.max() < 100 * VALUES[:, 0].std()


@pytest.mark.parametrize(
    "held",
    [
        DAYS.dt.date,
        DAYS.astype(str),
        DAYS.dt.strftime("%d/%m/%Y"),
        DAYS.dt.strftime("%d %B %Y"),
        DAYS.dt.tz_localize("UTC"),
        DAYS.dt.to_period("D"),
        DAYS.to_numpy(),
        pl.Series([datetime.date.fromisoformat(day) for day in DAYS.astype(str)]),
    ],
)
def test_dates_are_the_same_in_any_container(held):
    assert_allclose(read_features(held).values[:, 0], (DAYS - DAYS.min()).dt.total_seconds())
    assert_array_equal(read_features(held).details, read_features(DAYS).details)


@pytest.mark.parametrize("template", ["{:.3f} kg", "[{:.3f}, 0.5]", "level={:.3f}"])
def test_numbers_inside_text_are_found(template):
    assert_allclose(read_features(FRAME.a.map(template.format)).values[:, 0], FRAME.a)


@pytest.mark.parametrize(
    "coarse",
    [lambda x: x.round(1), lambda x: x.round(-1), lambda x: (2 * x).round() / 2, np.float32],
)
def test_mixed_precision_is_a_detail(coarse):
    column, source = 100 * np.random.default_rng(0).normal(size=400), np.arange(400) % 2
    assert read_features(column).details is None
    details = read_features(np.where(source, coarse(column), column)).details
    assert max(abs(np.corrcoef(detail, source)[0, 1]) for detail in details.T) > 0.9


def test_trailing_zeros_in_text_are_a_detail():
    text = [f"{value:.1f}" + "0" * (row % 2) for row, value in enumerate(FRAME.a)]
    assert_array_equal(read_features(pd.Series(text)).details[:, 0], 1 + np.arange(200) % 2)
