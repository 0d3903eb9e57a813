"""The closed-form attack, and the honesty of the score that is built on it."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from privsub import NoDesensitizer, PrivacyAttackScorer
from privsub.attacks import _kernel
from privsub.attacks._kernel import KernelAttack


def leakage(X, private, attack="auto", **labels):
    scorer = PrivacyAttackScorer(attack, metric="neg_balanced_accuracy")
    return -scorer(NoDesensitizer().fit(X), X, sensitive_features=private, **labels)


def privacy(X, private):
    return PrivacyAttackScorer("kernel")(NoDesensitizer().fit(X), X, sensitive_features=private)


@pytest.mark.parametrize("group_size", [1, 4])
def test_the_closed_form_is_what_refitting_without_each_group_gives(group_size):
    rng = np.random.default_rng(0)
    gram = rbf_kernel(rng.normal(size=(40, 3))).astype(np.float32)
    targets, weights = rng.normal(size=(40, 2)).astype(np.float32), rng.uniform(0.5, 2, 40)
    groups = np.arange(40) // group_size
    found = _kernel._left_out(gram, 0.3 / weights, targets, groups, first=24)
    for group in np.unique(groups[24:]):
        rest = groups != group
        model = KernelRidge(alpha=0.3, kernel="precomputed")
        model.fit(gram[rest][:, rest], targets[rest], sample_weight=weights[rest])
        wanted = model.predict(gram[~rest][:, rest])
        np.testing.assert_allclose(found[~rest[24:]], wanted, atol=1e-4)


def test_rows_beyond_the_landmarks_still_teach(monkeypatch):
    monkeypatch.setattr(_kernel, "MOST_LANDMARKS", 200)
    X = np.random.default_rng(0).normal(size=(4000, 6))
    private = X[:, :3].sum(axis=1) * X[:, 3:].sum(axis=1) > 0
    models = [KernelAttack(random_state=0).fit(X[:n], private[:n]) for n in (200, 600, 2000)]
    scores = [model.score(X[2000:], private[2000:]) for model in models]
    assert scores[0] < scores[1] < scores[2]
    assert max(len(model._rows_) for model in models) <= 200


def test_two_columns_that_tell_only_together_are_found_among_many():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    private = X[:, 3] * X[:, 5] > 0
    assert KernelAttack().fit(X[:800], private[:800]).score(X[800:], private[800:]) < 0.75
    assert leakage(X, private) > 0.85


def test_trees_still_read_what_no_distance_shows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, 40, 900), rng.normal(size=(900, 3))]
    private = X[:, 0].astype(int) % 2
    assert leakage(X, private, "kernel") < 0.7 < 0.8 < leakage(X, private)


def test_the_best_of_many_attacks_does_not_lift_noise():
    scores = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(240, 6)) * rng.uniform(0.5, 3, 6)
        scores.append(leakage(X, rng.integers(2, size=240), "kernel"))
    # One score has a standard deviation of 0.04, and the best of three would average 0.53.
    assert np.mean(scores) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("n_values", [1, 2])
def test_a_balanced_design_is_not_pushed_below_chance(n_values):
    """Leave one row out of it, and the other class is always the commoner."""
    rows = np.random.default_rng(0).permutation(600)
    assert leakage(rows[:, None] // 2 % n_values, rows % 2) == pytest.approx(0.5, abs=0.05)


def test_leaving_rows_out_keeps_groups_whole():
    rng = np.random.default_rng(0)
    person = rng.permutation(900) // 3
    X = rng.normal(size=(300, 5))[person] + rng.normal(0, 0.01, (900, 5))
    X[:, 0] += person % 2
    assert leakage(X, person % 2, "kernel") > 0.95
    assert 0.6 < leakage(X, person % 2, "kernel", groups=person) < 0.75


def test_weights_decide_which_rows_the_attacker_learns_from():
    rng = np.random.default_rng(0)
    private, heavy = rng.integers(2, size=(2, 600))
    X = rng.normal(0, 0.1, (600, 2)) + (private == heavy)[:, None]
    assert leakage(X, private, "kernel") < 0.6
    assert leakage(X, private, "kernel", sample_weight=1e-3 + heavy) > 0.95


def test_a_wild_row_and_its_copies_do_not_break_the_solver():
    rng = np.random.default_rng(0)
    private = rng.integers(2, size=400)
    X = rng.normal(size=(400, 2)) + 6 * private[:, None]
    X[:4, 0] = 1e4
    weights = np.r_[np.full(4, 1e9), np.ones(196)]
    model = KernelAttack(focus=True)._train(X[:200], private[:200], weights)
    assert np.isfinite(model.predict_proba(np.r_[X[200:], [[1e150, 0]]])).all()


@pytest.mark.filterwarnings("ignore:This fold is too small")
@pytest.mark.parametrize("n_values", [25, 60])
def test_many_whole_numbers_are_read_as_ages_and_as_people(n_values):
    rng = np.random.default_rng(0)
    number = rng.integers(n_values, size=600)
    assert privacy(rng.normal(size=(600, 3)), number) > 0.9
    assert privacy(number[:, None] + rng.normal(0, n_values / 10, (600, 3)), number) < 0.15
    signatures = rng.normal(size=(n_values, 3))
    assert privacy(signatures[number] + rng.normal(0, 0.03, (600, 3)), number) < 0.15
