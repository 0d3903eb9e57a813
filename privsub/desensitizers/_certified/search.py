"""Testing rules against a limit on held-out rows: at ``fit``, and again at ``recertify``.

This is fixed-sequence testing. The rules come in an order that was set beforehand, from the
strictest, and testing stops at the first whose bound is above the limit. To end on a rule that
truly leaks more than the limit, the search must pass the first such rule in that order. That one
test errs with the stated risk at most, so trying many rules costs no confidence.
"""

import math
from dataclasses import replace
from typing import NamedTuple, TypedDict

import numpy as np
from sklearn.base import BaseEstimator

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._utils.errors import Setting, SettingError
from privsub.desensitizers._certified.reader import Reader, fit_reader
from privsub.desensitizers._certified.rules import (
    Budget,
    Candidate,
    Goal,
    Rows,
    Rule,
    assign,
    candidates,
    cell_sums,
    merit,
)
from privsub.desensitizers._certified.split import Part
from privsub.desensitizers._certified.wrapped import Method
from privsub.evaluation._bound import CertifyingRows, bound_leakage
from privsub.evaluation._certify import InferredGroups
from privsub.report._certificate import Certificate

# A model that explains this much more of the variance on its own rows has learnt them by heart.
_OVERFIT = 0.1
_LEAST_TO_TELL = 100
# Each count of cells is this share of the last, so that one failed test costs little utility.
_FEWER = 0.75


class ChosenRule(TypedDict):
    """The saved form of the release that was chosen."""

    reader: Reader
    rule: Rule


class Front(TypedDict):
    """An entry for each rule, from the most private to the most useful."""

    bound: Array
    joint_bound: Array
    observed: Array
    utility: Array
    n_cells: Array
    chosen: Array
    metric: str


class Plan(NamedTuple):
    """The rules in their order, and what they read of the fitting rows."""

    reader: Reader
    goal: Goal
    rules: list[Candidate]
    rows: Rows


def make_plan(
    model: BaseEstimator | None,
    method: Method,
    own: Part,
    n_train: int,
    n_cells: int,
    budgets: list[Budget],
    rng: np.random.Generator,
) -> Plan:
    """``model`` has seen the first ``n_train`` rows of ``own``."""
    weights = own.weights
    if own.groups is not None:  # A certificate is for a random group and for a random row.
        by_group = weights / np.bincount(own.groups)[own.groups]
        weights = by_group / by_group.mean() + weights / weights.mean()
    private = [replace(label, weights=weights) for label in own.private]
    utility = own.utility
    if utility is not None and utility.continuous:
        values = utility.values - utility.values.mean()
        utility = replace(utility, values=values / (values.std() or 1))
    reader, rows = fit_reader(model, method, own.X, utility, private, n_train, rng)
    typical = rng.permutation(len(weights))
    if utility is not None and _is_overfit(rows.targets, utility, n_train):
        typical = typical[typical >= n_train]
    goal, counts = _goal(0 if utility is None else utility.n_classes, n_cells)
    seed = int(rng.integers(2**31 - 1))
    rules = candidates(goal, counts, rows.take(typical), weights[typical], budgets, seed)
    return Plan(reader, goal, rules, rows)


def budgets_of(
    own: list[CertifyingRows], n_columns: int, holdout: float, confidence: float
) -> list[Budget]:
    """What to expect of the held-out rows, judging by the fitting rows."""
    growth, risk = holdout / (1 - holdout), (1 - confidence) / len(own)
    return [
        Budget(growth * one.class_sizes, one.margin(1 / one.label.n_classes, risk, growth))
        for one in own[:n_columns]
    ]


def choose(
    plan: Plan,
    held: Part,
    rows: Rows,
    evidence: list[CertifyingRows],
    limit: float,
    confidence: float,
) -> tuple[ChosenRule, Certificate, Front]:
    """The last rule to pass. The first must be known to pass."""
    truth = rows.targets if held.utility is None else truth_of(held.utility)
    goal, metric = plan.goal, "share of variance kept" if held.utility is None else "R²"
    if held.utility is not None and not held.utility.continuous:
        goal, metric = ("grades", "ROC AUC") if goal == "grades" else ("decision", "accuracy")
    certificates, joint, merits = [], [], []
    for one in plan.rules:
        cells = assign(one.rule, rows)
        certificates.append(bound_leakage(cells, evidence, confidence))
        joint.append(bound_leakage(cells, evidence, 1 - (1 - confidence) / len(plan.rules)).bound)
        merits.append(_merit(goal, cells, held.weights, truth, one.means))
    bounds = np.maximum.accumulate([certificate.bound for certificate in certificates])
    best = int(np.sum(bounds <= limit)) - 1
    certificate = certificates[best]
    if best < len(bounds) - 1:
        # Stopping where the bound is low favours a lucky bound, so only the limit is proved. The
        # last rule is reached through every other, and its own bound stands.
        certificate = replace(
            certificate,
            bound=float(limit),
            margin=float(limit) - certificate.observed,
            bounds=dict.fromkeys(certificate.bounds, float(limit)),
        )
    front: Front = {
        "bound": bounds,
        "joint_bound": np.array(joint),
        "observed": np.array([one.observed for one in certificates]),
        "utility": np.array(merits),
        "n_cells": np.array([len(one.means) for one in plan.rules]),
        "chosen": np.arange(len(bounds)) == best,
        "metric": metric,
    }
    rule, reader = plan.rules[best].rule, plan.reader.copy()
    if rule["charges"] is None:
        reader["private"] = None
    return {"reader": reader, "rule": rule}, certificate, front


def truth_of(label: Label) -> Array:
    """A column for each class that says which rows have it, or one column with the quantity."""
    if label.continuous:
        return label.values[:, None]
    return (label.values[:, None] == np.arange(label.n_classes)).astype(float)


def _goal(n_classes: int, n_cells: int) -> tuple[Goal, list[int]]:
    """Fewer cells than were asked for are tried too, since they need fewer rows to certify."""
    if n_cells <= n_classes:
        return "decision", [n_cells]
    counts = [n_cells]
    while counts[-1] > max(n_classes, 2):
        counts.append(max(n_classes, 2, int(_FEWER * counts[-1])))
    return "grades" if n_classes == 2 else "centres", counts


def _is_overfit(targets: Array, utility: Label, n_train: int) -> bool:
    def explained(rows: slice) -> float:
        guess, truth = (one[rows] - one[rows].mean(axis=0) for one in (targets, truth_of(utility)))
        return float(np.sum(guess * truth) ** 2 / max(np.sum(guess**2) * np.sum(truth**2), 1e-300))

    if len(targets) - n_train < _LEAST_TO_TELL:
        return False
    return explained(slice(n_train)) > explained(slice(n_train, None)) + _OVERFIT


def _merit(goal: Goal, cells: Index, weights: Array, truth: Array, means: Array) -> float:
    weights = weights / weights.sum()
    sizes = np.bincount(cells, weights, len(means))
    if goal != "centres":
        return merit(goal, sizes, cell_sums(cells, weights, truth, len(means)), means)
    truth = truth - weights @ truth
    sums = cell_sums(cells, weights, truth, len(means))
    kept = merit(goal, sizes, sums, sums / np.maximum(sizes, 1e-300)[:, None])
    return kept / max(float(np.sum(weights @ truth**2)), 1e-300)


# --------------------------------------------------------------------------------------------------
# Why a limit was out of reach, and how many rows would bring it in.


def check_reach(
    cells: Index,
    expected: float,
    evidence: list[CertifyingRows],
    limit: float,
    confidence: float,
    n_rows: int,
    units: InferredGroups,
) -> None:
    """Refuse a limit that the strictest rule misses. It was ``expected`` to leak that much."""
    found = bound_leakage(cells, evidence, confidence)
    if found.bound <= limit:
        return
    easiest = min(evidence, key=lambda one: one.label.n_classes).label
    if limit <= 1 / easiest.n_classes:
        rows = (
            f"No number of rows would do, as guessing reads {easiest.name} at "
            f"{1 / easiest.n_classes:.3f}."
        )
    elif min(expected, found.observed - 2 * found.margin) > limit:
        rows = "No number of rows would do, as X has too few distinct rows to mix the classes."
    else:
        risk = (1 - confidence) / len(evidence)
        growth = max(_growth(one, one.observed(cells), limit, risk) for one in evidence)
        needed = int(float(f"{1.3 * growth * n_rows:.2g}"))  # Err on the high side.
        groups = "" if units.codes is None else ", in as many more groups"
        rows = f"It would need about {needed:,} rows in all{groups}."
        if found.n_cells > 2:
            rows += f" Fewer than its {found.n_cells} cells would need fewer."
    raise SettingError(
        Setting("max_leakage", limit),
        f" cannot be certified for {found.label} from {found.n_rows:,} held-out rows. The lowest "
        "limit that they can prove is ",
        Setting("max_leakage", math.ceil(1000 * found.bound) / 1000),
        f". {rows}{units.remark}",
    )


def _growth(evidence: CertifyingRows, observed: float, limit: float, risk: float) -> float:
    """The strictest rule aims at chance, and its error shrinks with the root of the rows."""
    chance = 1 / evidence.label.n_classes
    error = max(observed - chance, evidence.margin(chance, risk) / 2)
    growth = 1.0
    while chance + error / math.sqrt(growth) + evidence.margin(limit, risk, growth) > limit:
        growth *= 1.05
    return growth


# --------------------------------------------------------------------------------------------------
# Checking a limit again on new rows: it holds, it is broken, or the rows are too few to tell.
#
# Checks may be repeated until one gives the wanted answer, so they share one risk. The k-th gets a
# share of ``1 / (k (k + 1))``, and these shares add up to 1 however many checks there are.


def check_same_classes(evidence: list[CertifyingRows], earlier: Certificate) -> None:
    """With a class missing, chance is higher, and the limit would mean something else."""
    counts = {earlier.label: round(1 / earlier.chance)} | earlier.n_classes
    for label in (one.label for one in evidence):
        if label.n_classes < counts.get(label.name, 0):
            raise ValueError(
                f"These rows have only {label.n_classes} of the {counts[label.name]} classes of "
                f"{label.name}, which is too few to check the limit. The model is unchanged."
            )


def recheck(
    cells: Index, evidence: list[CertifyingRows], limit: float, confidence: float, k: int
) -> Certificate:
    """The new certificate, if it is within the limit or the limit is broken. Otherwise, raise."""
    risk = (1 - confidence) / (k * (k + 1))
    found = bound_leakage(cells, evidence, 1 - risk)
    found.confidence = float(confidence)
    if found.bound <= limit or any(x.least(cells, risk / len(evidence)) > limit for x in evidence):
        return found
    raise SettingError(
        f"These {found.n_rows:,} rows are too few to tell whether ",
        Setting("max_leakage", limit),
        f" still holds: {found.label} is read at {found.observed:.4f}, and up to {found.bound:.4f} "
        "cannot be ruled out. The model keeps its earlier certificate. Try again with more rows.",
    )
