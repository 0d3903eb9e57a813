"""Migrations of RDCA, UtilityDesensitizer, and what every desensitizer holds."""

from privsub._state.migrations.types import Migrations, State


def gets_private_columns(state: State) -> State:
    """Formats 1 and 2 kept no names of private columns, and nothing to know them by in an index."""
    if not any(name.endswith("_") for name in state):
        return state
    guard: State = {"held": [], "cleared": [], "labels": []}
    return {**state, "private_columns_": [], "_index_guard_": guard}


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


MIGRATIONS: Migrations = {
    "RDCADesensitizer": {1: _moments_get_weights, 2: gets_private_columns},
    "UtilityDesensitizer": {1: _utility_gets_no_adaptation, 2: gets_private_columns},
    "NoDesensitizer": {2: gets_private_columns},
    "BaseDesensitizer": {2: gets_private_columns},
}
