"""How the state that each older format saved becomes that of the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

# An object's attributes by name, as they are saved.
State = dict[str, Any]


def _certificate_gets_a_unit(state: State) -> State:
    """Format 1 weighed rows equally, even in groups."""
    return {**state, "unit": "row"}


def _report_gets_empty_parts(state: State) -> State:
    new = ("outcome", "passed", "max_leakage", "advice", "audited", "date", "privsub_version")
    return {**dict.fromkeys(new), **state}


def _clusters_get_votes(state: State) -> State:
    """Format 1 kept only the class that won each cluster."""
    state = dict(state)
    if "_names_" in state:
        state["_votes_"] = np.eye(len(state["classes_"]))[state.pop("_names_")]
    return state


def _moments_get_weights(state: State) -> State:
    """In format 1 every row had a weight of 1, and every label was known."""
    if "_moments_" not in state:
        return state
    moments = state["_moments_"]
    labels = [{**label, "known_sum": None} for label in moments["labels"]]
    return {**state, "_moments_": {**moments, "weight": moments["n_rows"], "labels": labels}}


def _utility_gets_no_adaptation(state: State) -> State:
    """Format 1 held no column back, and used the ridge as it was given."""
    if "_map_" in state:
        state = {**state, "ridge_": state["ridge"]}
    if state.get("_fourier_") is None:
        return state
    return {**state, "_fourier_": {**state["_fourier_"], "reach": None}}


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


# MIGRATIONS[name][n] turns the state of the class of that name from version n into version n + 1.
# A class whose state did not change between two versions has no entry.
MIGRATIONS: dict[str, dict[int, Callable[[State], State]]] = {
    "Certificate": {1: _certificate_gets_a_unit},
    "PrivacyReport": {1: _report_gets_empty_parts},
    "RDCADesensitizer": {1: _moments_get_weights},
    "UtilityDesensitizer": {1: _utility_gets_no_adaptation},
    "DBSCANAttack": {1: _clusters_get_votes},
    "DisPNet": {1: _dispnet_keeps_its_relu},
    "checkpoint": {1: _checkpoint_keeps_its_relu},
}
