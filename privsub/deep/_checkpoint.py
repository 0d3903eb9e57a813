"""Saving a run after each epoch, so that the same call takes it up again."""

import re
from pathlib import Path

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.history import History
from torch import nn

from privsub._input.types import Array, Index
from privsub._state.versions import FORMAT_VERSION, State, upgraded
from privsub._system.files import atomic_path
from privsub.datasets import ImageArray
from privsub.deep._batches import LabelledRows
from privsub.deep._callbacks import KeepBest
from privsub.deep._net import DisPNeuralNet, Epoch

# These say where and how visibly a run happens, not which run it is.
_INCIDENTAL = ("checkpoint", "callbacks", "device", "mixed_precision", "num_workers", "verbose")
# Format 1 had no such parameters, and a run that leaves them alone must find its old file.
_ADDED = {"gamma_hide": 0, "output": "auto"}
_N_SAMPLED_IMAGES = 32


def checkpoint_path(params: State, data: list[LabelledRows | None], groups: Index | None) -> Path:
    """The file of this run, so that the folds and candidates of a search never share one."""
    ignored = [*_INCIDENTAL, *(name for name in _ADDED if params[name] == _ADDED[name])]
    # A run can be made longer, unless its length shapes the learning rate or the kernel penalty.
    if params["schedule"] in ("plateau", "constant") and not params["gamma_hide"]:
        ignored.append("max_epochs")
    settings = {name: _describe(value) for name, value in params.items() if name not in ignored}
    digest = joblib.hash((settings, [rows and _summarise(rows) for rows in data], groups))
    return Path(params["checkpoint"]).expanduser() / f"dispnet-{digest[:16]}.pt"


def read_checkpoint(path: Path) -> State:
    """The saved state, which is empty if the run has not begun."""
    if not path.exists():
        return {}
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except Exception as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start anew.") from error
    return upgraded(state, version, "checkpoint")


class Resume(Callback):
    """Take up the run in ``saved``, and write its file again after each epoch."""

    def __init__(self, path: Path, saved: State, best: KeepBest) -> None:
        self.path = path
        self.saved = saved
        self.best = best

    def load(self, net: DisPNeuralNet) -> None:
        """Put the saved state into an initialised net."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # A longer run cannot be wound back: train anew, and leave its file alone.
        if 0 < len(self.saved.get("history", ())) <= net.max_epochs:
            net.history = History(self.saved["history"])
            self.best.best_ = self.saved["best"]
            for name in ("module", "criterion", "optimizer"):
                getattr(net, f"{name}_").load_state_dict(self.saved[name])
            if self.saved["scaler"]:
                net.scaler_.load_state_dict(self.saved["scaler"])
            net.finished = self.saved["finished"]
        self.n_saved_ = len(self.saved.get("history", ()))

    def on_epoch_end(self, net: DisPNeuralNet, *args: object, **kwargs: object) -> None:
        if len(net.history) <= self.n_saved_:
            return
        parts = ("module", "criterion", "optimizer", "scaler")
        state: State = {name: getattr(net, f"{name}_").state_dict() for name in parts} | {
            "format_version": FORMAT_VERSION,
            "seed": net.seed,
            "activation": self.saved.get("activation", "tanh"),
            "finished": net.finished,
            "best": self.best.best_,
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
