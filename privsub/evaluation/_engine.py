"""The one attack protocol. The scorer, ``audit`` and the benchmarks all run their attacks here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from privsub._input.containers import take_rows
from privsub._input.features.reduction import Pixels
from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures.estimate import Avoidance, Estimate
from privsub._measures.measures import leakage_measure
from privsub.attacks._base import Tuning
from privsub.attacks._registry import Attacker
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import Matrix, Trial, Views

# The rows that an attack gets if its cost grows faster than they do.
DEFAULT_MAX_ROWS = 4000
# A first round on this many rows shows which views are worth the rest.
_SCREENING_ROWS = 600
# The most pixels that an attack trains on, and that it scores at once.
_MOST_PIXELS = 2.5e8
_BLOCK_VALUES = 2e7
_NOTHING_YET = Estimate(value=0.0, chance=0.0, error=1.0, degrees=1.0)


@dataclass(frozen=True, eq=False)
class Target:
    """A label to attack, and the groups that its rows come in."""

    label: Label
    groups: Index | None = None

    def take(self, rows: Index) -> "Target":
        return Target(self.label.take(rows), take_rows(self.groups, rows))

    def leakage(self, output: Array) -> Estimate:
        """The leakage of an attack that gave ``output`` for these rows."""
        estimate = leakage_measure(self.label).estimate(self.label, output, self.groups)
        return estimate if self.label.continuous else Avoidance.if_better(estimate)


@dataclass(frozen=True, eq=False)
class Result:
    """What one trial made of the test rows."""

    trial: Trial
    n_train: int
    output: Array
    leakage: Estimate
    tuning: Tuning | None

    @property
    def attack(self) -> str:
        return self.trial.attacker.name

    @property
    def is_clear_leak(self) -> bool:
        """Whether it is so far above chance that its exact size changes no conclusion."""
        chance = self.leakage.chance
        return self.leakage.interval(5e-7)[0] > chance + 0.1 * (1 - chance)


def worst(results: Sequence[Result]) -> Result:
    """The result that leaks most."""
    return max(results, key=lambda result: result.leakage.excess)


@dataclass
class Engine:
    """Trains attackers, tests them on other rows and scores them."""

    seed: int
    max_rows: int = DEFAULT_MAX_ROWS
    n_jobs: int | None = None
    bar: tqdm | None = None

    def attack(
        self, attackers: Sequence[Attacker], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """Every attacker on every view, but for views that a first round shows to be needless."""
        trials = views.trials(attackers)
        for size in (_SCREENING_ROWS, self.max_rows):
            # The second round is for the attacks that will get far more than max_rows.
            costly = [t for t in trials if self._n_rows(t, views, target, fold) > 2 * size]
            names = [trial.attacker.name for trial in costly]
            if rivals := [t for t in costly if names.count(t.attacker.name) > 1]:
                few = Fold(fold.train[: max(size, target.label.n_classes)], fold.test[: 2 * size])
                screened = self._screen(rivals, views, target, few)
                dropped = {result.trial for result in screened} - set(_shortlist(screened))
                trials = [trial for trial in trials if trial not in dropped]
        return self.run(trials, views, target, fold)

    def cross_fit(
        self,
        attackers: Sequence[Attacker],
        views_for: Callable[[Fold], Views],
        target: Target,
        folds: Sequence[Fold],
    ) -> list[Result]:
        """Results on the test rows of all folds together. The first fold does the tuning."""
        results: list[Result] = []
        tested = np.arange(0)
        for fold in folds:
            views = views_for(fold)
            earlier = {result.trial: result for result in results}
            trials = _shortlist(results) if results else views.trials(attackers)
            tunings = {trial: result.tuning for trial, result in earlier.items()}
            tested = np.concatenate([tested, fold.test])
            outputs = self._outputs(trials, views, target, fold, tunings)
            truth = target.take(tested)
            # Whole groups can leave the first folds with one class, which shows nothing yet.
            scorable = target.label.continuous or len(np.unique(truth.label.values)) > 1
            results = []
            for trial, (n_train, output, tuning) in zip(trials, outputs, strict=True):
                if trial in earlier:
                    output = np.concatenate([earlier[trial].output, output])
                leakage = truth.leakage(output) if scorable else _NOTHING_YET
                results.append(Result(trial, n_train, output, leakage, tuning))
        return results

    def run(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """Exactly these trials."""
        truth = target.take(fold.test)
        outputs = self._outputs(trials, views, target, fold, {})
        return [
            Result(trial, n_train, output, truth.leakage(output), tuning)
            for trial, (n_train, output, tuning) in zip(trials, outputs, strict=True)
        ]

    def _screen(
        self, trials: Sequence[Trial], views: Views, target: Target, few: Fold
    ) -> list[Result]:
        """So few rows may hold a single class, and then show nothing."""
        if min(len(np.unique(target.label.values[part])) for part in (few.train, few.test)) < 2:
            return []
        return self.run(trials, views, target, few)

    def _outputs(
        self,
        trials: Sequence[Trial],
        views: Views,
        target: Target,
        fold: Fold,
        tunings: Mapping[Trial, Tuning | None],
    ) -> list[tuple[int, Array, Tuning | None]]:
        if self.bar is not None:
            done = self.bar.n
            self.bar.reset(total=done + len(trials))  # a notebook's widget learns its total only so
            self.bar.update(done)
        jobs = (
            delayed(_train_and_test)(
                trial.attacker,
                views.matrices[trial.view],
                target.label,
                Fold(fold.train[: self._n_rows(trial, views, target, fold)], fold.test),
                self.seed,
                tunings.get(trial),
            )
            for trial in trials
        )
        # Not every backend of joblib can hand over results one by one, and only a bar needs that.
        watched = self.bar is not None and not self.bar.disable
        outputs = []
        for output in Parallel(self.n_jobs, return_as="generator" if watched else "list")(jobs):
            outputs.append(output)
            if self.bar is not None:
                self.bar.update()
        return outputs

    def _n_rows(self, trial: Trial, views: Views, target: Target, fold: Fold) -> int:
        """How many of the fold's training rows this trial gets."""
        most = len(fold.train) if trial.attacker.scales else self.max_rows
        if isinstance(view := views.matrices[trial.view], Pixels):
            most = min(most, int(_MOST_PIXELS // view.shape[1]))
        return min(len(fold.train), max(most, target.label.n_classes))


def _train_and_test(
    attacker: Attacker, view: Matrix, label: Label, fold: Fold, seed: int, tuning: Tuning | None
) -> tuple[int, Array, Tuning | None]:
    # Views are finite, and the user's global settings are no business of an attack's.
    with config_context(assume_finite=True, transform_output="default", array_api_dispatch=False):
        model = attacker.train(view[fold.train], label.take(fold.train), seed, tuning)
        n_values = len(fold.test) * view.shape[1] if isinstance(view, Pixels) else 1
        blocks = np.array_split(
            fold.test, min(len(fold.test), int(np.ceil(n_values / _BLOCK_VALUES)))
        )
        output = np.concatenate([model.output(view[block]) for block in blocks])
    return len(fold.train), output, model.tuning


def _shortlist(results: Sequence[Result]) -> list[Trial]:
    """The trials worth more rows: an attack's best if that is a clear leak, or else all of them."""
    names = {result.attack for result in results}
    best = {name: worst([result for result in results if result.attack == name]) for name in names}
    return [
        result.trial
        for result in results
        if result is best[result.attack] or not best[result.attack].is_clear_leak
    ]
