"""The private label never leaves in an index, and every other index stays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer

from privsub import BaseDesensitizer, NoDesensitizer, RDCADesensitizer, UtilityDesensitizer

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 6))).add_prefix("x")
Y = X["x0"].to_numpy() > 0
ROWS = RNG.permutation(400)
SEX = np.array(["female", "male"])[ROWS % 2]
LABELS = {
    "text": SEX,
    "codes": ROWS % 3,
    "people": np.char.add("p", (ROWS % 40).astype(str)),
    "whole ages": 18 + ROWS % 25,
    "quantity": RNG.lognormal(size=400),
    "dates": np.datetime64("1950-01-01") + RNG.integers(15000, size=400),
}


class Halving:
    def transform(self, X):
        return X / 2


class Own(Halving, BaseDesensitizer):
    """It returns frames without being asked, from a method that it inherits."""

    def fit(self, X, y=None, sensitive_features=None):
        return self


def is_plain(output):
    return output.index.name is None and list(output.index) == list(range(len(output)))


@pytest.mark.parametrize(
    "model", [RDCADesensitizer(), UtilityDesensitizer(n_fourier=20), NoDesensitizer(), Own()]
)
def test_every_desensitizer_knows_its_private_columns_and_drops_their_index(model):
    if not isinstance(model, Own):
        model.set_output(transform="pandas")
    indexed = X.set_axis(pd.Index(SEX, name="sex"))
    assert is_plain(model.fit_transform(indexed, Y, sensitive_features=SEX))
    assert model.private_columns_ == []
    shipped = model.fit(X, Y, sensitive_features=pd.Series(SEX, name="sex")).transform_only()
    assert shipped.private_columns_ == ["sex"]
    assert b"female" not in pickle.dumps(shipped)
    assert is_plain(pickle.loads(pickle.dumps(shipped)).transform(indexed[:1]))
    assert indexed.index.name == "sex"


@pytest.mark.parametrize("name", [None, "other"])
@pytest.mark.parametrize("kind", LABELS)
def test_the_label_is_found_in_an_index_without_its_name(kind, name):
    indexed = X.set_axis(pd.Index(LABELS[kind], name=name))
    model = Own().fit(indexed, None, LABELS[kind])
    assert is_plain(model.transform(indexed))
    assert is_plain(model.transform(indexed.iloc[5:7]))


def test_a_recoded_label_another_unit_and_one_level_of_several_are_found():
    pay = RNG.choice(np.arange(1000, 30_000), 400, replace=False)
    for index, label in ((ROWS % 2 + 1, SEX), (12 * pay, pay), (np.log(pay), pay)):
        assert is_plain(
            Own().fit(X.set_axis(index), None, label).transform(X.set_axis(index).iloc[3:6])
        )
    both = X.set_axis(pd.MultiIndex.from_arrays([SEX, ROWS], names=[None, "id"]))
    model = Own().fit(both, sensitive_features=SEX)
    pd.testing.assert_index_equal(model.transform(both).index, pd.Index(ROWS, name="id"))


@pytest.mark.parametrize("kind", LABELS)
def test_row_numbers_ids_and_times_stay(kind):
    for index in [
        pd.Index(ROWS),
        pd.Index(ROWS * 977),
        pd.Index(np.char.add("row", ROWS.astype(str))),
        pd.Index(np.arange(400) // 4, name="household"),
        pd.date_range("2020", periods=400),
        pd.MultiIndex.from_product([range(200), [0, 1]], names=["id", "visit"]),
    ]:
        frame = X.set_axis(index)
        model = Own().fit(frame, sensitive_features=LABELS[kind])
        for rows in (slice(None), slice(0, 1), slice(3, 9)):
            pd.testing.assert_index_equal(model.transform(frame.iloc[rows]).index, index[rows])


def test_a_column_transformer_still_joins_its_parts(routing):
    frame = X.set_axis(ROWS + 7)
    columns = make_column_transformer((RDCADesensitizer(), [0, 1, 2]), remainder="passthrough")
    Z = columns.set_output(transform="pandas").fit_transform(frame, sensitive_features=SEX)
    pd.testing.assert_series_equal(Z["remainder__x5"], frame["x5"], check_names=False)


def test_chunks_of_one_class_add_up():
    model = RDCADesensitizer().set_output(transform="pandas")
    indexed = X.set_axis(pd.Index(SEX, name="group"))
    for name in np.unique(SEX):
        model.partial_fit(indexed[name == SEX], sensitive_features=SEX[name == SEX])
    assert is_plain(model.transform(indexed[-1:]))


def test_an_index_that_fit_never_saw_stays_whatever_its_values():
    shops = pd.Index(np.array(["York", "Hull"])[ROWS % 2], name="shop")
    assert Own().fit(X, sensitive_features=SEX).transform(X.set_axis(shops)).index.equals(shops)
