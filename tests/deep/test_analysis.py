import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from privsub.deep import (
    estimate_tendency,
    private_prediction_information,
    private_target_information,
)


def simulate(rho, b, n_classes=10, n_rows=100_000):
    random = np.random.default_rng(0)
    target = random.integers(n_classes, size=n_rows)
    other = (target + random.integers(1, n_classes, size=n_rows)) % n_classes
    private = np.where(random.random(n_rows) < rho, target, other)
    return target, private, np.where(random.random(n_rows) < b, target, private)


@pytest.mark.parametrize(("rho", "b", "n"), [(0.1, 0.2, 10), (0.99, 0.75, 10), (0.7, 0.9, 2)])
def test_formulas_match_a_simulated_classifier(rho, b, n):
    target, private, predicted = simulate(rho, b, n)
    assert private_target_information(rho, n_classes=n) == pytest.approx(
        mutual_info_score(private, target) / np.log(n), abs=0.01
    )
    assert private_prediction_information(rho, b, n_classes=n) == pytest.approx(
        mutual_info_score(private, predicted) / np.log(n), abs=0.01
    )
    found = estimate_tendency(target, predicted, sensitive_features=private, among="conflicts")
    assert found == pytest.approx(b, abs=0.03)


def test_information_at_the_ends():
    np.testing.assert_allclose(private_target_information([0.1, 1]), [0, 1], atol=1e-12)
    np.testing.assert_allclose(private_prediction_information(0.1, [0, 1]), [1, 0], atol=1e-12)


def test_errors_that_ignore_the_colour_give_the_papers_tendency():
    target, private, _ = simulate(0.1, 1)
    assert estimate_tendency(
        target, target - 1 + 10 * (target == 0), sensitive_features=private
    ) == pytest.approx(0.9, abs=0.01)
    assert estimate_tendency(target, private, sensitive_features=private) == 0
    assert np.isnan(estimate_tendency(target, target, sensitive_features=private))


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="rho must lie between"):
        private_target_information(99)
    with pytest.raises(ValueError, match="b must lie between"):
        private_prediction_information(0.5, np.nan)
    with pytest.raises(ValueError, match="share no class"):
        estimate_tendency([0, 1], [1, 1], sensitive_features=["red", "green"])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimate_tendency([0, 1], [1], sensitive_features=[0, 1])
