import numpy as np
import pandas as pd
import pytest
from scipy import stats

from privsub import certify
from privsub._input.label import Label
from privsub.evaluation._bound import CertifyingRows

# The share of each of three private classes (rows) in each of three cells (columns).
SHARES = np.array([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]])
TRUTH = SHARES.max(axis=0).mean()


def draw(rng, sizes):
    private = np.repeat(np.arange(3), sizes)
    return (rng.random((len(private), 1)) > SHARES[private].cumsum(axis=1)).sum(axis=1), private


def test_the_bound_is_the_best_score_on_the_sample_and_a_margin():
    cells, private = list("aaabbbbb"), [0, 0, 1, 0, 1, 1, 1, 1]
    found = certify(cells * 50, private * 50, confidence=0.9)
    assert found.observed == pytest.approx((2 / 3 + 4 / 5) / 2)
    hoeffding = np.sqrt(np.log(10) / 2 * (1 / 150 + 1 / 250) / 4)
    assert 0.7 * hoeffding < found.margin < 0.95 * hoeffding
    assert found.bound == found.observed + found.margin
    assert certify(
        cells * 50, private * 50, groups=np.arange(400), confidence=0.9
    ).bound == pytest.approx(found.bound)
    assert "90% confidence" in str(found)


@pytest.mark.parametrize("sizes", [(12, 40), (300, 300), (150, 2000), (2500, 3000)])
def test_the_exact_chance_of_a_miss_is_within_the_risk_whatever_the_recalls(sizes):
    """With two cells and two classes it is a sum over two binomial counts."""
    private = np.repeat([0, 1], sizes)
    evidence = CertifyingRows(Label("private", private, np.arange(2)), None)
    scores = np.add.outer(*(np.arange(size + 1) / (2 * size) for size in sizes))
    grid = np.linspace(0.5, 1, 201)
    bounds = np.interp(
        np.maximum(scores, 1 - scores), grid, [x + evidence.margin(x, 0.05) for x in grid]
    )
    for first, second in [(0.5, 0.56), (0.6, 0.6), (0.2, 0.9), (0.9, 0.5), (0.9, 0.9), (0.99, 0.9)]:
        a, b = (
            stats.binom.pmf(range(n + 1), n, p) for n, p in zip(sizes, (first, second), strict=True)
        )
        assert a @ (bounds < (first + second) / 2) @ b < 0.05


def test_spellings_of_one_class_cannot_hide_a_total_leak():
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=600)
    found = certify(sex, np.array([["f", "F "], ["m", "M"]])[sex, rng.integers(2, size=600)])
    assert (found.bound, found.chance) == (1, 0.5)


def test_an_index_of_people_gives_the_groups():
    patient = pd.Index(np.arange(600) // 10, name="patient_id")
    cells, private = pd.Series(patient % 3, patient), patient.to_numpy() % 2
    assert certify(cells, private) == certify(cells, private, groups=patient)
    assert certify(cells, private).n_groups == 60


@pytest.mark.parametrize("confidence", [0.7, 0.95])
def test_the_bound_covers_the_truth_for_unequal_classes(confidence):
    rng = np.random.default_rng(0)
    bounds = np.array(
        [certify(*draw(rng, [400, 100, 25]), confidence=confidence).bound for _ in range(300)]
    )
    assert np.mean(bounds >= TRUTH) >= confidence
    assert bounds.mean() < TRUTH + 0.12


def test_grouped_rows_break_the_bound_unless_the_groups_are_given():
    rng, ignored, respected = np.random.default_rng(0), [], []
    for _ in range(300):
        cells, private = draw(rng, [100, 60, 30])
        groups = np.repeat(np.arange(190), rng.integers(5, 30, 190))
        ignored.append(certify(cells[groups], private[groups]).bound)
        respected.append(certify(cells[groups], private[groups], groups=groups).bound)
    assert np.mean(np.array(ignored) >= TRUTH) < 0.9
    assert np.mean(np.array(respected) >= TRUTH) >= 0.95


def test_equal_rows_are_one_cell_and_distinct_rows_prove_nothing():
    cells, private = draw(np.random.default_rng(0), [50, 50, 50])
    assert certify(np.array([[0.5, 1], [0.5, 2], [0.7, 2]])[cells], private) == certify(
        cells, private
    )
    assert certify(np.random.default_rng(0).random(150), private).bound == 1


def test_several_columns_share_the_confidence_and_the_largest_bound_counts():
    rows = np.arange(3000)
    private = pd.DataFrame({"a": rows % 2, "b": rows % 3})
    found = certify(rows % 3, private)
    assert list(found.bounds) == ["a", "b", "a & b"]
    assert all(words in str(found) for words in ("reads b", "for a,", "for a & b"))
    assert (found.label, found.bound) == ("b", 1)
    assert found.bounds["a"] > certify(rows % 3, private.a).bound


@pytest.mark.parametrize("leaky", ["large", "small"])
def test_the_bound_holds_for_a_random_row_and_for_a_random_group(leaky):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(3000) % 20, 2, 100)
    group = np.repeat(np.arange(3000), sizes)
    private = rng.integers(2, size=len(group))
    shows = (sizes[group] == 100) == (leaky == "large")
    found = certify(
        np.where(shows, private, rng.integers(2, size=len(group))), private, groups=group
    )
    truth = 0.5 + (shows.mean() if leaky == "large" else 0.95) / 2
    assert truth > 0.85
    assert (found.bound > truth, found.unit, "a random row" in str(found)) == (True, "group", True)
    assert certify([0, 1, 0, 1], [0, 0, 1, 1]).unit == "row"


def test_a_large_group_counts_though_it_is_not_among_the_certifying_rows():
    group = np.r_[np.arange(2000), np.full(2000, 2000)]
    label = Label("private", group % 2, np.arange(2))
    assert CertifyingRows(label, group, np.arange(600)).margin(0.5, 0.05) > 0.3


@pytest.mark.parametrize("pair", [(0.0, -0.0), (1, True), (1, 1.0), (1, "1"), ("a", "A ")])
def test_values_that_a_recipient_can_tell_apart_are_two_cells(pair):
    private = np.arange(400) % 2
    cells = [pair[code] for code in private]
    assert certify(cells, private).bound == 1
    if pair[0] == 0:
        assert certify(np.array(cells, np.float32), private).bound == 1


def test_the_parity_gap_bounds_any_decision_for_every_private_column():
    cells, private = draw(np.random.default_rng(0), [3000, 3000, 3000])
    widest = max(np.abs(a - b).sum() / 2 for a in SHARES for b in SHARES)
    found = certify(cells, private)
    assert widest < found.parity_gap == pytest.approx(3 * found.bound - 1)
    both = certify(cells, pd.DataFrame({"a": private, "b": private == 0}))
    assert both.parity_gap == pytest.approx(3 * both.bounds["a"] - 1)
    assert both.label == "b"


def test_the_bound_holds_where_groups_mix_classes():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        cells, private = draw(rng, [60, 60, 60])
        groups = rng.integers(70, size=180)
        copies = np.repeat(np.arange(180), rng.integers(1, 9, 180))
        covered.append(
            certify(cells[copies], private[copies], groups=groups[copies]).bound >= TRUTH
        )
    assert np.mean(covered) >= 0.95


def test_a_weighted_bound_covers_the_population_that_the_weights_stand_for():
    """Half of the population shows its class, and is sampled at a tenth of the rate."""
    rng, plain, weighted = np.random.default_rng(0), [], []
    for _ in range(100):
        shows, private = rng.random(1000) < 1 / 11, rng.integers(2, size=1000)
        cells = np.where(shows, private, rng.integers(2, size=1000))
        plain.append(certify(cells, private).bound)
        weighted.append(certify(cells, private, sample_weight=np.where(shows, 10, 1)).bound)
    assert max(plain) < 0.75
    assert np.mean(np.array(weighted) >= 0.75) >= 0.95


def test_rows_with_an_unknown_label_are_left_out():
    cells, private = draw(np.random.default_rng(0), [90, 90, 90])
    known = np.arange(270) % 3 == 0
    with pytest.warns(UserWarning, match="unknown in 180 of 270"):
        found = certify(cells, np.where(known, private, np.nan))
    assert found == certify(cells[known], private[known])


def test_one_row_in_an_intersection_does_not_loosen_the_labels_bounds():
    rows = np.arange(3000)
    private = pd.DataFrame({"a": rows % 2, "b": rows % 2})
    private.loc[0, "b"] = 1
    found = certify(rows % 3, private)
    assert (list(found.bounds), found.bound < 0.55) == (["a", "b"], True)
    assert "No bound covers their combinations" in str(found)


def test_mistakes_are_named():
    for cells, private, options, message in [
        ([0, 1, 0], [0.1, 0.2, 0.3], {}, "continuous"),
        ([0, 1, 0], [1, 1, 1], {}, "one class"),
        ([0, None, 0], [0, 1, 1], {}, "cells is missing"),
        ([0, 1], [0, 1, 1], {}, "inconsistent"),
        ([0, 1, 0], [0, 1, 1], {"confidence": 1}, "confidence"),
    ]:
        with pytest.raises(ValueError, match=message):
            certify(cells, private, **options)
