"""Checking parameters. Every refusal reads "<name> must be <what>; got <value>"."""

import math
from collections.abc import Collection, Hashable
from numbers import Integral, Real
from typing import Literal

import numpy as np

Ends = Literal["[]", "(]", "[)", "()"]


def check_that(name: str, value: object, holds: bool, what: str) -> None:
    """Refuse ``value`` unless its rule ``holds``; ``what`` describes the values allowed."""
    if not holds:
        raise ValueError(f"{name} must be {what}; got {value!r}.")


def check_number(
    name: str,
    value: object,
    low: float = 0.0,
    high: float = math.inf,
    *,
    ends: Ends = "[]",
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number between ``low`` and ``high``, or one of the values in ``also``.

    ``ends`` says, as in an interval, whether each limit is itself allowed.
    """
    if _is_among(value, also):
        return
    holds = False
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        above = float(value) >= low if ends[0] == "[" else float(value) > low
        below = float(value) <= high if ends[1] == "]" else float(value) < high
        holds = above and below
    if high < math.inf:
        span = (
            f"from {low:g} to {high:g}"
            if ends == "[]"
            else f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
        )
    else:
        span = f"of at least {low:g}" if ends[0] == "[" else f"above {low:g}"
    check_that(name, value, holds, f"a finite number {span}{_or_one_of(also)}")


def check_confidence(value: object) -> None:
    """Require a probability that is neither 0 nor 1."""
    holds = isinstance(value, Real) and 0 < float(value) < 1
    check_that("confidence", value, holds, "between 0 and 1, such as 0.95")


def check_count(
    name: str, value: object, low: int = 1, *, also: Collection[str | None] = ()
) -> None:
    """Require a whole number of at least ``low``, or one of the values in ``also``."""
    holds = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low
    what = f"a whole number of at least {low}{_or_one_of(also)}"
    check_that(name, value, holds or _is_among(value, also), what)


def check_flag(name: str, value: object, *, also: Collection[str | None] = ()) -> None:
    """Require True or False, or one of the values in ``also``."""
    holds = isinstance(value, bool | np.bool_) or _is_among(value, also)
    check_that(name, value, holds, f"True or False{_or_one_of(also)}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of a few values."""
    check_that(name, value, _is_among(value, choices), f"one of {list(choices)}")


def _is_among(value: object, choices: Collection[object]) -> bool:
    return isinstance(value, Hashable) and value in choices


def _or_one_of(values: Collection[str | None]) -> str:
    return "".join(f", or {value!r}" for value in values)
