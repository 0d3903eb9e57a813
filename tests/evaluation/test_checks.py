"""Leaks that the mean over single rows hides. Each is found, and its clean twin is not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from privsub import PrivacyReport, audit


def noise(n_rows, n_columns=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows)


def leaking(report):
    measures = report.to_frame("measures")
    assert (measures.low <= measures.value).all()
    return set(measures.check[measures.outcome == "leaks"])


def test_a_few_exposed_rows_are_found_and_listed():
    rng, X, private = noise(3000)
    options = {"sensitive_features": private, "attack": ["linear", "knn"]}
    assert audit(None, X, None, **options).outcome == "none found"
    exposed = rng.random(3000) < 0.015
    X[exposed, 0] += np.where(private[exposed], 10, -10)
    report = audit(None, X, None, **options)
    assert (report.outcome, leaking(report) - {"pooled rows"}) == ("leaks", {"most exposed rows"})
    assert "surest guesses" in report.verdict
    assert exposed[report.exposed_rows()[:10]].all()
    with pytest.raises(ValueError, match="loaded from a file"):
        PrivacyReport.from_json(report.to_json()).exposed_rows()


@pytest.mark.parametrize("continuous", [False, True])
def test_a_leak_that_needs_y_is_found_and_breaks_a_limit(continuous):
    rng, X, private = noise(1000)
    y = 10 * rng.normal(size=1000) if continuous else rng.integers(2, size=1000)
    X[:, 0] = y + private if continuous else X[:, 0] + 5 * (private ^ y)
    report = audit(None, X, y, sensitive_features=private, attack="linear", max_leakage=0.65)
    assert leaking(report) == {"knowing y"}
    assert (report.leakage < 0.6, report.outcome, report.passed) == (True, "leaks", False)


@pytest.mark.parametrize("continuous", [False, True])
def test_what_y_itself_reveals_is_label_only(continuous):
    rng, X, private = noise(2000)
    y = rng.logistic(size=2000) + 2 * private  # normal tails would give rows away outright
    y = y if continuous else y > 1
    report = audit(None, np.c_[y, X[:, 0]], y, sensitive_features=private, attack=["linear", "knn"])
    assert (report.outcome, report.leakage > 0.65) == ("label only", True)


def test_a_class_that_y_names_is_not_called_exposed():
    digit = np.random.default_rng(0).integers(10, size=1500)
    y, private = np.minimum(digit, 5), np.maximum(digit, 4)
    report = audit(None, np.eye(6)[y], y, sensitive_features=private, attack="linear")
    assert (report.outcome, report.warnings) == ("label only", [])


def test_the_extremes_of_a_quantity_show_in_its_bands():
    rng, X, _ = noise(800)
    age = rng.normal(size=800)
    report = audit(None, np.c_[abs(age), X], None, sensitive_features=age, attack="knn")
    assert (report.leakage < 0.1, report.outcome) == (True, "leaks")
    assert "bands" in leaking(report)


def test_pooled_rows_decide_the_outcome_when_single_rows_look_clean():
    rng, X, _ = noise(3600)
    person = rng.permutation(3600) % 120
    X = np.where(person[:, None] % 2, 0.8 * rng.normal(size=(120, 3))[person] + 0.6 * X, X)
    report = audit(None, X, None, sensitive_features=person % 2, groups=person, attack="linear")
    assert "leakage" not in leaking(report)
    assert (report.outcome, "rows of one person" in report.verdict) == ("leaks", True)


def test_without_groups_nothing_is_said_of_one_person():
    _, X, private = noise(3000)
    report = audit(
        None, X + 0.3 * private[:, None], None, sensitive_features=private, attack="linear"
    )
    assert "pooled rows" in leaking(report)
    assert "person" not in str(report) + report.to_html()


def test_linkable_groups_are_reported_and_are_a_leak_where_identity_is_private():
    rng, X, _ = noise(1200, 8)
    person = rng.permutation(1200) % 300
    linkable = X + 2 * rng.normal(size=(300, 8))[person]
    options = {"sensitive_features": person % 2, "groups": person, "attack": "linear"}
    assert not leaking(audit(None, X, None, **options))
    report = audit(None, linkable, None, **options)
    assert (report.outcome, leaking(report)) == ("none found", {"linkage of groups"})
    assert "one person's" in report.warnings[0]
    identity = {"sensitive_features": person.astype(str), "attack": "knn"}
    assert "linkage" in leaking(audit(None, linkable, None, **identity))
    assert not leaking(audit(None, X, None, **identity))


def test_so_few_rows_that_anything_is_possible_are_inconclusive():
    _, X, private = noise(40)
    assert (
        audit(None, X, None, sensitive_features=private, attack="linear").outcome == "inconclusive"
    )


def test_recorded_precision_and_weekdays_are_attacked():
    rng, X, private = noise(600)
    X[:, 0] = np.where(private, X[:, 0].round(1), X[:, 0].round(3))
    days = pd.Timestamp("2020-01-06") + pd.to_timedelta(
        7 * rng.integers(300, size=600) + private, "D"
    )
    for table in (X, pd.DataFrame({"visit": days})):
        report = audit(None, table, None, sensitive_features=private, attack="linear")
        assert (report.leakage > 0.9, report.to_frame().view[0]) == (True, "as recorded")


def test_images_and_sparse_tables_are_attacked_whole_and_the_reduction_is_stated():
    rng, private = np.random.default_rng(0), np.arange(200) % 2
    images = rng.normal(size=(200, 1, 64, 64)) + private[:, None, None, None] * (-1) ** np.arange(
        64
    )
    # Each class has its own rare words, behind 4,000 common ones that say nothing.
    rare = np.zeros((200, 3000))
    np.put_along_axis(rare, 2 * rng.integers(1500, size=(200, 40)) + private[:, None], 1, axis=1)
    words = sparse.csr_array(np.c_[rng.random((200, 4000)) < 0.05, rare])
    for data in (images, words):
        report = audit(None, data, None, sensitive_features=private, attack="knn")
        assert (report.leakage > 0.8, report.to_frame("labels").view[0]) == (True, "unreduced")
        assert any("Only the linear attack saw all" in warning for warning in report.warnings)


def test_attacks_that_scale_get_all_rows_unless_max_rows_is_given():
    _, X, private = noise(15_000, 1)
    options = {"sensitive_features": private, "attack": ["linear", "knn"]}
    report = audit(None, X, None, **options)
    assert report.to_frame().train_rows.tolist() == [9000, 4000]
    report = audit(None, X, None, max_rows=500, **options)
    assert report.to_frame().train_rows.tolist() == [500, 500]
    assert "at most 500 of 9,000 rows" in report.warnings[0]
