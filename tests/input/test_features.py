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
from sklearn.tree import DecisionTreeClassifier

from privsub._input.features import read_features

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
    "printed vectors": pd.Series(map(str, VALUES.tolist())),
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
    if form != "printed vectors":
        assert_array_equal(found.details, read_features(VALUES).details)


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


SITE = np.random.default_rng(1).integers(2, size=400)
NUMBERS = np.random.default_rng(2).integers(10**7, 10**8, size=400).tolist()


def day(n):
    return pd.Timestamp("2020") + pd.Timedelta(days=n % 900)


# What a cell is, given its site and a number that says nothing of the site.
TELLING = {
    "decimals": lambda s, n: f"{n % 900 / 10:.{1 + s}f}",
    "long decimals": lambda s, n: f"{n / 7e7:.12f}" if s else repr(n / 7e7),
    "currency": lambda s, n: f"{'$€'[s]}{n % 900}",
    "unit": lambda s, n: f"{n % 900}{' ' * s}kg",
    "thousands": lambda s, n: f"{n:,}" if s else str(n),
    "decimal mark": lambda s, n: f"{n % 90}{'.,'[s]}5",
    "leading zero": lambda s, n: "0" * s + str(n % 900),
    "plus": lambda s, n: "+" * s + str(n),
    "quotes": lambda s, n: f'"{n}"' if s else str(n),
    "true or 1": lambda s, n: [["0", "1"], ["FALSE", "TRUE"]][s][n % 2],
    "type": lambda s, n: float(n) if s else n,
    "type of gap": lambda s, n: n if n % 50 == 0 else [None, np.nan][s],
    "gap mark": lambda s, n: str(n) if n % 20 == 0 else ["NA", "?"][s],
    "sign of zero": lambda s, n: [0.0, -0.0][s],
    "padded number": lambda s, n: " " * s + str(n),
    "padded text": lambda s, n: f"name{n}" + " " * s,
    "case": lambda s, n: (str.upper if s else str.title)(f"town {chr(97 + n % 20)}"),
    "date format": lambda s, n: day(n).strftime(["%Y-%m-%d", "%d %b %Y"][s]),
    "date zeros": lambda s, n: f"{1 + n % 9:0{1 + s}}/13/2020",
    "day order": lambda s, n: day(n).replace(day=13 + n % 15).strftime(["%d/%m/%Y", "%m/%d/%Y"][s]),
    "time zone": lambda s, n: f"{day(n):%Y-%m-%d} {10 + n % 13}:00:00+0{s}:00",
    "parity": lambda s, n: 2 * n + s,
    "residue": lambda s, n: 7 * n + 3 * s,
    "inner digit": lambda s, n: n * 100 + (n % 5 * 2 + s) * 10 + n % 7,
    "long id": lambda s, n: str(n**3 * 2 + s),
    "long integer": lambda s, n: n * 2**35 + s,
    "last cent": lambda s, n: (2 * (n % 10**4) + s) / 100,
    "letter of an id": lambda s, n: f"X{n:x}"[:4] + "AB"[s] + f"{n:x}",
    "digit of an id": lambda s, n: f"ID-{n}{n % 5 * 2 + s}Z",
    "long vector": lambda s, n: np.r_[np.ones(600) * n, s, np.ones(600)],
}


@pytest.mark.parametrize("way", TELLING)
def test_what_parsing_throws_away_is_kept_and_traced_to_its_column(way):
    cells = [TELLING[way](int(site), number) for site, number in zip(SITE, NUMBERS, strict=True)]
    column = pd.Series(cells, dtype=object if "type" in way else None)
    found = read_features(pd.DataFrame({"other": np.sqrt(NUMBERS), "cell": column}))
    seen = np.hstack(
        [found.values, found.values[:, :0] if found.details is None else found.details]
    )
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(seen[:200], SITE[:200])
    assert tree.score(seen[200:], SITE[200:]) > 0.93
    sources = np.r_[found.value_sources, found.detail_sources]
    assert len(sources) == seen.shape[1]
    assert found.names[sources[tree.feature_importances_.argmax()]] == "cell"


@pytest.mark.parametrize("cell", [lambda n: np.full(99, n / 7).tobytes(), lambda n: object()])
def test_a_column_that_cannot_be_read_is_refused(cell):
    with pytest.raises(ValueError, match=r"'blob' .* cannot read"):
        read_features(pd.DataFrame({"blob": list(map(cell, NUMBERS))}))
