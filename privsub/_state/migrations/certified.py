"""Migrations of certificates and CertifiedDesensitizer."""

from privsub._state.migrations.types import Migrations, State


def _certificate_gets_a_unit(state: State) -> State:
    """Format 1 weighed rows equally, even in groups."""
    return {**state, "unit": "row"}


MIGRATIONS: Migrations = {
    "Certificate": {1: _certificate_gets_a_unit},
}
