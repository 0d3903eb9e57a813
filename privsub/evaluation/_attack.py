"""The third step of an audit: train attackers on some rows, and score them on others.

The scorer, ``audit`` and the benchmarks all run this one protocol, so their figures agree.

A *trial* is one attacker on one view of the release, such as its standardised columns. To run every
trial on every row would be slow, so cheap trials choose among the costly ones:

- The kernel attack is cheap, and tries every view. The slow attacks get the view that it read best.
- A *scout*, which is a few trees, shows which view the full tree attack should get.
- With many rows, trials first run on a few, and those far behind are dropped.

A quick attack loses a view only once another has shown a clear leak, when the verdict can no longer
change. Every trial still counts among the tests that share the risk of a false alarm.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from sklearn import config_context
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from privsub._input.containers import take_rows
from privsub._input.features import Pixels
from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures import Avoidance, Estimate, leakage_measure
from privsub.attacks._base import Tuning
from privsub.attacks._kernel import MOST_LANDMARKS
from privsub.attacks._registry import Attacker, scout
from privsub.evaluation._release import SCALINGS, STANDARDISED, Matrix, Trial, Views
from privsub.evaluation._split import Fold

# The rows that an attack gets if its cost grows faster than they do.
DEFAULT_MAX_ROWS = 4000
# A first round on this many rows shows which views are worth the rest.
_SCREENING_ROWS = 600
# The most pixels that an attack trains on, and that it scores at once.
_MOST_PIXELS = 2.5e8
_BLOCK_VALUES = 2e7
# So many standard errors above chance make a score worth following up.
PROMISING = 1.5
# Luck does not explain a score so many standard errors above chance.
SURE = 3.0
# A leak is clear if its excess is above the first of these, with the second as the risk of error.
_CLEAR_EXCESS, _CLEAR_RISK = 0.1, 5e-7
_SCOUTING_ROWS = 6000
_NOTHING_YET = Estimate(value=0.0, chance=0.0, error=1.0, degrees=1.0)


@dataclass(frozen=True, eq=False)
class Target:
    """A label to attack, and the groups that its rows come in."""

    label: Label
    groups: Index | None = None

    def take(self, rows: Index) -> "Target":
        return Target(self.label.take(rows), take_rows(self.groups, rows))

    def leakage(self, output: Array, may_avoid: bool = True) -> Estimate:
        """The leakage of an attack that gave ``output`` for these rows."""
        if self.label.continuous:
            return leakage_measure(self.label).estimate(self.label, output, self.groups)
        if not np.ptp(self.label.values):  # Whole groups can leave a fold with one class.
            return _NOTHING_YET
        estimate = leakage_measure(self.label).estimate(self.label, output, self.groups)
        return Avoidance.if_better(estimate) if may_avoid else estimate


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
        return self.leakage.interval(_CLEAR_RISK)[0] > chance + _CLEAR_EXCESS * (1 - chance)


def worst(results: Sequence[Result]) -> Result:
    """The result that leaks most."""
    return max(results, key=lambda result: result.leakage.excess)


@dataclass
class Engine:
    """Trains attackers, tests them on other rows and scores them.

    ``max_rows`` caps the training rows of the attacks whose cost grows faster than their rows.
    """

    seed: int
    max_rows: int = DEFAULT_MAX_ROWS
    n_jobs: int | None = None
    bar: tqdm | None = None

    def attack(
        self, attackers: Sequence[Attacker], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """Every attacker, on the views that cheaper trials do not show to be needless."""
        trials = views.trials(attackers)
        if any(attacker.is_closed_form for attacker in attackers):
            return self._led_by_kernel(trials, views, target, fold)
        for size in (_SCREENING_ROWS, self.max_rows):
            # The second round is for the attacks that will get far more than max_rows.
            costly = [t for t in trials if self._n_rows(t, views, target, fold) > 2 * size]
            names = [trial.attacker.name for trial in costly]
            if rivals := [t for t in costly if names.count(t.attacker.name) > 1]:
                screened = self._screen(rivals, views, target, fold, size)
                dropped = {result.trial for result in screened} - set(shortlist(screened))
                trials = [trial for trial in trials if trial not in dropped]
        return self.run(trials, views, target, fold)

    def run_kernels(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """The kernel attack's trials, narrowed down first if the rows are many."""
        kernels = [trial for trial in trials if trial.attacker.is_closed_form]
        if len(kernels) > 1 and len(fold.train) > MOST_LANDMARKS:
            screened = self._screen(kernels, views, target, fold, MOST_LANDMARKS // 2)
            if screened:
                # Focus helps most where rows are few, so a plain trial always goes on.
                kept = {*contenders(screened), *shortlist(always_run(screened))}
                kernels = [trial for trial in kernels if trial in kept]
        return self.run(kernels, views, target, fold)

    def scout(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """What a few trees make of the view of each of these trials."""
        few = Fold(fold.train[: max(_SCOUTING_ROWS, target.label.n_classes)], fold.test)
        found = self.run([Trial(scout(), trial.view) for trial in trials], views, target, few)
        return [replace(one, trial=trial) for one, trial in zip(found, trials, strict=True)]

    def _led_by_kernel(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """The kernel attack tries every view, and the slow attacks get the one that it read best.

        Until there is a clear leak, the quick attacks and the trees still try them all.
        """
        results = self.run_kernels(trials, views, target, fold)
        led = [
            x
            for x in results
            if x.trial.view in SCALINGS and errors_above_chance(x.leakage) > PROMISING
        ]
        led = [x for x in led if not x.trial.attacker.picks_columns] or led
        view = worst(led).trial.view if led else STANDARDISED
        view = STANDARDISED if view in views.repeats else view
        settled = worst(results).is_clear_leak
        rest = [trial for trial in trials if not trial.attacker.is_closed_form]
        trees = [t for t in rest if t.attacker.ignores_scale and t.view in SCALINGS]
        chosen = [
            trial
            for trial in rest
            if trial not in trees
            and (
                trial.view == view
                or trial.view not in SCALINGS
                or trial.attacker.is_own
                or not (settled or trial.attacker.is_slow)
            )
        ]
        if settled and len(trees) > 1:
            trees = [worst(self.scout(trees, views, target, fold)).trial]
        larger = [trial for trial in chosen if trial.attacker.is_larger_network]
        results += self.run([t for t in chosen + trees if t not in larger], views, target, fold)
        # The larger network gains nothing on a few columns, or where the smaller is far behind.
        top = worst(results).leakage
        near = {x.attack for x in results if x.leakage.value >= top.value - 2 * top.error}
        larger = [t for t in larger if t.attacker.name in near and not views.is_narrow(t.view)]
        results += self.run(larger, views, target, fold)
        return sorted(results, key=lambda result: trials.index(result.trial))

    def run(
        self,
        trials: Sequence[Trial],
        views: Views,
        target: Target,
        fold: Fold,
        tunings: Mapping[Trial, Tuning | None] | None = None,
    ) -> list[Result]:
        """Exactly these trials."""
        truth = target.take(fold.test)
        outputs = self._outputs(trials, views, target, fold, tunings or {})
        return [
            Result(trial, n_train, output, truth.leakage(output), tuning)
            for trial, (n_train, output, tuning) in zip(trials, outputs, strict=True)
        ]

    def _screen(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold, size: int
    ) -> list[Result]:
        """On ``size`` of the training rows. So few may hold one class, and then show nothing."""
        few = Fold(fold.train[: max(size, target.label.n_classes)], fold.test[: 2 * size])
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
        if not trials:
            return []
        if self.bar is not None:
            done = self.bar.n
            self.bar.reset(total=done + len(trials))  # a notebook's widget learns its total only so
            self.bar.update(done)
        jobs = (
            delayed(_train_and_test)(
                trial.attacker,
                views.matrices[trial.view],
                target,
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


@contextmanager
def plain_settings() -> Iterator[None]:
    """Views are finite, and the user's global settings are no business of an attack's."""
    with (
        config_context(assume_finite=True, transform_output="default", array_api_dispatch=False),
        warnings.catch_warnings(),
    ):
        # scikit-learn takes many people with few rows each for a quantity.
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def _train_and_test(
    attacker: Attacker, view: Matrix, target: Target, fold: Fold, seed: int, tuning: Tuning | None
) -> tuple[int, Array, Tuning | None]:
    with plain_settings():
        known = target.take(fold.train)
        model = attacker.train(view[fold.train], known.label, seed, tuning, known.groups)
        n_values = len(fold.test) * view.shape[1] if isinstance(view, Pixels) else 1
        blocks = np.array_split(
            fold.test, min(len(fold.test), int(np.ceil(n_values / _BLOCK_VALUES)))
        )
        output = np.concatenate([model.output(view[block]) for block in blocks])
    return len(fold.train), output, model.tuning


def shortlist(results: Sequence[Result]) -> list[Trial]:
    """Which trials to repeat on more rows, given their results on a few.

    Each attack has been tried on several views. If one view already shows a clear leak, the others
    cannot change the verdict, and are dropped. Otherwise all stay, since a leak may need more rows.
    """
    names = {result.attack for result in results}
    best = {name: worst([result for result in results if result.attack == name]) for name in names}
    return [
        result.trial
        for result in results
        if result is best[result.attack] or not best[result.attack].is_clear_leak
    ]


def contenders(results: Sequence[Result]) -> list[Trial]:
    """As ``shortlist``, but a costly trial stays only if it is promising and near the best.

    The costly ones are those that search for a few telling columns, such as trees.
    """
    best = worst(results).leakage
    kept = always_run(results)
    listed = shortlist(results)

    def slack(result: Result) -> float:
        """Trees cost ten times what a kernel does, so they must be ahead."""
        return 0 if result.trial.attacker.ignores_scale else best.error

    return [
        one.trial
        for one in results
        if one.trial in listed
        and (
            one in kept
            or best is _NOTHING_YET
            or (
                errors_above_chance(one.leakage) > PROMISING
                and one.leakage.value >= best.value - slack(one)
            )
        )
    ]


def always_run(results: Sequence[Result]) -> list[Result]:
    """The results that no poor score can drop: all, unless a plain kernel attack is among them."""
    plain = [one for one in results if not one.trial.attacker.picks_columns]
    return plain if any(one.trial.attacker.is_closed_form for one in plain) else list(results)


def errors_above_chance(leakage: Estimate) -> float:
    """How many standard errors a score lies above chance."""
    return (leakage.value - leakage.chance) / max(leakage.error, 1e-12)


def without_selection_bias(best: Estimate, output: Array, others: Sequence[Array]) -> Array:
    """The best attack's ``output``, giving way to the mean of ``others`` as it nears chance.

    There it may be best by luck. The others must be attacks that ran whatever they scored.
    """
    trust = float(np.clip(errors_above_chance(best) - SURE + 1, 0, 1))
    if trust == 1 or isinstance(best, Avoidance):
        return output
    return trust * output + (1 - trust) * np.mean(others, axis=0)
