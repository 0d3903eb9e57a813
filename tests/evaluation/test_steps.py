"""Which output of an estimator is attacked."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_samplers
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from privsub import NoDesensitizer, PrivacyAttackScorer, RDCADesensitizer, audit

RNG = np.random.default_rng(0)
Y, PRIVATE = RNG.integers(2, size=(2, 600))
X = RNG.normal(size=(600, 4)) + np.c_[9 * Y, 4 * PRIVATE, 0 * Y, 0 * Y]
OPTIONS = {"sensitive_features": PRIVATE, "attack": "linear"}


class Foreign(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, *, sensitive_features=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X


def leaky(step=None, model=None):
    """Its first step releases everything, and the next one happens to drop the leak."""
    return make_pipeline(step or NoDesensitizer(), PCA(1), model or LogisticRegression())


WRAPPED = {
    "a foreign desensitizer": leaky(Foreign()),
    "a sampler": with_samplers(SMOTE(), NoDesensitizer(), PCA(1), LogisticRegression()),
    "calibration": CalibratedClassifierCV(leaky(), cv=2),
    "a threshold": TunedThresholdClassifierCV(leaky(), cv=2),
    "one against the rest": OneVsRestClassifier(leaky()),
    "a transformed target": TransformedTargetRegressor(leaky(model=Ridge())),
    "a vote": VotingClassifier([("a", leaky()), ("b", leaky(Foreign()))]),
    "a search as a step": make_pipeline(StandardScaler(), GridSearchCV(leaky(), {}, cv=2)),
    "frozen": FrozenEstimator(leaky().fit(X, Y)),
    "a frozen step": make_pipeline(FrozenEstimator(Foreign().fit(X)), PCA(1), LogisticRegression()),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_the_desensitizer_is_found_inside_any_wrapper(name):
    model = WRAPPED[name]
    reports = [audit(model, X, Y, **OPTIONS), audit(model.fit(X, Y), X, Y, prefit=True, **OPTIONS)]
    for report in reports:
        assert report.leakage > 0.9
        assert not any("guess" in warning for warning in report.warnings)
    assert PrivacyAttackScorer("linear")(model, X, sensitive_features=PRIVATE) < 0.2


def test_a_frozen_desensitizer_is_not_fitted_again():
    wrong = RDCADesensitizer().fit(X, sensitive_features=Y)
    assert audit(FrozenEstimator(wrong), X, Y, **OPTIONS).leakage > 0.9
    assert audit(wrong, X, Y, **OPTIONS).leakage < 0.65


def test_a_guess_is_admitted():
    report = audit(leaky(StandardScaler()), X, Y, **OPTIONS)
    assert "had to guess" in report.warnings[0]
    assert not audit(leaky(StandardScaler()), X, Y, step=0, **OPTIONS).warnings


def test_a_label_in_the_outputs_index_is_a_leak():
    frame = pd.DataFrame(X, pd.Index(np.array(["f", "m"])[PRIVATE])).add_prefix("x")
    hide = RDCADesensitizer().set_output(transform="pandas")
    assert audit(hide, frame, Y, **OPTIONS).outcome == "none found"
    # Any other transformer hands the index on.
    scale = StandardScaler().set_output(transform="pandas").fit(rest := frame.iloc[:, 2:])
    report = audit(scale, rest, Y, **OPTIONS)
    assert (report.outcome, report.leakage) == ("leaks", pytest.approx(1))
    assert any("index" in warning for warning in report.warnings)
    assert PrivacyAttackScorer("linear")(scale, rest, sensitive_features=PRIVATE) < 0.01


def test_global_pandas_output_changes_nothing():
    frame = pd.DataFrame(X).add_prefix("x").assign(town=np.array(["u", "v"])[Y])
    options = {"sensitive_features": PRIVATE, "attack": ["linear", "dbscan"]}
    expected = audit(None, frame, X[:, 0], **options)
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        assert audit(None, frame, X[:, 0], **options) == expected
