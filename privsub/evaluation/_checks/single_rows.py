"""The checks on one row at a time: on average, by class, and where the attacker is surest.

None trains an attacker of its own but ``knowing_utility``. The others score the same guesses in
different ways.
"""

from functools import cache

import numpy as np
from scipy import stats

from privsub._input.types import Array, Index
from privsub._measures import BALANCED_ACCURACY, PRECISION, ROC_AUC, wilson
from privsub._utils.statistics import (
    shares_of_class,
)
from privsub.attacks._registry import without_slow
from privsub.evaluation._attack import Target, worst
from privsub.evaluation._checks.finding import (
    UTILITY_ALONE,
    AttackResults,
    Finding,
    attack_utility,
    reads_nearly_all,
)
from privsub.evaluation._release import STANDARDISED, Trial, Views
from privsub.evaluation._split import Fold
from privsub.report._records import ClassRecord

_MOST_PRODUCT_COLUMNS = 3000
_MOST_PRODUCT_VALUES = 4e7


def leakage(evidence: AttackResults) -> list[Finding]:
    """Each attack's balanced accuracy, or R squared."""
    baseline, share = evidence.label_leakage, 1 / evidence.n_tests
    return [
        Finding(one.leakage, baseline, one.attack, share, reads_nearly_all(one.leakage))
        for one in evidence.results
    ]


def ranking(evidence: AttackResults) -> list[Finding]:
    """How well each attack's scores order the rows, which can be good while its guesses are not."""
    label, groups = evidence.truth.label, evidence.truth.groups
    areas = [ROC_AUC.estimate(label, one.output, groups).value for one in evidence.from_utility]
    baseline = max([0.5, *areas]) if areas else None
    return [
        Finding(
            ROC_AUC.estimate(label, one.output, groups), baseline, one.attack, 1 / evidence.n_tests
        )
        for one in evidence.results
    ]


def knowing_utility(evidence: AttackResults) -> list[Finding]:
    """Attackers who also know ``y``. Features can say nothing alone, and everything beside it."""
    if evidence.utility is None:
        return []
    best = worst(evidence.results)
    views = Views(
        {
            "beside": _beside(evidence.views.dense(best.trial.view), evidence.utility),
            "within": _within(evidence.views.dense(STANDARDISED), evidence.utility),
        }
    )
    by_name = {one.name: one for one in reversed(without_slow(evidence.attackers))}
    # The kernel attack stands in for a slow one.
    names = {best.attack if best.attack in by_name else "kernel"}
    if not best.is_clear_leak or best.leakage.interval(1e-4)[0] < (evidence.label_leakage or 0):
        names |= {"linear", "trees", "kernel"}
    chosen = [one for name, one in by_name.items() if name in names]
    trials = [Trial(one, "within" if one.name == "linear" else "beside") for one in chosen]
    # An attacker is free to ignore y, so the best without it counts too.
    results = [best, *evidence.engine.run(trials, views, evidence.target, evidence.fold)]
    shares = [1 / evidence.n_tests] + [1 / len(trials) for _ in trials]
    findings = [
        Finding(result.leakage, evidence.label_leakage, result.attack, share / 2)
        for result, share in zip(results, shares, strict=True)
    ]
    if evidence.context.utility_is_released:
        alone = worst(evidence.from_utility).leakage
        if reads_nearly_all(alone):
            findings.append(Finding(alone, alone.value, UTILITY_ALONE, 1, near_certain=True))
    return findings


def _beside(view: Array, utility: Array) -> Array:
    """Both together, with as much weight in a distance for ``y`` as for half of the features."""
    view = view[: len(utility)]
    ratio = view.var(axis=0).sum() / (utility.var(axis=0).sum() or 1)
    return np.hstack([view, utility * np.sqrt(ratio / 2 or 1)])


def _within(view: Array, utility: Array) -> Array:
    """With products too, so that a linear attack has its own weights in each utility class."""
    view = view[: len(utility)]
    width = view.shape[1] * utility.shape[1]
    if width > min(_MOST_PRODUCT_COLUMNS, _MOST_PRODUCT_VALUES / len(view)):
        return _beside(view, utility)
    products = (view[:, :, None] * utility[:, None, :]).reshape(len(view), -1)
    return np.hstack([view, utility, products])


# --------------------------------------------------------------------------------------------------
# Recall by class: one class can be recognised nearly always, and hardly move the mean.

# A class is exposed if its recall surely leads its false alarms by the first of these, and that
# lead is above the average class's by the second.
_EXPOSED_LEAD, _STANDS_OUT = 0.3, 0.25


def class_records(evidence: AttackResults, confidence: float) -> list[ClassRecord]:
    """Each class's recall, beside how often rows of other classes are taken for it.

    The most exposed class comes first. A report numbers them so, as the alphabet would name them.
    """
    truth = evidence.truth
    label = truth.label
    if label.classes is None:
        return []
    best = worst(evidence.results)
    overall = BALANCED_ACCURACY.estimate(label, best.output).excess
    present = np.unique(label.values)
    z = stats.norm.isf((1 - confidence) / (2 * len(present)))
    weights = shares_of_class(label.values, label.row_weights)
    guess = best.output.argmax(axis=1)
    from_utility = [one.output.argmax(axis=1) for one in evidence.from_utility]

    def rates(guesses: Array, code: int) -> tuple[float, float]:
        own, named = label.values == code, guesses == code
        recall, false_alarms = (
            np.average(named[side], weights=weights[side]) for side in (own, ~own)
        )
        return float(recall), float(false_alarms)

    records: list[ClassRecord] = []
    for code in present:
        own = label.values == code
        recall, false_alarms = rates(guess, code)
        units = np.arange(own.sum()) if truth.groups is None else truth.groups[own]
        low, high = wilson(recall, 1 / np.sum(np.bincount(units, weights[own]) ** 2), z)
        # A class that y picks out just as well is y's doing, and no more exposed than y is.
        by_y = max((np.subtract(*rates(guesses, code)) for guesses in from_utility), default=0.0)
        clear = low - false_alarms > max(_EXPOSED_LEAD, by_y)
        records.append(
            {
                "label": label.name,
                "class": str(label.classes[code]),
                "test_rows": int(own.sum()),
                "recall": recall,
                "low": low,
                "high": high,
                "false_alarms": false_alarms,
                "exposed": bool(clear and recall - false_alarms > overall + _STANDS_OUT),
            }
        )
    return sorted(
        records, key=lambda record: (record["false_alarms"] - record["recall"], record["low"])
    )


# --------------------------------------------------------------------------------------------------
# The most exposed rows: how often an attacker is right where it is surest.
#
# A leak of one row in a hundred moves the mean by less than its noise, and is total for those rows.

# How many guesses are counted. The steps are finest where a few rows decide the matter.
_SIZES = (8, 12, 16, 24, 32, 64, 128, 512, 2048)
# Guesses that are right this often give their rows away.
CERTAIN = 0.99
# Averaging the attacks cancels each one's false confidence, so that test gets most of the risk.
_AVERAGE_SHARE = 0.6


def most_exposed(evidence: AttackResults) -> list[Finding]:
    """The precision of the surest guesses of each attack, and of all attacks together."""
    truth = evidence.truth
    odds, n_rows = _blind_odds(truth), len(truth.label.values)
    from_utility = [_Ranking(truth.label.values, one.output) for one in evidence.from_utility]
    together = np.mean([result.output for result in evidence.results], axis=0)
    tests = [("all together", together, _AVERAGE_SHARE)]
    tests += [
        (one.attack, one.output, (1 - _AVERAGE_SHARE) / evidence.n_tests)
        for one in evidence.results
    ]
    if evidence.context.utility_is_released:
        tests += [(UTILITY_ALONE, one.output, _AVERAGE_SHARE) for one in evidence.from_utility]
    on_other_rows = cache(lambda: _rankings_of_training_rows(evidence))
    findings = []
    for attack, output, share in tests:
        order = _surest_first(output, truth.groups)
        sizes = [size for size in _SIZES if size <= len(order) / 2]
        for size in sizes:
            rows = order[:size]
            guess = output[rows].argmax(axis=1)
            right = guess == truth.label.values[rows]
            baseline = max(
                (ranking.precision(guess, n_rows) for ranking in from_utility), default=None
            )
            estimate = PRECISION.of_guesses(right, odds[guess])
            # A run of luck does not count: y alone must be as sure, on other rows too.
            near_certain = (
                min(estimate.value, baseline or 0) >= CERTAIN
                and not evidence.context.halves_of_one_label
                and max(one.precision(guess, n_rows) for one in on_other_rows()) >= CERTAIN
            )
            if near_certain or attack != UTILITY_ALONE:
                own = share / len(sizes)
                findings.append(
                    Finding(estimate, baseline, attack, own, near_certain, size, rows[right])
                )
    return findings


def _rankings_of_training_rows(evidence: AttackResults) -> list["_Ranking"]:
    """The attacks on the utility label alone, with the training and test rows swapped."""
    train, test = evidence.fold.train, evidence.fold.test
    others = np.random.default_rng(evidence.engine.seed).permutation(train)[: 2 * len(test)]
    results = attack_utility(evidence.engine, evidence.utility, evidence.target, Fold(test, others))
    return [_Ranking(evidence.target.label.values[others], one.output) for one in results]


def _surest_first(output: Array, groups: Index | None) -> Index:
    """Rows of one group are right or wrong together, so each group offers its surest only."""
    order = np.argsort(-output.max(axis=1), kind="stable")
    if groups is None:
        return order
    return order[np.sort(np.unique(groups[order], return_index=True)[1])]


def _blind_odds(truth: Target) -> Array:
    """How often a blind guess of each class is right."""
    codes, n_classes = truth.label.values, truth.label.n_classes
    by_row = np.bincount(codes, minlength=n_classes) / len(codes)
    if truth.groups is None:
        return by_row
    # A large group has more chances to offer a sure row, so the odds lie between these two.
    by_group = np.bincount(codes, 1 / np.bincount(truth.groups)[truth.groups], n_classes)
    return np.maximum(by_row, by_group / by_group.sum())


class _Ranking:
    """How well the utility label alone picks out rows of each class."""

    def __init__(self, codes: Index, output: Array) -> None:
        self._codes = codes
        self._output = output
        self._ranked: dict[int, tuple[Array, Array]] = {}

    def precision(self, guess: Index, n_rows: int) -> float:
        """Its precision if it names each class as often as ``guess`` does among ``n_rows``."""
        classes, counts = np.unique(guess, return_counts=True)
        counts = -(-counts * len(self._codes) // n_rows)
        # A few rows may be unlucky, and more rows are less sure, so the better of the two counts.
        best = [
            max(self._among_first(code, count), self._among_first(code, 4 * count))
            for code, count in zip(classes.tolist(), counts.tolist(), strict=True)
        ]
        return float(np.average(best, weights=counts))

    def _among_first(self, code: int, count: int) -> float:
        if code not in self._ranked:
            doubt = -self._output[:, code].round(9)
            order = np.argsort(doubt)
            self._ranked[code] = doubt[order], np.cumsum(self._codes[order] == code)
        doubt, hits = self._ranked[code]
        # Rows that it cannot tell apart all count.
        n_rows = np.searchsorted(doubt, doubt[min(count, len(doubt)) - 1], side="right")
        return float(hits[n_rows - 1] / n_rows)
