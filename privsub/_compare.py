"""``compare``: what each desensitizer keeps and hides, on the user's own data.

It takes the first three steps of an audit. All candidates share one split and one set of
attackers, so their rows can be compared. It gives no verdict: that takes the audit's other checks.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

import privsub
from privsub._input import containers
from privsub._input.containers import take_rows
from privsub._input.groups import may_be_people
from privsub._input.labels import read_groups
from privsub._input.parameters import check_that
from privsub._input.types import Column, Data, LabelKinds, Seed
from privsub._persistence.versions import public
from privsub._utils.progress import progress_bar
from privsub.attacks._registry import Attacks
from privsub.evaluation._attack import DEFAULT_MAX_ROWS, Engine, Target, worst
from privsub.evaluation._audit import AuditInputs, fit_steps, make_release, read_inputs
from privsub.evaluation._bags import attack_bags
from privsub.evaluation._checks.finding import attack_utility, utility_matrix
from privsub.evaluation._checks.related_rows import SIZES
from privsub.evaluation._release import Release, Views, make_views
from privsub.evaluation._sample import LabelPlan, plan_sample, plan_split
from privsub.evaluation._split import Fold

RAW = "raw"
_COLUMNS = [
    *("utility", "utility_low", "utility_high", "leakage", "leakage_low", "leakage_high"),
    *("label_leakage", "chance", "pooled_leakage", "pooled_rows", "seconds", "note", "estimator"),
]
# A wider table is not one that people read, and its repair is slow.
_MOST_READABLE_COLUMNS = 100

_Record = dict[str, object]


@public("privsub")
def compare(
    X: Data,
    y: Column,
    *,
    sensitive_features: Column,
    groups: Column = None,
    candidates: Mapping[str, BaseEstimator] | Sequence[BaseEstimator] | None = None,
    max_leakage: float | None = None,
    attack: Attacks = "auto",
    sensitive_type: LabelKinds = "auto",
    utility_type: LabelKinds = "auto",
    max_rows: int | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    progress: bool | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Try several desensitizers on your data, and see what each keeps and what it hides.

    Half of the rows fit each candidate, 30% train the attackers and a model of ``y``, and 20%
    test them. This helps to choose. Before a release, :func:`audit` the one that you chose.

    Parameters
    ----------
    X : frame or array-like
        A frame may have text, dates and gaps.
    y : array-like or None
        The utility label.
    sensitive_features : array-like
        The private label. With several columns, the one that leaks most is shown.
    groups : array-like, optional
        The person of each row, as in :func:`audit`.
    candidates : dict or list of estimators, optional
        By default, each desensitizer that suits the data. A bare desensitizer that needs numbers
        gets a :class:`TableEncoder` in front, if ``X`` holds anything else.
    max_leakage : float, optional
        The limit of the default :class:`CertifiedDesensitizer`.
    attack : str, estimator or list of them, default="auto"
        As in :class:`PrivacyAttackScorer`.
    sensitive_type, utility_type, max_rows, confidence, n_jobs, progress, random_state
        As in :func:`audit`.

    Returns
    -------
    DataFrame
        A row named ``"raw"`` for the unprotected data, and one for each candidate.

        - ``utility``: the accuracy or R squared of a model of ``y``, or of its first column.
        - ``leakage``: the balanced accuracy or R squared of the best attack on one row. Both have
          an interval, from ``_low`` to ``_high``.
        - ``label_leakage`` and ``chance``: what ``y`` alone gives away, and a blind guess.
        - ``pooled_leakage``: from ``pooled_rows`` rows of one person, where people have many.
        - ``seconds``: the time that it took to fit.
        - ``note``: why a candidate has no figures.
        - ``estimator``: the candidate, unfitted. A Pipeline needs metadata routing to be fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from privsub import UtilityDesensitizer, compare
    >>> X, digit = load_digits(return_X_y=True)
    >>> mine = [UtilityDesensitizer()]
    >>> frame = compare(X, digit // 2, sensitive_features=digit % 2, candidates=mine)
    >>> (frame["leakage"] < 0.6).to_dict()
    {'raw': False, 'UtilityDesensitizer': True}
    """
    job = read_inputs(
        None,
        X,
        y,
        sensitive_features,
        groups,
        random_state=random_state,
        attack=attack,
        sensitive_type=sensitive_type,
        utility_type=utility_type,
        max_rows=max_rows,
        confidence=confidence,
        max_leakage=max_leakage,
        n_jobs=n_jobs,
        progress=progress,
    )
    named = dict(
        _defaults(job, sensitive_type, utility_type) if candidates is None else _named(candidates)
    )
    named = {RAW: privsub.NoDesensitizer(), **named}
    shared, is_numeric = _SharedSplit(job, groups), _is_numeric(X)
    records: list[_Record] = []
    hidden = None if progress is None else not progress
    with progress_bar(named.items(), unit="candidate", leave=False, disable=hidden) as bar:
        for name, model in bar:
            bar.set_description(name)
            if isinstance(model, str):
                records.append({"note": model})
                continue
            model = clone(model) if is_numeric else _with_encoder(clone(model))
            records.append({"estimator": model, **shared.measure(None if name == RAW else model)})
    frame = pd.DataFrame(records, pd.Index(named, name="candidate"), _COLUMNS)
    frame["note"] = frame["note"].astype(object).where(frame["note"].notna(), "")
    frame.attrs["max_leakage"] = job.limit
    has_pools = frame["pooled_rows"].notna().any()
    return frame if has_pools else frame.drop(columns=["pooled_leakage", "pooled_rows"])


def _defaults(
    job: AuditInputs, sensitive_type: LabelKinds, utility_type: LabelKinds
) -> Iterator[tuple[str, BaseEstimator | str]]:
    """Each desensitizer that suits the data or, if it lacks its extra, the reason."""
    shape = containers.shape_of(job.X)
    is_readable = containers.column_names(job.X) is not None and shape[1] <= _MOST_READABLE_COLUMNS
    suits = {
        "RDCADesensitizer": True,
        "UtilityDesensitizer": bool(job.utility),
        "CertifiedDesensitizer": bool(job.utility) or job.limit is not None,
        "TableDesensitizer": is_readable,
        "GeneralDesensitizer": True,
        "DisPNet": len(job.utility) == 1 and not job.utility[0].continuous,
    }
    settings = {"sensitive_type": sensitive_type, "utility_type": utility_type}
    for name in (name for name in suits if suits[name]):
        try:
            model = getattr(privsub, name)()
        except ImportError as error:
            yield name, str(error)
            continue
        given = {**settings, "max_leakage": job.limit}
        yield (
            name,
            model.set_params(**{key: given[key] for key in given.keys() & model.get_params()}),
        )


def _named(
    candidates: Mapping[str, BaseEstimator] | Sequence[BaseEstimator],
) -> list[tuple[str, BaseEstimator | str]]:
    """In a list, a candidate is named by its class, and by its position if that is not enough."""
    holds = isinstance(candidates, Mapping | list | tuple) and not isinstance(candidates, str)
    models = (
        list(candidates.values() if isinstance(candidates, Mapping) else candidates)
        if holds
        else []
    )
    holds = (
        bool(models) and all(hasattr(model, "fit") for model in models) and RAW not in candidates
    )
    check_that(
        "candidates", candidates, holds, f"a list or a dict of estimators, with none named {RAW!r}"
    )
    if isinstance(candidates, Mapping):
        return list(zip(map(str, candidates), models, strict=True))
    names = [type(model).__name__ for model in models]
    return [
        (name if names.count(name) == 1 else f"{name} {at}", models[at])
        for at, name in enumerate(names)
    ]


def _is_numeric(X: Data) -> bool:
    """Whether every desensitizer can take ``X`` as it is."""
    if containers.column_names(X) is None:
        return (
            not isinstance(X, np.ndarray)
            or X.ndim != 2
            or (X.dtype.kind in "biuf" and not np.isnan(X).any())
        )
    return all(x.dtype.kind in "biuf" and x.notna().all() for x in containers.split_columns(X))


def _with_encoder(model: BaseEstimator) -> BaseEstimator:
    reads_frames = privsub.TableDesensitizer | privsub.CertifiedDesensitizer
    if not isinstance(model, privsub.BaseDesensitizer) or isinstance(model, reads_frames):
        return model
    return Pipeline([("encode", privsub.TableEncoder()), ("hide", model)])


class _SharedSplit:
    """The rows and the attackers that every candidate meets."""

    def __init__(self, job: AuditInputs, groups: Column) -> None:
        self.job, self.groups, self.codes = job, groups, read_groups(groups, job.X)
        rng = np.random.default_rng(job.judge.seed)
        self.split = plan_split(job.private, job.utility, self.codes, True, rng)
        self.sample = plan_sample(job.X, job.private, self.codes, self.split, job.max_rows, rng)
        self.rows, self.risk = self.sample.rows, (1 - job.confidence) / 2
        self.engine = Engine(job.judge.seed, job.max_rows or DEFAULT_MAX_ROWS, job.n_jobs)
        y = utility_matrix([label.take(self.rows) for label in job.utility])
        self.from_y = [attack_utility(self.engine, y, *self._task(x)) for x in self.sample.plans]

    def measure(self, model: BaseEstimator | None) -> _Record:
        """One row of the frame. None stands for the raw data."""
        job, start = replace(self.job, estimator=model), time.perf_counter()
        try:
            steps = fit_steps(job, self.groups, np.sort(self.split.fit))
            seconds = time.perf_counter() - start
            # A repair that was given the test rows' y would be scored on what it had been told.
            rng = np.random.default_rng(job.judge.seed)
            release = make_release(replace(job, y=None), steps, self.groups, self.rows, None, rng)
        except (ValueError, TypeError, ImportError, MemoryError) as error:
            if model is None:
                raise
            return {"note": str(error)}
        views = make_views(release, np.searchsorted(self.rows, self.sample.known))
        leaks = [self._leakage(views, at) for at in range(len(self.sample.plans))]
        return {"seconds": seconds, **self._utility(release), **max(leaks, key=lambda x: x[0])[1]}

    def _task(self, plan: LabelPlan) -> tuple[Target, Fold]:
        target = Target(plan.label, None if plan.new_people else self.codes)
        return target.take(self.rows), plan.fresh.among(self.rows)

    def _leakage(self, views: Views, at: int) -> tuple[float, _Record]:
        """The figures for one private label, and how far it is read beyond chance."""
        target, fold = self._task(self.sample.plans[at])
        results = self.engine.attack(self.job.attackers, views, target, fold)
        best = worst(results).leakage
        low, high = best.interval(self.risk)
        record: _Record = {"leakage": max(0.0, best.value), "chance": best.chance}
        record |= {"leakage_low": max(0.0, low), "leakage_high": max(0.0, high)}
        if self.from_y[at]:
            record["label_leakage"] = max(best.chance, worst(self.from_y[at]).leakage.value)
        has_owners = self.codes is not None or may_be_people(target.label)
        if has_owners and (
            pools := attack_bags(views, results, target, fold, SIZES, self.engine.seed)
        ):
            bags = pools[max(pools)]
            record["pooled_leakage"] = max(0.0, bags.leakage(bags.fair_output()).value)
            record["pooled_rows"] = max(pools)
        return best.excess, record

    def _utility(self, release: Release) -> _Record:
        if not self.job.utility:
            return {}
        label, everyone = self.job.utility[0].take(self.rows), self.sample.utility.among(self.rows)
        fold = Fold(*(part[label.known[part]] for part in (everyone.train, everyone.test)))
        found = self.job.judge.estimate(release, label, fold, take_rows(self.codes, self.rows))
        low, high = found.interval(self.risk)
        return {"utility": found.value, "utility_low": low, "utility_high": high}
