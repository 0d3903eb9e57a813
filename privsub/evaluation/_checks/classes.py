"""Recall by class: one class can be recognised nearly always, and hardly move the mean."""

import numpy as np
from scipy import stats

from privsub._input.types import Array
from privsub._measures.estimate import wilson
from privsub._measures.measures import BALANCED_ACCURACY
from privsub.evaluation._checks.finding import Evidence
from privsub.evaluation._engine import worst
from privsub.report._records import ClassRecord


def class_records(evidence: Evidence, confidence: float) -> list[ClassRecord]:
    """Each class's recall, beside how often rows of other classes are taken for it."""
    truth = evidence.truth
    label = truth.label
    if label.classes is None:
        return []
    best = worst(evidence.results)
    overall = BALANCED_ACCURACY.estimate(label, best.output).excess
    present = np.unique(label.values)
    z = stats.norm.isf((1 - confidence) / (2 * len(present)))
    weights = label.row_weights / np.bincount(label.values, label.row_weights)[label.values]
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
        clear = low - false_alarms > max(0.3, by_y)
        records.append(
            {
                "label": label.name,
                "class": str(label.classes[code]),
                "test_rows": int(own.sum()),
                "recall": recall,
                "low": low,
                "high": high,
                "false_alarms": false_alarms,
                "exposed": bool(clear and recall - false_alarms > overall + 0.25),
            }
        )
    if evidence.scene.people != "no":
        # Numbered by exposure, since the alphabet's order would name them too.
        records.sort(key=lambda record: (record["false_alarms"] - record["recall"], record["low"]))
        for rank, record in enumerate(records, 1):
            record["class"] = f"no. {rank}"
    return records
