"""What an audit says of utility."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder

from privsub import NoDesensitizer, audit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 3))
Y = np.where(X[:, 0] + RNG.normal(size=1000) > 0.8, "yes", "no")
OPTIONS = {"sensitive_features": X[:, 2] > 0, "attack": "linear"}
SIGN = FunctionTransformer(lambda X: 1.0 * (X[:, :1] > 0.8))


def table(report):
    return report.to_frame("utility").set_index(["label", "metric"])


def test_unlike_units_and_rare_indicators_do_not_cripple_the_raw_features():
    raw = np.c_[X[:, 0], 1e5 * X[:, 1], RNG.random((1000, 150)) < 0.01]
    report = audit(make_pipeline(MaxAbsScaler(), NoDesensitizer()), raw, X[:, 0] > 0, **OPTIONS)
    assert min(report.utility_before, report.utility) > 0.95


def test_roc_auc_shows_the_loss_that_accuracy_hides():
    found = table(audit(SIGN, X, Y, **OPTIONS))
    lost = found.before - found.after
    assert abs(lost["y", "accuracy"]) < 0.04 < 0.07 < lost["y", "ROC AUC"]


def test_the_users_first_metric_is_the_utility():
    report = audit(SIGN, X, Y, scoring=["neg_log_loss", "roc_auc"], **OPTIONS)
    found = table(report)
    assert -0.7 < report.utility == found.after["y", "neg_log_loss"] < report.utility_before < 0
    assert found.after["y", "roc_auc"] == pytest.approx(found.after["y", "ROC AUC"])


def test_the_users_model_is_used_and_may_read_raw_columns():
    report = audit(
        SIGN, X, Y, utility_model=DummyClassifier(), scoring="balanced_accuracy", **OPTIONS
    )
    assert report.utility == report.utility_before == 0.5
    frame = pd.DataFrame({"answer": Y, "x": X[:, 2]})
    reads_text = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["answer"])), LogisticRegression()
    )
    for model in (reads_text, LogisticRegression()):
        assert audit(None, frame, Y, utility_model=model, **OPTIONS).utility == 1


def test_other_tasks_are_scored_apart_from_y():
    report = audit(SIGN, X, Y, other_tasks=pd.Series(X[:, 1], name="height"), **OPTIONS)
    found = table(report)
    assert found.after["height", "R squared"] < 0.1 < 0.9 < found.before["height", "R squared"]
    assert report.utility == found.after["y", "accuracy"]
