"""Checkpoints: all that a run needs in order to go on as if it had not been stopped.

A run's file is named by a hash of its parameters and data, so the same call finds it, and no other
does. It holds only tensors and plain values, and loads without running any code.
"""

import pickle
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import cast

import joblib
import numpy as np
import torch
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    EpochScoring,
    EpochTimer,
    GradientNormClipping,
    LRScheduler,
    ParamMapper,
    PrintLog,
)
from skorch.history import History
from torch import nn
from torch.types import Storage

from privsub._input.types import Array, Index
from privsub._io.images.array import ImageArray
from privsub._persistence.versions import FORMAT_VERSION, State, upgraded
from privsub._utils.files import atomic_path
from privsub.deep._batches import LabelledRows
from privsub.deep._callbacks import KeepBest, TrackWeights, named
from privsub.deep._encoders import Activation
from privsub.deep._net import OWN_PREFIX, DisPNeuralNet, Epoch
from privsub.deep._params import DisPParams, hiding_for

# --------------------------------------------------------------------------------------------------
# What callbacks learn in training, as data that a checkpoint loads without running any code.

# These start each epoch afresh, or read what they need from the history. EpochScoring's cache
# would also put every row's label into the file.
_STATELESS = (EpochScoring, EpochTimer, PrintLog)
_NUMBER_CODES = "?bhilqBHILQefd"


class CallbackState:
    """The attributes of a callback that end in an underscore, and that training has changed.

    One that keeps its value from ``on_train_begin``, such as the time at which this call began,
    belongs to the call and not to the run.
    """

    def __init__(self, callback: Callback) -> None:
        self.callback = callback
        self.at_first = {name: pickle.dumps(value) for name, value in self._read().items()}

    def save(self) -> State:
        """The state to write."""
        found = self._read().items()
        return {name: now for name, now in found if pickle.dumps(now) != self.at_first.get(name)}

    def load(self, saved: State) -> None:
        """Undo ``save``, on a callback whose ``on_train_begin`` has run."""
        for name, state in saved.items():
            if "value" in state:
                setattr(self.callback, name, state["value"])
            elif (part := getattr(self.callback, name, None)) is not None:
                part.load_state_dict(part.state_dict() | state["state_dict"])

    def _read(self) -> State:
        if isinstance(self.callback, _STATELESS):
            return {}
        found: State = {}
        for name, value in vars(self.callback).items():
            if not name.endswith("_"):
                continue
            if isinstance(value, np.float64):
                found[name] = {"value": float(value)}
            elif _is_data(value):
                found[name] = {"value": value}
            elif hasattr(value, "state_dict") and not isinstance(value, type):
                entries = value.state_dict().items()
                found[name] = {"state_dict": {key: part for key, part in entries if _is_data(part)}}
        return found


def _is_data(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        is_plain = isinstance(value, np.generic) or type(value) is np.ndarray
        return is_plain and value.dtype.char in _NUMBER_CODES
    if isinstance(value, dict):
        return type(value) in (dict, OrderedDict, Counter) and all(map(_is_data, value.items()))
    if isinstance(value, list | tuple | set):
        return type(value) in (list, tuple, set) and all(map(_is_data, value))
    return isinstance(value, torch.Tensor) or type(value) in (type(None), bool, int, float, str)


def allowing_numpy() -> AbstractContextManager[None]:
    """Let ``torch.load`` read NumPy's numbers, which scores and learning rates often are."""
    needed: list[Callable[..., object]] = [np.ndarray, np.dtype]
    needed += [type(np.dtype(code)) for code in _NUMBER_CODES]
    # The functions that rebuild an array and a scalar have no public names.
    needed += [cast(Callable, example.__reduce__()[0]) for example in (np.zeros(0), np.float64(0))]
    # On leaving, PyTorch would also withdraw what the user had allowed before.
    allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([item for item in needed if item not in allowed])


# --------------------------------------------------------------------------------------------------
# Saving a run after each epoch, so that the same call takes it up again.
#
# skorch's ``Checkpoint`` overwrites four files in turn, so a run that is killed can leave two
# epochs mixed. It also passes over a failed write, cannot tell one run from another, and keeps no
# state of the callbacks.

# These say where and how visibly a run happens, not which run it is.
_INCIDENTAL = ("checkpoint", "callbacks", "device", "mixed_precision", "num_workers", "verbose")
# At these values a parameter does nothing, and is no part of the run's name.
_IDLE = {"gamma_hide": 0, "output": "auto", "activation": "tanh"}
# These callbacks shape the training. Any other may be a deadline or a logger, new in each call.
_STEERING = (EarlyStopping, GradientNormClipping, LRScheduler, ParamMapper)
_N_SAMPLED_IMAGES = 32


def find_checkpoint(
    model: DisPParams, data: list[LabelledRows | None], groups: Index | None, device: torch.device
) -> tuple[Path, State]:
    """The file of this run, and its saved state, which is empty if the run has not begun.

    The folds and candidates of a search never share a file.
    """
    params = model.get_params(deep=False)
    if not hiding_for(model):
        params["gamma_hide"] = 0
    folder, digest = Path(params["checkpoint"]).expanduser(), _digest(params, data, groups)
    path = plain = folder / f"dispnet-{digest[:16]}.pt"
    callbacks = (callback for _, callback in named(params["callbacks"]))
    if steering := [_settings(each) for each in callbacks if isinstance(each, _STEERING)]:
        path = folder / f"dispnet-{joblib.hash((digest, steering))[:16]}.pt"
    if path.exists():
        return path, _read(path, device)
    # A file that holds no state of callbacks was also named without regard to them.
    saved = _read(plain, device) if plain.exists() else {}
    return path, saved if saved and saved["callbacks"] is None else {}


def _digest(params: State, data: list[LabelledRows | None], groups: Index | None) -> str:
    ignored = [*_INCIDENTAL, *(name for name in _IDLE if params[name] == _IDLE[name])]
    # A run can be made longer, unless its length shapes the learning rate or the kernel penalty.
    if params["schedule"] in ("plateau", "constant") and not params["gamma_hide"]:
        ignored.append("max_epochs")
    settings = {name: _describe(value) for name, value in params.items() if name not in ignored}
    return joblib.hash((settings, [rows and _summarise(rows) for rows in data], groups))


def _settings(callback: Callback) -> object:
    params = callback.get_params(deep=False)
    described = {name: _describe(value) for name, value in params.items() if name != "sink"}
    return type(callback).__name__, described


def _read(path: Path, device: torch.device) -> State:
    try:
        with allowing_numpy():
            state = torch.load(path, map_location=partial(_place, device), weights_only=True)
        version = state["format_version"]
    except Exception as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start anew.") from error
    return upgraded(state, version, "checkpoint")


def _place(device: torch.device, storage: Storage, saved_on: str) -> Storage:
    """What lay on a GPU goes to this run's device, where a callback expects to find it."""
    where = "cpu" if "cpu" in (saved_on, device.type) else str(device)
    return torch.serialization.default_restore_location(storage, where)


class Resume(Callback):
    """Take up the run in ``saved``, and write its file again after each epoch.

    Call ``load`` before any callback looks at the history, and put this one after them all.
    """

    def __init__(
        self, path: Path, saved: State, activation: Activation, best: KeepBest, track: TrackWeights
    ) -> None:
        self.path = path
        self.saved = saved
        self.activation = activation
        self.best = best
        self.track = track

    def load(self, net: DisPNeuralNet) -> None:
        """Put the saved state into an initialised net."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.n_saved_ = len(self.saved["history"]) if self.saved else 0
        # A longer run cannot be wound back: train anew, and leave its file alone.
        self.resumes_ = 0 < self.n_saved_ <= net.max_epochs
        if self.resumes_:
            # skorch's Checkpoint looks up an epoch's last batch, to fill in its file names.
            net.history = History({**epoch, "batches": [{}]} for epoch in self.saved["history"])
            self.track.epochs_ = self.saved["fingerprints"]
            self.best.best_ = self.saved["best"]
            for name in ("module", "criterion", "optimizer"):
                getattr(net, f"{name}_").load_state_dict(self.saved[name])
            if self.saved["scaler"]:
                net.scaler_.load_state_dict(self.saved["scaler"])
            net.finished = self.saved["finished"]

    def on_train_begin(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        """Restore what the other callbacks have just reset."""
        self.states_ = {
            name: CallbackState(callback)
            for name, callback in net.callbacks_
            if not name.startswith(OWN_PREFIX)
        }
        if not self.resumes_ or self.saved["callbacks"] is None:
            return
        for name, state in self.states_.items():
            state.load(self.saved["callbacks"].get(name, {}))
        # A scheduler steps the rate when it is made, and a Freezer acts in one epoch only.
        groups = zip(
            net.optimizer_.param_groups, self.saved["optimizer"]["param_groups"], strict=True
        )
        for group, saved_group in groups:
            group.update({key: value for key, value in saved_group.items() if key != "params"})
        for name, parameter in net.module_.named_parameters():
            parameter.requires_grad_(name not in self.saved["frozen"])

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        if len(net.history) <= self.n_saved_:
            return
        parts = ("module", "criterion", "optimizer", "scaler")
        state: State = {name: getattr(net, f"{name}_").state_dict() for name in parts} | {
            "format_version": FORMAT_VERSION,
            "seed": net.seed,
            "activation": self.activation,
            "finished": net.finished,
            "best": self.best.best_,
            "fingerprints": self.track.epochs_,
            "callbacks": {name: state.save() for name, state in self.states_.items()},
            "frozen": [name for name, p in net.module_.named_parameters() if not p.requires_grad],
            "history": [{**epoch_record(epoch), "batches": []} for epoch in net.history],
        }
        with atomic_path(self.path) as scratch:
            torch.save(state, scratch)


def epoch_record(epoch: Epoch) -> dict[str, float | str]:
    """An epoch of a skorch history as plain numbers and text, without its batches."""
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in epoch.items()}
    return {k: v for k, v in plain.items() if isinstance(v, int | float | str)}


def _describe(value: object) -> object:
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    if not isinstance(value, nn.Module):
        return text
    tensors = [t for t in value.state_dict().values() if not nn.parameter.is_lazy(t)]
    return text, [tensor.float().cpu().numpy() for tensor in tensors]


def _summarise(rows: LabelledRows) -> tuple[Array, ...]:
    X = rows.X
    if isinstance(X, ImageArray):
        X = X[:: -(-len(X) // _N_SAMPLED_IMAGES)]
    weights = () if rows.draw_weights is None else (rows.draw_weights,)
    return np.asarray(X), rows.target, rows.private, *weights
