"""A saved RDCA model can go on learning, and holds no name and no one person's row."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose

from privsub import RDCADesensitizer
from privsub._utils.errors import SettingError
from tests.helpers import mean_gap
from tests.persistence.test_no_rows_kept import saved_arrays, vectors_of_length

X = np.random.default_rng(0).normal(size=(600, 24))
NAMES = np.array(["annabel", "roberto", "cyrille"] * 200, dtype=object)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def misses(state, target):
    """How nearly a sum or difference of the stored class sums and means gives ``target``."""
    moments = state["_moments_"]
    (label,) = moments["labels"]
    sums = np.vstack([label["cross"], -label["cross"].sum(axis=0)])
    stored = np.vstack([sums, vectors_of_length(24, saved_arrays(state))])
    return (
        np.abs(stored - (target - moments["origin"] - moments["offset"]).sum(axis=0)).max(1).min()
    )


@pytest.mark.parametrize("few", [["deirdre"], ["deirdre"] * 2, [None]])
def test_one_or_two_rows_cannot_be_worked_out_from_the_file(few, recwarn):
    label = np.r_[np.array(few, dtype=object), NAMES[len(few) :]]
    model = RDCADesensitizer().partial_fit(X, sensitive_features=label)
    assert misses(vars(model), X[: len(few)]) < 1e-9
    through_skops = skops.io.loads(skops.io.dumps(model), trusted=["privsub.RDCADesensitizer"])
    for loaded in (reloaded(model), through_skops):
        assert misses(vars(loaded), X[: len(few)]) > 0.5
        assert_allclose(loaded.transform(X), model.transform(X), atol=1e-8)
    assert not any(name in pickle.dumps(model) for name in (b"deirdre", b"annabel"))


@pytest.mark.parametrize("names", [NAMES, np.arange(600) % 3, 10**7 + np.arange(600) % 3])
def test_a_saved_stream_goes_on_to_the_same_model(names):
    model = RDCADesensitizer()
    for rows in np.array_split(np.arange(600), 4):
        model = reloaded(model.partial_fit(X[rows], sensitive_features=names[rows]))
    expected = RDCADesensitizer().fit_transform(X, sensitive_features=names)
    assert_allclose(model.transform(X), expected, atol=1e-8)


def test_all_means_end_equal_though_small_classes_were_saved():
    label = NAMES.copy()
    label[[0, 250, 251, 252, 253]], label[300] = "deirdre", "eduardo"
    model = RDCADesensitizer()
    for rows in np.array_split(np.arange(600), 3):
        model = reloaded(model.partial_fit(X[rows], sensitive_features=label[rows]))
    assert mean_gap(model.transform(X), label) < 1e-9
    assert model.n_signal_ == 4 + 3  # Three classes started afresh.


def test_a_wide_fit_saves_no_factor_of_rows_and_goes_on():
    rows = np.kron(np.diag(1.2 ** np.arange(20)), np.ones(4))
    label = np.arange(20) % 2
    model = RDCADesensitizer().fit(rows[:16], sensitive_features=label[:16])

    def likeness(model):
        cosines = np.corrcoef(model._moments_["factor"], rows[:16] - model.mean_)[:16, 16:]
        return np.abs(cosines).max(axis=0).mean()

    assert likeness(reloaded(model)) < 0.6 < 0.75 < likeness(model)
    resumed = reloaded(model).partial_fit(rows[16:], sensitive_features=label[16:])
    expected = RDCADesensitizer().fit_transform(rows, sensitive_features=label)
    assert_allclose(resumed.transform(rows), expected, atol=1e-7)


def test_chunks_are_read_as_the_whole_would_be():
    age = 18 + np.arange(600) // 12
    model = RDCADesensitizer().partial_fit(X[:300], sensitive_features=age[:300])
    with pytest.raises(SettingError, match="50 different whole numbers"):
        model.partial_fit(X[300:], sensitive_features=age[300:])
    assert reloaded(model).partial_fit(X[300:], sensitive_features=age[300:] + 0.5).n_signal_ == 1
    typed = RDCADesensitizer().partial_fit(X[:300], sensitive_features=NAMES[:300])
    assert typed.partial_fit(X[300:], sensitive_features=[f"{NAMES[0]} "] * 300).n_signal_ == 2
