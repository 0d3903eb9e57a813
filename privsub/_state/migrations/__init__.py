"""How the state that each older format saved becomes that of the next."""

from privsub._state.migrations import attacks, certified, general, linear, networks, reports
from privsub._state.migrations.types import Migrations, State

__all__ = ["MIGRATIONS", "State"]

MIGRATIONS: Migrations = {
    name: steps
    for part in (attacks, certified, general, linear, networks, reports)
    for name, steps in part.MIGRATIONS.items()
}
