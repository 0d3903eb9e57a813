import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from privsub import (
    CertifiedDesensitizer,
    NoDesensitizer,
    PrivacyAttackScorer,
    RDCADesensitizer,
    UtilityDesensitizer,
    audit,
    certify,
)


def table(n_rows, threshold=0.0, seed=0):
    """The private label sets the mean of one column and the spread of two others."""
    rng = np.random.default_rng(seed)
    X, private = rng.normal(size=(n_rows, 6)), rng.integers(2, size=n_rows)
    X[:, 1] += 3 * private
    X[:, 2:4] *= 1 + 4 * private[:, None]
    return X, (X[:, 0] + rng.normal(0, 0.3, n_rows) > threshold).astype(int), private


def certified(inner=None, **options):
    return CertifiedDesensitizer(inner or RDCADesensitizer(), random_state=0, **options)


class Spy(NoDesensitizer):
    def fit(self, X, y=None, *, sensitive_features=None):
        super().fit(X).seen_ = X[:, -1]
        return self


@pytest.mark.parametrize(
    "inner",
    [
        UtilityDesensitizer(n_fourier=200),
        RDCADesensitizer(),
        make_pipeline(StandardScaler(), RDCADesensitizer()),
        make_pipeline(RDCADesensitizer(), LogisticRegression()),
    ],
)
def test_an_attack_works_before_and_stays_under_the_bound_after(inner):
    (X, y, private), (new, new_y, new_private) = table(2000), table(1000, seed=1)
    model = certified(inner).fit(X, y, sensitive_features=private)
    scorer = PrivacyAttackScorer("knn", metric="neg_balanced_accuracy")
    assert -scorer(NoDesensitizer().fit(X), new, sensitive_features=new_private) > 0.9
    assert -scorer(model, new, sensitive_features=new_private) < model.certificate_.bound < 0.6
    Z = model.transform(new)
    assert len(np.unique(Z, axis=0)) == 2
    assert LogisticRegression().fit(Z, new_y).score(Z, new_y) > 0.86
    assert_array_equal(model.transform(new[:1]), Z[:1])


@pytest.mark.parametrize("boundary", ["rare class", "ring"])
def test_rounding_costs_at_most_a_point(boundary):
    X, y, private = table(7000, threshold=1.2)
    X = X[:, [0, 1, 4]]
    y = y if boundary == "rare class" else X[:, 0] ** 2 + X[:, 2] ** 2 > 2.5
    model = certified().fit(X[:3000], y[:3000], sensitive_features=private[:3000])

    def utility(Z):
        return SVC(C=10).fit(Z[3000:4500], y[3000:4500]).score(Z[4500:], y[4500:])

    assert utility(model.transform(X)) > utility(model.desensitizer_.transform(X)) - 0.01 > 0.9


def test_the_certificate_comes_from_whole_groups_that_nothing_was_fitted_on():
    X, y, _ = table(1000)
    groups = np.arange(1000) // 5
    X, private = np.c_[X, np.arange(1000)], groups % 2
    model = certified(Spy()).fit(X, y, sensitive_features=private, groups=groups)
    held = np.setdiff1d(np.arange(1000), model.desensitizer_.seen_)
    assert len(held) == 300 == 5 * len(np.unique(groups[held]))
    expected = certify(model.apply(X[held]), private[held], groups=groups[held])
    assert model.certificate_.bound == pytest.approx(expected.bound)


@pytest.mark.parametrize("n_cells", [1, 2, 3, 7])
def test_n_cells_is_the_number_of_cells(n_cells):
    X, _, private = table(600)
    model = certified(n_cells=n_cells).fit(
        X, np.digitize(X[:, 0], [-1, 0.5]), sensitive_features=private
    )
    assert np.unique(model.apply(X)).tolist() == list(range(n_cells))


def test_a_continuous_utility_label_is_cut_into_bands():
    X, _, private = table(1000)
    Z = certified().fit_transform(X, X[:, 0], sensitive_features=private)
    assert r2_score(X[:, 0], pd.Series(X[:, 0]).groupby(Z[:, 0]).transform("mean")) > 0.93


def test_other_rows_give_another_certificate():
    X, y, _ = table(2000)
    biased = np.where(np.arange(2000) % 10, y, 1 - y)
    model = certified(NoDesensitizer()).fit(X, y, sensitive_features=biased)
    before, (new, _, new_private) = model.transform(X), table(2000, seed=1)
    assert model.certificate_.bound > 0.8
    assert model.recertify(new, sensitive_features=new_private).certificate_.bound < 0.56
    assert_array_equal(model.transform(X), before)
    report = audit(model, X, y, sensitive_features=biased, prefit=True, attack="linear")
    assert "beat the certified bound" in " ".join(report.warnings)


def test_routing_brings_the_groups_and_an_audit_shows_the_certificate(routing):
    X, y, private = table(1000)
    params = {"sensitive_features": private, "groups": np.arange(1000) // 4}
    pipe = make_pipeline(certified(), LogisticRegression())
    assert cross_val_score(pipe, X, y, params=params, cv=GroupKFold(2)).min() > 0.85
    assert pipe.fit(X, y, **params)[0].certificate_.n_groups == 75
    assert "Certificate: With 95%" in str(audit(pipe, X, y, attack="knn", **params))


def test_n_cells_are_given_over_a_snapped_default_or_the_shortfall_is_explained():
    X, y, private = table(1500)
    model = certified(UtilityDesensitizer(n_fourier=200), n_cells=8)
    assert len(model.fit(X, y, sensitive_features=private).cell_centers_) == 8
    assert model.desensitizer.margin == "auto"
    with pytest.warns(UserWarning, match="n_cells=8 gave only 2 cell"):
        certified(NoDesensitizer(), n_cells=8).fit(y[:, None], y, sensitive_features=private)


def test_without_y_the_cells_are_clusters_of_the_output():
    X, _, private = table(3000)
    kept = X[:, [0, 4]]
    model = certified(NoDesensitizer()).fit(kept, sensitive_features=private)
    Z = model.transform(kept)
    assert len(np.unique(Z, axis=0)) == 16
    assert r2_score(kept, Z) > 0.85
    assert model.certificate_.bound < 0.62


def test_one_row_in_an_intersection_blocks_no_label():
    X, y, private = table(2000)
    labels = pd.DataFrame({"a": private, "b": np.r_[1 - private[0], private[1:]]})
    model = certified(NoDesensitizer(), max_leakage=0.65).fit(
        X[:, [0]], y, sensitive_features=labels
    )
    assert list(model.certificate_.bounds) == ["a", "b"]


def test_labels_that_cannot_be_certified_are_refused():
    X, y, _ = table(200)
    for label, groups, message in [
        (X[:, 1], None, "continuous"),
        (np.arange(200) // 10, np.arange(200) // 10, "too few groups"),
        (None, None, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            certified().fit(X, y, sensitive_features=label, groups=groups)
    with pytest.raises(ValueError, match="one class or value on the rows that are not held out"):
        certified().fit(X, 0 * y, sensitive_features=y)
