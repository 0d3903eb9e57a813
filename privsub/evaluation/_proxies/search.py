"""The search for the columns that leak: alone, beside the others, or only in pairs.

The training rows suggest which columns and pairs to test, and only the test rows can confirm one.
All tests share one small risk, so a clean table seldom has a column named.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np
from scipy import linalg, sparse

from privsub._input.features import AttackerInput
from privsub._input.label import Label, banded
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    standard_score,
)
from privsub.evaluation._proxies.columns import users_columns
from privsub.evaluation._proxies.model import (
    AdditiveRidge,
    Task,
    Variable,
    are_copies,
    by_lookup,
    crossed,
    variables_of,
)
from privsub.evaluation._split import Fold, strata_of

# --------------------------------------------------------------------------------------------------
# Quick tests on the training rows, which choose what is worth a model and a test.

_MOST_SCREENED_ROWS = 3000
_MOST_PAIRS = 12
_MOST_TRIPLES = 3
_MOST_IN_TRIPLES = 48
_MOST_CONTRASTS = 2
# With more variables than this, a number is only high or low, and never also middling.
_MANY = 400


def telling_alone(task: Task, variables: Sequence[Variable]) -> Array:
    """For each variable, how far the label differs between its levels, beyond chance."""
    starts = np.cumsum([0, *(variable.n_levels for variable in variables)])
    levels = np.column_stack([variable.codes[task.train] for variable in variables]) + starts[:-1]
    member = sparse.csr_array(
        (
            np.ones(levels.size, np.float32),
            levels.ravel(),
            np.arange(0, levels.size + 1, len(variables)),
        ),
        (task.n_train, starts[-1]),
    )
    weighted = task.targets[task.train] * task.weights[:, None]
    spread = member.T @ np.sum(weighted**2, axis=1)
    squares = np.sum((member.T @ weighted) ** 2, axis=1) / np.maximum(spread, 1e-9) - (spread > 0)
    return np.add.reduceat(squares, starts[:-1]) / np.sqrt(np.diff(starts))


def telling_beside_others(task: Task, variables: Sequence[Variable]) -> Array:
    """For each variable, what its size adds to a linear model of all the sizes."""
    scores = np.zeros(len(variables))
    numbers = {at: one.size[task.train] for at, one in enumerate(variables) if one.size is not None}
    if numbers:
        sizes = np.column_stack(list(numbers.values())) * np.sqrt(task.weights)[:, None]
        ridge = task.n_train * (1e-4 if 2 * len(numbers) < task.n_train else 0.1)
        inverse = linalg.inv((sizes.T @ sizes).astype(float) + ridge * np.eye(len(numbers)))
        slopes = inverse @ (sizes.T @ (task.targets[task.train] * np.sqrt(task.weights)[:, None]))
        scores[list(numbers)] = np.sum(slopes**2, axis=1) / np.diag(inverse)
    return scores


def interacting(
    task: Task, variables: Sequence[Variable], owners: Index, rng: np.random.Generator
) -> list[list[Variable]]:
    """Pairs and triples, from different columns, whose relation differs between the classes.

    One product of matrices looks at every pair, where trees would have to stumble on it.
    """
    label = banded(task.label, [0.25, 0.5, 0.75]) if task.label.continuous else task.label
    classes = label.values[: min(task.n_train, _MOST_SCREENED_ROWS)]
    shapes = [_shapes(variable, len(classes), len(variables) <= _MANY) for variable in variables]
    starts = np.cumsum([0, *(shape.shape[1] for shape in shapes)])[:-1]
    basis = np.hstack(shapes).astype(np.float32)
    for code in np.unique(classes):  # or two columns that each leak would look like a pair
        basis[classes == code] -= basis[classes == code].mean(axis=0)
    contrasts = _contrasts(classes, rng)

    squares = sum(_squared_scores(basis, contrast) for contrast in contrasts)
    totals = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
    widths = np.array([shape.shape[1] for shape in shapes])
    scores = standard_score(totals, np.outer(widths, widths) * len(contrasts))
    found = _best(scores * (owners[:, None] < owners), _MOST_PAIRS)

    first, own = basis[:, starts[:_MOST_IN_TRIPLES]], owners[:_MOST_IN_TRIPLES]
    triples = np.sqrt([_squared_scores(first, contrasts[0] * third) for third in first.T])
    found += _best(
        triples * (own[:, None, None] < own[:, None]) * (own[:, None] < own), _MOST_TRIPLES
    )
    return [[variables[at] for at in members] for members in found]


def _shapes(variable: Variable, n_rows: int, in_full: bool) -> Array:
    if variable.size is None or (in_full and 2 < variable.n_levels <= 6):
        most = min(variable.n_levels, 8)
        return variable.coarse(most)[:n_rows, None] == np.arange(most - 1)
    ranks = variable.coarse(8)[:n_rows]
    ranks = ranks - ranks.mean()
    return np.column_stack([ranks, np.abs(ranks)][: 1 + (in_full and variable.n_levels > 2)])


def _contrasts(classes: Index, rng: np.random.Generator) -> list[Array]:
    """A number for each row that depends on its class alone, and sums to 0."""
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    values = rng.normal(size=(len(counts), int(np.clip(len(counts) - 1, 1, _MOST_CONTRASTS))))
    values = np.linalg.qr(values - values.mean(axis=0))[0] * (counts.mean() / counts)[:, None]
    return list(values[classes].T.astype(np.float32))


def _squared_scores(basis: Array, contrast: Array) -> Array:
    """For each two columns, their product's squared standard score against the contrast."""
    scaled = basis**2 * np.abs(contrast)[:, None]
    return ((basis * contrast[:, None]).T @ basis) ** 2 / (scaled.T @ scaled + 1e-6)


def _best(scores: Array, most: int) -> list[tuple[int, ...]]:
    """Where the highest standard scores lie, if they stand out among so many."""
    high = np.flatnonzero(scores > np.sqrt(2 * np.log(np.count_nonzero(scores) + 2)))
    high = high[np.argsort(-scores.ravel()[high], kind="stable")[:most]]
    return list(zip(*np.unravel_index(high, scores.shape), strict=True))


# --------------------------------------------------------------------------------------------------
# Testing each column alone, beside the others, and with those that it interacts with.

# How often a clean table may have some column named.
_RISK = 0.005
# The rows to train on, and again to test on. Wide tables and many classes get fewer.
_FEWEST_ROWS, _MOST_ROWS = 2000, 10_000
_MOST_VALUES = 1e6
_MOST_SCREENED = 2000
# The model of all columns takes this many variables from each of two rankings, and so many levels.
_MOST_JOINED = 20
_MOST_LEVELS = 500
_MOST_OF_ONE_COLUMN = 6
# The standard score from which a detail of a column, such as its last digit, gets a term.
_TELLING = 6.0


class Proxy(TypedDict):
    """A column that leaks. Both figures are in the label's own measure of leakage."""

    column: str
    alone: float
    added: float
    partner: str | None


def find_proxies(
    features: AttackerInput, label: Label, groups: Index | None, fold: Fold, seed: int
) -> list[Proxy]:
    """The columns that are shown to leak on the test rows, worst first.

    A column's ``added`` is what the model of all columns loses without it and its copies, or what
    it gains from a ``partner`` if that is more.
    """
    rng = np.random.default_rng(seed)
    width = features.values.shape[1] * (1 + label.n_classes / 20)
    most = max(int(np.clip(_MOST_VALUES / width, _FEWEST_ROWS, _MOST_ROWS)), 2 * label.n_classes)
    train = fold.train[:most]
    rows = np.append(train, fold.test[balanced_sample(strata_of(label)[fold.test], most, rng)])
    task = Task(label.take(rows), None if groups is None else groups[rows], len(train))
    columns = {
        name: found
        for name, (values, details) in users_columns(features, rows).items()
        if (found := _variables(task, values, details))
    }
    return _ProxySearch(task, columns, rng).proxies() if columns else []


def _variables(task: Task, values: Array, details: Array) -> list[Variable]:
    """A detail, such as a weekday or a last digit, counts only if it tells more than the value."""
    own, further = (variables_of(part, task.n_train) for part in (values, details))
    votes = task.targets[task.train] * task.weights[:, None]
    if task.label.continuous:
        votes = votes[:, :1] * [1, -1]
    further += [by_lookup(one.exact, votes) for one in own[:1] if one.exact is not None]
    if not further:
        return own
    scores = telling_alone(task, [*own, *further])
    least = scores[: len(own)].max(initial=_TELLING)
    return own + [
        one for one, score in zip(further, scores[len(own) :], strict=True) if score > least
    ]


class _ProxySearch:
    def __init__(
        self, task: Task, columns: Mapping[str, Sequence[Variable]], rng: np.random.Generator
    ) -> None:
        self.task = task
        self.name = {variable: name for name, own in columns.items() for variable in own}
        ranked = _ranked(list(self.name), telling_alone(task, list(self.name)))
        self.columns: dict[str, list[Variable]] = {}
        for variable in ranked:
            self.columns.setdefault(self.name[variable], []).append(variable)
        self.ranked = ranked[:_MOST_SCREENED]
        owners = np.unique([self.name[one] for one in self.ranked], return_inverse=True)[1]
        self.teams = interacting(task, self.ranked, owners, rng)
        self.threshold = task.threshold(_RISK / (3 * len(columns) + len(self.teams)))
        self.crosses: dict[Variable, set[str]] = {}
        self.added: dict[str, float] = {}

    def proxies(self) -> list[Proxy]:
        alone = {name: self._output_alone(name) for name in self.columns}
        telling = {name for name in alone if self.task.evidence(alone[name]) > self.threshold}
        partners = dict(reversed(list(self._partners())))
        named = telling | set(partners)
        named |= set(self._adding(self.columns))
        if named:  # Columns that tell everything would hide what the rest tell together.
            named |= set(self._adding(set(self.columns) - named))
        found: list[tuple[float, Proxy]] = []
        for name in (name for name in self.columns if name in named):
            leakage = self.task.leakage(alone[name])
            added = self.added.get(name, 0.0)
            own = max(float(leakage.value), leakage.chance)
            partner = partners.get(name) if added > own - leakage.chance else None
            proxy = Proxy(column=name, alone=own, added=added, partner=partner)
            found.append((max(own - leakage.chance, added), proxy))
        return [proxy for _, proxy in sorted(found, key=lambda pair: -pair[0])]

    def _output_alone(self, name: str) -> Array:
        own = self.columns[name]
        further = own[_MOST_OF_ONE_COLUMN : self.task.n_train // 4]
        return AdditiveRidge(self.task, own[:_MOST_OF_ONE_COLUMN], further).output

    def _partners(self) -> Iterator[tuple[str, str]]:
        """Each column that tells more in combination than in a sum, and with which others."""
        for team in self.teams:
            cross = crossed(team, self.task.n_train)
            pairs = (
                [crossed([*team[:at], *team[at + 1 :]], self.task.n_train) for at in range(3)]
                if len(team) == 3
                else []
            )
            model = AdditiveRidge(self.task, [*team, *pairs, cross])
            without = model.output_without([cross])
            if self.task.evidence_of_gain(model.output, without) > self.threshold:
                names = [self.name[variable] for variable in team]
                self.crosses[cross] = set(names)
                for name in names:
                    self._note(name, model.output, without)
                    yield name, " and ".join(other for other in names if other != name)

    def _adding(self, names: Collection[str]) -> Iterator[str]:
        """Those of these columns that are shown to add to the others."""
        ranked = [variable for variable in self.ranked if self.name[variable] in names]
        if not ranked:
            return
        beside = _ranked(ranked, telling_beside_others(self.task, ranked))
        crosses = [cross for cross, own in self.crosses.items() if own <= set(names)][:3]
        in_turn = [one for two in zip(ranked, beside, strict=True) for one in two]
        chosen = list(dict.fromkeys(in_turn[: 2 * _MOST_JOINED]))
        fits = np.cumsum([one.n_levels for one in chosen]) <= min(
            _MOST_LEVELS, self.task.n_train / 3
        )
        n_full = max(1, int(fits.sum()))
        model = AdditiveRidge(self.task, [*chosen[:n_full], *crosses], chosen[n_full:])
        present = {self.name[one]: self.columns[self.name[one]][0] for one in chosen}
        present |= {name: self.columns[name][0] for one in crosses for name in self.crosses[one]}
        copies = {name: {name} for name in present}
        for name, other in combinations(present, 2):
            if are_copies(present[name], present[other]):
                copies[name].add(other)
                copies[other].add(name)
        for name, same in copies.items():
            out = [one for one in chosen if self.name[one] in same]
            without = model.output_without(out + [c for c in crosses if self.crosses[c] & same])
            is_shown = self.task.evidence_of_gain(model.output, without) > self.threshold
            if is_shown or len(names) == len(self.columns):
                self._note(name, model.output, without)
            if is_shown:
                yield name

    def _note(self, name: str, output: Array, without: Array) -> None:
        full, rest = self.task.leakage(output), self.task.leakage(without)
        gain = float(full.value - max(rest.value, rest.chance))
        self.added[name] = max(self.added.get(name, 0.0), gain)


def _ranked(variables: Sequence[Variable], scores: Array) -> list[Variable]:
    return [variables[at] for at in np.argsort(-scores, kind="stable")]
