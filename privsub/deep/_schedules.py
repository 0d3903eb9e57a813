"""The learning-rate schedules that DisPNet knows by name."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from skorch.callbacks import LRScheduler
from torch.optim.lr_scheduler import MultiStepLR, OneCycleLR, ReduceLROnPlateau

from privsub.deep._net import DisPNeuralNet, Epoch


class Replayed(LRScheduler):
    """skorch's scheduler, which takes up a loaded history by replaying it from the first rate.

    skorch's own would count epochs where it steps by batches, forget a plateau, and repeat a cut
    that fell in the last epoch.
    """

    def on_train_begin(self, net: DisPNeuralNet, **kwargs: object) -> None:
        for group, first_rate in zip(net.optimizer_.param_groups, net.first_rates_, strict=True):
            group.setdefault("initial_lr", first_rate)
            if net.history:
                group["lr"] = group["initial_lr"]
        self.lr_scheduler_ = self.policy_(net.optimizer_, **self.kwargs)
        with _before_the_optimiser():
            for epoch in list(net.history)[: net.max_epochs]:
                self.replay(net, epoch)

    def replay(self, net: DisPNeuralNet, epoch: Epoch) -> None:
        """Take the steps that the scheduler took in this epoch."""
        for _ in range(epoch["train_batch_count"] if self.step_every == "batch" else 1):
            self.lr_scheduler_.step()


def late_cut(max_epochs: int) -> Replayed:
    """Divide the learning rate by 10 for the last fifth of the epochs."""
    return Replayed(MultiStepLR, event_name=None, milestones=[round(0.8 * max_epochs)])


class OneCycle(Replayed):
    """Raise the learning rate to ``lr``, then lower it to almost nothing."""

    def __init__(self, lr: float, n_steps: int) -> None:
        shape = {"max_lr": lr, "total_steps": n_steps, "pct_start": 0.15, "cycle_momentum": False}
        super().__init__(OneCycleLR, event_name=None, step_every="batch", **shape)

    def on_batch_end(self, net: DisPNeuralNet, training: bool, **kwargs: object) -> None:
        if net.optimizer_.param_groups[0]["lr"] != self.lr_scheduler_.get_last_lr()[0]:
            warnings.warn(
                "A callback set the learning rate, and schedule='one_cycle' overwrites it after "
                "each batch. Pass schedule='constant' to leave the rate to the callback.",
                stacklevel=2,
            )
        if not training:
            return
        if self.lr_scheduler_.last_epoch:
            super().on_batch_end(net, training)
            return
        with _before_the_optimiser():
            super().on_batch_end(net, training)


class DecayOnPlateau(Replayed):
    """Divide the rate by 10 after ``patience`` epochs without a lower loss; stop below a floor."""

    def __init__(self, patience: int, min_lr: float) -> None:
        # PyTorch waits for one epoch more than its patience.
        shape = {"patience": patience - 1, "threshold": 0, "eps": 0}
        super().__init__(ReduceLROnPlateau, event_name=None, **shape)
        # The underscore keeps it from PyTorch, which would hold the rate there and train on.
        self.floor_ = min_lr

    def on_epoch_end(self, net: DisPNeuralNet, **kwargs: object) -> None:
        self.replay(net, net.history[-1])

    def replay(self, net: DisPNeuralNet, epoch: Epoch) -> None:
        if net.hiding_at(epoch["epoch"]) == 1:
            self.lr_scheduler_.step(_loss(epoch))
        self._stop_below_floor(net)

    def _stop_below_floor(self, net: DisPNeuralNet) -> None:
        lr = net.optimizer_.param_groups[0]["lr"]
        if lr < self.floor_ and not math.isclose(lr, self.floor_):
            net.finished = True


def _loss(epoch: Epoch) -> float:
    return epoch["valid_loss" if "valid_loss" in epoch else "train_loss"]


@contextmanager
def _before_the_optimiser() -> Iterator[None]:
    """PyTorch warns if the optimiser has not stepped yet, as in a replay or after an overflow."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*lr_scheduler.step")
        yield
