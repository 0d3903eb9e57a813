from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from skorch import callbacks as skorch_callbacks
from torch import nn

from privsub import DisPNet
from privsub.datasets import fetch_har
from privsub.deep import DisPLoss, RandomWarp
from privsub.deep._params import PRESETS
from tests.deep.common import fitted, images, quick, table

X, y, private = table()
X_val, y_val, private_val = table(48, seed=1)
# Its labels are wrong, so its loss rises from the first epoch.
MISLEADING = {"X_val": X_val, "y_val": (y_val + 1) % 3, "sensitive_features_val": private_val}
FIGURES = ["loss", "accuracy", "r_mem", "r_batch", "r"]


class Spy(skorch_callbacks.Callback):
    """Keeps the rows of the last epoch."""

    def on_epoch_begin(self, net, **kwargs):
        self.seen = {True: [], False: []}

    def on_batch_end(self, net, batch=None, training=None, **kwargs):
        self.seen[training].append(batch[0]["X"].numpy())


class CtrlC(skorch_callbacks.Callback):
    def __init__(self, epoch):
        self.epoch = epoch

    def on_batch_end(self, net, **kwargs):
        if len(net.history) == self.epoch:
            raise KeyboardInterrupt


def rows_seen(model, training):
    return np.vstack(dict(model.net_.callbacks_)["Spy"].seen[training])


def history(model):
    return pd.DataFrame(model.history_).drop(columns="dur")


def test_history_has_every_figure_also_at_gamma_zero():
    frame = history(fitted(gamma=0, validation_fraction=0.25, max_epochs=3))
    columns = [f"{part}_{name}" for part in ("train", "valid") for name in FIGURES]
    assert set(frame) == {"epoch", "lr", *columns}
    assert frame["epoch"].tolist() == [1, 2, 3]
    assert (frame[columns] > 0).all(axis=None)
    assert_allclose(frame["train_r"], frame["train_r_mem"] + frame["train_r_batch"])
    assert not history(fitted()).filter(like="valid").size


def test_the_loss_is_equations_1_and_8_without_the_prior():
    model = quick(eta=0.5, gamma=9, gamma_mem=0.3, gamma_batch=0.7, beta=0.4, balance=True)
    model.set_params(max_epochs=1, batch_size=48).fit(
        X[1:], y[1:], sensitive_features=private[1:], **{**MISLEADING, "y_val": y_val}
    )
    (penalty,) = model.net_.criterion_.penalties
    assert isinstance(penalty, DisPLoss)
    assert penalty.beta == 0.4
    r_mem, r_batch = penalty(*map(torch.tensor, (model.transform(X_val), y_val, private_val)))
    entropy = -model.predict_log_proba(X_val)[np.arange(48), y_val].mean()
    expected = [
        0.5 * entropy + 0.3 * r_mem + 0.7 * r_batch,
        model.score(X_val, y_val),
        r_mem,
        r_batch,
    ]
    assert_allclose(
        [model.history_[0][f"valid_{name}"] for name in FIGURES[:4]], expected, rtol=1e-4
    )


def test_each_gamma_lowers_its_term():
    plain = fitted(gamma=0, max_epochs=8).history_[-1]
    for term in ("mem", "batch"):
        last = fitted(gamma=0, max_epochs=8, **{f"gamma_{term}": 2}).history_[-1]
        assert last[f"train_r_{term}"] < plain[f"train_r_{term}"] / 2
    assert_array_equal(
        fitted(gamma=0.3).transform(X), fitted(gamma=0, gamma_mem=0.3, gamma_batch=0.3).transform(X)
    )


def test_balance_and_oversampling_undo_a_shortcut():
    def draw(n_rows, rho, seed):
        random = np.random.default_rng(seed)
        target = random.integers(2, size=n_rows)
        shortcut = np.where(random.random(n_rows) < rho, target, 1 - target)
        faint = 2.5 * target + random.normal(size=n_rows)
        return np.c_[faint, shortcut + random.normal(size=n_rows) / 100], target, shortcut

    biased, fair = draw(1500, 0.97, 0), draw(2000, 0.5, 1)
    assert fitted(data=biased, max_epochs=5).score(*fair[:2]) < 0.8
    for params in ({"balance": True}, {"oversample": 1}, {"balance": True, "oversample": 0.5}):
        assert fitted(data=biased, max_epochs=5, **params).score(*fair[:2]) > 0.85


@pytest.mark.parametrize(("power", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_oversampling_draws_cells_at_the_stated_rate(power, share):
    rare = (np.arange(200) < 20).astype(int)
    model = fitted(
        data=(rare[:, None] + np.linspace(0, 1e-3, 200)[:, None], rare, rare),
        oversample=power,
        callbacks=[Spy()],
    )
    assert rows_seen(model, True).mean() == pytest.approx(share, abs=0.01)


def test_one_seed_gives_one_result_and_leaves_global_generators_alone():
    before = torch.get_rng_state()
    first, second, other = (fitted(random_state=seed).transform(X) for seed in (1, 1, 2))
    assert_array_equal(first, second)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("optimizer", "kind"),
    [
        ("sgd", torch.optim.SGD),
        ("adam", torch.optim.Adam),
        (partial(torch.optim.RMSprop, alpha=0.9), torch.optim.RMSprop),
    ],
)
def test_optimisers(optimizer, kind):
    model = fitted(optimizer=optimizer, lr=0.01, weight_decay=1e-4, schedule="constant")
    assert type(model.net_.optimizer_) is kind
    assert history(model)["lr"].tolist() == [0.01, 0.01]
    assert model.score(X, y) > 0.95


def test_one_cycle_rises_to_lr_and_falls():
    rates = history(fitted(max_epochs=7, lr=0.01))["lr"]
    assert rates.max() == pytest.approx(0.01, rel=0.02)
    assert max(rates.iloc[0], rates.iloc[-1]) < 0.001


@pytest.mark.parametrize("n_steps", range(1, 9))
def test_one_cycle_of_very_few_steps(n_steps):
    assert len(fitted(max_epochs=n_steps, batch_size=1000).history_) == n_steps


def test_plateau_decays_stops_and_restores_the_best_epoch():
    model = quick(schedule="plateau", patience=2, lr=0.01, min_lr=1e-4, max_epochs=50)
    model.fit(X, y, sensitive_features=private, **MISLEADING)
    assert_allclose(history(model)["lr"], [1e-2] * 3 + [1e-3] * 2 + [1e-4] * 2)
    assert model.best_epoch_ == 1
    one_epoch = fitted(schedule="constant", lr=0.01, max_epochs=1)
    assert_array_equal(model.transform(X), one_epoch.transform(X))
    model.set_params(restore_best=False).fit(X, y, sensitive_features=private, **MISLEADING)
    assert model.best_epoch_ == 7
    assert not np.allclose(model.transform(X), one_epoch.transform(X))


def test_the_validation_split_is_stratified_and_disjoint():
    rows = np.c_[np.arange(len(X)), y * 2 + private]
    model = fitted(data=(rows, y, private), validation_fraction=0.25, callbacks=[Spy()])
    train, valid = rows_seen(model, True), rows_seen(model, False)
    assert sorted([*train[:, 0], *valid[:, 0]]) == list(range(len(X)))
    assert np.bincount(valid[:, 1].astype(int)).tolist() == [4] * 6


def test_the_validation_split_keeps_groups_whole():
    person = np.arange(len(X)) // 12
    model = quick(validation_fraction=0.25, balance=True, callbacks=[Spy()])
    model.fit(person[:, None], y, sensitive_features=private, groups=person)
    train, valid = (set(rows_seen(model, part).ravel()) for part in (True, False))
    assert (len(train), len(valid), train & valid) == (6, 2, set())
    with pytest.raises(ValueError, match="leaves no validation row"):
        model.fit(X, y, sensitive_features=private, groups=np.zeros(len(X)))


def test_a_validation_set_is_numbered_as_the_training_set_is():
    names, keep = np.array(["a", "b", "c"]), y_val > 0
    model = quick(max_epochs=4, restore_best=False).fit(
        X,
        names[y],
        sensitive_features=names[private],
        X_val=X_val[keep],
        y_val=names[y_val[keep]],
        sensitive_features_val=["someone new"] * keep.sum(),
    )
    assert (
        model.history_[-1]["valid_accuracy"] == model.score(X_val[keep], names[y_val[keep]]) > 0.9
    )
    assert model.history_[-1]["valid_r_mem"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_val": None}, "needs all of X_val"),
        ({"y_val": y_val + 1}, r"classes that y lacks: \[3\]"),
        ({"X_val": X_val[:, :2]}, "2 features"),
        ({"sensitive_features_val": np.c_[y_val, y_val]}, r"must have the 1 column"),
    ],
)
def test_a_bad_validation_set_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, y, sensitive_features=private, **MISLEADING | change)


def test_skorch_callbacks_run_on_copies():
    callbacks = [
        skorch_callbacks.EpochScoring("accuracy", name="scored", lower_is_better=False),
        skorch_callbacks.EpochScoring("neg_log_loss", name="likelihood"),
        skorch_callbacks.GradientNormClipping(1.0),
        skorch_callbacks.EarlyStopping(patience=2),
    ]
    model = quick(callbacks=callbacks, max_epochs=30, schedule="constant")
    frame = history(model.fit(X, y, sensitive_features=private, **MISLEADING))
    assert len(frame) == 3
    assert_allclose(frame["scored"], frame["valid_accuracy"])
    assert (frame["likelihood"] < 0).all()
    assert callbacks[-1].misses_ == 0


def test_ctrl_c_gets_through_and_leaves_no_model():
    model = quick(callbacks=[CtrlC(2)])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, sensitive_features=private)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_loss_that_turns_nan_is_an_error():
    with pytest.raises(ValueError, match=r"NaN or infinite in epoch 1.*Lower lr"):
        fitted(optimizer="sgd", lr=1e30)


@pytest.mark.parametrize(
    "params",
    [{}, {"schedule": "plateau", "patience": 1, "lr": 0.1}, {"balance": True, "oversample": 0.5}],
)
def test_a_resumed_run_equals_an_unbroken_one(params, tmp_path):
    params = {"max_epochs": 6, "validation_fraction": 0.25, **params}
    unbroken = fitted(**params)
    with pytest.raises(KeyboardInterrupt):
        fitted(checkpoint=tmp_path, callbacks=[CtrlC(4)], **params)
    # These would interrupt again, were an epoch trained twice.
    for done in (3, 6):
        resumed = fitted(checkpoint=tmp_path, callbacks=[CtrlC(done)], **params)
        assert_array_equal(resumed.transform(X), unbroken.transform(X))
        pd.testing.assert_frame_equal(history(resumed), history(unbroken))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_checkpoint_serves_only_its_own_run(tmp_path):
    fitted(checkpoint=tmp_path)
    for change in ({"gamma": 1}, {"data": table(seed=1)}, {"max_epochs": 3}):
        assert_array_equal(
            fitted(checkpoint=tmp_path, **change).transform(X), fitted(**change).transform(X)
        )
    assert len(list(tmp_path.iterdir())) == 4


def test_a_run_of_an_own_module_without_a_seed_can_be_made_longer(tmp_path):
    run = partial(
        fitted, nn.Linear(5, 4), schedule="constant", random_state=None, checkpoint=tmp_path
    )
    short, long = run(max_epochs=2), run(max_epochs=4)
    assert long.history_[:2] == short.history_
    assert len(run(max_epochs=3).history_) == 3
    assert run(max_epochs=4).history_ == long.history_


def test_a_damaged_checkpoint_is_named(tmp_path):
    fitted(checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        fitted(checkpoint=tmp_path)


def test_skorchs_own_checkpoints_resume_too(tmp_path):
    saver = skorch_callbacks.Checkpoint(monitor=None, dirname=str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        fitted(max_epochs=4, callbacks=[saver, CtrlC(3)])
    resumed = fitted(max_epochs=4, callbacks=[skorch_callbacks.LoadInitState(saver), CtrlC(2)])
    assert_array_equal(resumed.transform(X), fitted(max_epochs=4).transform(X))


def test_progress_bar_is_drawn_only_on_request(capsys):
    fitted()
    assert capsys.readouterr() == ("", "")
    fitted(verbose=True)
    shown = capsys.readouterr().err
    assert "12/12" in shown
    assert "train_r=" in shown


def test_augmentation_is_for_training_batches_only():
    sizes = []
    fitted(
        augment=lambda batch: sizes.append(len(batch)) or batch, validation_fraction=0.25
    ).predict(X)
    assert sum(sizes) == 2 * 72


def test_random_warp_differs_for_each_image_and_adds_no_colour():
    batch = torch.full((4, 3, 20, 30), 0.5)
    batch[:, :, 5:15, 10:20] = 1
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        warped = RandomWarp()(batch)
        assert RandomWarp()(batch[:, 0]).shape == (4, 20, 30)
    assert len(warped.unique(dim=0)) == 4
    assert warped.unique().tolist() == [0.5, 1]
    assert torch.equal(RandomWarp(degrees=0, stretch=0, shear=0, shift=0)(batch), batch)
    assert RandomWarp().eval()(batch) is batch


def test_the_step_schedule_cuts_the_rate_for_the_last_fifth():
    rates = [epoch["lr"] for epoch in fitted(schedule="step", lr=0.01, max_epochs=10).history_]
    assert rates == pytest.approx([0.01] * 8 + [0.001] * 2)


def test_presets_hold_the_papers_recipes():
    names = ("encoder", "optimizer", "lr", "batch_size", "weight_decay", "schedule")
    mnist, celeba, sfr = map(DisPNet.from_preset, ("biased_mnist", "celeba", "sfr"))
    assert [[getattr(model, name) for name in names] for model in (mnist, celeba, sfr)] == [
        ["conv", "sgd", 0.1, 100, 1e-4, "step"],
        ["resnet18", "sgd", 0.1, 100, 1e-5, "plateau"],
        ["densenet121", "sgd", 0.1, 16, 1e-4, "plateau"],
    ]
    assert (mnist.max_epochs, celeba.patience, sfr.patience, sfr.min_lr) == (50, 10, 5, 1e-3)
    assert mnist.momentum == celeba.momentum == sfr.momentum == 0.9
    with pytest.raises(ValueError, match="'celeba'"):
        DisPNet.from_preset("faces")


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_takes_a_step(name):
    pixels, target, colour = images(8, (3, 32, 32))
    model = DisPNet.from_preset(name, max_epochs=1, output="bottleneck", device="cpu")
    v_hat = model.fit_transform(pixels, target, sensitive_features=colour)
    assert_allclose(np.linalg.norm(v_hat, axis=1), 1, rtol=1e-5)


def test_defaults_recognise_hars_activities(real_data, data_home):
    har = fetch_har(real_data, data_home=data_home)
    train, test = np.split(np.random.default_rng(0).permutation(len(har.data)), [3000])
    model = DisPNet(random_state=0)
    model.fit(har.data[train], har.target[train], sensitive_features=har.sensitive_features[train])
    assert model.score(har.data[test], har.target[test]) >= 0.95


def test_weights_decide_which_rows_are_learnt():
    rng = np.random.default_rng(0)
    rows, private = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    trusted = np.arange(400) % 4 == 0
    target = (rows[:, 0] > 0) == trusted  # Most rows have it the wrong way round.
    model = DisPNet(max_epochs=5, validation_fraction=0.2, random_state=0)
    for weights, expected in ((None, 0), (np.where(trusted, 50, 1), 1)):
        model.fit(rows, target, sensitive_features=private, sample_weight=weights)
        assert model.score(rows, rows[:, 0] > 0) == pytest.approx(expected, abs=0.15)


def test_rows_with_an_unknown_label_train_the_classifier_and_not_the_penalty():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 2))
    target = np.digitize(rows[:, 0], [-0.5, 0.5])
    private = np.where(target == 2, np.nan, rng.integers(2, size=400))
    with pytest.warns(UserWarning, match="is unknown in"):
        model = DisPNet(max_epochs=8, random_state=0).fit(rows, target, sensitive_features=private)
    assert model.score(rows[target == 2], target[target == 2]) > 0.9
    memory = model.net_.criterion_.penalties[0].memory
    assert (memory.shape[1], bool(memory[:2].any()), bool(memory[2].any())) == (2, True, False)
    model.set_params(balance=True, oversample=0.5, validation_fraction=0.2, max_epochs=2)
    assert np.isfinite(model.fit(rows, target, sensitive_features=private).history_[-1]["valid_r"])
