"""Migrations of fitted attacks."""

import numpy as np

from privsub._state.migrations.types import Migrations, State


def _clusters_get_votes(state: State) -> State:
    """Format 1 kept only the class that won each cluster."""
    state = dict(state)
    if "_names_" in state:
        state["_votes_"] = np.eye(len(state["classes_"]))[state.pop("_names_")]
    return state


MIGRATIONS: Migrations = {
    "DBSCANAttack": {1: _clusters_get_votes},
}
