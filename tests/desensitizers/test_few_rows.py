"""RDCA's output for its own fitting rows, when they are few beside the columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from privsub import RDCADesensitizer
from tests.helpers import mean_gap


def read_back(Z, label):
    """Knowing the labels of four rows, look for a set of rows whose mean is the overall one."""
    basis = linalg.orth(Z - Z.mean(axis=0), 1e-8)
    bounds = [(1, 1)] * 2 + [(0, 1)] * (len(Z) - 4) + [(0, 0)] * 2
    zeros = np.zeros(basis.shape[1])
    found = optimize.linprog(np.ones(len(Z)), A_eq=basis.T, b_eq=zeros, bounds=bounds).x > 0.5
    return (np.mean(found[label]) + np.mean(~found[~label])) / 2


@pytest.mark.parametrize("output", ["components", "features"])
@pytest.mark.parametrize(("n_columns", "n_rare"), [(300, 50), (90, 50), (300, 15), (75, 15)])
def test_the_fitting_rows_do_not_give_their_classes_away(output, n_columns, n_rare):
    X, label = np.random.default_rng(0).normal(size=(100, n_columns)), np.arange(100) < n_rare
    everything = RDCADesensitizer(output=output, n_components=min(98, n_columns - 1))
    with pytest.warns(UserWarning, match="give their private classes away"):
        assert read_back(everything.fit_transform(X, sensitive_features=label), label) > 0.95
    Z = RDCADesensitizer(output=output).fit_transform(X, sensitive_features=label)
    assert read_back(Z, label) < 0.7
    assert mean_gap(Z, label) < 1e-9
    stream = RDCADesensitizer(output=output)
    for rows in np.array_split(np.arange(100), 4):
        stream.partial_fit(X[rows], sensitive_features=label[rows])
    assert_allclose(stream.transform(X), Z, atol=1e-7)


def test_repeated_rows_count_once_and_a_long_table_keeps_everything():
    X, label = np.random.default_rng(0).normal(size=(100, 200)), np.arange(100) % 2

    def width(X, label):
        return len(RDCADesensitizer().fit(X, sensitive_features=label).components_)

    assert width(X, label) == width(np.tile(X, (5, 1)), np.tile(label, 5)) == 40
    assert width(X[:, :51], label) == 50


def test_new_rows_keep_what_the_fitting_rows_never_spanned():
    X = np.random.default_rng(0).normal(size=(80, 600))
    model = RDCADesensitizer(output="features").fit(X[:40], sensitive_features=np.arange(40) % 2)
    assert np.corrcoef(model.transform(X[40:]).ravel(), X[40:].ravel())[0, 1] > 0.95
