"""What UtilityDesensitizer decides for itself: scales, its margin, and jobs that are too large."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from privsub import UtilityDesensitizer
from privsub._utils.errors import SettingError

RNG = np.random.default_rng(0)
Y, SEX = RNG.integers(2, size=(2, 1600))
X = RNG.normal(size=(1600, 5)) + np.outer(Y, [3, 0, 0, 0, 0]) + np.outer(SEX, [0, 2, 0, 0, 0])


def accuracy(X, **options):
    model = UtilityDesensitizer(n_fourier=200, random_state=0, **options)
    Z = model.fit(X[:800], Y[:800], sensitive_features=SEX[:800]).transform(X)
    return LogisticRegression().fit(Z[:800], Y[:800]).score(Z[800:], Y[800:])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    "units", [[1, 1, 1, 1, 1e5], [1, 1, 1, 1, 12], [1e-4, 1, 1, 1, 1], [1, 1e9, 1e3, 1e6, 1e-6]]
)
def test_the_units_of_the_columns_do_not_matter(kernel, units):
    table = np.c_[(X + 1e4) * units, np.full(len(X), 0.1)]
    assert accuracy(table, kernel=kernel) > accuracy(X, kernel=kernel) - 0.015 > 0.85


def test_quiet_columns_of_one_unit_are_not_magnified():
    table = np.c_[X[:, 0], RNG.normal(size=(len(X), 200)) / 40]
    assert accuracy(table) > 0.92 > 0.9 > accuracy(table / table.std(axis=0))
    assert accuracy(np.c_[table, 1e5 * RNG.normal(size=len(X))]) > 0.9


def test_people_with_many_rows_leave_no_row_between_the_classes():
    def n_between(private):
        model = UtilityDesensitizer(n_fourier=300, random_state=0)
        return len(np.unique(model.fit_transform(X, Y, sensitive_features=private))) - 2

    race = RNG.choice(list("abcde"), len(X), p=[0.6, 0.1, 0.1, 0.1, 0.1])
    people = RNG.choice(list("abcdefgh"), len(X))
    assert n_between(people) == 0 < min(n_between(SEX), n_between(race))


def test_very_many_people_do_not_take_the_utility_label_with_them():
    rng = np.random.default_rng(1)
    person, y = rng.integers(700, size=6000), rng.integers(2, size=6000)
    table = rng.normal(size=(6000, 8)) + 2 * rng.normal(size=(700, 8))[person] * (np.arange(8) > 0)
    table[:, 0] += 4 * y
    model = UtilityDesensitizer(n_fourier=400, margin=None, random_state=0)
    Z = model.fit(table[:5000], y[:5000], sensitive_features=person[:5000].astype(str)).transform(
        table
    )[5000:, 0]
    assert model.n_signal_ == 25
    assert abs(np.corrcoef(Z, y[5000:])[0, 1]) > 0.8
    assert np.abs(np.corrcoef(Z, table[5000:, 1:].T)[0, 1:]).max() < 0.1


def test_too_many_classes_are_refused_before_any_work():
    table = RNG.normal(size=(20_000, 3))
    many, two = (np.arange(20_000) // 2 % 2500).astype(str), np.arange(20_000) % 2
    with pytest.raises(SettingError, match="Nothing is left"):
        UtilityDesensitizer(kernel="linear").fit(table, two, sensitive_features=many)
    with pytest.raises(SettingError, match="y has 2,500 classes"):
        UtilityDesensitizer().fit(table, many, sensitive_features=two)
    with pytest.raises(SettingError, match="limit is 20,000"):
        UtilityDesensitizer().fit(
            np.zeros((50_000, 1)),
            np.arange(50_000) % 2,
            sensitive_features=(np.arange(50_000) // 2).astype(str),
        )
