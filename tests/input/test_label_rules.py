"""What a label is taken for, which rows it is paired with, and whether X still holds it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from privsub import RDCA, NoDesensitizer, RDCADesensitizer
from privsub._input.label import second_reading
from privsub._input.labels import read_attacked, read_groups, read_private, read_utility
from privsub._utils.errors import Setting, SettingError
from tests.helpers import mean_gap

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 40))
ROWS = RNG.permutation(600)
SEX = np.array(["f", "m"])[ROWS % 2]
AGE = 18 + ROWS % 50


@pytest.mark.parametrize("read", [read_private, read_utility])
@pytest.mark.parametrize("dtype", [int, float, "Int64", object])
def test_whole_numbers_are_classes_then_both_then_refused(read, dtype):
    def label(n_values):
        return read(pd.Series(18 + ROWS % n_values, name="age").astype(dtype), X)[0]

    assert (label(10).kind, second_reading(label(10))) == ("categorical", None)
    for n_values in (11, 30):
        assert label(n_values).n_classes == n_values
        fold = label(n_values).take(slice(0, 5))
        assert_array_equal(second_reading(fold).values, 18 + ROWS[:5] % n_values)
    with pytest.raises(SettingError, match="31 different whole numbers") as caught:
        label(31)
    parameter = "sensitive_type" if read is read_private else "utility_type"
    assert Setting(parameter, "continuous", "age") in caught.value.args
    assert Setting(parameter, "categorical", "age") in caught.value.args


def test_many_numbers_that_are_not_ambiguous_are_taken():
    for declared in (
        read_private(AGE, sensitive_type="categorical"),
        read_private(pd.Categorical(AGE)),
        read_private(AGE.astype(str)),
        read_utility(pd.Categorical(AGE)),
    ):
        assert (declared[0].n_classes, declared[0].may_be_quantity) == (50, False)
    assert read_private(AGE, sensitive_type="continuous")[0].continuous
    assert read_utility(ROWS % 200)[0].continuous
    assert RDCA().fit(X, AGE).n_signal_ == 40


def test_spellings_of_a_class_are_one_class():
    typed = SEX.astype(object)
    typed[np.flatnonzero(SEX == "f")[:4]] = ["F", " f ", "\uff26", "F."]
    for form in (typed, pd.Categorical(typed)):
        for (label,) in (read_private(form), read_attacked(form, X), read_utility(form)):
            assert_array_equal(label.decoded(), SEX)
        assert_array_equal(read_groups(form, X), read_groups(SEX, X))
    assert read_utility(["a", "A", "b"], None, "categorical")[0].n_classes == 3


FRAME, SERIES = pd.DataFrame(X), pd.Series(SEX)
MISMATCHED = {
    "another order": (FRAME, SERIES.sample(frac=1, random_state=0)),
    "each lost a row": (FRAME.drop(index=0), SERIES.drop(index=599)),
    "each lost the other row": (FRAME.drop(index=599), SERIES.drop(index=0)),
    "X lost many": (FRAME[100:], SERIES[:500]),
    "other ids": (FRAME.set_axis(ROWS + 1000), SERIES.set_axis(ROWS + 5000)),
}


@pytest.mark.parametrize("read", [read_private, read_attacked])
@pytest.mark.parametrize("case", MISMATCHED)
def test_indexes_that_differ_are_refused(read, case):
    features, label = MISMATCHED[case]
    with pytest.raises(ValueError, match="may be mismatched"):
        read(label, features)


def test_plain_row_numbers_are_paired_by_position(routing):
    part = ROWS[:400]
    for features, label in [
        (FRAME.iloc[part], pd.Series(SEX[part])),
        (pd.DataFrame(X[part]), SERIES.iloc[part]),
    ]:
        assert_array_equal(read_attacked(label, features)[0].decoded(), SEX[part])
    renumber = FunctionTransformer(lambda frame: frame.reset_index(drop=True))
    pipe = make_pipeline(renumber, RDCADesensitizer(), LogisticRegression())
    scores = cross_val_score(
        pipe, FRAME, X[:, 0] > 0, params={"sensitive_features": SERIES}, cv=KFold(3)
    )
    assert scores.min() > 0.85


RACE = ROWS % 5
INCOME = RNG.lognormal(10, 1, 600)
COPIES = {
    "recoded": (SEX, np.where(SEX == "f", 7, -2)),
    "one dummy": (RACE, RACE == 3),
    "reordered codes": (RACE, np.array([3, 0, 4, 1, 2])[RACE]),
    "dummies of people": (pd.Categorical(AGE), pd.get_dummies(AGE, drop_first=True)),
    "dummies of a quantity": (AGE + 0.5, pd.get_dummies(AGE)),
    "other units": (INCOME, (INCOME / -12).astype(np.float32)),
    "its logarithm": (INCOME, np.log(INCOME)),
    "partly known": (np.where(ROWS < 400, INCOME, np.nan), INCOME),
}


@pytest.mark.parametrize("case", COPIES)
def test_a_copy_of_the_label_in_the_features_is_refused(case):
    label, copy = COPIES[case]
    table = np.column_stack([X, copy]).astype(float)
    scaled = StandardScaler().fit_transform(table)
    for features in (scaled, table.tolist(), pl.DataFrame(table), sparse.csr_array(table)):
        with pytest.raises(ValueError, match=r"still in X.*40"):
            RDCADesensitizer().fit(features, sensitive_features=label)
    assert read_private(label, table, allow_copies=True)
    assert_allclose(NoDesensitizer().fit_transform(table, sensitive_features=label), table)


def test_a_copy_is_found_in_a_dask_array():
    da = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="still in X"):
        RDCADesensitizer().fit(da.from_array(np.c_[X, RACE], (200, 20)), sensitive_features=RACE)


def test_columns_that_only_predict_the_label_are_taken():
    is_f = SEX == "f"
    for label, column in [
        (SEX, 100 * is_f + X[:, 0]),
        (SEX, is_f & (ROWS % 10 > 0)),
        (AGE.astype(str), AGE % 2),  # the sex of each person
        (AGE.astype(str), AGE == 20),  # a trait of one person
        (INCOME, np.median(INCOME) < INCOME),
        (INCOME, INCOME * np.exp(X[:, 0] / 20)),
    ]:
        assert read_private(label, np.column_stack([X, column]))


def test_a_small_table_may_agree_by_chance():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        assert read_private(np.arange(8) % 2, rng.integers(2, size=(8, 500)))
        assert read_private(rng.normal(size=5), rng.normal(size=(5, 500)))


@pytest.mark.parametrize("kind", ["auto", "categorical"])
def test_classes_that_differ_in_case_are_hidden_apart(kind):
    code = ROWS % 3
    genotype, leaky = np.array(["AA", "Aa", "aa"])[code], X + 5 * np.eye(3, 40)[code]
    whole = RDCADesensitizer(sensitive_type=kind).fit(leaky, sensitive_features=genotype)
    stream = RDCADesensitizer(sensitive_type=kind)
    for name in ("aa", "AA", "Aa"):
        stream.partial_fit(leaky[genotype == name], sensitive_features=genotype[genotype == name])
        stream = pickle.loads(pickle.dumps(stream))
    assert mean_gap(leaky, code) > 1
    assert max(mean_gap(model.transform(leaky), code) for model in (whole, stream)) < 1e-6


@pytest.mark.parametrize("values", [[0.5, 1.5], pd.to_datetime(["2020-01-01", "2021-01-01"])])
def test_two_values_of_any_type_are_two_classes(values):
    assert read_private(np.array(values)[ROWS % 2])[0].n_classes == 2


def test_a_copy_is_found_in_sorted_chunks_and_parts():
    sex = np.sort(ROWS % 2)
    table, model = np.c_[X, 3 * sex], RDCADesensitizer()
    for rows in np.split(np.arange(600), 4):
        model.partial_fit(table[rows], sensitive_features=sex[rows])
    with pytest.raises(ValueError, match=r"still in X.*40"):
        model.transform(table)
    parts = pytest.importorskip("dask.array").from_array(table, (150, 41))
    with pytest.raises(ValueError, match=r"still in X.*40"):
        RDCADesensitizer().fit(parts, sensitive_features=sex)
