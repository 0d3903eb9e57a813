"""From the results of attacks to the tables of a report."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import stats

from privsub.evaluation._campaign import Result
from privsub.evaluation._leakage import privacy_of, wilson

Record = dict[str, Any]


def worst(results: list[Result]) -> Result:
    """The result furthest above its own chance level."""
    return max(results, key=lambda r: (r.score.leakage - r.score.chance) / (1 - r.score.chance))


def attack_records(results: list[Result], confidence: float) -> list[Record]:
    """One record for each attack on each target, from its best view."""
    rivals = defaultdict(list)
    for result in results:
        rivals[result.target, result.trial.attacker.name].append(result)
    return [attack_record(worst(found), confidence) for found in rivals.values()]


def attack_record(result: Result, confidence: float) -> Record:
    """R squared is floored at 0, since guessing the mean always gets that."""
    target, score = result.target, result.score
    leakage, low, high = (max(0.0, x) for x in (score.leakage, *score.interval(confidence)))
    return {
        "label": target.label.name,
        "attack": result.trial.attacker.name,
        "stage": target.stage,
        "trained_on": target.trained_on,
        "view": result.trial.view,
        "leakage": leakage,
        "low": low,
        "high": high,
        "chance": score.chance,
        "privacy": privacy_of(leakage, score.chance),
    }


def class_records(result: Result, confidence: float) -> list[Record]:
    """Recall by class, beside how often rows of other classes are taken for that class."""
    label = result.target.label
    if label.classes is None:
        return []
    truth = label.values[result.target.test]
    present, counts = np.unique(truth, return_counts=True)
    z = stats.norm.isf((1 - confidence) / (2 * len(present)))
    weights = 1 / np.bincount(truth)[truth]
    overall = 1 - privacy_of(result.score.leakage, result.score.chance)
    records = []
    for code, count in zip(present, counts, strict=True):
        own, named = truth == code, result.guess == code
        recall = float(named[own].mean())
        false_alarms = float(np.average(named[~own], weights=weights[~own]))
        low, high = wilson(recall, count, z)
        records.append(
            {
                "label": label.name,
                "class": str(label.classes[code]),
                "test_rows": int(count),
                "recall": recall,
                "low": low,
                "high": high,
                "false_alarms": false_alarms,
                "exposed": bool(
                    low - false_alarms > 0.3 and recall - false_alarms > overall + 0.25
                ),
            }
        )
    return records


def is_rising(quarter: Result, half: Result, whole: Result) -> bool:
    """Whether the last doublings of the attacker's rows helped by more than noise and trifles."""
    first, second, last = (result.score.leakage for result in (quarter, half, whole))
    error = max(whole.score.error, 0.015)
    return bool(
        last - first > 2 * error
        and last - second > error / 2
        and last > whole.score.chance + 2 * error
    )
