"""Migrations of certificates and CertifiedDesensitizer."""

from privsub._state.migrations.linear import gets_private_columns
from privsub._state.migrations.types import Migrations, State


def _certificate_gets_a_unit(state: State) -> State:
    """Format 1 weighed rows equally, even in groups."""
    return {**state, "unit": "row"}


def _gets_no_search(state: State) -> State:
    """Formats 1 and 2 only rounded an output, and kept nothing to predict ``y`` from."""
    state = {**state, "sensitive_type": "auto", "utility_type": "auto"}
    if "_cells_" not in state:
        return state
    return gets_private_columns({**state, "_search_": None, "_answers_": None})


MIGRATIONS: Migrations = {
    "Certificate": {1: _certificate_gets_a_unit},
    "CertifiedDesensitizer": {2: _gets_no_search},
}
