"""Migrations of DisPNet, its checkpoints and FrozenEncoder."""

from privsub._state.migrations.linear import gets_private_columns
from privsub._state.migrations.types import Migrations, State


def _dispnet_keeps_its_relu(state: State) -> State:
    """In format 1 the named image encoders ended in a ReLU, and there was no kernel penalty."""
    state = {**state, "gamma_hide": 0.0, "output": "auto"}
    if "_layout_" not in state:
        return state
    layout = {**state["_layout_"], "activation": "relu"}
    layout["module"] = {**layout["module"], "output": "bottleneck"}
    if layout["criterion"] is not None:
        layout["criterion"] = {**layout["criterion"], "gamma_hide": 0.0, "output": "bottleneck"}
    return {**state, "_layout_": layout}


def _dispnet_keeps_its_odds(state: State) -> State:
    """Format 2 set no limit to the log-odds, and pickled the user's modules whole."""
    state = {**gets_private_columns(state), "_modules": {}}
    if "_layout_" not in state:
        return state
    layout, net = state["_layout_"], state["net_"]
    if layout["encoder"] is None:
        net = {**net, "encoder": _whole(net["encoder"])}
    layout = {**layout, "module": {**layout["module"], "most_log_odds": None}}
    return {**state, "_layout_": layout, "net_": net}


def _frozen_encoder_stays_whole(state: State) -> State:
    """Format 2 pickled the user's module whole."""
    state = {**state, "_modules": {}}
    if "encoder_" in state and state["_name_"] is None:
        state["encoder_"] = _whole(state["encoder_"])
    return state


def _whole(module: object) -> State:
    return {"skeleton": module, "tensors": []}


def _checkpoint_keeps_its_relu(state: State) -> State:
    """A run that began in format 1 ends with its own network, and has no state of callbacks."""
    return {**state, "activation": "relu", "fingerprints": {}, "callbacks": None, "frozen": []}


MIGRATIONS: Migrations = {
    "DisPNet": {1: _dispnet_keeps_its_relu, 2: _dispnet_keeps_its_odds},
    "FrozenEncoder": {2: _frozen_encoder_stays_whole},
    "checkpoint": {1: _checkpoint_keeps_its_relu},
}
