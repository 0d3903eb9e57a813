"""The main job, on HAR."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline

from privsub import (
    CertifiedDesensitizer,
    NoDesensitizer,
    PrivacyAttackScorer,
    RDCADesensitizer,
    UtilityDesensitizer,
    best_utility,
)
from privsub.datasets import fetch_har

pytestmark = pytest.mark.xdist_group("har")


@pytest.fixture(scope="module")
def har(real_data, data_home):
    bunch = fetch_har(real_data, data_home=data_home, subjects=range(1, 20))
    return bunch.data.astype(np.float32), bunch.target, bunch.sensitive_features


def test_a_search_sees_through_rdca_and_picks_what_hides_the_person(har, routing):
    X, activity, person = har
    search = GridSearchCV(
        Pipeline([("hide", RDCADesensitizer()), ("model", RidgeClassifier())]),
        [
            {"hide": [NoDesensitizer()]},
            {"hide__ridge": [0.1, 10]},
            {"hide": [UtilityDesensitizer(n_fourier=1500, random_state=0)]},
        ],
        scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer("knn")},
        refit=best_utility(min_privacy=0.9),
        cv=ShuffleSplit(1, test_size=0.4, random_state=0),
    ).fit(X, activity, sensitive_features=person)
    raw, *rdca, utility = search.cv_results_["mean_test_privacy"]
    assert raw < min(rdca) <= max(rdca) < 0.7 < 0.95 < utility
    assert search.cv_results_["mean_test_utility"].min() > 0.95
    assert search.best_index_ == 3


def test_the_papers_linear_attack_works_before_rdca_and_fails_after(har):
    X, _, person = har
    fit = np.random.default_rng(0).random(len(X)) < 0.87
    Z = RDCADesensitizer().fit(X[fit], sensitive_features=person[fit]).transform(X)
    before, after = (
        RidgeClassifier().fit(F[fit], person[fit]).score(F[~fit], person[~fit]) for F in (X, Z)
    )
    assert before > 0.6
    assert after < 1 / 19 + 0.02


def test_half_of_har_certifies_a_bound_of_14_percent(har):
    X, activity, person = (part[::2] for part in har)
    model = CertifiedDesensitizer(UtilityDesensitizer(n_fourier=1500), random_state=0)
    assert model.fit(X, activity, sensitive_features=person).certificate_.bound <= 0.14
