"""Success means safe: what a report passes and allows, and what it must not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from privsub import TableDesensitizer, UtilityDesensitizer, audit


def noise(n_rows, n_classes=2):
    rng = np.random.default_rng(1)
    return rng, rng.normal(size=(n_rows, 2)), rng.integers(n_classes, size=n_rows)


def quick(X, private, y=None, estimator=None, attack="linear", **options):
    return audit(estimator, X, y, sensitive_features=private, attack=attack, **options)


def leaking(report):
    return {x["check"] for x in report.tables["measures"] if x["outcome"] == "leaks"}


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_exposed_rows_fail_a_limit_that_the_mean_meets(share):
    rng, X, private = noise(3000)
    assert quick(X, private, max_leakage=0.7).passed
    X[:, 0] += (rng.random(3000) < share) * 12 * (private - 0.5)
    report = quick(X, private, max_leakage=0.7)
    assert (report.leakage < 0.6, report.passed, report.allows_release) == (True, False, False)
    assert "surest guesses" in report.verdict


def test_a_wide_mild_leak_does_not_hide_rows_that_y_gives_away():
    rng, X, ward = noise(3000, 20)
    sex = np.where(ward == 0, 0, rng.integers(2, size=3000))
    assert not quick(X + 0.5 * sex[:, None], sex, ward, max_leakage=0.9).passed


def test_an_exposed_class_fails_a_limit_that_the_mean_meets():
    _, X, private = noise(2000, 10)
    report = quick(X + 8 * (private == 3)[:, None], private, max_leakage=0.35)
    assert (report.leakage < 0.25, report.passed) == (True, False)


def test_pooled_rows_fail_a_limit_only_where_they_are_known_to_be_one_persons():
    rng, X, _ = noise(3000)
    person = rng.permutation(3000) % 100
    X += 0.3 * (person % 2)[:, None]
    assert quick(X, person % 2, max_leakage=0.67).passed
    report = quick(X, person % 2, groups=person, max_leakage=0.67)
    assert (report.passed, "rows of one person" in report.verdict) == (False, True)


@pytest.mark.parametrize("shown", [True, False])
@pytest.mark.parametrize("single_sex", [[0, 1, 2, 3], [0], []])
def test_a_label_that_y_gives_away_outright_is_a_leak(single_sex, shown):
    rng, X, ward = noise(800, 4)
    sex = np.where(np.isin(ward, single_sex), ward % 2, rng.random(800) < 0.35 + 0.3 * (ward % 2))
    report = quick(np.c_[X, np.eye(4)[ward]] if shown else X, sex, ward)
    assert (report.outcome == "leaks") == bool(single_sex) != report.allows_release
    assert ("coarser utility label" in report.advice) == bool(single_sex)


@pytest.mark.parametrize("kind", ["classes", "quantity"])
def test_rows_without_a_utility_label_are_attacked(kind):
    rng, X, private = noise(800)
    y = pd.Series(X[:, 1] if kind == "quantity" else np.where(X[:, 1] > 0, "a", "b"))
    y = y.mask(rng.random(800) < 0.3)
    X[:, 0] = np.where(y.isna(), 2 * private - 1, 0)
    report = quick(X, private, y)
    assert (report.outcome, report.utility > 0.9) == ("leaks", True)
    assert report.rows["train"] + report.rows["test"] == 800
    assert quick(X, private, y, UtilityDesensitizer(random_state=0)).utility > 0.8


def test_whole_numbers_are_attacked_as_classes_and_as_a_quantity():
    _, X, age = noise(800, 28)
    clean = quick(X, pd.Series(age, name="age"), max_leakage=0.2)
    assert (clean.label, clean.passed) == ("age", True)
    report = quick(X + age[:, None] / 10, pd.Series(age, name="age"), max_leakage=0.2)
    labels = report.to_frame("labels").set_index("label")
    assert labels.leakage["age"] < 0.15 < 0.4 < labels.leakage["age as a quantity"]
    assert (report.passed, "age as a quantity" in report.verdict) == (False, True)


def test_a_small_clean_table_is_allowed_and_a_tiny_one_is_not():
    _, X, private = noise(1000)
    report = quick(X, private, estimator=StandardScaler())
    assert (report.outcome, report.allows_release) == ("inconclusive", True)
    for estimator in (None, StandardScaler()):
        report = quick(X[:30], private[:30], X[:30, 0] > 0, estimator)
        assert (report.outcome, report.allows_release) == ("inconclusive", False)
        assert "too few rows" in report.verdict


ROWS = np.arange(900)
ORDERS = {
    "sorted": ROWS // 300,
    "in blocks": np.random.default_rng(0).integers(2, size=180)[ROWS // 5],
    "alternating": ROWS % 2,
    "taking turns, with rows missing": np.delete(np.arange(903), [100, 400, 650]) % 7,
    "a drifting quantity": ROWS / 300 + np.random.default_rng(0).normal(size=900),
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_a_table_is_attacked(order):
    rng, X, _ = noise(900)
    report = quick(X, ORDERS[order], max_leakage=0.2 if "quantity" in order else 0.6)
    assert (leaking(report), report.passed) == ({"row order"}, False)
    assert "Shuffle" in report.advice
    assert quick(X, rng.permutation(ORDERS[order])).allows_release


def test_the_order_is_only_stated_of_an_estimator_and_may_follow_y():
    rng, X, _ = noise(900)
    report = quick(X, ROWS // 450, estimator=StandardScaler())
    assert (report.allows_release, "order of the rows" in report.warnings[0]) == (True, True)
    y = ROWS // 450
    assert quick(X, rng.random(900) < 0.3 + 0.4 * y, y).outcome == "label only"


def test_neighbour_recall_is_reported_where_the_width_is_kept():
    rng, _, private = noise(400)
    X = rng.normal(size=(400, 8))
    turned = X @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    assert quick(X, private, estimator=turned).utility == 1
    assert quick(X, private, estimator=rng.normal(size=X.shape)).utility < 0.06
    assert np.isnan(quick(X, private, estimator=FunctionTransformer(lambda X: X[:, :4])).utility)


def streams(personal):
    """40 people with 120 rows each, in order, who differ a little in all that they do."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 120)
    y = rng.integers(2, size=len(person))
    X = rng.normal(size=(len(y), 6)) + personal * rng.normal(size=(40, 6))[person]
    return X + 3 * y[:, None], y, person


def test_new_people_are_named_from_many_rows_where_one_row_says_little():
    X, y, person = streams(0.25)
    report = quick(X, person, y, StandardScaler(), groups=person, max_leakage=0.25)
    assert (report.chance, report.rows["fit"]) == (1 / 20, 20 * 120)
    curve = report.to_frame("pooling").set_index("rows")
    assert curve.leakage[1] < 0.15 < 0.4 < curve.leakage[30]
    assert curve.label_leakage[30] < 0.2
    assert (report.passed, "rows of one person" in report.verdict) == (False, True)
    X, y, person = streams(0)
    assert quick(X, person, y, groups=person).outcome == "none found"


def test_a_label_beside_the_person_is_tested_on_people_whom_the_attacker_never_met():
    X, y, person = streams(3)
    private = pd.DataFrame(
        {"who": person, "sex": np.random.default_rng(0).permutation(40)[person] % 2}
    )
    labels = quick(X, private, y, StandardScaler(), "knn", groups=person).to_frame("labels")
    assert labels.set_index("label").leaks.to_dict() == {"who": True, "sex": False}


def test_a_sample_of_a_large_table_keeps_enough_of_some_people_to_pool():
    rng, X, _ = noise(40_000)
    person = rng.permutation(len(X)) % 1000
    report = quick(X + 0.3 * (person % 2)[:, None], person % 2, groups=person, max_rows=2000)
    assert report.to_frame("pooling").set_index("rows").leakage[30] > 0.75


def test_small_tables_with_a_leak_that_matters_are_seldom_allowed():
    allowed = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, sex = rng.normal(size=(300, 5)), rng.integers(2, size=300)
        X[:, 0] += 0.72 * sex  # which a threshold reads at 64%
        allowed.append(quick(X, sex).allows_release)
    assert sum(allowed) <= 1


def test_the_smallest_leak_that_would_show_is_stated_and_falls_with_the_rows():
    reports = [quick(*noise(n_rows)[1:]) for n_rows in (60, 1000, 20_000)]
    smallest = [report.tables["labels"][0]["smallest_leak"] for report in reports]
    assert smallest[0] > 0.7 > smallest[1] > 0.55 > smallest[2] > 0.5
    assert all(f"{x:.1%}" in one.verdict for x, one in zip(smallest, reports, strict=True))


@pytest.mark.parametrize("limit", [None, 0.7])
def test_too_few_people_to_pool_do_not_clear_their_rows(limit):
    def report(n_people, shift, seed):
        rng = np.random.default_rng(seed)
        person = rng.permutation(40 * n_people) % n_people
        X = rng.normal(size=(len(person), 2)) + np.outer(person % 2, [shift, 0])
        return quick(X, person % 2, groups=person, max_leakage=limit)

    # One row is read at 57%, and a person's 40 rows at 85%.
    few = [report(20, 0.33, seed) for seed in range(6)]
    assert not any(one.allows_release for one in few)
    assert any("too few" in one.verdict for one in few)
    assert report(400, 0, 0).allows_release


def test_classes_that_may_be_people_are_pooled_until_groups_say_otherwise():
    rng, X, person = noise(4000, 5)
    X += 0.25 * rng.normal(size=(5, 2))[person]
    report = quick(X, person, max_leakage=0.35)
    assert (report.passed, "may be people" in " ".join(report.warnings)) == (False, True)
    assert quick(X, person, max_leakage=0.35, groups=np.arange(4000)).passed


@pytest.mark.parametrize("estimator", [None, StandardScaler().set_output(transform="pandas")])
def test_the_old_row_numbers_of_a_shuffled_frame_are_attacked(estimator):
    frame = pd.DataFrame(noise(1500)[1]).sample(frac=1, random_state=0)
    sex = frame.index.to_numpy() >= 750
    assert "index" in quick(frame, sex, estimator=estimator).warnings[0]
    assert not quick(frame, sex, estimator=estimator).allows_release
    assert quick(frame.reset_index(drop=True), sex, estimator=estimator).allows_release


def test_a_repair_of_sorted_rows_is_not_cleared():
    X = pd.DataFrame(noise(1200)[1]).round(1)
    report = quick(X, np.arange(1200) >= 600, estimator=TableDesensitizer(random_state=0))
    assert (leaking(report), report.allows_release) == ({"row order"}, False)


def test_classes_that_differ_in_case_are_attacked_both_ways_unless_declared():
    _, X, code = noise(2000, 3)
    genotype = pd.Series(np.array(["AA", "Aa", "other"])[code], name="gene")
    X = X + 4 * np.array([-1, 1, 0])[code, None] * [1, 0]
    report = quick(X, genotype)
    assert report.to_frame("labels").set_index("label").leaks["gene by letter case"]
    assert quick(X, genotype, sensitive_type="categorical").to_frame("labels").chance.tolist() == [
        1 / 3
    ]
