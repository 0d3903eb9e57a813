"""Each kind of input that the closed-form desensitizers meet, good and bad."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from privsub import CertifiedDesensitizer, NoDesensitizer, RDCADesensitizer, UtilityDesensitizer
from tests.helpers import leaky_table, mean_gap

X, Y, CODES = leaky_table(120, 6, n_classes=2)
NAMES = np.array(["F", "M"])[CODES]
FRAME = pd.DataFrame(X).add_prefix("x")


@pytest.fixture(params=["rdca", "utility"])
def model(request):
    if request.param == "rdca":
        return RDCADesensitizer()
    return UtilityDesensitizer(n_fourier=60, random_state=0)


def output(model, label, features=X):
    return clone(model).fit_transform(features, Y, sensitive_features=label)


LABELS = {
    "strings": NAMES,
    "objects": NAMES.astype(object),
    "booleans": CODES == 1,
    "one and two": CODES + 1,
    "whole floats": CODES * 10.0,
    "list": NAMES.tolist(),
    "list of rows": NAMES[:, None].tolist(),
    "categorical": pd.Series(pd.Categorical(NAMES, ["M", "unused", "F"])),
    "bare categorical": pd.Categorical(CODES + 0.5),
    "nullable integers": pd.Series(CODES, dtype="Int64"),
    "nullable booleans": pd.Series(CODES == 1, dtype="boolean"),
    "pandas strings": pd.Series(NAMES, dtype="string"),
    "one-column frame": pd.DataFrame({"sex": NAMES}),
    "polars": pl.Series("sex", NAMES),
    "arrow": pa.array(NAMES.tolist()),
    "arrow dictionary": pa.table({"sex": pa.array(NAMES.tolist()).dictionary_encode()}),
    "arrow-backed pandas": pd.Series(NAMES.tolist(), dtype=pd.ArrowDtype(pa.string())),
    "index": pd.Index(NAMES),
    "categorical index": pd.CategoricalIndex(NAMES),
    "interval index": pd.IntervalIndex.from_arrays(CODES, CODES + 1),
    "multi-index": pd.MultiIndex.from_arrays([NAMES]),
    "polars categorical": pl.DataFrame({"sex": NAMES}).cast(pl.Categorical),
}


@pytest.mark.parametrize("form", LABELS)
def test_every_form_of_a_label_acts_as_its_codes(model, form):
    assert_allclose(output(model, LABELS[form]), output(model, CODES), atol=1e-7)


def test_floats_are_continuous_unless_whole_or_declared():
    def removed(label, **options):
        return RDCADesensitizer(**options).fit(X, sensitive_features=label).n_signal_

    level = np.arange(120) % 4
    assert (removed(level * 1.0), removed(level + 0.5)) == (3, 1)
    assert removed(level, sensitive_type="continuous") == 1
    assert removed(level + 0.5, sensitive_type="categorical") == 3
    assert removed(pd.to_datetime(level, unit="D")) == 1
    days = pd.Series(pd.to_datetime(level, unit="D"))
    for held in (
        days.dt.date,
        days.dt.to_period("D"),
        pl.Series(days.dt.date.tolist()),
        pa.array(days.dt.date),
    ):
        assert removed(held) == 1
    assert removed(np.c_[level, CODES], sensitive_type=["continuous", "auto"]) == 2
    with pytest.raises(ValueError, match="cannot be continuous"):
        removed(NAMES, sensitive_type="continuous")
    with pytest.raises(ValueError, match="sensitive_type must be"):
        removed(level, sensitive_type=["auto", "auto"])


@pytest.mark.parametrize(
    "wrap", [pd.DataFrame, pl.DataFrame, lambda d: list(zip(*d.values(), strict=True))]
)
def test_columns_of_mixed_types_are_each_removed(wrap):
    age = X[:, 0] ** 2
    Z = output(RDCADesensitizer(), wrap({"sex": NAMES, "age": age}))
    assert Z.shape[1] == 4
    assert mean_gap(Z, NAMES) < 1e-10
    assert np.abs(np.corrcoef(age, Z.T)[0, 1:]).max() < 1e-10


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
def test_a_missing_label_is_unknown_and_one_warning_gives_the_count(model, gap):
    label = NAMES.tolist()
    label[3] = label[8] = gap
    with pytest.warns(UserWarning, match=r"unknown in 2 of 120 rows.*typical") as caught:
        Z = output(model, label)
    assert len(caught) == 1
    codes = np.where(np.isin(np.arange(120), [3, 8]), np.nan, CODES)
    assert_allclose(Z, output(model, codes), atol=1e-7)
    with pytest.raises(ValueError, match=r"missing .* in every row"):
        output(model, [gap] * 120)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "y is never used"),
        (np.zeros(120), "one class"),
        (np.full(120, 0.1), "one value"),
        (np.arange(120), "different class in each"),
        (CODES[:-1], "120 and 119"),
        (np.r_[np.inf, X[1:, 0]], "infinity"),
        (np.zeros((120, 2, 2)), "one or two dimensions"),
        ("sex", r"frame\[name\]"),
    ],
)
def test_labels_that_cannot_be_hidden_are_refused(model, label, message):
    with pytest.raises((ValueError, TypeError), match=message):
        output(model, label)


@pytest.mark.parametrize(
    "model",
    [RDCADesensitizer(), RDCADesensitizer(output="features"), UtilityDesensitizer(kernel="linear")],
)
def test_so_many_classes_that_nothing_is_left_are_refused(model):
    with pytest.raises(ValueError, match="Nothing is left"):
        output(model, np.arange(120) // 12)


def test_the_private_column_among_the_features_is_refused(model):
    numbered = pd.DataFrame(np.c_[X, CODES])
    for features, label in [
        (FRAME.assign(sex=CODES), pd.Series(NAMES, name="sex")),
        (FRAME.assign(remainder__sex=CODES), pd.DataFrame({"sex": CODES})),
        (pl.DataFrame(X).with_columns(sex=CODES), pl.Series("sex", CODES)),
        (pa.table({"a": X[:, 0], "sex": CODES}), pa.table({"sex": CODES})),
        (numbered, numbered[6]),
    ]:
        with pytest.raises(ValueError, match="still a column of X"):
            output(model, label, features)
    assert len(output(model, pd.DataFrame(CODES), pd.DataFrame(X))) == 120


def test_every_form_of_a_table_works_and_is_left_unchanged(model, tmp_path):
    whole = np.round(10 * X)
    np.save(tmp_path / "X.npy", whole)
    expected = output(model, CODES, whole)
    for table in [
        whole.astype(np.int16),
        whole.tolist(),
        np.asfortranarray(whole),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(whole).astype({0: "Int64", 1: np.float32}),
        pl.DataFrame(whole),
        pa.table(dict(zip("abcdef", whole.T, strict=True))),
    ]:
        assert_allclose(output(model, CODES, table), expected, atol=1e-6)
        assert_array_equal(np.asarray(table, dtype=float), np.round(10 * X))
    for table in (whole.astype(np.float32), pd.DataFrame(whole, dtype=np.float32)):
        assert output(model, CODES, table).dtype == np.float32


def test_bad_tables_get_scikit_learns_errors(model):
    with pytest.raises(NotFittedError):
        model.transform(X)
    for value, message in [(np.nan, "NaN"), (np.inf, "infinity")]:
        bad = FRAME.copy()
        bad.iloc[77, 2] = value
        with pytest.raises(ValueError, match=message):
            output(model, CODES, bad)
        with pytest.raises(ValueError, match=message):
            model.fit(FRAME, Y, sensitive_features=CODES).transform(bad)
    with pytest.raises(ValueError, match="same order"):
        model.transform(FRAME.iloc[:, ::-1])
    with pytest.raises(ValueError, match="overflow"):
        output(model, CODES, 1e200 * X)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_columns_are_named_with_the_encoder_to_put_first(model, container):
    table = container({"age": X[:, 0], "town": NAMES.tolist(), "hours": X[:, 1]})
    for one in (model, NoDesensitizer(), CertifiedDesensitizer(model)):
        with pytest.raises(ValueError, match=r"\['town'\].*TableEncoder"):
            output(one, CODES, table)


def test_constant_features_are_not_blamed_on_the_label(model):
    for one in (model, UtilityDesensitizer(kernel="linear")):
        with pytest.raises(ValueError, match="Every column of X is constant"):
            output(one, CODES, np.full((120, 4), 0.1))


def test_each_fit_is_a_fresh_start_and_a_failed_one_leaves_no_model(model):
    model.fit(FRAME, Y, sensitive_features=CODES)
    assert_array_equal(
        model.fit_transform(X[:, :5], Y, sensitive_features=CODES), output(model, CODES, X[:, :5])
    )
    with pytest.raises(NotFittedError):
        clone(model).transform(X[:, :5])
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :5], Y, sensitive_features=0 * CODES)
    with pytest.raises(NotFittedError):
        model.transform(X[:, :5])


@pytest.mark.parametrize(
    "bad",
    [
        {"ridge": -1},
        {"ridge": np.nan},
        {"ridge": "1"},
        {"n_components": 0},
        {"n_components": 6},
        {"output": "x"},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        output(RDCADesensitizer(**bad), CODES)


def test_the_label_is_routed_through_columns_and_a_cached_pipeline(model, routing, tmp_path):
    columns = ColumnTransformer([("hide", model, FRAME.columns[:5])], remainder="passthrough")
    pipe = make_pipeline(columns, LogisticRegression(), memory=str(tmp_path))
    pipe.set_output(transform="pandas")
    for label in (CODES, np.arange(120) % 2):
        Z = pipe.fit(FRAME, Y, sensitive_features=label)[0].transform(FRAME)
        assert_allclose(Z.iloc[:, :-1], output(model, label, X[:, :5]), atol=1e-7)
    assert list(Z.columns[[0, -1]]) == [f"hide__{type(model).__name__.lower()}0", "remainder__x5"]
