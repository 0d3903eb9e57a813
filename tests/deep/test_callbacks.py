import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    Freezer,
    GradientNormClipping,
    LoadInitState,
    LRScheduler,
    PrintLog,
    ProgressBar,
    TrainEndCheckpoint,
    Unfreezer,
)
from torch.optim.lr_scheduler import OneCycleLR

from privsub.datasets import ImageArray
from tests.deep.common import fitted, images, quick, table

X, y, private = table()
X_val, y_val, private_val = table(48, seed=1)
# Its labels are wrong, so its loss rises from the first epoch.
MISLEADING = {"X_val": X_val, "y_val": (y_val + 1) % 3, "sensitive_features_val": private_val}


class Halted(Exception):
    pass


class Halt(Callback):
    """Raise as an epoch begins."""

    def __init__(self, epoch):
        self.epoch = epoch

    def on_epoch_begin(self, net, **kwargs):
        if len(net.history) == self.epoch:
            raise Halted


def misled(**params):
    model = quick(**{"max_epochs": 6, "batch_size": 48, "schedule": "constant", **params})
    return model.fit(X, y, sensitive_features=private, **MISLEADING)


def history(model):
    return pd.DataFrame(model.history_).drop(columns="dur")


def test_parameters_of_callbacks_are_listed_and_set():
    callbacks = [("stop", EarlyStopping()), GradientNormClipping, Halt(1), Halt(2)]
    model = quick(callbacks=callbacks).set_params(
        callbacks__stop__patience=2,
        callbacks__GradientNormClipping__gradient_clip_value=0.5,
        callbacks__Halt_1=None,
        callbacks__Halt_2__epoch=9,
        callbacks__Halt_2=Halt(0),
    )
    params = clone(model).get_params()
    assert params["callbacks__stop__patience"] == 2
    assert params["callbacks__GradientNormClipping__gradient_clip_value"] == 0.5
    assert (params["callbacks__Halt_1"], params["callbacks__Halt_2__epoch"]) == (None, 9)
    assert callbacks[2].epoch == 1
    model.set_params(**params).fit(X, y, sensitive_features=private, **MISLEADING)
    assert "Halt_1" not in dict(model.net_.callbacks_)
    with pytest.raises(ValueError, match=r"no callback 'halt'.*\['stop', "):
        model.set_params(callbacks__halt__epoch=1)
    with pytest.raises(ValueError, match="Invalid parameter 'wait'"):
        model.set_params(callbacks__stop__wait=1)


def test_the_candidates_of_a_search_over_a_callback_share_no_checkpoint(tmp_path):
    stop = EarlyStopping("train_loss", lower_is_better=False, patience=9)
    search = GridSearchCV(
        quick(max_epochs=5, batch_size=48, callbacks=[("stop", stop)], checkpoint=tmp_path),
        {"callbacks__stop__patience": [1, 3]},
        scoring=lambda model, X, y: len(model.history_),
        cv=2,
        refit=False,
    ).fit(X, y, sensitive_features=private)
    assert search.cv_results_["mean_test_score"].tolist() == [2, 4]
    assert stop.patience == 9


@pytest.mark.parametrize(("schedule", "last"), [("one_cycle", 1), ("constant", 1), ("step", 0.1)])
def test_a_scheduler_is_followed(schedule, last):
    halving = LRScheduler("StepLR", step_size=1, gamma=0.5)
    rates = history(misled(schedule=schedule, lr=0.016, max_epochs=5, callbacks=[halving]))["lr"]
    assert_allclose(rates, [0.016, 0.008, 0.004, 0.002, 0.001 * last])


def test_one_cycle_warns_when_it_overwrites_a_rate():
    class Slow(Callback):
        def on_epoch_begin(self, net, **kwargs):
            net.set_params(lr=1e-6)

    with pytest.warns(UserWarning, match="schedule='constant'"):
        fitted(callbacks=[Slow()])


@pytest.mark.parametrize("use_caching", [False, True])
@pytest.mark.parametrize("kind", [EpochScoring, BatchScoring])
@pytest.mark.parametrize("lazy", [False, True])
def test_scoring_sees_the_validation_rows(kind, use_caching, lazy):
    rows, target, label = images(96, (1, 2, 2)) if lazy else (X, y, private)
    target = np.where(np.arange(96) % 5, target, 0)
    scoring = kind("accuracy", lower_is_better=False, use_caching=use_caching)
    model = quick(validation_fraction=0.4, callbacks=[scoring]).fit(
        ImageArray(rows) if lazy else rows,
        target,
        sensitive_features=label,
        sample_weight=1 + np.arange(96) % 7,
    )
    assert_allclose(history(model)["accuracy"], history(model)["valid_accuracy"])


def test_a_scorer_gets_the_rows_themselves_and_changes_no_result():
    def mean_of_first_class(net, rows, target):
        return rows[target == 0].mean()

    scoring = EpochScoring(mean_of_first_class, name="mean", on_train=True, use_caching=False)
    model = fitted(callbacks=[scoring, BatchScoring("accuracy", on_train=True, use_caching=False)])
    assert model.history_[0]["mean"] == pytest.approx(X[y == 0].mean())
    assert_array_equal(model.transform(X), fitted().transform(X))


class Tally(Callback):
    def on_train_begin(self, net, **kwargs):
        self.began_ = time.monotonic()
        self.losses_ = np.zeros(0)

    def on_epoch_end(self, net, dataset_valid=None, **kwargs):
        self.losses_ = np.append(self.losses_, net.history[-1, "train_loss"])
        net.history.record("tally", self.losses_.sum() + sum(y for _, y in dataset_valid))


RESUMED = {
    "early stopping": [EarlyStopping(patience=3, load_best=True)],
    "score": [EpochScoring("accuracy"), EarlyStopping("accuracy", 3, lower_is_better=False)],
    "step": [LRScheduler("StepLR", step_size=2)],
    "numpy rate": [LRScheduler("LambdaLR", lr_lambda=lambda epoch: np.exp(-epoch))],
    "restarts": [LRScheduler(base_period=2)],
    "plateau": [LRScheduler("ReduceLROnPlateau", monitor="valid_loss", patience=2)],
    "by batch": [LRScheduler(OneCycleLR, step_every="batch", max_lr=0.01, total_steps=12)],
    "freezer": [Freezer("encoder.*"), Unfreezer("encoder.*", at=5)],
    "own": [Tally()],
}


@pytest.mark.parametrize("name", RESUMED)
def test_callbacks_resume_where_they_were(name, tmp_path):
    params = {"callbacks": RESUMED[name], "restore_best": False}
    unbroken = misled(**params)
    with pytest.raises(Halted):
        misled(**params | {"callbacks": [*RESUMED[name], Halt(3)]}, checkpoint=tmp_path)
    # The first resumes, and the second finds the run finished.
    for _ in range(2):
        resumed = misled(**params | {"callbacks": [*RESUMED[name], Halt(2)]}, checkpoint=tmp_path)
        pd.testing.assert_frame_equal(history(resumed), history(unbroken), check_exact=True)
        assert_array_equal(resumed.transform(X), unbroken.transform(X))
        assert resumed.best_epoch_ == unbroken.best_epoch_


def test_what_a_callback_notes_at_the_start_belongs_to_that_call(tmp_path):
    misled(max_epochs=1, callbacks=[Tally()], checkpoint=tmp_path)
    now = time.monotonic()
    resumed = misled(max_epochs=2, callbacks=[Tally()], checkpoint=tmp_path)
    assert dict(resumed.net_.callbacks_)["Tally"].began_ >= now


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """It lacks the first rate and the state of callbacks, and its name ignores them."""
    with pytest.raises(Halted):
        misled(schedule="step", callbacks=[Halt(6)], checkpoint=tmp_path, restore_best=False)
    (path,) = tmp_path.iterdir()
    state = torch.load(path, weights_only=False)
    del state["callbacks"], state["frozen"], state["fingerprints"], state["activation"]
    state["format_version"] = 1
    del state["optimizer"]["param_groups"][0]["initial_lr"]
    torch.save(state, path)
    callbacks = [GradientNormClipping(), Halt(1)]
    resumed = misled(schedule="step", callbacks=callbacks, checkpoint=tmp_path, restore_best=False)
    unbroken = misled(schedule="step", restore_best=False)
    assert_array_equal(resumed.transform(X), unbroken.transform(X))


@pytest.mark.parametrize("restore_best", [False, True])
@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("kind", ["early stopping", "checkpoint", "weights only"])
def test_best_epoch_is_the_one_that_a_callback_loads(kind, resumed, restore_best, tmp_path):
    files = {"dirname": str(tmp_path), "load_best": True}
    files["monitor"] = lambda net: len(net.history) == 2
    callbacks = [
        EpochScoring(lambda net, X, y: abs(len(net.history) - 2) + 1, name="distance"),
        {
            "early stopping": EarlyStopping("distance", patience=3, load_best=True),
            "checkpoint": Checkpoint(**files),
            "weights only": Checkpoint(**files, f_history=None),
        }[kind],
    ]
    params = {"restore_best": restore_best, "checkpoint": tmp_path}
    if resumed:
        with pytest.raises(Halted):
            misled(callbacks=[*callbacks, Halt(4)], **params)
    model = misled(callbacks=callbacks, **params)
    assert model.best_epoch_ == 2
    assert_array_equal(model.transform(X), misled(max_epochs=2, restore_best=False).transform(X))


def test_best_epoch_may_come_from_an_earlier_call(tmp_path):
    saver = Checkpoint(lambda net: len(net.history) == 2, dirname=str(tmp_path), load_best=True)
    first = misled(callbacks=[saver])
    second = misled(callbacks=[LoadInitState(saver), saver])
    assert (first.best_epoch_, second.best_epoch_) == (2, 2)
    assert_array_equal(second.transform(X), first.transform(X))


def test_a_resumed_run_remembers_its_best_loss(tmp_path):
    saver = Checkpoint(dirname=str(tmp_path))
    misled(max_epochs=2, callbacks=[saver], checkpoint=tmp_path)
    model = misled(max_epochs=4, callbacks=[saver], checkpoint=tmp_path)
    assert history(model)["event_cp"].tolist() == [True, False, False, False]


def test_training_goes_on_from_a_train_end_checkpoint(tmp_path):
    saver = TrainEndCheckpoint(dirname=str(tmp_path))
    fitted(schedule="constant", callbacks=[saver])
    longer = fitted(schedule="constant", max_epochs=3, callbacks=[LoadInitState(saver), Halt(1)])
    assert_array_equal(longer.transform(X), fitted(schedule="constant", max_epochs=3).transform(X))


def test_loggers_run_and_the_net_pickles_meanwhile(tmp_path, capsys):
    class Logger(Callback):
        def __init__(self, connection):
            self.connection = connection

    lock = threading.Lock()
    assert dict(fitted(callbacks=[Logger(lock)]).net_.callbacks_)["Logger"].connection is lock
    saver = Checkpoint(monitor=None, f_pickle="net.pkl", dirname=str(tmp_path))
    fitted(verbose=True, callbacks=[PrintLog(), ProgressBar(), saver])
    assert "train_r_mem" in capsys.readouterr().out
    assert (tmp_path / "net.pkl").stat().st_size
