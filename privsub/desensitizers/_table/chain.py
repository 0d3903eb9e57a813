"""What ``fit`` learns: a chain of steps, each with one variable's chances given earlier ones."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from scipy.special import softmax

from privsub._input.types import Array, Index
from privsub.desensitizers._table import habits, links
from privsub.desensitizers._table.cells import Cells, Format
from privsub.desensitizers._table.levels import Levels, bin_of, coarse_codes, level_of
from privsub.desensitizers._table.links import Formula, Lookup
from privsub.desensitizers._table.network import Network, features, logits

# "label" is a private label, and "score" the predicted utility label. The others are of a column:
# its "value"; the "residual" of its formula; a habit; or what it is "given" as, by the user or by
# its link, which only later steps look at.
Role = Literal["label", "score", "value", "residual", "habit", "given"]
MOST_CLASSES = 1000
_NEVER = 50.0


class Step(TypedDict):
    """One variable. ``column`` is its position among the columns, or among the labels."""

    role: Role
    column: int
    habit: str
    levels: Levels
    inputs: list[int]  # earlier steps
    network: Network | None
    impossible: list[Array]  # for each input, by its bin and this step's
    ratios: dict[int, Array]  # for some label steps, by this step's level and their stratum
    unsure: Index  # levels too little known to stay in a new row
    swaps: Index  # for some fitted rows: the slot, the level drawn and the level taken instead


def new_step(role: Role, column: int, levels: Levels, habit: str = "") -> Step:
    """A step that has yet to be fitted."""
    return Step(
        role=role,
        column=column,
        habit=habit,
        levels=levels,
        inputs=[],
        network=None,
        impossible=[],
        ratios={},
        unsure=np.arange(0),
        swaps=np.empty((0, 3), dtype=np.intp),
    )


class Score(TypedDict):
    """The utility label's model. ``edges`` cut its chances times ``direction`` into grades."""

    inputs: list[int]
    network: Network
    direction: Array
    edges: Array


class Chain(TypedDict):
    """Columns that stand for ``families`` of dummies follow those of the table."""

    formats: list[Format]
    families: list[list[int]]
    lookups: dict[int, Lookup]
    formulas: dict[int, Formula]
    steps: list[Step]
    score: Score | None
    fitted: Array  # a short fingerprint of each fitted row


def cells_of(chain: Chain, step: Step, table: Sequence[Cells], labels: Sequence[Cells]) -> Cells:
    """A step's variable in these rows. The score is found from the levels of the others."""
    column = step["column"]
    if step["role"] == "label":
        return labels[column]
    own = chain["formats"][column]
    if step["role"] == "residual":
        return links.residuals(chain["formulas"][column], table, column, own["step"])
    if step["role"] == "habit":
        return habits.habit_cells(step["habit"], table[column], own, levels_of(chain, column))
    return table[column]


def levels_of(chain: Chain, column: int) -> Levels:
    """The levels of a column's own values."""
    roles = ("value", "given")
    return next(s["levels"] for s in chain["steps"] if s["column"] == column and s["role"] in roles)


def raw_levels(chain: Chain, table: Sequence[Cells], labels: Sequence[Cells]) -> list[Index]:
    """Each row's level in each step."""
    found = [
        np.empty(0, dtype=np.intp)
        if step["role"] == "score"
        else level_of(step["levels"], cells_of(chain, step, table, labels))
        for step in chain["steps"]
    ]
    for at, step in enumerate(chain["steps"]):
        if step["role"] == "score" and chain["score"]:
            found[at] = level_of(step["levels"], scored(chain["score"], chain["steps"], found))
    return found


def shown(
    steps: Sequence[Step],
    inputs: Sequence[int],
    found: Sequence[Index],
    rows: Index,
    dtype: type = float,
) -> Array:
    """A network's features for some rows."""
    return features(
        [steps[at]["levels"] for at in inputs], [found[at][rows] for at in inputs], dtype
    )


def scored(score: Score, steps: Sequence[Step], found: Sequence[Index]) -> Cells:
    """Each row's grade."""
    n_rows = len(found[score["inputs"][0]])
    parts = [
        softmax(logits(score["network"], shown(steps, score["inputs"], found, rows)), axis=1)
        for rows in np.array_split(np.arange(n_rows), n_rows // 8192 + 1)
    ]
    return Cells.of_numbers(
        1.0 * np.searchsorted(score["edges"], np.vstack(parts) @ score["direction"])
    )


def strata_of(label: Step) -> Index:
    """For each level of a label, its class or its band."""
    return coarse_codes(label["levels"], MOST_CLASSES)


def bin_chances(
    steps: Sequence[Step], step: Step, found: Sequence[Index], rows: Index, homes: Index
) -> Array:
    """The chance of each of the step's bins in these rows, which must stay in their ``homes``."""
    levels = step["levels"]
    if step["network"]:
        scores = logits(step["network"], shown(steps, step["inputs"], found, rows))
    else:
        scores = np.tile(np.log(np.bincount(levels["bins"], levels["counts"])), (len(rows), 1))
    for at, barred in zip(step["inputs"], step["impossible"], strict=True):
        scores -= _NEVER * barred[bin_of(steps[at]["levels"], found[at][rows])]
    scores -= 4 * _NEVER * ((homes[:, None] != levels["homes"]) & (homes[:, None] >= 0))
    return softmax(scores, axis=1)


def level_chances(step: Step, strata: Index, members: Index, barred: Array | int = 0) -> Array:
    """The chances of one bin's ``members``, but for those ``barred``, in each kind of row.

    ``strata`` has a line for each label in the step's ratios, and a column for each kind.
    """
    chances = np.tile(step["levels"]["counts"][members], (strata.shape[1], 1)) * (1 - barred)
    for ratios, own in zip(step["ratios"].values(), strata, strict=True):
        chances *= ratios[members].T[own]
    return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
