"""Migrations of DisPNet and its checkpoints."""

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


def _checkpoint_keeps_its_relu(state: State) -> State:
    """A run that began in format 1 ends with the network that it began with."""
    return {**state, "activation": "relu"}


MIGRATIONS: Migrations = {
    "DisPNet": {1: _dispnet_keeps_its_relu},
    "checkpoint": {1: _checkpoint_keeps_its_relu},
}
