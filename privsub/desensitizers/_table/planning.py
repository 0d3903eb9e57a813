"""Choosing the steps of the chain, and their order.

The kept columns come first and the labels next, since everything else is modelled given those. The
other columns follow, from the one that tells least of the labels to the one that tells most. A
column moves only to suit earlier ones, so in this order the innocent columns seldom move.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from privsub._input.label import Label, intersect
from privsub._input.types import Index
from privsub.desensitizers._table import learning, links
from privsub.desensitizers._table.chain import (
    MOST_CLASSES,
    Chain,
    Step,
    label_strata,
    new_step,
    raw_levels,
)
from privsub.desensitizers._table.columns import NUMBER, UNSEEN, Format, ParsedColumn
from privsub.desensitizers._table.learning import LevelCounts, association
from privsub.desensitizers._table.levels import (
    Levels,
    coarse_codes,
    drawn,
    find_levels,
    level_of,
    pattern_cells,
    patterns_of,
)

# A category with fewer rows than this, all of one class, is never released.
_FEWEST_ROWS = 5
# In chi-square a row: a pattern that tells less is not worth the cells that it would move.
_LITTLE = 0.01
# Standard scores, from which a relation counts as real.
_SURE = 3.0
_BEYOND_DOUBT = 4.0  # where many patterns are tried
# With no more levels than this, each is a bin of its own, and no pattern can hide inside one.
_FEW_LEVELS = 24
# They show a number's parity, its last two digits, and the usual check digits.
_MODULI = (2, 3, 7, 8, 10, 11, 13, 97, 100)
# The share of a label's variance that looking up a repeated number may tell.
_MUCH_BY_VALUE = 0.1


def fit_chain(
    table: Sequence[ParsedColumn],
    formats: Sequence[Format],
    labels: Sequence[ParsedColumn],
    kept: Collection[int],
    steady: Collection[int],
    rng: np.random.Generator,
) -> Chain:
    """Learn the repair. Every row must have all its labels.

    The ``steady`` columns are the same in all of a person's rows. They come first, and so stay so.
    """
    planner = _Planner(table, formats, labels, kept, rng)
    chain = planner.chain
    steps = chain["steps"]
    is_usable = [own["kind"] != "opaque" for own in chain["formats"]]
    steps += [new_step("given", j, find_levels(table[j])) for j in sorted(kept) if is_usable[j]]
    steps += planner.label_steps
    telling = {j: planner.telling(j) for j in range(len(planner.table)) if j not in kept}
    order = sorted(telling, key=lambda j: (j not in steady, telling[j]))
    for column in planner.parents_first(order):
        steps += planner.steps_of(column)
    learning.learn_steps(chain, planner.table, labels, rng)
    return chain


class _Planner:
    """Finds the columns that are linked to others, and makes the steps of each column."""

    def __init__(
        self,
        table: Sequence[ParsedColumn],
        formats: Sequence[Format],
        labels: Sequence[ParsedColumn],
        kept: Collection[int],
        rng: np.random.Generator,
    ) -> None:
        self.kept, self.rng = kept, rng
        self.label_steps = [
            new_step("label", at, find_levels(cells, is_label=True))
            for at, cells in enumerate(labels)
        ]
        self.strata = [
            label_strata(step)[level_of(step["levels"], cells)]
            for step, cells in zip(self.label_steps, labels, strict=True)
        ]
        families = links.dummy_families(table)
        self.table = links.with_families(table, families)
        formats = [
            *formats,
            *(Format(kind="categories", categories=[], spelling=None, step=0.0) for _ in families),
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
        formulas = links.find_formulas(self.table, formats, {*kept, *self.held_by}, roots)
        # The digits of a product follow a rule too, which its formula keeps.
        bound = {*kept, *(j for j, formula in formulas.items() if formula["binding"])}
        self.coded = {j for j in set(range(len(table))) - bound if self._has_codes(j, formats[j])}
        self.chain = Chain(
            formats=formats,
            families=families,
            lookups={
                child: links.find_lookup(self.table, root, child) for child, root in roots.items()
            },
            formulas={j: formula for j, formula in formulas.items() if j not in self.coded},
            orders=links.find_orders(table),
            by_rank=False,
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
        """The steps that repair one column.

        A column that is looked up just follows its parent. One with a formula has its residual
        repaired. Any other has its value repaired, and then any pattern that would still tell.
        """
        cells, own = self.table[column], self.chain["formats"][column]
        if column in self.chain["lookups"]:
            yield new_step("given", column, find_levels(cells))
            return
        if formula := self.chain["formulas"].get(column):
            left = links.residuals(formula, self.table, column, own["step"])
            yield new_step("residual", column, find_levels(self._without_rare_categories(left)))
            yield new_step("given", column, levels := find_levels(cells))
        else:
            held = [links.ranks_of(self.table[child]) for child in self.held_by.get(column, [])]
            groups = np.unique(held, axis=1, return_inverse=True)[1].ravel() if held else None
            by_value = self._values_tell(cells)
            cells = cells if held else self._without_rare_categories(cells)
            step = new_step(
                "value", column, levels := find_levels(cells, groups, by_value=by_value)
            )
            if column in self.coded and not by_value:
                step["held"] = np.sort(cells.numbers[cells.categories == NUMBER])
            yield step
            if by_value or column in self.coded:
                return
        # Setting a pattern moves a value a little, which could break a rule that it is bound by.
        is_bound = column in self.held_by or bool(formula and formula["binding"])
        if len(levels["low"]) > _FEW_LEVELS and not is_bound:
            yield from self._pattern_steps(column, levels)

    def _has_codes(self, column: int, own: Format) -> bool:
        """Whether the last digits of fine numbers tell of a label, or follow a rule of their own.

        No value of such a column can stay, or be made up. Each takes a near one that was held.
        """
        cells = self.table[column]
        levels, rows = find_levels(cells), np.flatnonzero(cells.categories == NUMBER)
        if own["kind"] != "numbers" or not own["step"] or len(levels["pool"]) or not len(rows):
            return False
        cells = cells.take(rows)
        made = drawn(
            levels, level_of(levels, cells), self.rng.random(len(rows)), own["step"], np.empty(0)
        )
        real, made_up = (
            np.round(one.numbers / own["step"]).astype(np.int64) for one in (cells, made)
        )
        # Round numbers are a pattern, which is repaired at less cost.
        grains = pattern_cells(
            "grain", ParsedColumn.of_numbers(np.append(cells.numbers, made.numbers)), own, levels
        ).categories
        for modulus in _MODULI:
            tests = [association(real % modulus, x[rows], grains[: len(rows)]) for x in self.strata]
            is_made_up = np.repeat([0, 1], len(rows))
            tests.append(association(np.append(real, made_up) % modulus, is_made_up, grains))
            if any(score > _BEYOND_DOUBT for score, _ in tests):
                return True
        return False

    def _values_tell(self, cells: ParsedColumn) -> bool:
        """Whether rows that share a number share a class, as with a survey's weights."""
        rows = np.flatnonzero(cells.categories == NUMBER)
        counts = np.unique(cells.numbers[rows], return_counts=True)[1]
        repeated = counts[counts > 1].sum() / len(cells.categories)
        if repeated < _MUCH_BY_VALUE:
            return False
        levels = find_levels(cells, by_value=True)
        found = level_of(levels, cells)[rows]
        alike = [
            LevelCounts(found, levels["bins"], own[rows], own.max() + 1).alike
            for own in self.strata
        ]
        return max(alike) * repeated > _MUCH_BY_VALUE

    def _pattern_steps(self, column: int, levels: Levels) -> Iterator[Step]:
        """A step for each pattern that tells of a label, or that a drawn value would lack."""
        cells, own = self.table[column], self.chain["formats"][column]
        found = level_of(levels, cells)
        rows = np.flatnonzero(cells.categories == NUMBER)
        cells, found = cells.take(rows), found[rows]
        redrawn = drawn(levels, found, self.rng.random(len(rows)), own["step"], np.empty(0))
        for pattern in patterns_of(own, levels):
            real, made = (
                pattern_cells(pattern, c, own, levels).categories for c in (cells, redrawn)
            )
            tests = [
                association(real, strata[rows], levels["bins"][found]) for strata in self.strata
            ]
            tests.append(association(np.append(real, made), np.repeat([0, 1], len(rows))))
            if any(score > _SURE and size > _LITTLE for score, size in tests):
                whole = pattern_cells(pattern, self.table[column], own, levels)
                yield new_step("pattern", column, find_levels(whole), pattern)

    def _without_rare_categories(self, cells: ParsedColumn) -> ParsedColumn:
        """Hide each rare category that only one class has, as it would always name that class."""
        rows = np.flatnonzero(cells.categories >= 0)
        categories = cells.categories[rows]
        is_own = np.zeros(categories.max(initial=0) + 1, dtype=bool)
        for strata in self.strata:
            seen: Index = np.unique(categories * MOST_CLASSES + strata[rows]) // MOST_CLASSES
            is_own |= np.bincount(seen, minlength=len(is_own)) == 1
        rare = rows[
            (is_own & (np.bincount(categories, minlength=len(is_own)) < _FEWEST_ROWS))[categories]
        ]
        if len(rare) == len(cells.categories):
            return cells
        categories = cells.categories.copy()
        categories[rare] = UNSEEN
        return ParsedColumn(cells.numbers, categories)


def share_draws(
    chain: Chain, table: Sequence[ParsedColumn], labels: Sequence[ParsedColumn], people: Index
) -> None:
    """Fit a chain for people with several rows: each step's draws are as alike as its values are.

    A trait that is the same at every visit must move in the same way at each, and a value that is
    new at every visit must move by itself.
    """
    chain["by_rank"] = True
    found = raw_levels(chain, links.with_families(table, chain["families"]), labels)
    classes = intersect(
        [Label("", x.categories + 2, np.arange(x.categories.max() + 3)) for x in labels]
    ).values

    def agreement(values: Index, within: Index) -> float:
        """How often two rows agree in their level, among those that agree in ``within``."""
        pairs = (
            np.unique(x, return_counts=True)[1]
            for x in (within * (values.max() + 2) + values, within)
        )
        same, every = (sizes @ (sizes - 1) for sizes in pairs)
        return int(same) / max(int(every), 1)

    for step, own in zip(chain["steps"], found, strict=True):
        if step["role"] != "label" and (by_chance := agreement(own, classes)) < 1:
            kappa = (agreement(own, people) - by_chance) / (1 - by_chance)
            # The correlation of two normal variables whose signs agree so well.
            step["alike"] = float(np.sin(np.pi / 2 * np.clip(kappa, 0, 1)))
