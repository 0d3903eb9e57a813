"""Migrations of GeneralDesensitizer."""

from privsub._state.migrations.types import Migrations

MIGRATIONS: Migrations = {}
