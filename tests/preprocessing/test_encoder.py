"""A raw table gives the same numbers however it is held, and keeps its meaning."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

from privsub import TableEncoder

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def people(n_rows=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(n_rows)],
            "pay": np.where(np.arange(n_rows) % 9, rng.normal(3000, 900, n_rows).round(2), np.nan),
            "member": rng.random(n_rows) < 0.5,
            "town": rng.choice(["York", "Hull", "None", None], n_rows),
            "zip": rng.choice(["00501", "10001"], n_rows),
            "since": pd.Timestamp("2001-01-13") + pd.to_timedelta(np.arange(n_rows) * 11, "D"),
            "same": 1,
        }
    )
    return table.assign(town=table.town.mask(table.index == 7, "Llanfair"))


def as_written(text, **options):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False, **options)


TABLE = people()
CSV = TABLE.to_csv(index=False)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
FORMS = {
    "typed": TABLE,
    "as written": as_written(CSV),
    "continental": as_written(GERMAN, sep=";"),
    "objects": TABLE.astype(object),
    "nullable": TABLE.convert_dtypes(),
    "categories": TABLE.astype({"town": "category"}),
    "polars": pl.from_pandas(TABLE),
    "arrow": pa.Table.from_pandas(TABLE),
    "backed by arrow": pa.Table.from_pandas(TABLE).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form):
    encoder = TableEncoder().fit(FORMS[form])
    assert encoder.get_feature_names_out().tolist() == [
        *("pay", "member", "since", "pay_missing", "town_missing", "town_Hull", "town_York"),
        *("zip_00501", "zip_10001"),
    ]
    expected = TableEncoder().fit_transform(TABLE)
    assert_allclose(expected[:, :3].std(axis=0), 1)
    for other in (FORMS[form], TABLE, FORMS["continental"], pd.read_csv(io.StringIO(CSV))):
        assert_allclose(encoder.transform(other), expected, atol=1e-12)


def test_one_row_is_read_as_the_fitted_rows_were():
    fitted = pd.DataFrame(
        {"pay": ["1.250,5", "980", "2.000"], "day": ["13/02/2024", "1/2/24", "2/2/24"]}
    )
    encoder = TableEncoder().fit(fitted)
    typed = pd.DataFrame({"pay": [1250], "day": [pd.Timestamp("2024-02-01")]})
    written = pd.DataFrame({"pay": ["1.250"], "day": ["01/02/2024"]})
    assert_array_equal(encoder.transform(written), encoder.transform(typed))


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (["61 kg", "70 kg"], ["134 lb"], "in kg, but row 0 has '134 lb'.*one unit"),
        (["61", "70"], ["134 lb"], "one unit"),
        (["$61", "$70"], ["€61"], "one unit"),
        (["45", "70"], ["45%"], "one unit"),
        (["45%", "70%"], ["45"], "one unit"),
        (["5k", "7k"], ["300", "6k"], "one unit"),
        (["61.5", "70.1"], ["61,125"], "ambiguous"),
        (["2024-01-05", "2024-02-01"], [45000], "serial number"),
        ([61, 70], ["tall"], "row 0 has 'tall'.*missing="),
        ([[1, 2], [3, 4]], [[1, 2, 3]], "vectors of 3"),
    ],
)
def test_a_column_that_means_something_else_is_refused(fitted, new, message):
    encoder = TableEncoder().fit(pd.DataFrame({"a": fitted}))
    with pytest.raises(ValueError, match=message):
        encoder.transform(pd.DataFrame({"a": new}))


def test_columns_are_picked_by_name_and_a_row_may_be_all_gaps():
    encoder = TableEncoder().fit(TABLE)
    other = TABLE.drop(columns="id").assign(sex="F").iloc[:, ::-1]
    assert_array_equal(encoder.transform(other), encoder.transform(TABLE))
    empty = encoder.transform(pd.DataFrame(np.nan, [0], TABLE.columns))
    assert np.isfinite(empty).all()
    assert empty[0, 3:].tolist() == [1, 1, 0, 0, 0, 0]
    with pytest.raises(ValueError, match="pay"):
        encoder.transform(TABLE.drop(columns="pay"))


def test_vectors_are_whole_in_any_form():
    vectors = np.random.default_rng(0).normal(size=(5, 1200))
    encoder = TableEncoder().fit(pd.DataFrame({"v": list(vectors)}))
    expected = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
    for cells in (vectors.tolist(), list(map(str, vectors.tolist()))):
        assert_allclose(encoder.transform(pd.DataFrame({"v": cells})), expected)
    assert np.isfinite(encoder.transform(pd.DataFrame({"v": [None]}))).all()


def test_a_saved_encoder_holds_nobodys_value():
    table = TABLE.assign(note=["Ada's"] * 5 + ["a", "b"] * 27 + ["a"], one=[77.25] + [None] * 59)
    encoder = TableEncoder().fit(table, groups=np.arange(60) // 5)
    for value in (b"Llanfair", b"Ada", b"p17", np.float64(77.25).tobytes()):
        assert value not in pickle.dumps(encoder)
    assert not np.isin(encoder.fill_[0], TABLE.pay)
    loaded = skops.io.loads(skops.io.dumps(encoder), trusted=["privsub.TableEncoder"])
    assert_array_equal(loaded.transform(table), encoder.transform(table))
    assert encoder.count_unseen(table) == {"town": 1, "zip": 0, "note": 5}


def test_keywords_settle_what_a_column_is():
    table = pd.DataFrame(
        {"user_id": np.arange(24), "gene": ["AA", "Aa"] * 12, "age": [-999, 30, 41.5] * 8}
    )
    assert list(TableEncoder().fit(table).readings_) == ["age"]
    encoder = TableEncoder(use=["user_id"], classes=["gene"], missing=["-999"]).fit(table)
    names = ["user_id", "age", "age_missing", "gene_AA", "gene_Aa"]
    assert encoder.get_feature_names_out().tolist() == names
    assert encoder.summary_["age"] == "numbers, scaled; 8 gap(s) filled, and flagged"
    assert_array_equal(encoder.transform(table.astype(str)), encoder.transform(table))
    with pytest.raises(ValueError, match="names of columns"):
        TableEncoder(use=["nobody"]).fit(table)


def test_codes_that_were_parsed_as_one_number_are_refused():
    encoder = TableEncoder(classes=["a"]).fit(pd.DataFrame({"a": ["250.1", "250.10"] * 3}))
    with pytest.raises(ValueError, match="dtype=str"):
        encoder.transform(pd.DataFrame({"a": [250.1]}))


@pytest.mark.parametrize("kind", ["timedelta", "objects", "text"])
def test_a_duration_is_read_as_seconds_and_said_to_be(kind):
    waits = pd.Series(pd.to_timedelta([60, 90, 600, 5400], unit="s"))
    column = {"timedelta": waits, "objects": waits.astype(object), "text": waits.astype(str)}[kind]
    encoder = TableEncoder().fit(pd.DataFrame({"wait": column, "n": [1, 2, 3, 5]}))
    assert (encoder.durations_, encoder.mean_[0]) == (["wait"], 1537.5)
    assert "seconds" in encoder.summary_["wait"]
