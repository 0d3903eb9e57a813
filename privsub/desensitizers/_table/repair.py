"""The repair itself: moving each row to the distribution of a label that is dealt at random.

A cell was drawn from its distribution given the row's true label and raw earlier cells. It is moved
to its distribution given the dealt label and the repaired earlier cells. If those distributions are
right, the repaired row is a draw for the dealt label, and so is independent of the true one.

The move is a maximal coupling, which keeps the cell as often as any can. A person's several rows
are moved by quantile instead, so that near values stay near.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from privsub._input.containers import take_rows
from privsub._input.types import Array, Index
from privsub.desensitizers._table import links, secret
from privsub.desensitizers._table.chain import (
    Chain,
    Step,
    bin_probabilities,
    cells_of,
    label_strata,
    level_probabilities,
    levels_of,
    raw_levels,
)
from privsub.desensitizers._table.columns import NUMBER, ParsedColumn, on_lattice
from privsub.desensitizers._table.levels import (
    NO_LEVEL,
    bin_of,
    conformed,
    drawn,
    level_of,
    nearest,
    place_in,
)

# --------------------------------------------------------------------------------------------------
# Moving a value that was drawn from ``own`` so that it is a draw from ``wanted``.
#
# Both have a line of probabilities for each row, or else for each kind of row, and then ``lines``
# says which is each row's. ``draws`` is uniform between 0 and 1.


def draw(wanted: Array, lines: Index, draws: Array) -> Index:
    """A fresh value, which owes nothing to the old one."""
    running = np.cumsum(wanted, axis=1)
    # Lines are laid end to end, so that one search serves all rows.
    running = running / np.maximum(running[:, -1:], 1e-300) + np.arange(len(wanted))[:, None]
    found = np.searchsorted(running.ravel(), lines + np.clip(draws, 1e-10, 1 - 1e-10))
    return np.minimum(found - lines * wanted.shape[1], wanted.shape[1] - 1)


def rank_of(values: Index, own: Array, places: Array) -> Array:
    """The quantile of each row's value. ``places`` says where in the value's own share it lies."""
    lines, running = np.arange(len(values)), np.cumsum(own, axis=1)
    ranks = running[lines, values] - (1 - places) * own[lines, values]
    return ranks / np.maximum(running[:, -1], 1e-300)


def at_rank(wanted: Array, ranks: Array) -> tuple[Index, Array]:
    """The reverse of ``rank_of``: each row's value, and its place in it."""
    lines = np.arange(len(ranks))
    values = draw(wanted, lines, ranks)
    low, high = (rank_of(values, wanted, np.full(len(ranks), end)) for end in (0.0, 1.0))
    return values, np.clip((ranks - low) / np.maximum(high - low, 1e-300), 0, 1)


def keep_rank(values: Index, own: Array, wanted: Array, lines: Index, draws: Array) -> Index:
    """The value at the same quantile."""
    running = np.cumsum(own, axis=1)
    rank = running[lines, values] - draws * own[lines, values]
    return draw(wanted, lines, rank / np.maximum(running[lines, -1], 1e-300))


def keep_value(values: Index, own: Array, wanted: Array, lines: Index, draws: Array) -> Index:
    """The same value as often as can be. Those that must move stay in order among themselves."""
    surplus, lack = np.maximum(own - wanted, 0), np.maximum(wanted - own, 0)
    leaving = surplus[lines, values] / np.maximum(own[lines, values], 1e-300)
    moves = np.flatnonzero((draws < leaving) & lack.any(axis=1)[lines])
    found = values.copy()
    # Among the rows that move, the same draw is uniform again once it is scaled up.
    found[moves] = keep_rank(
        values[moves], surplus, lack, lines[moves], draws[moves] / leaving[moves]
    )
    return found


# --------------------------------------------------------------------------------------------------
# Going through the chain, step by step, for a block of rows.

_BLOCK = 8192
_RARE = 30
# In standard deviations, about the width of a bin. A move by rank is uneven within that width,
# which the spread of a person's values would show. So all ranks, moved or not, are blurred by it.
_BLUR = 0.2


class Batch(NamedTuple):
    """Rows to repair. Draws come from ``hashes``, and from ``people`` who have several rows."""

    table: list[ParsedColumn]
    labels: list[ParsedColumn]
    hashes: list[bytes]
    people: list[bytes] | None

    def take(self, rows: Index) -> "Batch":
        return Batch(
            [cells.take(rows) for cells in self.table],
            [cells.take(rows) for cells in self.labels],
            take_rows(self.hashes, rows),
            take_rows(self.people, rows),
        )

    def chosen(self, strength: float) -> Array:
        """Which rows are repaired. More strength only adds to those."""
        return secret.uniforms(self.people or self.hashes, 1)[:, 0] < strength


def repair_rows(chain: Chain, batch: Batch, rows: Index, new: Sequence[ParsedColumn]) -> None:
    """Write the repair of these rows into ``new``."""
    for block, repair in _repaired_blocks(chain, batch, rows):
        for cells, own in zip(new, repair.new, strict=False):
            cells.put(block, own)


def plan_swaps(chain: Chain, batch: Batch) -> Index:
    """Remember the fitted rows, and hand the rare values that some give up to those that need one.

    A rare value that was drawn by its count would often be released twice, once by its owner and
    once by a row of another class. Knowing the class of either would then name that of the other.
    The result is the row behind each of the chain's ``fitted`` hashes.
    """
    chain["fitted"], first = np.unique(secret.short(batch.hashes), return_index=True)
    if chain["by_rank"]:  # A person's own rows share their rare values, and must go on doing so.
        return first
    blocks = [repair for _, repair in _repaired_blocks(chain, batch, first)]
    before, after = np.hstack([w.before for w in blocks]), np.hstack([w.after for w in blocks])
    for at, step in enumerate(chain["steps"]):
        levels = step["levels"]
        is_single = np.append(
            levels["low"] == levels["high"], np.ones(len(levels["categories"]), bool)
        )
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
    return first


def _repaired_blocks(
    chain: Chain, batch: Batch, rows: Index
) -> Iterator[tuple[Index, "_BlockRepair"]]:
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        own = batch.take(block)
        slots = pd.Index(chain["fitted"]).get_indexer(secret.short(own.hashes))
        repair = _BlockRepair(
            chain, links.with_families(own.table, chain["families"]), own.labels, slots
        )
        draws = secret.uniforms(own.hashes, 1 + 3 * len(chain["steps"]))
        if own.people is not None:
            # A Gaussian copula: a person's rows share draws as far as they share values.
            alike = np.append(1, np.repeat([step["alike"] for step in chain["steps"]], 3))
            shared = secret.uniforms(own.people, len(alike))
            draws = ndtr(np.sqrt(alike) * ndtri(shared) + np.sqrt(1 - alike) * ndtri(draws))
        for at in range(len(chain["steps"])):
            repair.step(at, draws[:, 1 + 3 * at : 4 + 3 * at].T)
        yield block, repair


def _strata(chain: Chain, step: Step, found: Sequence[Index] | Index) -> list[Index]:
    return [label_strata(chain["steps"][label])[found[label]] for label in step["ratios"]]


class _BlockRepair:
    """The state of some rows on their way through the chain.

    ``before`` and ``after`` have each row's level in each step, raw and repaired, and ``raw`` and
    ``new`` have its cells. ``slots`` has each row's position among the fitted ones, or -1.
    """

    def __init__(
        self, chain: Chain, table: list[ParsedColumn], labels: list[ParsedColumn], slots: Index
    ) -> None:
        self.chain, self.steps = chain, chain["steps"]
        self.slots, self.is_new = slots, slots < 0
        self.raw, self.new = table, [cells.take(slice(None)) for cells in table]
        self.before = raw_levels(chain, table, labels)
        self.after = [found.copy() for found in self.before]

    def step(self, at: int, draws: Array) -> None:
        """Repair one variable. ``draws`` has three uniform numbers for each row."""
        step = self.steps[at]
        column = step["column"]
        if step["role"] == "given":
            if lookup := self.chain["lookups"].get(column):
                parent = lookup["parents"][0]
                moved = self.raw[parent].differ(self.new[parent]) | (self.before[at] == NO_LEVEL)
                rows = np.flatnonzero(moved & (self.new[parent].categories >= NUMBER))
                self.new[column].put(rows, links.looked_up(lookup, self.new[parent].take(rows)))
            self.after[at] = level_of(step["levels"], self.new[column])
            return
        if self.chain["by_rank"] and step["role"] != "label":
            is_drawn, places = self._move_ranks(at, draws)
        else:
            is_drawn, places = self._move_levels(at, draws), draws[2]
        swaps = np.vstack([step["swaps"], [NO_LEVEL] * 3])
        _, drew, takes = swaps[pd.Index(step["swaps"][:, 0]).get_indexer(self.slots)].T
        self.after[at] = np.where(self.after[at] == drew, takes, self.after[at])
        moved = np.flatnonzero(is_drawn | (self.after[at] != self.before[at]))
        if step["role"] == "pattern":
            self._set_pattern(step, self.after[at], draws[2])
        elif step["role"] in ("value", "residual"):
            size = self.chain["formats"][column]["step"]
            if len(step["held"]):
                moved, places = np.arange(len(places)), draws[2]
            values = drawn(step["levels"], self.after[at][moved], places[moved], size, step["held"])
            if step["role"] == "value":
                self.new[column].put(moved, values)
            else:
                self._apply_formula(step, moved, values)
        if step["role"] not in ("label", "score"):
            self._keep_order(at)

    def _to_move(self, at: int) -> tuple[Index, Array, Array]:
        """The rows that may have to move; and which must draw a bin afresh, and which a level."""
        step, before = self.steps[at], self.before[at]
        is_fresh = (before == NO_LEVEL) | (step["role"] == "label")
        is_lost = is_fresh | (self.is_new & np.isin(before, step["unsure"]))
        differs = is_lost.copy()
        for other in step["inputs"]:
            differs |= self.before[other] != self.after[other]
            if self.steps[other]["role"] == "label":
                # With no label there is no telling what of the old value is safe to keep.
                is_fresh |= self.before[other] == NO_LEVEL
        return np.flatnonzero(differs), is_fresh, is_lost | is_fresh

    def _bin_probabilities(self, at: int, rows: Index) -> tuple[Index, Array, Array]:
        """These rows' bins, and the probabilities of all bins before and after."""
        step = self.steps[at]
        old = bin_of(step["levels"], self.before[at][rows])
        bin_groups = np.append(step["levels"]["bin_groups"], -1)[old]
        own, wanted = (
            bin_probabilities(self.steps, step, one, rows, bin_groups)
            for one in (self.before, self.after)
        )
        return old, own, wanted

    def _move_ranks(self, at: int, draws: Array) -> tuple[Array, Array]:
        """Move each value to the same quantile, so that near values stay near and none stands out.

        Were only some of a person's values moved, their jumps would show that they had been.
        The result says which rows moved, and where each lies in its new level.
        """
        step, before = self.steps[at], self.before[at]
        levels, places = step["levels"], draws[2].copy()
        rows, is_fresh, _ = self._to_move(at)
        blur = _BLUR if step["inputs"] else 0.0
        rows = np.arange(len(before)) if blur else rows
        old, own, wanted = self._bin_probabilities(at, rows)
        if step["role"] in ("value", "residual"):
            size = self.chain["formats"][step["column"]]["step"]
            places = place_in(
                levels, before, cells_of(self.chain, step, self.raw, []), places, size
            )

        def within_bins(bins: Index, found: list[Index]) -> Iterator[tuple[Index, Index, Array]]:
            strata = np.array(_strata(self.chain, step, found), np.intp).reshape(-1, len(before))
            for one in np.unique(bins[bins >= 0]):
                members, inside = np.flatnonzero(levels["bins"] == one), rows[bins == one]
                yield members, inside, level_probabilities(step, strata[:, inside], members)

        for members, inside, probabilities in within_bins(old, self.before):
            values = np.searchsorted(members, before[inside])
            places[inside] = rank_of(values, probabilities, places[inside])
        ranks = ndtri(rank_of(old, own, places[rows]).clip(1e-9, 1 - 1e-9))
        ranks = ndtr(np.sqrt(1 - blur**2) * ranks + blur * ndtri(draws[1, rows]))
        ranks = np.where(is_fresh[rows], draws[0, rows], ranks)
        bins, places[rows] = at_rank(wanted, ranks)
        for members, inside, probabilities in within_bins(bins, self.after):
            values, places[inside] = at_rank(probabilities, places[inside])
            self.after[at][inside] = members[values]
        return np.isin(np.arange(len(before)), rows), places

    def _move_levels(self, at: int, draws: Array) -> Array:
        """Move each row to a bin and then to a level in it, and say which were drawn afresh."""
        step, before = self.steps[at], self.before[at]
        rows, is_fresh, is_lost = self._to_move(at)
        levels, lines = step["levels"], np.arange(len(rows))
        old, own, wanted = self._bin_probabilities(at, rows)
        move = keep_rank if step["role"] == "score" else keep_value
        bins = np.where(
            is_fresh[rows],
            draw(wanted, lines, draws[0, rows]),
            move(old, own, wanted, lines, draws[0, rows]),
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
            own = level_probabilities(
                step, true, members, np.outer(kinds[0, present], np.isin(members, step["unsure"]))
            )
            wanted = level_probabilities(step, dealt, members)
            picks, held = draw(wanted, lines, draws[1, inside]), ~is_lost[inside]
            places = np.searchsorted(members, before[inside[held]])
            picks[held] = keep_value(places, own, wanted, lines[held], draws[1, inside[held]])
            self.after[at][inside] = members[picks]
        return is_lost

    def _apply_formula(self, step: Step, moved: Index, values: ParsedColumn) -> None:
        """Work a column out from its repaired parents and residual, within what it could hold."""
        column = step["column"]
        formula, size = self.chain["formulas"][column], self.chain["formats"][column]["step"]
        left = cells_of(self.chain, step, self.raw, []).take(slice(None))
        left.put(moved, values)
        changes = [self.raw[parent].differ(self.new[parent]) for parent in formula["parents"]]
        rows = np.union1d(moved, np.flatnonzero(np.any(changes, axis=0)))
        numbers = on_lattice(links.predicted(formula, self.new, size) + left.numbers, size)[rows]
        levels = levels_of(self.chain, column)
        if links.is_lower_bound(formula):
            numbers = _reflected(numbers, levels["low"][0], levels["high"][-1], size)
            numbers = np.fmax(numbers, self.new[formula["parents"][0]].numbers[rows] + 0 * numbers)
        elif formula["binding"]:
            # A total may lie outside the range that was seen, but not below 0.
            numbers = np.maximum(numbers, 0 if levels["low"][0] >= 0 else -np.inf)
        elif len(levels["pool"]):
            numbers = np.where(np.isnan(numbers), np.nan, nearest(levels["pool"], numbers))
        else:
            numbers = _reflected(numbers, levels["low"][0], levels["high"][-1], size)
        self.new[column].put(rows, ParsedColumn(numbers, left.categories[rows]))

    def _keep_order(self, at: int) -> None:
        """Mend the few rows in which this step has put an end before its start."""
        column = self.steps[at]["column"]
        done = {
            step["column"] for step in self.steps[:at] if step["role"] not in ("label", "score")
        }
        for first, second in self.chain["orders"]:
            if column not in (first, second) or (other := first + second - column) not in done:
                continue
            numbers, limits = self.new[column].numbers, self.new[other].numbers
            is_wrong = self.new[first].numbers > self.new[second].numbers
            rows = np.flatnonzero(is_wrong & ~(self.raw[first].numbers > self.raw[second].numbers))
            levels = levels_of(self.chain, column)
            mirrored = np.clip(
                2 * limits[rows] - numbers[rows], levels["low"][0], levels["high"][-1]
            )
            mirrored = on_lattice(mirrored, self.chain["formats"][column]["step"])
            pool = self.steps[at]["held"] if len(self.steps[at]["held"]) else levels["pool"]
            mirrored = nearest(pool, mirrored) if len(pool) else mirrored
            numbers[rows] = (np.minimum if column == first else np.maximum)(mirrored, limits[rows])

    def _set_pattern(self, step: Step, found: Index, draws: Array) -> None:
        column = step["column"]
        wanted = step["levels"]["categories"][found]
        have = cells_of(self.chain, step, self.new, []).categories
        rows = np.flatnonzero((have != wanted) & (have > 0) & (wanted > 0))
        numbers, own = self.new[column].numbers, self.chain["formats"][column]
        levels = levels_of(self.chain, column)
        numbers[rows] = conformed(
            step["pattern"], numbers[rows], wanted[rows], own, levels, draws[rows]
        )


def _reflected(numbers: Array, low: float, high: float, step: float) -> Array:
    """Into the range, without piling up at its ends, where the moved cells would stand out."""
    inside = np.clip(numbers, low, high)
    return np.clip(on_lattice(2 * inside - numbers, step), low, high)
