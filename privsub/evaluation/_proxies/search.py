"""Testing each column alone, beside the others, and with those that it interacts with."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np

from privsub._input.features.reading import Features
from privsub._input.label import Label
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index
from privsub.evaluation._proxies import screening
from privsub.evaluation._proxies.columns import users_columns
from privsub.evaluation._proxies.model import Model, Task
from privsub.evaluation._proxies.variables import (
    Variable,
    are_copies,
    by_lookup,
    crossed,
    variables_of,
)
from privsub.evaluation._splits import Fold, strata_of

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
_TELLING = 6.0


class Proxy(TypedDict):
    """A column that leaks. Both figures are in the label's own measure of leakage."""

    column: str
    alone: float
    added: float
    partner: str | None


def find_proxies(
    features: Features, label: Label, groups: Index | None, fold: Fold, seed: int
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
    return _Search(task, columns, rng).proxies() if columns else []


def _variables(task: Task, values: Array, details: Array) -> list[Variable]:
    """A detail, such as a weekday or a last digit, counts only if it tells more than the value."""
    own, further = (variables_of(part, task.n_train) for part in (values, details))
    votes = task.targets[task.train] * task.weights[:, None]
    if task.label.continuous:
        votes = votes[:, :1] * [1, -1]
    further += [by_lookup(one.exact, votes) for one in own[:1] if one.exact is not None]
    if not further:
        return own
    scores = screening.telling_alone(task, [*own, *further])
    least = scores[: len(own)].max(initial=_TELLING)
    return own + [
        one for one, score in zip(further, scores[len(own) :], strict=True) if score > least
    ]


class _Search:
    def __init__(
        self, task: Task, columns: Mapping[str, Sequence[Variable]], rng: np.random.Generator
    ) -> None:
        self.task = task
        self.name = {variable: name for name, own in columns.items() for variable in own}
        ranked = _ranked(list(self.name), screening.telling_alone(task, list(self.name)))
        self.columns: dict[str, list[Variable]] = {}
        for variable in ranked:
            self.columns.setdefault(self.name[variable], []).append(variable)
        self.ranked = ranked[:_MOST_SCREENED]
        owners = np.unique([self.name[one] for one in self.ranked], return_inverse=True)[1]
        self.teams = screening.interacting(task, self.ranked, owners, rng)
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
        return Model(self.task, own[:_MOST_OF_ONE_COLUMN], further).output

    def _partners(self) -> Iterator[tuple[str, str]]:
        """Each column that tells more in combination than in a sum, and with which others."""
        for team in self.teams:
            cross = crossed(team, self.task.n_train)
            pairs = (
                [crossed([*team[:at], *team[at + 1 :]], self.task.n_train) for at in range(3)]
                if len(team) == 3
                else []
            )
            model = Model(self.task, [*team, *pairs, cross])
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
        beside = _ranked(ranked, screening.telling_beside_others(self.task, ranked))
        crosses = [cross for cross, own in self.crosses.items() if own <= set(names)][:3]
        in_turn = [one for two in zip(ranked, beside, strict=True) for one in two]
        chosen = list(dict.fromkeys(in_turn[: 2 * _MOST_JOINED]))
        fits = np.cumsum([one.n_levels for one in chosen]) <= min(
            _MOST_LEVELS, self.task.n_train / 3
        )
        n_full = max(1, int(fits.sum()))
        model = Model(self.task, [*chosen[:n_full], *crosses], chosen[n_full:])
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
