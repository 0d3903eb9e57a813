"""Sample weights, and private labels that are known for only some rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from privsub import (
    CertifiedDesensitizer,
    NoDesensitizer,
    PrivacyAttackScorer,
    RDCADesensitizer,
    UtilityDesensitizer,
    audit,
)
from tests.estimators import all_desensitizers
from tests.helpers import leaky_table, mean_gap

pytestmark = pytest.mark.filterwarnings("ignore:.*is unknown in")

CLOSED_FORM = [
    RDCADesensitizer(),
    RDCADesensitizer(output="features"),
    UtilityDesensitizer(n_fourier=100, random_state=0),
    UtilityDesensitizer(kernel="linear", conditional=False),
]
RNG = np.random.default_rng(0)
Y, SEX = RNG.integers(2, size=(2, 1800))
X = RNG.normal(size=(1800, 5)) + 4 * np.c_[Y, SEX, 0 * Y, 0 * Y, 0 * Y]
PARTLY = np.where(RNG.random(1800) < 0.3, SEX, np.nan)


def gappy_labels(rows, private):
    """A class and a quantity, each unknown for other rows."""
    position = np.arange(len(rows))
    return pd.DataFrame(
        {
            "site": np.where(position % 3 == 0, np.nan, private),
            "age": np.where(position % 5 < 2, np.nan, rows[:, 0] ** 2),
        }
    )


@pytest.mark.parametrize("quantity", [False, True])
@pytest.mark.parametrize("shape", [(150, 12), (24, 200)], ids=str)
@pytest.mark.parametrize("model", CLOSED_FORM, ids=repr)
def test_a_whole_weight_is_a_repeated_row(model, shape, quantity):
    rows, y, private = leaky_table(*shape)
    y = rows[:, 1] if quantity else y
    labels, weights = gappy_labels(rows, private), np.arange(len(rows)) % 4
    copies = np.repeat(np.arange(len(rows)), weights)
    weighted = clone(model).fit(rows, y, sensitive_features=labels, sample_weight=weights)
    repeated = clone(model).fit(rows[copies], y[copies], sensitive_features=labels.iloc[copies])
    assert_allclose(weighted.transform(rows), repeated.transform(rows), atol=1e-6)


def test_wide_sparse_rows_take_weights_too():
    rows = sparse.random(200, 1500, 0.02, "csr", random_state=0)
    private, weights = np.arange(200) % 2, np.arange(200) % 3
    copies = np.repeat(np.arange(200), weights)
    model = RDCADesensitizer(n_components=3)
    weighted = model.fit(rows, sensitive_features=private, sample_weight=weights).transform(rows)
    repeated = model.fit(rows[copies], sensitive_features=private[copies]).transform(rows)
    assert_allclose(weighted, repeated, atol=1e-6)


def test_each_label_is_removed_on_its_own_known_rows_however_they_arrive():
    rows, _, private = leaky_table(240)
    labels, weights = gappy_labels(rows, private), 1.0 + np.arange(240) % 3
    labels.iloc[:40] = np.nan
    Z = RDCADesensitizer().fit_transform(rows, sensitive_features=labels)
    assert mean_gap(Z[labels.site.notna()], labels.site.dropna()) < 1e-9
    assert np.abs(np.corrcoef(labels.age.dropna(), Z[labels.age.notna()].T)[0, 1:]).max() < 1e-9

    given = {"sensitive_features": labels, "sample_weight": weights}
    expected = RDCADesensitizer().fit_transform(rows, **given)
    stream = RDCADesensitizer()
    for part in np.split(np.arange(240), 6):
        stream.partial_fit(
            rows[part], sensitive_features=labels.iloc[part], sample_weight=weights[part]
        )
    for model in (stream, RDCADesensitizer().fit(da.from_array(rows, (40, -1)), **given)):
        assert_allclose(model.transform(rows), expected, atol=1e-8)


def test_known_rows_have_equal_means_within_each_utility_class():
    rows, y, private = leaky_table(600)
    known = rows[:, 3] > 0  # Not even a typical sample may blur the comparison.
    Z = UtilityDesensitizer(kernel="linear").fit_transform(
        rows, y, sensitive_features=np.where(known, private, np.nan)
    )
    assert (
        max(mean_gap(Z[known & (y == one)], private[known & (y == one)]) for one in (0, 1)) < 1e-8
    )


@pytest.mark.parametrize("model", all_desensitizers(), ids=repr)
def test_every_desensitizer_takes_gaps_and_weights_with_one_warning(model):
    given = {"sensitive_features": PARTLY[:600], "sample_weight": 1 + Y[:600]}
    with pytest.warns(UserWarning, match="is unknown in") as caught:
        report = audit(model, X[:600], Y[:600], attack="linear", **given)
    assert sum("is unknown in" in str(one.message) for one in caught) == 1
    assert (report.chance, report.leakage_before > 0.85) == (0.5, True)


def test_unknown_rows_are_no_class_to_an_attacker():
    scorer = PrivacyAttackScorer("linear")
    assert scorer(NoDesensitizer().fit(X), X, sensitive_features=PARTLY) < 0.15
    report = audit(RDCADesensitizer(), X, Y, sensitive_features=PARTLY, attack="linear")
    assert (report.chance, report.leakage_before > 0.9, report.leakage < 0.65) == (0.5, True, True)
    assert report.rows["train"] + report.rows["test"] == pytest.approx(
        np.isfinite(PARTLY).sum() / 2, abs=3
    )


def test_weights_decide_whose_leak_counts():
    shows = np.arange(1800) % 6 == 0
    rows = np.c_[np.where(shows, 5 * SEX - 2.5, 0) + X[:, 2], Y]
    heavy = {"sensitive_features": SEX, "sample_weight": np.where(shows, 100.0, 1.0)}
    scorer, identity = (
        PrivacyAttackScorer(metric="neg_balanced_accuracy"),
        NoDesensitizer().fit(rows),
    )
    assert (
        -scorer(identity, rows, sensitive_features=SEX)
        < 0.65
        < 0.9
        < -scorer(identity, rows, **heavy)
    )
    assert audit(identity, rows, Y, attack=["linear", "knn"], **heavy).leakage > 0.9


@pytest.mark.parametrize(
    "bad", [-np.ones(1800), np.zeros(1800), np.full(1800, np.nan), np.ones(5), X]
)
def test_bad_weights_are_named(bad):
    with pytest.raises(ValueError, match="sample_weight"):
        RDCADesensitizer().fit(X, sensitive_features=SEX, sample_weight=bad)


def scaled():
    return make_pipeline(StandardScaler(), RDCADesensitizer())


@pytest.mark.parametrize(
    "step", [RDCADesensitizer(), CertifiedDesensitizer(scaled(), random_state=0)]
)
def test_weights_reach_a_desensitizer_only_once_it_asks(routing, step):
    model = LogisticRegression().set_fit_request(sample_weight=True)
    given = {"sensitive_features": SEX, "sample_weight": 1.0 + 9 * Y}
    plain = clone(step).fit(X, Y, sensitive_features=SEX).transform(X)
    weighted = clone(step).fit(X, Y, **given).transform(X)
    assert not np.allclose(plain, weighted, atol=0.01)
    assert_allclose(make_pipeline(clone(step), model).fit(X, Y, **given)[0].transform(X), plain)
    asking = clone(step).set_fit_request(sample_weight=True)
    assert_allclose(make_pipeline(asking, model).fit(X, Y, **given)[0].transform(X), weighted)


def test_a_request_inside_a_certified_desensitizer_is_honoured(routing):
    inner = scaled()
    inner[0].set_fit_request(sample_weight=True)
    pipe = make_pipeline(CertifiedDesensitizer(inner, random_state=0))
    pipe.fit(X, Y, sensitive_features=SEX, sample_weight=SEX.astype(float))
    assert pipe[0].desensitizer_[0].mean_[1] > 3.5
    with pytest.raises(TypeError, match="sample_weights"):
        pipe[0].fit(X, Y, sensitive_features=SEX, sample_weights=SEX)


@pytest.mark.parametrize("where", ["plain", "inside", "outside"])
def test_an_alias_works_wherever_the_plain_name_does(routing, where):
    step = RDCADesensitizer()
    if where != "outside":
        step.set_fit_request(sensitive_features="sex")
    if where != "plain":
        step = CertifiedDesensitizer(step, random_state=0)
    if where == "outside":
        step.set_fit_request(sensitive_features="sex")
    pipe = make_pipeline(step, LogisticRegression())
    scorer = PrivacyAttackScorer("linear").set_score_request(sensitive_features="sex")
    search = GridSearchCV(pipe, {}, scoring=scorer, cv=2, error_score="raise").fit(X, Y, sex=SEX)
    assert search.best_score_ > 0.8
    for audited in (pipe, search, clone(search)):
        assert audit(audited, X, Y, sensitive_features=SEX, attack="linear").leakage < 0.6
