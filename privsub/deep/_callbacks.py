"""What happens around the training steps: a ramp, the best epoch, a guard and a progress bar."""

import copy
import hashlib
import math

import torch
from skorch.callbacks import Callback, Checkpoint
from torch import nn
from tqdm import tqdm

from privsub._input.types import Column
from privsub._state.versions import State
from privsub.deep._batches import SkorchRows, batch_starts
from privsub.deep._net import DisPNeuralNet


class RampUpHiding(Callback):
    """Raise the weight of the kernel penalty with each batch."""

    def on_train_begin(
        self, net: DisPNeuralNet, X: SkorchRows, y: Column = None, **kwargs: object
    ) -> None:
        self.per_epoch_ = len(batch_starts(len(X), net.batch_size))
        self.step_ = self.per_epoch_ * len(net.history)

    def on_batch_begin(
        self, net: DisPNeuralNet, batch: object = None, training: bool = False, **_: object
    ) -> None:
        if training:
            self.step_ += 1
            net.criterion_.hiding = net.hiding_at(self.step_ / self.per_epoch_)


class KeepBest(Callback):
    """Put back the weights and the memory of the epoch with the lowest validation loss.

    skorch's ``EarlyStopping`` would leave the memory behind, and its ``Checkpoint`` needs a folder
    and cuts the history short. Where the user asks either to load its best, that one decides.
    """

    def __init__(self) -> None:
        self.best_: State = {}
        self.restored_ = False

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        loss = net.history[-1].get("valid_loss")
        counts = loss is not None and net.hiding_at(len(net.history)) == 1
        if counts and loss < self.best_.get("loss", math.inf):
            self.best_ = {
                "epoch": len(net.history),
                "loss": float(loss),
                "module": copy.deepcopy(net.module_.state_dict()),
                "criterion": copy.deepcopy(net.criterion_.state_dict()),
            }

    def on_train_end(
        self, net: DisPNeuralNet, X: SkorchRows, y: Column = None, **kwargs: object
    ) -> None:
        if not self.best_:
            return
        if not any(_loads_its_best(callback) for _, callback in net.callbacks_):
            net.module_.load_state_dict(self.best_["module"])
        elif _fingerprint(net.module_.state_dict()) != _fingerprint(self.best_["module"]):
            return
        net.criterion_.load_state_dict(self.best_["criterion"])
        self.restored_ = True


def _loads_its_best(callback: Callback) -> bool:
    if isinstance(callback, Checkpoint) and callback.monitor is None:
        return False
    return bool(getattr(callback, "load_best", False))


class TrackWeights(Callback):
    """Remember which weights each epoch ended with, since any callback may put some back."""

    def __init__(self) -> None:
        self.epochs_: dict[str, int] = {}

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        self.epochs_[_fingerprint(net.module_.state_dict())] = len(net.history)

    def epoch_of(self, module: nn.Module) -> int | None:
        """The epoch that ended with these weights, if one did."""
        return self.epochs_.get(_fingerprint(module.state_dict())) if self.epochs_ else None


def _fingerprint(state: State) -> str:
    digest = hashlib.sha256()
    for tensor in state.values():
        if isinstance(tensor, torch.Tensor):
            digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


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
    """Advance a tqdm bar with each batch, and show the last epoch's figures beside it.

    skorch's ``ProgressBar`` spans one epoch, so it cannot tell how long a run has left, and it
    fails in a notebook without ipywidgets.
    """

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def __getstate__(self) -> State:
        # skorch's Checkpoint can pickle the whole net, and a bar holds a stream.
        return {"bar": tqdm(disable=True)}

    def on_train_begin(
        self, net: DisPNeuralNet, X: SkorchRows, y: Column = None, **kwargs: object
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
