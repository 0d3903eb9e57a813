"""Migrations of reports."""

from privsub._state.migrations.types import Migrations, State


def _report_gets_empty_parts(state: State) -> State:
    new = ("outcome", "passed", "max_leakage", "advice", "audited", "date", "privsub_version")
    return {**dict.fromkeys(new), **state}


MIGRATIONS: Migrations = {
    "PrivacyReport": {1: _report_gets_empty_parts},
}
