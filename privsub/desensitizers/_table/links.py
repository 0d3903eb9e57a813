"""Columns that follow from others, and so must move with them.

A repair that changed an age and left its age group would show which cells were changed, and what
they had been. So each such rule is found from the values: dummies, lookups, formulas, and one
column that is never above another. A rule counts only if chance would have broken it many times.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import permutations, product
from typing import TypedDict

import numpy as np

from privsub._input.types import Array, Index
from privsub.desensitizers._table.columns import NUMBER, UNSEEN, Format, ParsedColumn, on_lattice

_SAMPLE = 2000
# A total may have many parts. A formula that is only near gets few, or it would fit noise.
_MOST_TERMS = 12
_MOST_LOOSE_TERMS = 4
# The share of a column's variance that a formula may leave, to count as exact and as useful.
_EXACT = 1e-3
_USEFUL = 0.1
# A column with no more values than this is learnt well without a formula.
_MANY_VALUES = 32
# Flags and grades are often in order by their nature, which a network learns.
_FEW_VALUES = 3
_FIRST_LOOK = 200
# A pattern is a rule of the table if chance alone would have broken it in this many rows.
_BY_CHANCE = 15
# The same for dummies, which are allowed less proof: if one were missed, a row could get two.
_MEETINGS_BY_CHANCE = 6


class Lookup(TypedDict):
    """The column has one value for each of its parent's, as an age has one age group.

    ``numbers`` and ``categories`` hold it for each stretch between the parent's ``edges``, and then
    for each of the parent's categories.
    """

    parents: list[int]
    edges: Array
    numbers: Array
    categories: Index


class Formula(TypedDict):
    """The column is a weighted sum of its parents, or of their logs, plus a residual.

    It is ``binding`` if it is a rule of the table, such as a total or an end after its start.
    """

    parents: list[int]
    weights: list[float]
    fills: list[float]
    intercept: float
    of_logs: bool
    gives_log: bool
    tolerance: float
    binding: bool


def dummy_families(table: Sequence[ParsedColumn]) -> list[list[int]]:
    """Runs of columns of 0 and 1 that are never on together."""
    families: list[list[int]] = [[]]
    n_on = np.zeros(len(table[0].categories))
    for position, cells in enumerate(table):
        own = _flag(cells)
        is_flag = not np.isnan(own).any() and 0 < own.sum() < len(own)
        if not is_flag or n_on @ own:
            families.append([])
            n_on[:] = 0
        if is_flag:
            families[-1].append(position)
            n_on += own
    sizes = [np.array([_flag(table[member]).sum() for member in own]) for own in families]
    # Rare flags can miss each other by luck, so there must have been room to meet.
    meetings = [(own.sum() ** 2 - own @ own) / 2 / len(n_on) for own in sizes]
    return [
        own for own, n_met in zip(families, meetings, strict=True) if n_met >= _MEETINGS_BY_CHANCE
    ]


def with_families(
    table: Sequence[ParsedColumn], families: Sequence[Sequence[int]]
) -> list[ParsedColumn]:
    """The table, and for each family of dummies the category that it stands for."""
    found = list(table)
    for members in families:
        flags = np.column_stack([_flag(table[member]) for member in members])
        categories = np.where(flags.any(axis=1), flags.argmax(axis=1), len(members))
        found.append(
            ParsedColumn.of_categories(np.where(flags.sum(axis=1) <= 1, categories, UNSEEN))
        )
    return found


def _flag(cells: ParsedColumn) -> Array:
    """0 or 1, or NaN for anything else. Categories are sorted, so False comes before True."""
    values = np.where(cells.categories == NUMBER, cells.numbers, cells.categories)
    return np.where((values == 0) | (values == 1), values, np.nan)


def ranks_of(cells: ParsedColumn) -> Index:
    """A code for each distinct cell: the numbers in order, and then the categories."""
    is_number = cells.categories == NUMBER
    codes = np.empty(len(is_number), dtype=np.intp)
    distinct, codes[is_number] = np.unique(cells.numbers[is_number], return_inverse=True)
    codes[~is_number] = (
        len(distinct) + np.unique(cells.categories[~is_number], return_inverse=True)[1]
    )
    return codes


def determined(table: Sequence[ParsedColumn], kept: Collection[int]) -> list[tuple[int, int]]:
    """Each (parent, child) of columns where equal parents always have equal children.

    That is true of any parent whose values never repeat, so it needs one of two kinds of proof.
    Either the parent repeats often, as a town does for its region. Or it is a number, and the
    child changes only a few times along it, as an age group does along age. Parents with the most
    values come first, since they are the likeliest roots.
    """
    codes = np.unique(np.column_stack([ranks_of(cells) for cells in table]), axis=0)
    n_rows, n_values = len(codes), codes.max(axis=0) + 1
    # The probability that two random rows differ in each column.
    mixed = np.array([1 - np.sum((np.bincount(own) / n_rows) ** 2) for own in codes.T])
    is_ordered = [bool((cells.categories == NUMBER).any()) for cells in table]
    pairs = []
    for parent in sorted(
        range(len(table)), key=lambda j: (-n_values[j], j not in kept, not is_ordered[j])
    ):
        order = np.argsort(codes[:, parent], kind="stable")
        is_tie = np.diff(codes[order, parent]) == 0
        some = np.flatnonzero(is_tie)[:: n_rows // _SAMPLE + 1]
        agree = (codes[order[some]] == codes[order[some + 1]]).all(axis=0)
        for child in np.flatnonzero(agree & (mixed > 0)):
            if child == parent or not (is_tie.mean() > 0.5 or n_values[child] <= n_rows / 10):
                continue
            changes = np.diff(codes[order, child]) != 0
            by_repeats = is_tie.mean() > 0.5 and is_tie.sum() * mixed[child] >= _BY_CHANCE
            by_bands = changes.sum() <= min(n_values[child] + 1, n_rows * mixed[child] / 10)
            if not (changes & is_tie).any() and (by_repeats or (by_bands and is_ordered[parent])):
                pairs.append((parent, int(child)))
    return pairs


def find_lookup(table: Sequence[ParsedColumn], parent: int, child: int) -> Lookup:
    """The table of a child's values, where ``parent`` is known to fix them."""
    own = table[parent]
    rows = np.flatnonzero(own.categories == NUMBER)
    rows = rows[np.argsort(own.numbers[rows])]
    last = np.flatnonzero(table[child].take(rows[:-1]).differ(table[child].take(rows[1:])))
    of_categories = np.zeros(own.categories.max() + 1, dtype=np.intp)
    of_categories[own.categories[own.categories >= 0]] = np.flatnonzero(own.categories >= 0)
    values = table[child].take(
        np.concatenate([rows[last], rows[-1:] if len(rows) else [0], of_categories])
    )
    edges = own.numbers[rows[last]] / 2 + own.numbers[rows[last + 1]] / 2
    return Lookup(
        parents=[parent], edges=edges, numbers=values.numbers, categories=values.categories
    )


def looked_up(lookup: Lookup, parent: ParsedColumn) -> ParsedColumn:
    """The child's cells for these of its parent."""
    of_numbers = np.searchsorted(lookup["edges"], parent.numbers)
    at = np.where(parent.categories >= 0, len(lookup["edges"]) + 1 + parent.categories, of_numbers)
    return ParsedColumn(
        lookup["numbers"].take(at, mode="clip"), lookup["categories"].take(at, mode="clip")
    )


def find_formulas(
    table: Sequence[ParsedColumn],
    formats: Sequence[Format],
    given: Collection[int],
    roots: Mapping[int, int],
) -> dict[int, Formula]:
    """A formula for each column that nearly follows from others, but for those ``given``.

    Columns that vary most are tried last, so that a total follows from its parts. ``roots`` has
    the parent of each column that is looked up, which must not come to depend on its own child.
    """
    rows = slice(None, None, len(table[0].categories) // (5 * _SAMPLE) + 1)
    values = {j: cells.numbers[rows] for j, cells in enumerate(table)}
    values = {
        j: own for j, own in values.items() if np.isfinite(own).sum() >= 30 and np.nanstd(own)
    }
    order = sorted(
        values,
        key=lambda j: (
            j not in given,
            np.nanmean(values[j]) if formats[j]["kind"] == "times" else np.nanstd(values[j]),
        ),
    )
    formulas = {}
    for at, child in enumerate(order):
        if child in given or child in roots:
            continue
        others = {j: values[j] for j in order if roots.get(j, j) not in order[at:]}
        if others and (formula := _formula(values[child], others, formats[child]["step"])):
            formulas[child] = formula
    return formulas


def is_lower_bound(formula: Formula) -> bool:
    """Whether it only says that the column is never below its parent."""
    is_plain = not (formula["intercept"] or formula["of_logs"] or formula["gives_log"])
    return formula["binding"] and is_plain and formula["weights"] == [1.0]


def find_orders(table: Sequence[ParsedColumn]) -> list[list[int]]:
    """Pairs of columns where the first is never above the second, and would often be by chance."""
    numbers = {j: x.numbers for j, x in enumerate(table) if len(np.unique(x.numbers)) > _FEW_VALUES}
    some = {j: own[:: len(own) // _FIRST_LOOK + 1] for j, own in numbers.items()}
    orders, rng = [], np.random.default_rng(0)
    for first, second in permutations(numbers, 2):
        if (some[first] > some[second]).any() or (numbers[first] > numbers[second]).any():
            continue
        both = ~np.isnan(numbers[first] + numbers[second])
        if np.sum(numbers[first][both] > rng.permutation(numbers[second][both])) >= _BY_CHANCE:
            orders.append([first, second])
    return orders


def predicted(formula: Formula, table: Sequence[ParsedColumn], step: float) -> Array:
    """What the formula makes of the parents' cells."""
    total = np.full(len(table[0].categories), formula["intercept"])
    for parent, weight, fill in zip(
        formula["parents"], formula["weights"], formula["fills"], strict=True
    ):
        values = table[parent].numbers
        if formula["of_logs"]:
            values = np.log(np.where(values > 0, values, np.nan))
        total += weight * np.where(np.isnan(values), fill, values)
    return on_lattice(np.exp(total) if formula["gives_log"] else total, step)


def residuals(
    formula: Formula, table: Sequence[ParsedColumn], child: int, step: float
) -> ParsedColumn:
    """What the formula leaves of a column. Its categories stay as they are."""
    left = on_lattice(table[child].numbers - predicted(formula, table, step), step)
    return ParsedColumn(
        np.where(np.abs(left) <= formula["tolerance"], 0, left), table[child].categories
    )


def _formula(child: Array, others: Mapping[int, Array], step: float) -> Formula | None:
    """The best rule for a column, if it has any.

    An exact formula wins, in plain numbers or in logs, which is how a product is found. Next comes
    a lower bound, and then a formula that is only near.
    """
    counts = np.unique(child[np.isfinite(child)], return_counts=True)[1]
    is_fine = len(counts) > _MANY_VALUES
    forms = product([False, True], [False, True][: 1 + bool(np.nanmin(child) > 0)])
    fits = [_fitted(child, others, step, *form) for form in forms]
    share, best = min(fits, key=lambda fit: round(fit[0], 12))
    if share < _EXACT:
        return best
    # A value at which many rows pile up, such as 0, would be smeared by a loose formula.
    if is_fine and counts.max() < counts.sum() / 20 and fits[0][0] < _USEFUL:
        earlier = _lower_bound(child, others)
        return earlier or fits[0][1]
    return _lower_bound(child, others) if is_fine else None


def _fitted(
    child: Array, others: Mapping[int, Array], step: float, of_logs: bool, gives_log: bool
) -> tuple[float, Formula | None]:
    """The share of the variance that the best few terms leave, and their formula."""
    if of_logs:
        others = {j: np.log(own) for j, own in others.items() if np.nanmin(own) > 0}
    if not others:
        return 1.0, None
    target = np.log(child) if gives_log else child
    chosen = _chosen_terms(target, others)
    terms = np.column_stack([others[j] for j in chosen])
    rows = np.isfinite(target) & np.isfinite(terms).all(axis=1)
    if rows.sum() < 20 + 3 * len(chosen) or not target[rows].std():
        return 1.0, None
    terms, target = terms[rows], target[rows]
    scales = terms.std(axis=0) + 1e-300
    weights = (
        np.linalg.lstsq((terms - terms.mean(axis=0)) / scales, target - target.mean(), rcond=None)[
            0
        ]
        / scales
    )
    error = np.std(target - terms @ weights)
    for decimals in range(4):  # Round weights are the true ones, if they do as well.
        if (
            np.std(target - terms @ np.round(weights, decimals))
            <= 1.02 * error + 1e-12 * target.std()
        ):
            weights = np.round(weights, decimals)
            break
    left = target - terms @ weights
    share = float(left.var() / target.var())
    intercept = 0.0 if abs(left.mean()) <= 0.2 * left.std() else float(np.median(left))
    is_noise = not step and left.std() < 1e-6 * np.abs(target).max() and share < 1e-9
    return share, Formula(
        parents=chosen,
        weights=weights.tolist(),
        fills=terms.mean(axis=0).tolist(),
        intercept=intercept,
        of_logs=of_logs,
        gives_log=gives_log,
        tolerance=1e-4 * float(np.nanstd(child)) * bool(is_noise),
        binding=share < _EXACT,
    )


def _chosen_terms(target: Array, others: Mapping[int, Array]) -> list[int]:
    """Terms by forward selection: all that an exact formula needs, or else the few that matter."""
    columns = np.column_stack([*others.values(), target])
    rows = np.flatnonzero(np.isfinite(columns).all(axis=1))
    columns = columns[(rows if len(rows) >= 50 else np.arange(len(target)))[: _SAMPLE // 2]]
    columns = np.nan_to_num(columns - np.ma.masked_invalid(columns).mean(axis=0).filled(0))
    columns /= np.linalg.norm(columns, axis=0) + 1e-300
    terms, left = columns[:, :-1], columns[:, -1]
    chosen: list[int] = []
    shares = [1.0]
    while len(chosen) < min(_MOST_TERMS, len(others), 1 + len(left) // 10) and shares[-1] > 1e-12:
        sizes = np.einsum("ij,ij->j", terms, terms) + 1e-13
        gains = (left @ terms) ** 2 / sizes
        gains[chosen] = -1
        best = int(gains.argmax())
        if chosen and gains[best] < 0.03 * shares[-1]:
            break
        direction = terms[:, best] / np.sqrt(sizes[best])
        left = left - direction * (direction @ left)
        terms = terms - np.outer(direction, direction @ terms)
        chosen.append(best)
        shares.append(float(left @ left))
    enough = next(n for n in range(1, len(shares)) if shares[n] <= 1.2 * shares[-1] + 1e-12)
    return [
        list(others)[at]
        for at in chosen[: enough if shares[-1] < _EXACT else min(enough, _MOST_LOOSE_TERMS)]
    ]


def _lower_bound(child: Array, others: Mapping[int, Array]) -> Formula | None:
    """The column plus nothing, if another is never above it and would often be so by chance."""
    shuffled = np.random.default_rng(0).permutation(child)
    near = {j: np.sum(shuffled < own) for j, own in others.items() if not (child < own).any()}
    parent = max(near, key=near.__getitem__, default=None)
    if parent is None or near[parent] < max(_BY_CHANCE, len(child) / 20):
        return None
    return Formula(
        parents=[parent],
        weights=[1.0],
        fills=[float(np.nanmedian(others[parent]))],
        intercept=0.0,
        of_logs=False,
        gives_log=False,
        tolerance=0.0,
        binding=True,
    )
