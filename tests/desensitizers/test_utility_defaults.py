"""What UtilityDesensitizer decides for itself: scales, its margin, and jobs that are too large."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from privsub import UtilityDesensitizer
from privsub._system.errors import SettingError

RNG = np.random.default_rng(0)
Y, SEX = RNG.integers(2, size=(2, 1600))
NOISE = RNG.normal(size=(1600, 30))
X = NOISE[:, :5] + np.outer(Y, [3, 0, 0, 0, 0]) + np.outer(SEX, [0, 2, 0, 0, 0])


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
    assert accuracy(table, kernel=kernel) > accuracy(X, kernel=kernel) - 0.015 > 0.89


def test_quiet_columns_of_one_unit_are_not_magnified():
    table = np.c_[X[:, 0], NOISE / 20, NOISE[::-1] / 20]
    assert accuracy(table) > 0.92 > 0.9 > accuracy(table / table.std(axis=0))
    assert accuracy(np.c_[table, 1e5 * RNG.normal(size=len(X))]) > 0.9


def test_people_with_many_rows_leave_fewer_rows_between_the_classes():
    def n_between(private):
        model = UtilityDesensitizer(n_fourier=300, random_state=0)
        return len(np.unique(model.fit_transform(X, Y, sensitive_features=private))) - 2

    race = RNG.choice(list("abcde"), len(X), p=[0.6, 0.1, 0.1, 0.1, 0.1])
    people = RNG.choice(list("abcdefgh"), len(X))
    assert 4 * n_between(people) < min(n_between(SEX), n_between(race))


def test_too_many_classes_are_refused_before_any_work():
    table = RNG.normal(size=(12_000, 3))
    many, two = (np.arange(12_000) // 2 % 2500).astype(str), np.arange(12_000) % 2
    with pytest.raises(SettingError, match="limit is 2,000, which is half of n_fourier"):
        UtilityDesensitizer().fit(table, two, sensitive_features=many)
    with pytest.raises(SettingError, match="y has 2,500 classes"):
        UtilityDesensitizer().fit(table, many, sensitive_features=two)
    with pytest.raises(SettingError, match="limit is 20,000"):
        UtilityDesensitizer().fit(
            np.zeros((50_000, 1)),
            np.arange(50_000) % 2,
            sensitive_features=(np.arange(50_000) // 2).astype(str),
        )
