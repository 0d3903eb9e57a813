"""Walking the chain: each row is dealt a label at random, and changed as little as fits that label.

A step's variable was drawn from its chances given the row's true label and raw cells. It is moved
to its chances given the dealt label and the repaired cells. If the chances are right, the repaired
row is a draw for the dealt label, and so is independent of the true one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from privsub._input.types import Array, Index
from privsub.desensitizers._table import coupling, habits, links, secret
from privsub.desensitizers._table.cells import NUMBER, Cells, on_lattice
from privsub.desensitizers._table.chain import (
    Chain,
    Step,
    bin_chances,
    cells_of,
    level_chances,
    levels_of,
    raw_levels,
    strata_of,
)
from privsub.desensitizers._table.levels import NO_LEVEL, bin_of, drawn, level_of

_BLOCK = 8192
_RARE = 30


def repaired(
    chain: Chain,
    table: Sequence[Cells],
    labels: Sequence[Cells],
    prints: list[bytes],
    strength: float,
) -> tuple[list[Cells], Array]:
    """The new cells, and which rows were repaired. More strength only adds to those."""
    chosen = secret.uniforms(prints, 1)[:, 0] < strength
    new = [cells.take(slice(None)) for cells in table]
    for rows, walk in _walks(chain, table, labels, prints, np.flatnonzero(chosen)):
        for cells, own in zip(new, walk.new, strict=False):
            cells.put(rows, own)
    return new, chosen


def plan_swaps(
    chain: Chain, table: Sequence[Cells], labels: Sequence[Cells], prints: list[bytes]
) -> None:
    """Remember the fitted rows, and hand the rare values that some give up to those that need one.

    A rare value that was drawn by its count would often be released twice, once by its owner and
    once by a row of another class. Knowing the class of either would then name that of the other.
    """
    chain["fitted"], first = np.unique(secret.short(prints), return_index=True)
    walks = [walk for _, walk in _walks(chain, table, labels, prints, first)]
    before, after = np.hstack([w.before for w in walks]), np.hstack([w.after for w in walks])
    for at, step in enumerate(chain["steps"]):
        levels = step["levels"]
        is_single = np.append(levels["low"] == levels["high"], np.ones(len(levels["marks"]), bool))
        is_rare = np.append(is_single & (levels["counts"] < _RARE), False)
        queues: dict[tuple[int, ...], list[int]] = defaultdict(list)
        moved = (before[at] != after[at]) & (step["role"] == "value")
        true, dealt = (
            np.transpose([bin_of(levels, own[at]), *_strata(chain, step, own)])
            for own in (before, after)
        )
        for row in np.flatnonzero(moved & is_rare[before[at]]):
            queues[tuple(true[row])].append(before[at, row])
        swaps = [
            (row, after[at, row], queue.pop())
            for row in np.flatnonzero(moved & is_rare[after[at]])
            if (queue := queues[tuple(dealt[row])])
        ]
        step["swaps"] = np.array(swaps, dtype=np.intp).reshape(-1, 3)


def _walks(
    chain: Chain, table: Sequence[Cells], labels: Sequence[Cells], prints: list[bytes], rows: Index
) -> Iterator[tuple[Index, "_Walk"]]:
    whole = links.with_families(table, chain["families"])
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        own = [prints[row] for row in block]
        luck = secret.uniforms(own, 1 + 3 * len(chain["steps"]))
        slots = pd.Index(chain["fitted"]).get_indexer(secret.short(own))
        walk = _Walk(
            chain, [one.take(block) for one in whole], [one.take(block) for one in labels], slots
        )
        for at in range(len(chain["steps"])):
            walk.step(at, luck[:, 1 + 3 * at : 4 + 3 * at].T)
        yield block, walk


def _strata(chain: Chain, step: Step, found: Sequence[Index] | Index) -> list[Index]:
    return [strata_of(chain["steps"][label])[found[label]] for label in step["ratios"]]


class _Walk:
    """``slots`` has each row's position among the fitted ones, or -1."""

    def __init__(self, chain: Chain, table: list[Cells], labels: list[Cells], slots: Index) -> None:
        self.chain, self.steps = chain, chain["steps"]
        self.slots, self.is_new = slots, slots < 0
        self.raw, self.new = table, [cells.take(slice(None)) for cells in table]
        self.before = raw_levels(chain, table, labels)
        self.after = [found.copy() for found in self.before]

    def step(self, at: int, luck: Array) -> None:
        step = self.steps[at]
        column = step["column"]
        if step["role"] == "given":
            if lookup := self.chain["lookups"].get(column):
                parent = lookup["parents"][0]
                moved = self.raw[parent].differ(self.new[parent]) | (self.before[at] == NO_LEVEL)
                rows = np.flatnonzero(moved & (self.new[parent].marks >= NUMBER))
                self.new[column].put(rows, links.looked_up(lookup, self.new[parent].take(rows)))
            self.after[at] = level_of(step["levels"], self.new[column])
            return
        is_drawn = self._move_levels(at, luck)
        swaps = np.vstack([step["swaps"], [NO_LEVEL] * 3])
        _, drew, takes = swaps[pd.Index(step["swaps"][:, 0]).get_indexer(self.slots)].T
        self.after[at] = np.where(self.after[at] == drew, takes, self.after[at])
        moved = np.flatnonzero(is_drawn | (self.after[at] != self.before[at]))
        if step["role"] == "habit":
            self._set_habit(step, self.after[at], luck[2])
        elif step["role"] in ("value", "residual"):
            size = self.chain["formats"][column]["step"]
            values = drawn(step["levels"], self.after[at][moved], luck[2, moved], size)
            if step["role"] == "value":
                self.new[column].put(moved, values)
            else:
                self._apply_formula(step, moved, values)

    def _move_levels(self, at: int, luck: Array) -> Array:
        """Move each row to a bin and then to a level in it, and say which were drawn afresh."""
        step, before = self.steps[at], self.before[at]
        levels = step["levels"]
        is_fresh = (before == NO_LEVEL) | (step["role"] == "label")
        is_lost = is_fresh | (self.is_new & np.isin(before, step["unsure"]))
        differs = is_lost.copy()
        for other in step["inputs"]:
            differs |= self.before[other] != self.after[other]
            if self.steps[other]["role"] == "label":
                # With no label there is no telling what of the old value is safe to keep.
                is_fresh |= self.before[other] == NO_LEVEL
        is_lost |= is_fresh
        rows = np.flatnonzero(differs)
        old, lines = bin_of(levels, before[rows]), np.arange(len(rows))
        homes = np.append(levels["homes"], -1)[old]
        own, wanted = (
            bin_chances(self.steps, step, one, rows, homes) for one in (self.before, self.after)
        )
        move = coupling.keep_rank if step["role"] == "score" else coupling.keep_value
        bins = np.where(
            is_fresh[rows],
            coupling.draw(wanted, lines, luck[0, rows]),
            move(old, own, wanted, lines, luck[0, rows]),
        )
        is_lost[rows[bins != old]] = True
        strata = [*_strata(self.chain, step, self.before), *_strata(self.chain, step, self.after)]
        kinds, kind_of = np.unique(
            np.array([self.is_new, *strata], dtype=np.intp), axis=1, return_inverse=True
        )
        for one in np.unique(bins):
            members, inside = np.flatnonzero(levels["bins"] == one), rows[bins == one]
            present, lines = np.unique(kind_of.ravel()[inside], return_inverse=True)
            true, dealt = np.split(kinds[1:, present], 2)
            own = level_chances(
                step, true, members, np.outer(kinds[0, present], np.isin(members, step["unsure"]))
            )
            wanted = level_chances(step, dealt, members)
            picks, held = coupling.draw(wanted, lines, luck[1, inside]), ~is_lost[inside]
            places = np.searchsorted(members, before[inside[held]])
            picks[held] = coupling.keep_value(
                places, own, wanted, lines[held], luck[1, inside[held]]
            )
            self.after[at][inside] = members[picks]
        return is_lost

    def _apply_formula(self, step: Step, moved: Index, values: Cells) -> None:
        column = step["column"]
        formula, size = self.chain["formulas"][column], self.chain["formats"][column]["step"]
        left = cells_of(self.chain, step, self.raw, []).take(slice(None))
        left.put(moved, values)
        changes = [self.raw[parent].differ(self.new[parent]) for parent in formula["parents"]]
        rows = np.union1d(moved, np.flatnonzero(np.any(changes, axis=0)))
        numbers = on_lattice(links.predicted(formula, self.new, size) + left.numbers, size)[rows]
        levels = levels_of(self.chain, column)
        if formula["binding"]:  # A total may lie outside the range that was seen, but not below 0.
            numbers = np.maximum(numbers, 0 if levels["low"][0] >= 0 else -np.inf)
        elif len(levels["pool"]):
            numbers = np.where(np.isnan(numbers), np.nan, habits.nearest(levels["pool"], numbers))
        else:
            numbers = _reflected(numbers, levels["low"][0], levels["high"][-1], size)
        self.new[column].put(rows, Cells(numbers, left.marks[rows]))

    def _set_habit(self, step: Step, found: Index, luck: Array) -> None:
        column = step["column"]
        wanted = step["levels"]["marks"][found]
        have = cells_of(self.chain, step, self.new, []).marks
        rows = np.flatnonzero((have != wanted) & (have > 0) & (wanted > 0))
        numbers, own = self.new[column].numbers, self.chain["formats"][column]
        levels = levels_of(self.chain, column)
        numbers[rows] = habits.conformed(
            step["habit"], numbers[rows], wanted[rows], own, levels, luck[rows]
        )


def _reflected(numbers: Array, low: float, high: float, step: float) -> Array:
    """Into the range, without piling up at its ends, where the moved cells would stand out."""
    inside = np.clip(numbers, low, high)
    return np.clip(on_lattice(2 * inside - numbers, step), low, high)
