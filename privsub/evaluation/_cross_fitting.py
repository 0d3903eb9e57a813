"""How the scorer attacks one label: by cross-fitting inside the rows that it is given.

The rows are cut into three folds. Each fold is tested by attackers that trained on the other two,
so every row is used and none is seen twice. The first fold tries every attack, and the later ones
only those that may still win.

The score is that of the strongest attack. If no attack clearly beats guessing, their predictions
are averaged, so that one lucky attack does not look like a leak.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privsub._compose.steps import Labels, Steps
from privsub._input import containers
from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.types import Array, Data
from privsub._measures import Avoidance, Estimate
from privsub.attacks._kernel import MOST_LANDMARKS
from privsub.attacks._registry import Attacker, left_out_output
from privsub.evaluation._attack import (
    DEFAULT_MAX_ROWS,
    PROMISING,
    SURE,
    Engine,
    Result,
    Target,
    always_run,
    contenders,
    errors_above_chance,
    plain_settings,
    without_selection_bias,
    worst,
)
from privsub.evaluation._bags import Pooled, attack_bags
from privsub.evaluation._release import SCALINGS, Trial, Views, make_views, release_rows
from privsub.evaluation._split import (
    Fold,
    cross_folds,
    later_rows_fold,
    rows_of,
    too_few_rows,
)

# Without max_rows, the attacks that scale train on as many rows as these limits allow.
_MOST_ROWS = 20_000
_MOST_VALUES = 1e7
# Enough bags of pooled rows for an error of about three points.
_TEST_BAGS = 300
# The tree attack runs if a few trees get this share of the kernel attack's way from chance.
_SCOUT_SHARE = 0.9
# Boosting grows a tree for each class, so with more than this it takes more promise.
_FEW_CLASSES = 6
# With fewer test rows, trees are cheap and a scout's score says little.
_LEAST_SCOUTED = 50


@dataclass(frozen=True)
class ScoredAttack:
    """The guesses that count for a label, and their leakage.

    ``try_on`` runs the winning attack on another label, in the first fold.
    """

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
        """Whether another reading of the label may leak more, and so is worth the whole attack.

        It is tried on one fold. It must fall short by a tenth of the way to a perfect score, and by
        more than its error, to be passed over.
        """
        first = self.try_on(other)
        return first is None or max(first.interval(0.025)[1], 0) + 0.1 > self.leakage.excess


@dataclass(frozen=True)
class CrossFitter:
    """Attacks what ``steps`` release of ``X``. ``labels`` are for steps that need the label."""

    attackers: Sequence[Attacker]
    steps: Steps
    X: Data
    labels: Labels
    max_rows: int | None
    pool: int
    seed: int

    def attack(self, target: Target, warn: bool = True) -> ScoredAttack:
        """By three folds, which keep groups whole."""
        rng = np.random.default_rng(self.seed)
        folds, note = cross_folds(target.label, target.groups, self._most_rows, rng, self.pool)
        if note and warn:
            _warn(note)
        return self._attack(target, folds, rng, warn=warn, in_order=False)

    def name_new_people(self, label: Label, utility: Sequence[Label]) -> ScoredAttack:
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
    ) -> ScoredAttack:
        # Only rows that an attacker will meet are transformed.
        rows = rows_of(folds)
        X = take_rows(self.X, rows)
        labels = {name: take_rows(value, rows) for name, value in self.labels.items()}
        release = release_rows(self.steps, X, len(folds[0].train), rng, labels, attack_raw=False)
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
        found = ScoredAttack(truth.label, output, truth.leakage(output), try_on)
        if bags := self._pooled(engine, worst(results), views, target, folds, warn):
            output = bags.fair_output()
            # An attacker who holds many rows is free to look at only one.
            if (leakage := bags.leakage(output)).excess > found.leakage.excess:
                return ScoredAttack(bags.truth.label, output, leakage, lambda other: None)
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


def cross_fit(
    engine: Engine,
    attackers: Sequence[Attacker],
    views_of_folds: Sequence[Views],
    target: Target,
    folds: Sequence[Fold],
    leave_out: bool,
) -> list[Result]:
    """Results on the test rows of all folds together. Each fold narrows the field for the next.

    With ``leave_out``, a kernel attack that finds a leak goes on to learn from other test rows.
    """
    results = _first_fold(engine, attackers, views_of_folds[0], target, folds[0])
    by_fold = [results]
    truth = target.take(folds[0].test)
    for fold, views in zip(folds[1:], views_of_folds[1:], strict=True):
        # The kernel attack tunes afresh, since an earlier fold's tuning saw these test rows.
        tunings = {x.trial: x.tuning for x in results if not x.trial.attacker.is_closed_form}
        by_fold.append(engine.run(contenders(results), views, target, fold, tunings))
        truth = target.take(np.concatenate([one.test for one in folds[: len(by_fold)]]))
        earlier = {result.trial: result.output for result in results}
        outputs = (np.concatenate([earlier[one.trial], one.output]) for one in by_fold[-1])
        results = [
            replace(one, output=output, leakage=truth.leakage(output))
            for one, output in zip(by_fold[-1], outputs, strict=True)
        ]

    kernels = [result for result in results if result.trial.attacker.is_closed_form]
    most = min(MOST_LANDMARKS, engine.max_rows)
    has_room = all(len(fold.train) < most for fold in folds)
    # The rest of a class leans away from a row that is left out. So where nothing leaks, the score
    # would fall below chance, and even where something does, it is no reason to avoid a guess.
    if (
        leave_out
        and has_room
        and kernels
        and errors_above_chance((best := worst(kernels)).leakage) > SURE
    ):
        parts = zip(by_fold, views_of_folds, folds, strict=True)
        output = np.concatenate([_left_out(best.trial, target, most, *part) for part in parts])
        leakage = truth.leakage(output, may_avoid=False)
        return [*results, replace(best, output=output, leakage=leakage)]
    return results


def fair_output(results: Sequence[Result]) -> Array:
    """The output of the worst result, without the luck of being the best of many."""
    best = worst(results)
    return without_selection_bias(
        best.leakage, best.output, [one.output for one in always_run(results)]
    )


def _first_fold(
    engine: Engine, attackers: Sequence[Attacker], views: Views, target: Target, fold: Fold
) -> list[Result]:
    """Beside the kernel attack, trees run where it fails, or a few of them come close to it."""
    trials = views.trials(attackers)
    results = engine.run_kernels(trials, views, target, fold)
    rest = [trial for trial in trials if not trial.attacker.is_closed_form]
    if not results or len(fold.test) < _LEAST_SCOUTED:
        return results + engine.run(rest, views, target, fold)
    trees = [trial for trial in rest if trial.attacker.ignores_scale]
    share = _SCOUT_SHARE if target.label.n_classes <= _FEW_CLASSES else 1 / _SCOUT_SHARE
    bar = share * worst(results).leakage.excess
    scouts = engine.scout(trees, views, target, fold)
    near = [
        one
        for one in scouts
        if one.leakage.excess > bar and errors_above_chance(one.leakage) > PROMISING
    ]
    if not near and target.label.n_classes <= _FEW_CLASSES and not worst(results).is_clear_leak:
        # A scout misses fine thresholds, so it alone may not call features private.
        near = [one for one in scouts if one.trial.view in SCALINGS]
    chosen = [trial for trial in rest if trial not in trees] + ([worst(near).trial] if near else [])
    return results + engine.run(chosen, views, target, fold)


def _left_out(
    trial: Trial, target: Target, most: int, found: Sequence[Result], views: Views, fold: Fold
) -> Array:
    """Each test row's output if the other groups of test rows are learnt from as well.

    The view and the tuning still come from the fold's training rows alone.
    """
    tuning = next(result.tuning for result in found if result.trial is trial)
    room = max(most - len(fold.test), len(fold.train) // 2, target.label.n_classes)
    rows = np.concatenate([fold.train[:room], fold.test])
    own = target.take(rows)
    with plain_settings():
        view = views.dense(trial.view)[rows]
        return left_out_output(view, own.label, own.groups, len(fold.test), tuning)
