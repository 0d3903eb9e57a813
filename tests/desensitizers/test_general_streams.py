"""GeneralDesensitizer where people have many rows each."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from privsub import GeneralDesensitizer, PrivacyAttackScorer, to_onnx
from privsub.desensitizers._general import recipe as sample


def streams(n_people=24, n_rows=120, n_states=4, seed=0):
    """Everyone passes through the same states, in a manner of their own."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), n_rows)
    state = np.concatenate([rng.permutation(n_rows) % n_states for _ in range(n_people)])
    rows = 1.5 * rng.normal(size=(n_states, 24))[state] + rng.normal(size=(len(state), 24))
    rows += 0.5 * rng.normal(size=(n_people, 24))[person]
    rows += 0.5 * rng.normal(size=(n_people, n_states, 24))[person, state]
    return rows, state, person


X, STATE, PERSON = streams()
OLD, NEW = PERSON < 14, PERSON >= 14


def fitted(rows=X, private=PERSON, groups=None, **parameters):
    model = GeneralDesensitizer(**{"n_steps": 2, "random_state": 0} | parameters)
    groups = None if groups is None else groups[OLD]
    return model.fit(rows[OLD], sensitive_features=private[OLD], groups=groups)


def cells_of(model, rows=X):
    return np.unique(model.transform(rows), axis=0, return_inverse=True)[1].ravel()


def pooled_privacy(model):
    scorer = PrivacyAttackScorer("kernel", pool=30)
    return scorer(model, X[NEW], STATE[NEW], sensitive_features=PERSON[NEW], groups=PERSON[NEW])


def test_many_rows_name_a_new_person_from_components_but_not_from_cells():
    assert pooled_privacy(fitted(strength=0)) < 0.3
    assert pooled_privacy(fitted()) > 0.8


@pytest.mark.parametrize("n_states", [2, 10])
def test_the_cells_are_the_shared_states(n_states):
    rows, state, _ = streams(n_states=n_states)
    model = fitted(rows)
    assert (model.method_, model.n_prototypes_) == ("cells", n_states)
    assert model.n_components_ == n_states - 1
    assert adjusted_rand_score(state[NEW], cells_of(model, rows[NEW])) > 0.9


def test_cells_grow_fewer_with_strength():
    rows, _, _ = streams(n_states=6)
    counts = [fitted(rows, strength=strength).n_prototypes_ for strength in (0.7, 1, 20)]
    assert counts[0] > counts[1] > counts[2] == 2


@pytest.mark.parametrize(
    ("private", "groups", "parameters", "method"),
    [
        (PERSON % 2, None, {}, "code"),
        (np.minimum(PERSON, 7), None, {}, "code"),  # one class holds half of the rows
        (PERSON % 2, np.arange(len(X)) // 10, {}, "code"),
        (PERSON % 2, PERSON, {}, "cells"),
        (PERSON + 0.5, PERSON, {}, "cells"),
        (PERSON, np.arange(len(X)) // 10, {}, "cells"),
        (pd.DataFrame({"sex": PERSON % 2, "who": PERSON}), None, {}, "cells"),
        (PERSON, None, {"n_prototypes": None}, "code"),
        (PERSON, None, {"strength": 0.4}, "code"),
    ],
)
def test_only_people_with_many_rows_get_cells(private, groups, parameters, method):
    if method == "code":
        pytest.importorskip("torch")
    assert fitted(X, private, groups, **parameters).method_ == method


def test_people_with_few_rows_get_a_code():
    pytest.importorskip("torch")
    rows, _, person = streams(n_rows=30)
    assert GeneralDesensitizer(n_steps=2).fit(rows, sensitive_features=person).method_ == "code"


def test_a_private_state_that_everyone_has_does_not_become_a_cell():
    private = np.random.default_rng(1).integers(2, size=len(X))
    rows = X + 3 * private[:, None] * np.random.default_rng(2).normal(size=24)

    def told(model):
        return pd.crosstab(cells_of(model, rows), private).max(axis=1).sum() / len(private)

    assert told(fitted(rows)) > 0.95
    assert told(fitted(rows, private, PERSON)) < 0.6


def test_a_search_hands_it_the_groups(routing):
    found = cross_validate(
        make_pipeline(GeneralDesensitizer(), SVC()),
        X[OLD],
        STATE[OLD],
        cv=GroupKFold(2),
        params={"sensitive_features": PERSON[OLD] < 7, "groups": PERSON[OLD]},
        return_estimator=True,
    )
    assert found["estimator"][0][0].method_ == "cells"
    assert found["test_score"].min() > 0.9


def test_units_change_nothing():
    odd = np.column_stack([X * np.logspace(-6, 6, 24), np.full(len(X), 0.1)])
    assert adjusted_rand_score(cells_of(fitted(odd), odd), cells_of(fitted())) > 0.999


def test_a_sample_of_very_many_people_keeps_many_rows_of_each(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", (1200, 1200))
    rows, state, person = streams(n_people=300, n_rows=60)
    model = GeneralDesensitizer(sensitive_type="categorical", random_state=0)
    model.fit(rows, sensitive_features=person)
    assert adjusted_rand_score(state, cells_of(model, rows)) > 0.9


@pytest.mark.filterwarnings("ignore:.*(unknown|missing)")
def test_rows_of_unknown_people_are_left_out():
    partly = np.where(np.arange(len(X)) % 3 == 0, np.nan, PERSON)
    assert adjusted_rand_score(STATE, cells_of(fitted(X, partly))) > 0.9


def test_no_cell_is_made_for_a_few_odd_rows():
    rows = X.copy()
    rows[:3] += 50
    assert np.bincount(cells_of(fitted(rows), rows[OLD])).min() > 20


@pytest.mark.parametrize("width", [1, 6])
def test_the_width_can_be_set(width):
    assert fitted(n_components=width).transform(X).shape == (len(X), width)


def test_cells_are_saved_and_exported():
    model = fitted()
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["privsub.GeneralDesensitizer"])
    assert_array_equal(loaded.transform(X), model.transform(X))
    rows = X.astype(np.float32)
    session = onnxruntime.InferenceSession(to_onnx(model, rows).SerializeToString())
    (found,) = session.run(None, {session.get_inputs()[0].name: rows})
    assert_allclose(found, model.transform(rows), atol=1e-6)


def test_classes_that_are_only_shifted_may_be_regions_and_are_asked_about():
    rng = np.random.default_rng(0)
    region = rng.integers(8, size=len(X))
    rows = X + rng.normal(size=(8, 24))[region]
    with pytest.raises(ValueError, match="groups"):
        fitted(rows, region)
    assert fitted(rows, region, region).method_ == "cells"
    pytest.importorskip("torch")
    assert fitted(rows, region, np.arange(len(X))).method_ == "code"
