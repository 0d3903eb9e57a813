"""How the scorer attacks one label: its folds, then single rows, then bags of them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from privsub._compose.steps import Steps
from privsub._input import containers
from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.types import Array, Column, Data
from privsub._measures.estimate import Avoidance, Estimate
from privsub.attacks._registry import Attacker
from privsub.evaluation._bags import Pooled, attack_bags
from privsub.evaluation._cross_fitting import cross_fit, fair_output
from privsub.evaluation._engine import DEFAULT_MAX_ROWS, Engine, Result, Target, worst
from privsub.evaluation._release import release_rows
from privsub.evaluation._splits import Fold, cross_folds, later_rows_fold, rows_of, too_few_rows
from privsub.evaluation._views import Views, make_views

# Without max_rows, the attacks that scale train on as many rows as these limits allow.
_MOST_ROWS = 20_000
_MOST_VALUES = 1e7
_TEST_BAGS = 300


@dataclass(frozen=True)
class Found:
    """The answer that counts. ``try_on`` runs its attack on another label, in the first fold."""

    truth: Label
    output: Array
    leakage: Estimate
    try_on: Callable[[Label], Estimate | None]

    def accuracy(self, everyone: Label) -> float:
        """Plain accuracy, at the class shares of all the rows and not of those sampled."""
        truth, known = self.truth, everyone.take(np.flatnonzero(everyone.known))
        wanted, have = (np.bincount(x.values, x.row_weights)[truth.values] for x in (known, truth))
        hits = truth.values == self.output.argmax(axis=1)
        return float(np.average(hits, weights=truth.row_weights * wanted / have))

    def may_be_outdone_by(self, other: Label) -> bool:
        """Whether another reading of the label may leak more, and so is worth the whole attack."""
        first = self.try_on(other)
        return first is None or max(first.interval(0.025)[1], 0) + 0.1 > self.leakage.excess


@dataclass(frozen=True)
class CrossFitter:
    """Attacks what ``steps`` release of ``X``. ``private`` is for steps that need the label."""

    attackers: Sequence[Attacker]
    steps: Steps
    X: Data
    private: Column
    max_rows: int | None
    pool: int
    seed: int

    def attack(self, target: Target, warn: bool = True) -> Found:
        """By three folds, which keep groups whole."""
        rng = np.random.default_rng(self.seed)
        folds, note = cross_folds(target.label, target.groups, self._most_rows, rng, self.pool)
        if note and warn:
            _warn(note)
        return self._attack(target, folds, rng, warn=warn, in_order=False)

    def name_new_people(self, label: Label, utility: Sequence[Label]) -> Found:
        """By one fold, from each person's earlier rows to their later ones."""
        rng = np.random.default_rng(self.seed)
        fold = later_rows_fold(label, utility, self._most_rows, rng)
        return self._attack(Target(label), [fold], rng, warn=True, in_order=True)

    @property
    def _most_rows(self) -> tuple[int, int]:
        """To train on, and to test."""
        if self.max_rows:
            return self.max_rows, self.max_rows
        width = max(int(np.prod(containers.shape_of(self.X)[1:])), 1)
        many = int(np.clip(_MOST_VALUES // width, DEFAULT_MAX_ROWS, _MOST_ROWS))
        return many, int(np.clip(_TEST_BAGS * self.pool, DEFAULT_MAX_ROWS, many))

    def _attack(
        self,
        target: Target,
        folds: list[Fold],
        rng: np.random.Generator,
        *,
        warn: bool,
        in_order: bool,
    ) -> Found:
        # Only rows that an attacker will meet are transformed.
        rows = rows_of(folds)
        X, private = take_rows(self.X, rows), take_rows(self.private, rows)
        release = release_rows(self.steps, X, len(folds[0].train), rng, private, attack_raw=False)
        target, folds = target.take(rows), [fold.among(rows) for fold in folds]
        views = [make_views(release, fold.train[:DEFAULT_MAX_ROWS]) for fold in folds]
        engine = Engine(self.seed, self.max_rows or DEFAULT_MAX_ROWS)
        results = cross_fit(engine, self.attackers, views, target, folds, leave_out=not in_order)
        truth = target.take(np.concatenate([fold.test for fold in folds]))
        if warn:
            _warn_if_unreliable(truth, results)

        def try_on(other: Label) -> Estimate | None:
            trial = worst(results).trial
            if not trial.attacker.is_closed_form:
                return None
            own = Target(other.take(rows), target.groups)
            return engine.run([trial], views[0], own, folds[0])[0].leakage

        output = fair_output(results)
        found = Found(truth.label, output, truth.leakage(output), try_on)
        if bags := self._pooled(engine, worst(results), views, target, folds, warn):
            output = bags.fair_output()
            # An attacker who holds many rows is free to look at only one.
            if (leakage := bags.leakage(output)).excess > found.leakage.excess:
                return Found(bags.truth.label, output, leakage, lambda other: None)
        return found

    def _pooled(
        self,
        engine: Engine,
        best: Result,
        views: Sequence[Views],
        target: Target,
        folds: Sequence[Fold],
        warn: bool,
    ) -> Pooled | None:
        """On bags of ``pool`` rows or, if people have too few, on the largest that they fill."""
        if self.pool == 1:
            return None
        # The best output may have learnt from a row's bagmates, so the vote needs its own.
        voters = [
            engine.run([best.trial], own, target, fold)
            for own, fold in zip(views, folds, strict=True)
        ]
        parts: list[Pooled] = []
        size = self.pool
        while size > 1 and not parts:
            for own, voter, fold in zip(views, voters, folds, strict=True):
                parts += attack_bags(own, voter, target, fold, [size], self.seed).values()
            size = size if parts else size * 3 // 4
        if size < self.pool and warn:
            _warn(
                f"Too few people have {self.pool} rows to test on, so {target.label.name} was "
                f"attacked {size} at a time. More rows may well leak more."
            )
        return Pooled.join(parts) if parts else None


def _warn_if_unreliable(truth: Target, results: Sequence[Result]) -> None:
    name = truth.label.name
    if detail := too_few_rows(truth.label, truth.groups):
        _warn(
            f"This fold is too small for its privacy score on {name} to mean much: {detail}. "
            "A weakly trained attacker makes features look more private than they are. Use fewer "
            "folds or more data."
        )
    if any(isinstance(result.leakage, Avoidance) for result in results):
        _warn(
            f"An attack on {name} scored far below chance. That is a leak, and is counted "
            "as one. It happens on the rows that fitted the desensitizer: score other rows."
        )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
