"""Migrations of GeneralDesensitizer."""

from privsub._state.migrations.linear import gets_private_columns
from privsub._state.migrations.types import Migrations, State


def _names_its_method(state: State) -> State:
    """Format 2 always released the network's code."""
    state = {**gets_private_columns(state), "output": "components"}
    if "_encoder_" not in state:
        return state
    return {**state, "method_": "code", "_encoder_": {**state["_encoder_"], "kind": "code"}}


MIGRATIONS: Migrations = {"GeneralDesensitizer": {2: _names_its_method}}
