"""What happens around the training steps: schedules, the best epoch, a guard and a progress bar."""

import copy
import math
import warnings

from skorch.callbacks import Callback
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau
from tqdm import tqdm

from privsub._input.types import Column, Data
from privsub._state.versions import State
from privsub.deep._batches import batch_starts
from privsub.deep._net import DisPNeuralNet, Epoch


def _monitored_loss(epoch: Epoch) -> float:
    return epoch["valid_loss" if "valid_loss" in epoch else "train_loss"]


class OneCycle(Callback):
    """Raise the learning rate to ``net.lr``, then lower it to almost nothing."""

    def on_train_begin(
        self, net: DisPNeuralNet, X: Data = None, y: Column = None, **kwargs: object
    ) -> None:
        per_epoch = len(batch_starts(len(X), net.batch_size))
        total = per_epoch * net.max_epochs
        self.scheduler_ = OneCycleLR(
            net.optimizer_, net.lr, total_steps=total, pct_start=0.15, cycle_momentum=False
        )
        # A resumed run replays the steps that it has taken.
        for _ in range(per_epoch * len(net.history)):
            self._step()

    def on_batch_end(
        self, net: DisPNeuralNet, batch: object = None, training: bool = False, **_: object
    ) -> None:
        if training:
            self._step()

    def _step(self) -> None:
        if self.scheduler_.last_epoch + 1 >= self.scheduler_.total_steps:
            return
        if self.scheduler_.last_epoch:
            self.scheduler_.step()
            return
        # PyTorch warns if the optimiser has not stepped yet, as in a replay or after an overflow.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")
            self.scheduler_.step()


class DecayOnPlateau(Callback):
    """Divide the learning rate by 10 after ``patience`` epochs without a lower loss."""

    def __init__(self, patience: int, min_lr: float) -> None:
        self.patience = patience
        self.min_lr = min_lr

    def on_train_begin(
        self, net: DisPNeuralNet, X: Data = None, y: Column = None, **kwargs: object
    ) -> None:
        # PyTorch waits for one epoch more than its patience.
        self.scheduler_ = ReduceLROnPlateau(
            net.optimizer_, factor=0.1, patience=self.patience - 1, threshold=0, eps=0
        )
        # A resumed run replays its losses from the first learning rate.
        for group in net.optimizer_.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"])
        for epoch in net.history:
            self._step(net, epoch)

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        self._step(net, net.history[-1])

    def _step(self, net: DisPNeuralNet, epoch: Epoch) -> None:
        self.scheduler_.step(_monitored_loss(epoch))
        lr = net.optimizer_.param_groups[0]["lr"]
        if lr < self.min_lr and not math.isclose(lr, self.min_lr):
            net.finished = True


class LateCut(Callback):
    """Divide the learning rate by 10 for the last fifth of the epochs."""

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        if len(net.history) == round(0.8 * net.max_epochs):
            for group in net.optimizer_.param_groups:
                group["lr"] /= 10


class RampUpHiding(Callback):
    """Bring in the kernel penalty between 15% and 55% of training.

    A network that meets it before it has learnt the task finds that a constant hides best.
    """

    # Under a schedule that stops by itself, max_epochs may be a mere backstop.
    _MOST_EPOCHS = 30

    def on_train_begin(
        self, net: DisPNeuralNet, X: Data = None, y: Column = None, **kwargs: object
    ) -> None:
        per_epoch = len(batch_starts(len(X), net.batch_size))
        self.step_ = per_epoch * len(net.history)
        self.n_steps_ = per_epoch * min(net.max_epochs, self._MOST_EPOCHS)

    def on_batch_begin(
        self, net: DisPNeuralNet, batch: object = None, training: bool = False, **_: object
    ) -> None:
        if training:
            self.step_ += 1
            progress = self.step_ / self.n_steps_
            net.criterion_.hiding = min(max((progress - 0.15) / 0.4, 0.0), 1.0)


class KeepBest(Callback):
    """Put back the weights and the memory of the epoch with the lowest validation loss."""

    def __init__(self) -> None:
        self.best_: State = {}

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        loss = net.history[-1].get("valid_loss")
        if loss is not None and loss < self.best_.get("loss", math.inf):
            self.best_ = {
                "epoch": len(net.history),
                "loss": float(loss),
                "module": copy.deepcopy(net.module_.state_dict()),
                "criterion": copy.deepcopy(net.criterion_.state_dict()),
            }

    def on_train_end(
        self, net: DisPNeuralNet, X: Data = None, y: Column = None, **kwargs: object
    ) -> None:
        if self.best_:
            net.module_.load_state_dict(self.best_["module"])
            net.criterion_.load_state_dict(self.best_["criterion"])


class RefuseNonFinite(Callback):
    """Stop with an error as soon as training diverges."""

    def on_batch_end(
        self, net: DisPNeuralNet, batch: object = None, training: bool = False, **_: object
    ) -> None:
        # list.__getitem__, since a History's own copies every epoch.
        record = list.__getitem__(net.history, -1)["batches"][-1]
        if not math.isfinite(record["train_loss" if training else "valid_loss"]):
            self._refuse(net, "The loss")

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        if not all(parameter.isfinite().all() for parameter in net.module_.parameters()):
            self._refuse(net, "A weight")

    def _refuse(self, net: DisPNeuralNet, what: str) -> None:
        remedy = " or set mixed_precision=False" if net.half_dtype else ""
        raise ValueError(
            f"{what} became NaN or infinite in epoch {len(net.history)}, so training stopped. "
            f"Lower lr (now {net.lr:g}), scale X, check the encoder{remedy}."
        )


class Progress(Callback):
    """Advance a tqdm bar with each batch, and show the last epoch's figures beside it."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_begin(
        self, net: DisPNeuralNet, X: Data = None, y: Column = None, **kwargs: object
    ) -> None:
        per_epoch = len(batch_starts(len(X), net.batch_size))
        self.bar.reset(total=per_epoch * net.max_epochs)
        self.bar.update(per_epoch * min(len(net.history), net.max_epochs))

    def on_batch_end(
        self, net: DisPNeuralNet, batch: object = None, training: bool = False, **_: object
    ) -> None:
        if training:
            self.bar.update()

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        epoch = net.history[-1]
        part = "valid" if "valid_loss" in epoch else "train"
        shown = ("epoch", f"{part}_loss", f"{part}_accuracy", f"{part}_r")
        self.bar.set_postfix({name: epoch[name] for name in shown})
