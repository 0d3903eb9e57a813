"""Migrations of RDCA, UtilityDesensitizer, and what every desensitizer holds."""

import numpy as np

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


def _moments_get_sizes(state: State) -> State:
    """Format 2 knew only the weight of each class, and removed no component for few rows."""
    state = gets_private_columns(state)
    if "_moments_" not in state:
        return state
    moments = state["_moments_"]
    per_weight = moments["n_rows"] / moments["weight"]
    labels = [
        {
            **label,
            "sizes": np.ceil(label["counts"] * per_weight - 1e-9).astype(int),
            "n_unknown": round((moments["weight"] - label["counts"].sum()) * per_weight),
            "settled": None,
            "guessed": False,
        }
        for label in moments["labels"]
    ]
    n_different = moments["n_rows"]
    if "mean_" not in state:  # It is yet to be solved, and must come out as it would have.
        n_different = max(n_different, 2 * len(moments["squares"]))
    names = [x["name"] for x in labels if not x["name"].startswith("sensitive_features")]
    return {
        **state,
        "_moments_": {**moments, "labels": labels, "n_different": n_different},
        "private_columns_": names,
        "_index_guard_": {**state["_index_guard_"], "held": list(names)},
    }


def _utility_gets_no_adaptation(state: State) -> State:
    """Format 1 held no column back, and used the ridge as it was given."""
    if "_map_" in state:
        state = {**state, "ridge_": state["ridge"]}
    if state.get("_fourier_") is None:
        return state
    return {**state, "_fourier_": {**state["_fourier_"], "reach": None}}


MIGRATIONS: Migrations = {
    "RDCADesensitizer": {1: _moments_get_weights, 2: _moments_get_sizes},
    "UtilityDesensitizer": {1: _utility_gets_no_adaptation, 2: gets_private_columns},
    "NoDesensitizer": {2: gets_private_columns},
    "BaseDesensitizer": {2: gets_private_columns},
}
