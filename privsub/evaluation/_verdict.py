"""An audit's findings in plain words."""

from typing import Any

import numpy as np

from privsub._input.types import Array
from privsub.evaluation._arena import Arena
from privsub.evaluation._campaign import FRESH, Result
from privsub.evaluation._findings import Record
from privsub.evaluation._leakage import too_few_rows


def figure(value: float, chance: float) -> str:
    """Leakage as a percentage, or as R squared for a continuous label."""
    return f"{value:.1%}" if chance else f"R squared {value:.2f}"


def verdict(labels: list[Record], headline: Record, classes: list[Record], certified: bool) -> str:
    """What was found, and what to try next. It never calls anything safe."""
    beyond = [x for x in labels if x["leaks"] and x["low"] > (x["label_leakage"] or 0)]
    leaking = beyond or [x for x in labels if x["leaks"]]
    found = min(leaking, key=lambda x: x["privacy"]) if leaking else headline
    name, chance = found["label"], found["chance"]
    score = figure(found["leakage"], chance)
    against = f"where chance is {chance:.1%}" if chance else "where chance is 0"
    exposed = [x["class"] for x in classes if x["exposed"] and x["label"] == name]
    also = f", and picks out {', '.join(map(repr, exposed[:3]))} above all" * bool(exposed)
    if beyond:
        return (
            f"These features leak {name}: the {found['attack']} attack reads it at {score}, "
            f"{against}{also}. Do not release them as private; try "
            + (
                "fewer cells or a lower max_leakage."
                if certified
                else "UtilityDesensitizer with a small margin, or CertifiedDesensitizer."
            )
        )
    if leaking:
        return (
            f"These features leak {name} at {score}, {against}, though not clearly more than the "
            f"utility label itself gives away ({figure(found['label_leakage'], chance)}). Going "
            "lower costs utility: try UtilityDesensitizer(conditional=False), or a coarser task."
        )
    if blind := [x["label"] for x in labels if x["leaked_before"] is False]:
        return (
            f"This audit is inconclusive: no attack beat chance, but none read {blind[0]} from the "
            "raw features either. Try more rows or a stronger attack."
        )
    remedy = "the certificate" if certified else "a certificate (CertifiedDesensitizer)"
    return (
        f"No attack clearly beat chance on {name} (the best scored {score}, {against}), though up "
        f"to {figure(found['high'], chance)} cannot be ruled out. That is evidence, not proof: a "
        f"better attacker may succeed, and only {remedy} bounds them all."
    )


def label_warnings(
    summary: Record, best: Result, results: list[Result], pooled: dict[int, float]
) -> list[str]:
    """What qualifies the figures of one private label."""
    name, chance, target = summary["label"], summary["chance"], best.target
    found = []
    if summary["leaked_before"] is False:
        found.append(
            f"The attacks are too weak to read {name} even from the raw features, so their "
            "failure afterwards says little."
        )
    if any(result.score.far_below_chance for result in results):
        found.append(
            f"An attack on {name} scored far below chance. That is a leak, and is counted as one: "
            "an attacker can avoid its guesses. It happens on rows that fitted the desensitizer."
        )
    if detail := too_few_rows(target.label.take(target.test), best.score):
        found.append(
            f"There are too few rows for firm figures on {name}: the test has {detail}. "
            "Attackers with more rows may do much better."
        )
    if summary["rising"]:
        found.append(
            f"Leakage of {name} is still rising with the attacker's rows, so one with more than "
            f"{len(target.train):,} would do better."
        )
    size = max(pooled, key=pooled.__getitem__)
    if summary["leaks"] and pooled[size] > pooled[1] + 0.1 * (1 - chance):
        found.append(
            f"An attacker who pools {size} rows of one person reads {name} at "
            f"{figure(pooled[size], chance)}, against {figure(pooled[1], chance)} from one row."
        )
    return found


def class_warnings(classes: list[Record]) -> list[str]:
    """Classes that are much more exposed than the average suggests."""
    exposed = sorted((x for x in classes if x["exposed"]), key=lambda x: -x["recall"])
    return [
        f"Class {x['class']!r} of {x['label']} is exposed: {x['recall']:.0%} of its rows are "
        f"recognised, and only {x['false_alarms']:.0%} of others are taken for it."
        for x in exposed[:3]
    ]


def certificate_warnings(certificate: Record | None, labels: list[Record]) -> list[str]:
    """Attacks that beat a certificate, which shows that its assumptions do not hold here."""
    bounds = certificate["bounds"] if certificate else {}
    return [
        f"An attack on {x['label']} beat the certified bound of {bounds[x['label']]:.1%}, so these "
        "rows are unlike the certified ones. Do not cite that bound: recertify on such rows."
        for x in labels
        if x["low"] > bounds.get(x["label"], 1)
    ]


def fitting_warnings(arena: Arena, n_fit: int) -> list[str]:
    """Signs that the rows which fitted the estimator give their classes away."""
    if "before" not in arena.views:
        return []
    before, after = (next(iter(arena.views[stage].values())) for stage in ("before", "after"))
    if 0 < n_fit <= before.shape[1] and 2 * after.shape[1] >= n_fit:
        return [
            f"The estimator was fitted on fewer rows than columns ({n_fit} x {before.shape[1]}). "
            "After a linear eraser, such fitting rows give their classes away even to an attacker "
            "with no labels, so release only other rows."
        ]
    fresh = [t for t in arena.targets if t.stage == "after" and t.trained_on == FRESH]
    if not n_fit and any(_exactly_uncorrelated(after, t.label.values) for t in fresh):
        return [
            "These look like the very rows that fitted the desensitizer, as the private label is "
            "exactly uncorrelated with them. Audit other rows: these mislead attackers and, with "
            "fewer rows than columns, give their classes away."
        ]
    return []


def _exactly_uncorrelated(features: Array, values: Array) -> bool:
    centred, spread = features - features.mean(axis=0), features.std(axis=0)
    covariance: Any = np.abs((values - values.mean()) @ centred) / len(values)
    return bool(spread.any() and (covariance <= 1e-5 * spread * values.std()).all())
