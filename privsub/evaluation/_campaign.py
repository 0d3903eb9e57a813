"""Running many attacks, in parallel and without wasting rows on settled questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from privsub._input.containers import take_rows
from privsub._input.label import Label
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array
from privsub.attacks._catalogue import Attacker
from privsub.attacks._views import CENTRED, Trial, make_trials
from privsub.evaluation._leakage import Score, score_guesses, shortlist, strata_of

FRESH, FITTING = "fresh rows", "fitting rows"

# Wide features are first attacked with this many rows, to see which views are worth the rest.
_SCREENING_ROWS = 600
_WIDE = 100


@dataclass(frozen=True, eq=False)
class Target:
    """One private label to attack, in one set of features, by one kind of attacker."""

    label: Label
    stage: str
    trained_on: str
    views: dict[str, Array]
    train: Array
    test: Array
    groups: Array | None

    def fewer_rows(self, size: int, seed: int) -> Array:
        strata = strata_of(self.label)[self.train]
        return self.train[balanced_sample(strata, size, np.random.default_rng(seed))]


@dataclass(frozen=True, eq=False)
class Result:
    """What one trial made of a target's test rows."""

    target: Target
    trial: Trial
    n_train: int
    guess: Array
    score: Score


class Campaign:
    """Runs trials and moves a progress bar."""

    def __init__(self, seed: int, n_jobs: int | None, bar: Any) -> None:
        self.seed, self.n_jobs, self.bar = seed, n_jobs, bar
        self.n_trials = self._n_planned = 0

    def attack(self, targets: Sequence[Target], attackers: list[Attacker]) -> list[Result]:
        """Every attacker on every view of every target."""
        plans = {target: make_trials(attackers, target.views) for target in targets}
        self.n_trials = sum(map(len, plans.values()))
        screened = self.run(
            [
                (target, trial, target.fewer_rows(_SCREENING_ROWS, self.seed))
                for target, trials in plans.items()
                if target.views[CENTRED].shape[1] > _WIDE
                and len(target.train) > 2 * _SCREENING_ROWS
                for trial in trials
            ]
        )
        for target in {result.target for result in screened}:
            plans[target] = shortlist({r.trial: r.score for r in screened if r.target is target})
        return self.run([(t, trial, t.train) for t, trials in plans.items() for trial in trials])

    def run(self, jobs: Sequence[tuple[Target, Trial, Array]]) -> list[Result]:
        """Train each trial on the rows given with it."""
        self._n_planned += len(jobs)
        self.bar.reset(total=self._n_planned)  # a notebook's widget learns its total only so
        self.bar.update(self._n_planned - len(jobs))
        guesses = Parallel(self.n_jobs, return_as="generator")(
            delayed(trial.guess)(
                target.views[trial.view], target.label, rows, target.test, self.seed
            )
            for target, trial, rows in jobs
        )
        results = []
        for guess, (target, trial, rows) in zip(guesses, jobs, strict=True):
            truth, groups = target.label.take(target.test), take_rows(target.groups, target.test)
            results.append(
                Result(target, trial, len(rows), guess, score_guesses(truth, guess, groups))
            )
            self.bar.update()
        return results
