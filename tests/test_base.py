"""A desensitizer written outside privsub, with nothing but ``fit`` and ``transform``."""

import pickle

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import privsub

RNG = np.random.default_rng(0)
Y, PRIVATE = RNG.integers(2, size=(2, 900))
X = RNG.normal(size=(900, 3)) + 4 * np.c_[Y, PRIVATE, 0 * Y]


class DropMostTelling(privsub.BaseDesensitizer):
    def fit(self, X, y=None, *, sensitive_features=None):
        self.column_ = np.abs(np.corrcoef(sensitive_features, X.T)[0, 1:]).argmax()
        return self

    def transform(self, X):
        return np.delete(X, self.column_, axis=1)


def test_a_search_routes_the_label_to_it_and_scores_it(routing):
    search = GridSearchCV(
        Pipeline([("hide", DropMostTelling()), ("model", LogisticRegression())]),
        {"hide": [privsub.NoDesensitizer(), DropMostTelling()]},
        scoring={"utility": "accuracy", "privacy": privsub.PrivacyAttackScorer("linear")},
        refit=privsub.best_utility(min_privacy=0.8),
        cv=2,
    ).fit(X, Y, sensitive_features=PRIVATE)
    assert search.cv_results_["mean_test_privacy"][0] < 0.1
    assert search.best_estimator_["hide"].column_ == 1


def test_it_is_audited_and_certified():
    report = privsub.audit(DropMostTelling(), X, Y, sensitive_features=PRIVATE, attack="linear")
    assert report.leakage < 0.6 < 0.9 < report.leakage_before
    certified = privsub.CertifiedDesensitizer(DropMostTelling(), random_state=0)
    assert certified.fit(X, Y, sensitive_features=PRIVATE).certificate_.bound < 0.63


def test_it_pickles_under_its_own_module():
    model = DropMostTelling().fit(X, sensitive_features=PRIVATE)
    assert __name__.encode() in pickle.dumps(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), X[:, [0, 2]])
    assert isinstance(pickle.loads(pickle.dumps(DropMostTelling())), DropMostTelling)
