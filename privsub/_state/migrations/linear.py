"""Migrations of RDCA and UtilityDesensitizer."""

from privsub._state.migrations.types import Migrations, State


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
    "RDCADesensitizer": {1: _moments_get_weights},
    "UtilityDesensitizer": {1: _utility_gets_no_adaptation},
}
