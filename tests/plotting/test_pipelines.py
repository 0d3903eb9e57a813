"""The displays take the Pipeline or the search that the user has."""

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from privsub import PrivacyAttackScorer, RDCADesensitizer, best_utility
from privsub.plotting import ProjectionDisplay, TradeoffDisplay
from tests.helpers import leaky_table

X, Y, PRIVATE = leaky_table(600)


@pytest.fixture(scope="module")
def search():
    attacks = ["linear", "knn"]
    with sklearn.config_context(enable_metadata_routing=True):
        return GridSearchCV(
            make_pipeline(RDCADesensitizer(), LogisticRegression()),
            {"rdcadesensitizer__n_components": [2, 8]},
            scoring={"utility": "accuracy"} | {x: PrivacyAttackScorer(x) for x in attacks},
            refit=best_utility(min_privacy=0, privacy=attacks),
            cv=2,
        ).fit(X, Y, sensitive_features=PRIVATE)


def test_a_projection_is_of_the_released_step(search):
    points = [
        ProjectionDisplay.from_estimator(model, X, Y, sensitive_features=PRIVATE).points
        for model in (search, search.best_estimator_, search.best_estimator_[0])
    ]
    np.testing.assert_allclose(points[0], points[2])
    np.testing.assert_allclose(points[1], points[2])


def test_the_worst_of_several_privacy_scores_counts(search):
    worst = np.minimum(*(search.cv_results_[f"mean_test_{x}"] for x in ("linear", "knn")))
    np.testing.assert_allclose(TradeoffDisplay.from_search(search).privacy, worst)
    results = {"mean_test_utility": [3, 2, 1], "mean_test_a": [1, 1, 1]}
    results["mean_test_b"] = [0.5, np.nan, 0.95]
    assert best_utility(min_privacy=0.9, privacy=["a", "b"])(results) == 2
