"""The one attack protocol. The scorer, ``audit`` and the benchmarks all run their attacks here."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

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
from privsub.attacks._kernel import MOST_LANDMARKS
from privsub.attacks._registry import Attacker, left_out_output, scout
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import Matrix, Trial, Views

# The rows that an attack gets if its cost grows faster than they do.
DEFAULT_MAX_ROWS = 4000
# A first round on this many rows shows which views are worth the rest.
_SCREENING_ROWS = 600
# The most pixels that an attack trains on, and that it scores at once.
_MOST_PIXELS = 2.5e8
_BLOCK_VALUES = 2e7
# In standard errors above chance: a score worth following up, and one that luck does not explain.
_PROMISING = 1.5
_SURE = 3.0
# A few trees reach about this share of what the tree attack would.
_SCOUT_SHARE = 0.7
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
        return self.leakage.interval(5e-7)[0] > chance + 0.1 * (1 - chance)

    def after(self, earlier: Array, truth: Target) -> "Result":
        """Together with the ``earlier`` output of the same trial. ``truth`` has the rows of both."""
        output = np.concatenate([earlier, self.output])
        return replace(self, output=output, leakage=truth.leakage(output))


def worst(results: Sequence[Result]) -> Result:
    """The result that leaks most."""
    return max(results, key=lambda result: result.leakage.excess)


def fair_output(results: Sequence[Result]) -> Array:
    """The output of the worst result, without the luck of being the best of many."""
    best = worst(results)
    return without_luck(best.leakage, best.output, [one.output for one in _steady(results)])


def without_luck(best: Estimate, output: Array, others: Sequence[Array]) -> Array:
    """The best attack's ``output``, giving way to the mean of ``others`` as it nears chance.

    There it may be best by luck. The others must be attacks that ran whatever they scored.
    """
    trust = float(np.clip(_lead(best) - _SURE + 1, 0, 1))
    if trust == 1 or isinstance(best, Avoidance):
        return output
    return trust * output + (1 - trust) * np.mean(others, axis=0)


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
        views_of_folds: Sequence[Views],
        target: Target,
        folds: Sequence[Fold],
        leave_out: bool = True,
    ) -> list[Result]:
        """Results on the test rows of all folds together. The first fold narrows the field.

        With ``leave_out``, a kernel attack that finds a leak goes on to learn from other test rows.
        """
        results: list[Result] = []
        tested = np.arange(0)
        passed: list[tuple[Fold, Views, list[Result]]] = []
        for fold, views in zip(folds, views_of_folds, strict=True):
            tested = np.concatenate([tested, fold.test])
            if results:
                # The kernel attack tunes afresh: an earlier fold's tuning saw these test rows.
                tunings = {
                    x.trial: x.tuning for x in results if not x.trial.attacker.is_closed_form
                }
                found = self.run(_contenders(results), views, target, fold, tunings)
                earlier = {result.trial: result.output for result in results}
                truth = target.take(tested)
                results = [one.after(earlier[one.trial], truth) for one in found]
            else:
                results = found = self._scouted(views.trials(attackers), views, target, fold)
            if leave_out and len(fold.train) < min(MOST_LANDMARKS, self.max_rows):
                passed.append((fold, views, found))
        kernels = [result for result in results if result.trial.attacker.is_closed_form]
        # Where nothing leaks, the rest of a class leans away from a row that is left out, and the
        # score would fall below chance.
        if (
            kernels
            and len(passed) == len(folds)
            and _lead((best := worst(kernels)).leakage) > _SURE
        ):
            output = np.concatenate([self._leave_out(best.trial, target, *one) for one in passed])
            results.append(
                replace(best, output=output, leakage=target.take(tested).leakage(output, False))
            )
        return results

    def _scouted(
        self, trials: Sequence[Trial], views: Views, target: Target, fold: Fold
    ) -> list[Result]:
        """Beside the kernel attack, trees run only where a few of them come close to it."""
        if not any(trial.attacker.is_closed_form for trial in trials):
            return self.run(trials, views, target, fold)
        trees = [trial for trial in trials if trial.attacker.ignores_scale]
        others = [trial for trial in trials if trial not in trees]
        if len(fold.train) > MOST_LANDMARKS:
            few = Fold(fold.train[: max(1500, target.label.n_classes)], fold.test[:1500])
            others = (
                _contenders(screened)
                if (screened := self._screen(others, views, target, few))
                else others
            )
        results = self.run(others, views, target, fold)
        stand_ins = {Trial(scout(), trial.view): trial for trial in trees}
        scouts = self.run(list(stand_ins), views, target, fold)
        bar = _SCOUT_SHARE * worst(results).leakage.excess
        scouts = [
            one for one in scouts if one.leakage.excess > bar and _lead(one.leakage) > _PROMISING
        ]
        chosen = [stand_ins[trial] for trial in _shortlist(scouts)]
        return results + self.run(chosen, views, target, fold)

    def _leave_out(
        self, trial: Trial, target: Target, fold: Fold, views: Views, found: Sequence[Result]
    ) -> Array:
        """Each test row's output if the other groups of test rows are learnt from as well.

        The view and the tuning still come from the fold's training rows alone.
        """
        tuning = next(result.tuning for result in found if result.trial is trial)
        room = min(MOST_LANDMARKS, self.max_rows) - len(fold.test)
        rows = np.concatenate([fold.train[: max(room, len(fold.train) // 2)], fold.test])
        own = target.take(rows)
        with _plain_settings():
            view = views.dense(trial.view)[rows]
            return left_out_output(view, own.label, own.groups, len(fold.test), tuning)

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


def _plain_settings() -> AbstractContextManager[None]:
    """Views are finite, and the user's global settings are no business of an attack's."""
    return config_context(assume_finite=True, transform_output="default", array_api_dispatch=False)


def _train_and_test(
    attacker: Attacker, view: Matrix, target: Target, fold: Fold, seed: int, tuning: Tuning | None
) -> tuple[int, Array, Tuning | None]:
    with _plain_settings():
        known = target.take(fold.train)
        model = attacker.train(view[fold.train], known.label, seed, tuning, known.groups)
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


def _contenders(results: Sequence[Result]) -> list[Trial]:
    """The shortlist, less the trials that pick columns and have gained nothing by it."""
    best = worst(results).leakage
    steady = _steady(results)
    listed = _shortlist(results)
    return [
        one.trial
        for one in results
        if one.trial in listed
        and (
            one in steady
            or best is _NOTHING_YET
            or (_lead(one.leakage) > _PROMISING and one.leakage.value >= best.value - best.error)
        )
    ]


def _steady(results: Sequence[Result]) -> list[Result]:
    """The results that no poor score can drop: all, unless a plain kernel attack is among them."""
    plain = [one for one in results if not one.trial.attacker.picks_columns]
    return plain if any(one.trial.attacker.is_closed_form for one in plain) else list(results)


def _lead(leakage: Estimate) -> float:
    """How many standard errors it lies above chance."""
    return (leakage.value - leakage.chance) / max(leakage.error, 1e-12)
