"""The kernel penalty within utility classes, alone and as DisPNet's gamma_hide."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import EarlyStopping

from privsub import DisPNet
from privsub.attacks import SVMAttack
from privsub.deep import KernelPenalty
from privsub.deep._params import PRESETS
from tests.deep.common import fitted, quick, table

PENALTY = KernelPenalty()
TARGET, PRIVATE = torch.arange(240) % 2, torch.arange(240) // 2 % 3
NOISE = torch.randn(240, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
FLOOR = PENALTY(NOISE, TARGET, PRIVATE)


@pytest.mark.parametrize(
    "features",
    [
        NOISE + 3 * PRIVATE[:, None],
        NOISE * 6.0 ** PRIVATE[:, None],
        NOISE + 3 * PRIVATE[:, None] * (2 * TARGET[:, None] - 1),
        torch.column_stack([NOISE[:, 0], 0.02 * (NOISE[:, 1] + 5 * PRIVATE)]),
    ],
    ids=["means", "spreads", "opposite in each target", "a faint direction"],
)
def test_it_sees_private_classes_that_differ(features):
    assert PENALTY(features, TARGET, PRIVATE) > 1.5 * FLOOR


def test_what_the_target_itself_tells_is_not_penalised():
    private = torch.where(torch.arange(240) < 180, TARGET, 1 - TARGET)
    apart = PENALTY(NOISE + 50 * TARGET[:, None], TARGET, private)
    assert apart == pytest.approx(PENALTY(NOISE, TARGET, private))


def test_rows_of_unknown_label_are_left_out():
    private = torch.where(torch.arange(240) < 120, PRIVATE, -1)
    features = (NOISE + PRIVATE[:, None]).requires_grad_()
    value = PENALTY(features, TARGET, private)
    value.backward()
    alone = PENALTY(features[:120], TARGET[:120], PRIVATE[:120])
    assert value.item() == pytest.approx(alone.item(), rel=0.1)
    assert features.grad[:120].any()
    assert not features.grad[120:].any()


@pytest.mark.parametrize(
    ("features", "private"),
    [
        (NOISE[:1], PRIVATE[:1]),
        (NOISE * 0, PRIVATE),
        (NOISE, PRIVATE * 0),
        (NOISE, PRIVATE * 0 - 1),
    ],
    ids=["one row", "constant", "one class", "none known"],
)
def test_a_batch_with_nothing_to_compare_has_finite_gradients(features, private):
    features = features.float().requires_grad_()
    PENALTY(features, TARGET[: len(private)], private).backward()
    assert features.grad.isfinite().all()


def test_a_quantity_is_refused():
    with pytest.raises(ValueError, match="private must hold one integer class"):
        PENALTY(NOISE, TARGET, NOISE[:, 0])


def test_the_default_stops_an_attack_that_the_papers_penalty_does_not():
    X, y, private = table(2400)
    fit, attack, test = np.split(np.arange(2400), [1200, 1800])

    def accuracy_and_leakage(**params):
        model = DisPNet(max_epochs=20, random_state=0, **params)
        Z = model.fit(X[fit], y[fit], sensitive_features=private[fit]).transform(X)
        Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
        attacker = SVMAttack(random_state=0).fit(Z[attack], private[attack])
        return model.score(X[test], y[test]), attacker.score(Z[test], private[test])

    assert min(accuracy_and_leakage(gamma_hide=0)) > 0.9
    accuracy, leakage = accuracy_and_leakage()
    assert accuracy > 0.98
    assert leakage < 0.6


@pytest.mark.parametrize(("gamma", "weight"), [(0, 0), (0.1, 1), (0.05, 0.5)])
def test_the_hiding_follows_gamma(gamma, weight):
    X = table()[0]
    automatic, given = (fitted(gamma=gamma, gamma_hide=x).transform(X) for x in ("auto", weight))
    assert_array_equal(automatic, given)


def test_only_the_balanced_preset_hides():
    hiding = [name for name in PRESETS if DisPNet.from_preset(name).gamma_hide != 0]
    assert hiding == ["biased_mnist_balanced"]


@pytest.mark.parametrize(
    "params",
    [
        {"callbacks": [EarlyStopping(patience=1, threshold=0.9, load_best=True)]},
        {"schedule": "plateau", "patience": 1, "min_lr": 0.002},
    ],
)
def test_training_neither_stops_nor_goes_back_before_the_hiding_is_whole(params):
    X, y, private = table()
    model = quick(gamma_hide="auto", max_epochs=20, **params)
    # On these validation rows the loss only rises.
    valid = {"X_val": X, "y_val": (y + 1) % 3, "sensitive_features_val": private}
    model.fit(X, y, sensitive_features=private, **valid)
    assert 11 <= model.best_epoch_ <= len(model.history_) < 20


def test_clear_rows_of_a_class_come_out_alike():
    X = table()[0]
    Z = fitted(gamma_hide="auto", max_epochs=40).transform(X)
    assert len(np.unique(Z, axis=0)) < len(X) / 3


def test_the_memory_keeps_no_feature_of_a_lone_row():
    X, y, private = table()
    private[0] = 2
    memory = fitted(data=(X, y, private)).net_.criterion_.penalties[0].memory
    assert memory[:, :2].any(dim=2).all()
    assert not memory[:, 2].any()


def test_the_output_narrows_to_log_odds_unless_told_otherwise():
    X = table()[0]
    model = fitted(gamma_hide=1, validation_fraction=0.25)
    logs = model.predict_log_proba(X)
    assert_allclose(model.transform(X), logs[:, 1:] - logs[:, :1], atol=1e-9)
    assert model.get_feature_names_out().tolist() == ["dispnet0", "dispnet1"]
    assert model.history_[-1]["valid_r_hide"] > 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))
    assert fitted(gamma_hide=1, output="bottleneck").transform(X).shape == (96, 64)
    assert fitted(output="log_odds").transform(X).shape == (96, 2)
    assert "train_r_hide" not in fitted().history_[-1]
