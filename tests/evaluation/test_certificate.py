import numpy as np
import pandas as pd
import pytest

from privsub import certify

# The share of each of three private classes (rows) in each of three cells (columns).
SHARES = np.array([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]])
TRUTH = SHARES.max(axis=0).mean()


def draw(rng, sizes):
    private = np.repeat(np.arange(3), sizes)
    return (rng.random((len(private), 1)) > SHARES[private].cumsum(axis=1)).sum(axis=1), private


def test_the_bound_is_the_formula():
    cells, private = list("aaabbbbb"), [0, 0, 1, 0, 1, 1, 1, 1]
    found = certify(cells * 50, private * 50, confidence=0.9)
    assert found.observed == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert found.margin == pytest.approx(np.sqrt(np.log(10) / 2 * (1 / 150 + 1 / 250) / 4))
    assert found.bound == found.observed + found.margin
    assert certify(
        cells * 50, private * 50, groups=np.arange(400), confidence=0.9
    ).bound == pytest.approx(found.bound)
    assert "90% confidence" in str(found)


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
    assert (found.label, found.bound) == ("b", 1)
    assert found.bounds["a"] > certify(rows % 3, private.a).bound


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
