"""Choosing the steps of the chain, and their order."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from privsub._input.label import Label
from privsub._input.types import Index
from privsub.desensitizers._table import habits, learning, links
from privsub.desensitizers._table.cells import NUMBER, UNSEEN, Cells, Format
from privsub.desensitizers._table.chain import MOST_CLASSES, Chain, Step, new_step, strata_of
from privsub.desensitizers._table.dependence import LevelCounts, association
from privsub.desensitizers._table.levels import Levels, coarse_codes, drawn, find_levels, level_of

# A category with fewer rows than this, all of one class, is never released.
_FEWEST_ROWS = 5
# In chi-square a row: a habit that tells less is not worth the cells that it would move.
_LITTLE = 0.01
_SURE = 3.0
# The share of a label's variance that looking up a repeated number may tell.
_MUCH_BY_VALUE = 0.1


def fit_chain(
    table: Sequence[Cells],
    formats: Sequence[Format],
    labels: Sequence[Cells],
    kept: Collection[int],
    utility: Label | None,
    rng: np.random.Generator,
) -> Chain:
    """Learn the repair. Every row must have all its labels."""
    planner = _Planner(table, formats, labels, kept, rng)
    chain = planner.chain
    steps = chain["steps"]
    is_usable = [own["kind"] != "opaque" for own in chain["formats"]]
    steps += [new_step("given", j, find_levels(table[j])) for j in sorted(kept) if is_usable[j]]
    steps += planner.label_steps
    telling = {j: planner.telling(j) for j in range(len(planner.table)) if j not in kept}
    score_at = None
    for column in planner.parents_first(sorted(telling, key=telling.__getitem__)):
        # Columns that tell nothing come before the score, and so need not move to suit it.
        if score_at is None and telling[column]:
            score_at = len(steps)
        steps += planner.steps_of(column)
    if utility is not None and score_at is not None:
        learning.add_score(chain, score_at, planner.table, labels, utility, rng)
    learning.fit_steps(chain, planner.table, labels, rng)
    return chain


class _Planner:
    def __init__(
        self,
        table: Sequence[Cells],
        formats: Sequence[Format],
        labels: Sequence[Cells],
        kept: Collection[int],
        rng: np.random.Generator,
    ) -> None:
        self.kept, self.rng = kept, rng
        self.label_steps = [
            new_step("label", at, find_levels(cells, is_label=True))
            for at, cells in enumerate(labels)
        ]
        self.strata = [
            strata_of(step)[level_of(step["levels"], cells)]
            for step, cells in zip(self.label_steps, labels, strict=True)
        ]
        families = links.dummy_families(table)
        self.table = links.with_families(table, families)
        formats = [
            *formats,
            *(Format(kind="marks", marks=[], spelling=None, step=0.0) for _ in families),
        ]
        pairs = [(len(table) + at, member) for at, own in enumerate(families) for member in own]
        members = {member for _, member in pairs}
        pairs += [pair for pair in links.determined(self.table, kept) if not members & set(pair)]
        roots: dict[int, int] = {}
        self.held_by: dict[int, list[int]] = {}  # the kept columns that a column determines
        for parent, child in pairs:
            if child in kept:
                self.held_by.setdefault(parent, []).append(child)
            elif child not in roots and parent not in roots:
                roots[child] = parent
        self.chain = Chain(
            formats=formats,
            families=families,
            lookups={
                child: links.find_lookup(self.table, root, child) for child, root in roots.items()
            },
            formulas=links.find_formulas(self.table, formats, {*kept, *self.held_by}, roots),
            steps=[],
            score=None,
            fitted=np.arange(0),
        )

    def telling(self, column: int) -> float:
        """How much a column tells of the labels."""
        levels = find_levels(self.table[column])
        codes = coarse_codes(levels, 32)[level_of(levels, self.table[column])]
        found = [association(codes, strata) for strata in self.strata]
        return sum(size for score, size in found if score > _SURE)

    def parents_first(self, columns: Sequence[int]) -> list[int]:
        """The same order, but that a linked column comes straight after its last parent."""
        linked = {**self.chain["lookups"], **self.chain["formulas"]}
        waiting = {column: set(link["parents"]) - set(self.kept) for column, link in linked.items()}
        order = []
        queue = [column for column in columns if not waiting.get(column)]
        while queue:
            order.append(column := queue.pop(0))
            for child, parents in waiting.items():
                if parents == {column}:
                    queue.insert(0, child)
                parents.discard(column)
        return order

    def steps_of(self, column: int) -> Iterator[Step]:
        cells, own = self.table[column], self.chain["formats"][column]
        if column in self.chain["lookups"]:
            yield new_step("given", column, find_levels(cells))
            return
        if formula := self.chain["formulas"].get(column):
            left = links.residuals(formula, self.table, column, own["step"])
            yield new_step("residual", column, find_levels(self._without_rare_marks(left)))
            yield new_step("given", column, levels := find_levels(cells))
        else:
            held = [links.ranks_of(self.table[child]) for child in self.held_by.get(column, [])]
            groups = np.unique(held, axis=1, return_inverse=True)[1].ravel() if held else None
            by_value = self._values_tell(cells)
            cells = cells if held else self._without_rare_marks(cells)
            yield new_step("value", column, levels := find_levels(cells, groups, by_value=by_value))
            if by_value:
                return
        # Setting a habit moves a value a little, which could break a rule that it is bound by.
        is_bound = column in self.held_by or bool(formula and formula["binding"])
        if len(levels["low"]) > 24 and not is_bound:
            yield from self._habit_steps(column, levels)

    def _values_tell(self, cells: Cells) -> bool:
        """Whether rows that share a number share a class, as with a survey's weights."""
        rows = np.flatnonzero(cells.marks == NUMBER)
        counts = np.unique(cells.numbers[rows], return_counts=True)[1]
        repeated = counts[counts > 1].sum() / len(cells.marks)
        if repeated < _MUCH_BY_VALUE:
            return False
        levels = find_levels(cells, by_value=True)
        found = level_of(levels, cells)[rows]
        alike = [
            LevelCounts(found, levels["bins"], own[rows], own.max() + 1).alike
            for own in self.strata
        ]
        return max(alike) * repeated > _MUCH_BY_VALUE

    def _habit_steps(self, column: int, levels: Levels) -> Iterator[Step]:
        """A step for each habit that tells of a label, or that a drawn value would lack."""
        cells, own = self.table[column], self.chain["formats"][column]
        found = level_of(levels, cells)
        rows = np.flatnonzero(cells.marks == NUMBER)
        cells, found = cells.take(rows), found[rows]
        redrawn = drawn(levels, found, self.rng.random(len(rows)), own["step"])
        for habit in habits.habits_of(own, levels):
            real, made = (habits.habit_cells(habit, c, own, levels).marks for c in (cells, redrawn))
            tests = [
                association(real, strata[rows], levels["bins"][found]) for strata in self.strata
            ]
            tests.append(association(np.append(real, made), np.repeat([0, 1], len(rows))))
            if any(score > _SURE and size > _LITTLE for score, size in tests):
                whole = habits.habit_cells(habit, self.table[column], own, levels)
                yield new_step("habit", column, find_levels(whole), habit)

    def _without_rare_marks(self, cells: Cells) -> Cells:
        """A rare mark that one class alone has would name that class, whatever was done with it."""
        rows = np.flatnonzero(cells.marks >= 0)
        marks = cells.marks[rows]
        is_own = np.zeros(marks.max(initial=0) + 1, dtype=bool)
        for strata in self.strata:
            seen: Index = np.unique(marks * MOST_CLASSES + strata[rows]) // MOST_CLASSES
            is_own |= np.bincount(seen, minlength=len(is_own)) == 1
        rare = rows[(is_own & (np.bincount(marks, minlength=len(is_own)) < _FEWEST_ROWS))[marks]]
        if len(rare) == len(cells.marks):
            return cells
        marks = cells.marks.copy()
        marks[rare] = UNSEEN
        return Cells(cells.numbers, marks)
