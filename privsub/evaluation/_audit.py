"""Every attack at once, by the strict protocol."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from privsub._input.label import intersect
from privsub._input.label_checks import check_varies
from privsub._input.labels import read_groups, read_labels, read_utility
from privsub._input.parameters import check_confidence, check_count
from privsub._input.types import Column, Data, LabelKinds, Seed
from privsub._state.naming import public
from privsub._system.progress import progress_bar
from privsub.attacks._catalogue import ALL_ATTACKS, attackers
from privsub.evaluation import _findings, _verdict
from privsub.evaluation._arena import Arena, build_arena, fit_release, is_features, split_for_audit
from privsub.evaluation._baselines import measure_label_leakage, measure_utility
from privsub.evaluation._campaign import FRESH, Campaign, Result
from privsub.evaluation._certificate import Certificate
from privsub.evaluation._findings import Record, worst
from privsub.evaluation._pooling import pooled_leakage
from privsub.evaluation._release import released_steps
from privsub.evaluation._report import PrivacyReport


@public("privsub")
def audit(
    estimator: BaseEstimator,
    X: Data,
    y: Column,
    *,
    sensitive_features: Column,
    groups: Column = None,
    prefit: bool = False,
    random_state: Seed = 0,
    attack: Any = ALL_ATTACKS,
    step: str | int | None = None,
    sensitive_type: LabelKinds = "auto",
    utility_type: LabelKinds = "auto",
    max_rows: int = 4000,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PrivacyReport:
    """Measure what a representation leaks, and what it is still good for.

    Half of the rows fit a copy of the estimator, 30% train the attackers and the utility model
    on its output, and 20% test them. A second set of attackers trains on the fitting rows, as in
    the papers. The worst result is the headline. A failed attack is evidence, never proof.

    Parameters
    ----------
    estimator : transformer, Pipeline, search, array-like or None
        What makes the released features. It may also be those features themselves, a row for
        each row of ``X``, or None if ``X`` is what would be released.
    X : array-like, frame, sparse matrix or ImageArray
    y : array-like or None
        The utility label: classes or quantities, in one column or several.
    sensitive_features : array-like
        The private label. Each column is attacked, and so is their intersection.
    groups : array-like, optional
        The person or recording of each row. A group is never split.
    prefit : bool, default=False
        Use the estimator as it is. The rows must then be ones that did not fit it; 60% of them
        train the attackers and 40% test them.
    random_state : int, RandomState or None, default=0
        Seeds the split, the attackers, and any unseeded part of the estimator's copy.
    attack : str, estimator or list of them
        As in :class:`PrivacyAttackScorer`. By default, all six named attacks.
    step : str or int, optional
        The Pipeline step whose output is released. By default the last that holds a
        desensitizer or, if there is none, the last before the model.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list of them
        As in :class:`UtilityDesensitizer`.
    max_rows : int, default=4000
        The most rows that an attacker is trained on, and tested on.
    confidence : float, default=0.95
        The probability with which all the attacks' intervals hold together.
    n_jobs : int, optional
        How many attacks run at once.
    progress : bool, optional
        Show a progress bar. By default it shows in terminals and notebooks.

    Returns
    -------
    PrivacyReport

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from privsub import audit
    >>> X, digit = load_digits(return_X_y=True)
    >>> report = audit(PCA(10), X, digit < 5, sensitive_features=digit % 2, attack="knn")
    >>> report.leakage > 0.9
    True
    """
    check_count("max_rows", max_rows, 10)
    check_confidence(confidence)
    chosen = attackers(attack)
    if sensitive_features is None:
        raise ValueError("sensitive_features is missing: pass the private label to attack.")
    private = read_labels(sensitive_features, X, label_type=sensitive_type)
    for label in private:
        check_varies(label)
    utility = [] if y is None else read_utility(y, X, utility_type)
    group_codes = read_groups(groups, X)
    seed = check_random_state(random_state).randint(2**31 - 1)
    rng = np.random.default_rng(seed)

    given = estimator is None or is_features(estimator)
    split = split_for_audit([*private, *utility], group_codes, not (given or prefit), rng)
    categorical = [label for label in private if not label.continuous]
    joint = intersect(categorical) if len(categorical) > 1 else None
    with progress_bar(
        total=0,
        desc="audit",
        unit="attack",
        leave=False,
        disable=None if progress is None else not progress,
    ) as bar:
        steps = []
        if not given and prefit:
            steps = released_steps(estimator, step, guess=True)
        elif not given:
            metadata = {"sensitive_features": sensitive_features, "groups": groups}
            steps = fit_release(estimator, step, X, np.sort(split.fit), y, seed, **metadata)
        release = estimator if given else tuple(steps)
        arena = build_arena(release, X, utility, private, joint, group_codes, split, max_rows, rng)
        campaign = Campaign(seed, n_jobs, bar)
        results = campaign.attack(arena.targets, chosen)
        tables, notes = _tabulate(arena, campaign, results, confidence)

    certificate = getattr(steps[-1][1], "certificate_", None) if steps else None
    certificate = asdict(certificate) if isinstance(certificate, Certificate) else None
    headline = min(tables["labels"], key=lambda x: (x["privacy"], x["chance"] - x["leakage"]))
    notes += _verdict.certificate_warnings(certificate, tables["labels"])
    notes += _verdict.class_warnings(tables["classes"])
    notes += arena.notes + _verdict.fitting_warnings(arena, len(split.fit))
    return PrivacyReport(
        released=_describe(steps) if steps else "the given features",
        verdict=_verdict.verdict(tables["labels"], headline, tables["classes"], bool(certificate)),
        warnings=notes,
        label=headline["label"],
        rows={
            "fit": len(split.fit),
            "train": len(arena.split.train),
            "test": len(arena.split.test),
        },
        confidence=float(confidence),
        certificate=certificate,
        tables=tables,
    )


def _describe(steps: list[tuple[str, Any]]) -> str:
    """By class, since an estimator's parameters could hold rows of data."""
    return "the output of " + " > ".join(type(step).__name__ for _, step in steps)


def _tabulate(
    arena: Arena, campaign: Campaign, results: list[Result], confidence: float
) -> tuple[dict[str, list[Record]], list[str]]:
    # The best of many attacks is high by luck alone, so each interval is widened to match.
    level = 1 - (1 - confidence) / campaign.n_trials
    tables: dict[str, list[Record]] = {
        "attacks": _findings.attack_records(results, level),
        "utility": _utility_records(arena),
        **{name: [] for name in ("labels", "classes", "learning", "pooling")},
    }
    notes = []
    for target in (t for t in arena.targets if t.stage == "after" and t.trained_on == FRESH):
        label, name = target.label, {"label": target.label.name}
        own = [result for result in results if result.target.label is label]
        before, after = (
            [r for r in own if r.target.stage == stage] for stage in ("before", "after")
        )
        best, fresh = worst(after), worst([r for r in after if r.target is target])
        sizes = [max(4, len(target.train) // share) for share in (4, 2)]
        curve = campaign.run(
            [(target, fresh.trial, target.fewer_rows(n, campaign.seed)) for n in sizes]
        )
        curve.append(fresh)
        pooled = pooled_leakage(fresh, campaign.seed)
        label_leakage = None
        if arena.utility:
            label_leakage = measure_label_leakage(
                arena.utility, label, target.train, target.test, campaign.seed
            )
        summary = _findings.attack_record(best, level)
        del summary["stage"]
        summary |= {
            "before": max(0.0, worst(before).score.leakage) if before else None,
            "label_leakage": label_leakage,
            "leaks": _beats_chance(after, level),
            "leaked_before": _beats_chance(before, level) if before else None,
            "rising": _findings.is_rising(*curve),
        }
        tables["labels"].append(summary)
        tables["classes"] += _findings.class_records(best, confidence)
        tables["learning"] += [
            {**name, "rows": r.n_train, "leakage": max(0.0, r.score.leakage)} for r in curve
        ]
        tables["pooling"] += [
            {**name, "rows": n, "leakage": max(0.0, x)} for n, x in pooled.items()
        ]
        notes += _verdict.label_warnings(summary, fresh, after, pooled)
    return tables, notes


def _beats_chance(results: list[Result], level: float) -> bool:
    return any(r.score.interval(level)[0] > r.score.chance + 1e-9 for r in results)


def _utility_records(arena: Arena) -> list[Record]:
    records = []
    for label in arena.utility:
        scores = {
            stage: measure_utility(views, label, arena.split.train, arena.split.test)
            for stage, views in arena.views.items()
        }
        records += [
            {
                "label": label.name,
                "metric": metric,
                "before": scores.get("before", {}).get(metric),
                "after": after,
            }
            for metric, after in scores["after"].items()
        ]
    return records
