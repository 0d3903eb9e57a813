"""What a migration is."""

from collections.abc import Callable
from typing import Any

# An object's attributes by name, as they are saved.
State = dict[str, Any]

# migrations[name][n] turns the state of the class of that name from version n into version n + 1.
# A class whose state did not change between two versions has no entry.
Migrations = dict[str, dict[int, Callable[[State], State]]]
