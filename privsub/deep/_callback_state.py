"""What callbacks learn in training, as data that a checkpoint loads without running any code."""

import pickle
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import cast

import numpy as np
import torch
from skorch.callbacks import Callback, EpochScoring, EpochTimer, PrintLog

from privsub._state.versions import State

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
