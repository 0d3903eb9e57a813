"""What runs around the training steps: the user's callbacks, ours, and learning-rate schedules."""

import copy
import hashlib
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import torch
from skorch.callbacks import Callback, Checkpoint, LoadInitState, LRScheduler
from torch import nn
from torch.optim.lr_scheduler import MultiStepLR, OneCycleLR, ReduceLROnPlateau
from tqdm import tqdm

from privsub._input.types import Column
from privsub._persistence.versions import State
from privsub.deep._batches import SkorchRows, batch_starts
from privsub.deep._net import DisPNeuralNet, Epoch

# --------------------------------------------------------------------------------------------------
# The callbacks that a user passes: their names, their parameters and the copies that run.

# As in skorch, a class stands for its default instance, and None switches a callback off.
Entry: TypeAlias = Callback | type[Callback] | None
NamedCallback: TypeAlias = Callback | type[Callback] | tuple[str, Entry]

PREFIX = "callbacks__"


def are_callbacks(callbacks: object) -> bool:
    """Whether this is a list such as skorch takes."""
    return isinstance(callbacks, list | tuple) and all(map(_is_item, callbacks))


def _is_item(item: object) -> bool:
    if isinstance(item, tuple) and len(item) == 2:
        item = item[1]
        if item is None:
            return True
    return isinstance(item, Callback) or (isinstance(item, type) and issubclass(item, Callback))


def named(callbacks: Sequence[NamedCallback] | None) -> list[tuple[str, Entry]]:
    """Each callback under skorch's name for it: its own, or its class's, numbered if shared."""
    classes = [item if isinstance(item, type) else type(item) for item in callbacks or ()]
    totals = Counter(kind.__name__ for kind in classes)
    seen: Counter[str] = Counter()
    pairs: list[tuple[str, Entry]] = []
    for item, kind in zip(callbacks or (), classes, strict=True):
        name = kind.__name__
        seen[name] += 1
        if isinstance(item, tuple):
            pairs.append(item)
        else:
            pairs.append((name if totals[name] == 1 else f"{name}_{seen[name]}", item))
    return pairs


def nested_params(callbacks: Sequence[NamedCallback] | None) -> dict[str, object]:
    """What ``get_params`` lists: ``callbacks__name`` and ``callbacks__name__parameter``."""
    params: dict[str, object] = {}
    for name, entry in named(callbacks) if are_callbacks(callbacks) else ():
        params[PREFIX + name] = entry
        if isinstance(entry, Callback):
            params |= {f"{PREFIX}{name}__{key}": value for key, value in entry.get_params().items()}
    return params


def with_params(
    callbacks: Sequence[NamedCallback] | None, params: dict[str, object]
) -> list[NamedCallback]:
    """Set such parameters. A callback changes in place, as a nested estimator does."""
    items = list(callbacks or ())
    names = [name for name, _ in named(items)]
    # Sorted, so that a callback is replaced before its parameters are set.
    for key in sorted(params):
        name, _, parameter = key.removeprefix(PREFIX).partition("__")
        entry = dict(zip(names, (entry for _, entry in named(items)), strict=True)).get(name)
        if name not in names or (parameter and entry is None):
            raise ValueError(
                f"Invalid parameter {key!r}: there is no callback {name!r}, or it is None. "
                f"The callbacks are named {names}."
            )
        position = names.index(name)
        if not parameter:
            items[position] = (name, params[key])
            continue
        if isinstance(entry, type):
            entry = entry()
            items[position] = (name, entry)
        assert entry is not None
        entry.set_params(**{parameter: params[key]})
    return items


def working_copies(callbacks: Sequence[NamedCallback] | None) -> list[tuple[str, Callback]]:
    """Instances for one run, so that the user's own never change."""
    pairs = [
        (name, entry() if isinstance(entry, type) else entry)
        for name, entry in named(callbacks)
        if entry is not None
    ]
    # A logger's writer or connection cannot be copied, so the copy shares it.
    held = (value for _, callback in pairs for value in vars(callback).values())
    pairs = copy.deepcopy(pairs, {id(value): value for value in held if not _can_copy(value)})
    for _, callback in pairs:
        if isinstance(callback, LoadInitState):
            # In skorch the run that wrote the files has done this; here, only to a copy.
            callback.checkpoint.initialize()
    return pairs


def _can_copy(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except Exception:
        return False
    return True


# --------------------------------------------------------------------------------------------------
# What happens around the training steps: a ramp, the best epoch, a guard and a progress bar.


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
    """Stop with an error after the epoch in which training diverges."""

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        epoch = net.history[-1]
        if not math.isfinite(epoch["train_loss"] + epoch.get("valid_loss", 0)):
            self._refuse(net, "The loss")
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


# --------------------------------------------------------------------------------------------------
# The learning-rate schedules that DisPNet knows by name.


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
