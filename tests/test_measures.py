import numpy as np
import pytest
from sklearn import metrics

from privsub._input.label import Label
from privsub._measures import BALANCED_ACCURACY, PRECISION, R_SQUARED, ROC_AUC


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_values_are_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(n_classes, size=300), rng.random(300)
    scores = (rng.random((300, n_classes)) + 0.3 * np.eye(n_classes)[codes]).round(1) + 0.1
    scores /= scores.sum(axis=1, keepdims=True)
    label = Label("s", codes, np.arange(n_classes), weights)
    accuracy = metrics.balanced_accuracy_score(codes, scores.argmax(axis=1), sample_weight=weights)
    area = metrics.roc_auc_score(
        codes, scores[:, 1] if n_classes == 2 else scores, sample_weight=weights, multi_class="ovr"
    )
    explained = metrics.r2_score(scores[:, 0], scores[:, 1], sample_weight=weights)
    quantity = Label("s", scores[:, 0], None, weights)
    assert BALANCED_ACCURACY.estimate(label, scores).value == pytest.approx(accuracy)
    assert ROC_AUC.estimate(label, scores).value == pytest.approx(area)
    assert R_SQUARED.estimate(quantity, scores[:, 1]).value == pytest.approx(explained)


@pytest.mark.parametrize("sizes", ["single", "equal", "skewed"])
@pytest.mark.parametrize("measure", [BALANCED_ACCURACY, ROC_AUC], ids=lambda m: m.name)
def test_a_blind_attack_seldom_has_its_interval_above_chance(measure, sizes):
    """Rows of a group share their class and their score, which is the worst case."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        copies = {"single": 1, "equal": 5, "skewed": np.ceil(rng.pareto(1.2, 40)).astype(int)}[
            sizes
        ]
        groups = np.repeat(np.arange(40), copies)
        label = Label("s", (np.arange(40) % 3 == 0).astype(int)[groups], np.arange(2))
        score = rng.random(40)[groups]
        estimate = measure.estimate(label, np.c_[1 - score, score], groups)
        alarms += estimate.interval(0.025)[0] > estimate.chance
    assert alarms <= 14


def test_precision_has_the_exact_interval():
    estimate = PRECISION.of_guesses(np.ones(10, dtype=bool), np.full(10, 0.5))
    assert estimate.interval(2**-10) == pytest.approx((0.5, 1))


def test_each_measure_writes_its_own_figures():
    assert BALANCED_ACCURACY.phrase(0.5) == "is right 50.0% of the time"
    assert R_SQUARED.phrase(0.5) == "explains 50.0% of its variation"
