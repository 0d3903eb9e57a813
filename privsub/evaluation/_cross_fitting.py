"""Attacking fold after fold, and taking the best attack without taking its luck."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from privsub._input.types import Array
from privsub._measures.estimate import Avoidance, Estimate
from privsub.attacks._kernel import MOST_LANDMARKS
from privsub.attacks._registry import Attacker, left_out_output
from privsub.evaluation._engine import (
    PROMISING,
    Engine,
    Result,
    Target,
    contenders,
    lead,
    plain_settings,
    steady,
    worst,
)
from privsub.evaluation._splits import Fold
from privsub.evaluation._views import SCALINGS, Trial, Views

# Luck does not explain a score so many standard errors above chance.
_SURE = 3.0
# The tree attack runs if a few trees get this share of the kernel attack's way from chance.
_SCOUT_SHARE = 0.9
# Boosting grows a tree for each class, so with more than this it takes more promise.
_FEW_CLASSES = 6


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
        by_fold.append(engine.run(_finalists(results), views, target, fold, tunings))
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
    if leave_out and has_room and kernels and lead((best := worst(kernels)).leakage) > _SURE:
        parts = zip(by_fold, views_of_folds, folds, strict=True)
        output = np.concatenate([_left_out(best.trial, target, most, *part) for part in parts])
        leakage = truth.leakage(output, may_avoid=False)
        return [*results, replace(best, output=output, leakage=leakage)]
    return results


def fair_output(results: Sequence[Result]) -> Array:
    """The output of the worst result, without the luck of being the best of many."""
    best = worst(results)
    return without_luck(best.leakage, best.output, [one.output for one in steady(results)])


def without_luck(best: Estimate, output: Array, others: Sequence[Array]) -> Array:
    """The best attack's ``output``, giving way to the mean of ``others`` as it nears chance.

    There it may be best by luck. The others must be attacks that ran whatever they scored.
    """
    trust = float(np.clip(lead(best) - _SURE + 1, 0, 1))
    if trust == 1 or isinstance(best, Avoidance):
        return output
    return trust * output + (1 - trust) * np.mean(others, axis=0)


def _first_fold(
    engine: Engine, attackers: Sequence[Attacker], views: Views, target: Target, fold: Fold
) -> list[Result]:
    """Beside the kernel attack, trees run where it fails, or a few of them come close to it."""
    trials = views.trials(attackers)
    results = engine.run_kernels(trials, views, target, fold)
    rest = [trial for trial in trials if not trial.attacker.is_closed_form]
    # With so few test rows, trees are cheap and a scout's score says little.
    if not results or len(fold.test) < 50:
        return results + engine.run(rest, views, target, fold)
    trees = [trial for trial in rest if trial.attacker.ignores_scale]
    share = _SCOUT_SHARE if target.label.n_classes <= _FEW_CLASSES else 1 / _SCOUT_SHARE
    bar = share * worst(results).leakage.excess
    scouts = engine.scout(trees, views, target, fold)
    near = [one for one in scouts if one.leakage.excess > bar and lead(one.leakage) > PROMISING]
    if not near and target.label.n_classes <= _FEW_CLASSES and not worst(results).is_clear_leak:
        # A scout misses fine thresholds, so it alone may not call features private.
        near = [one for one in scouts if one.trial.view in SCALINGS]
    chosen = [trial for trial in rest if trial not in trees] + ([worst(near).trial] if near else [])
    return results + engine.run(chosen, views, target, fold)


def _finalists(results: Sequence[Result]) -> list[Trial]:
    """Once a leak is sure, dropping the laggards cannot make one out of noise."""
    trials = contenders(results)
    if lead(worst(results).leakage) < _SURE or not any(t.attacker.is_closed_form for t in trials):
        return trials
    ranked = sorted(results, key=lambda result: -result.leakage.excess)
    kernels = [one.trial for one in ranked if one.trial.attacker.is_closed_form]
    laggards = [trial for trial in kernels if trial in trials][2:]
    return [trial for trial in trials if trial not in laggards]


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
