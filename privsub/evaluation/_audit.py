"""Every attack at once, by the strict protocol.

``audit`` reads its arguments, and ``_run`` takes the five steps that the package's docstring lists.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from privsub._compose.steps import Steps, fit_released_steps, released_steps
from privsub._input import containers
from privsub._input.containers import take_rows
from privsub._input.groups import columns_and_index, find_groups
from privsub._input.label import Label
from privsub._input.label_checks import check_rows_match
from privsub._input.labels import read_attacked, read_groups, read_labels, read_utility
from privsub._input.parameters import check_confidence, check_count, check_number, check_that
from privsub._input.types import Column, Data, Index, LabelKinds, Seed
from privsub._persistence.versions import public
from privsub._utils.errors import Setting, SettingError
from privsub._utils.progress import progress_bar
from privsub.attacks._registry import ALL_ATTACKS, Attacker, Attacks, attackers
from privsub.evaluation import _advice, _report
from privsub.evaluation._assessment import Assessor
from privsub.evaluation._attack import DEFAULT_MAX_ROWS, Engine, Target
from privsub.evaluation._checks.finding import utility_matrix
from privsub.evaluation._judge import decide
from privsub.evaluation._proxies import proxy_table
from privsub.evaluation._release import Release, make_views, release_rows
from privsub.evaluation._report import conclude
from privsub.evaluation._sample import context_of, plan_sample, plan_split
from privsub.evaluation._utility import Scoring, UtilityJudge, read_scoring, utility_records
from privsub.report._certificate import Certificate
from privsub.report._records import Note
from privsub.report._report import PrivacyReport


@public("privsub")
def audit(
    estimator: BaseEstimator | Data | None,
    X: Data,
    y: Column,
    *,
    sensitive_features: Column,
    groups: Column = None,
    prefit: bool = False,
    random_state: Seed = 0,
    attack: Attacks = ALL_ATTACKS,
    step: str | int | None = None,
    sensitive_type: LabelKinds = "auto",
    utility_type: LabelKinds = "auto",
    max_rows: int | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    progress: bool | None = None,
    scoring: Scoring = None,
    utility_model: BaseEstimator | None = None,
    other_tasks: Column = None,
    max_leakage: float | None = None,
    sample_weight: Column = None,
) -> PrivacyReport:
    """Attack a release, and say whether it may go and what it is still good for.

    Half of the rows fit a copy of the estimator, 30% train the attackers and the utility model
    on its output, and 20% test them. A second set of attackers trains on the fitting rows, as in
    the papers. The worst result is the headline, and further checks look for what a mean hides.
    A failed attack is evidence, never proof.

    Parameters
    ----------
    estimator : transformer, Pipeline, search, array-like or None
        What makes the released features. It may also be those features themselves, a row for
        each row of ``X``, or None if ``X`` is what would be released. The index and the order of
        such rows are attacked too, as is any column of ``y`` among them.
    X : array-like, frame, sparse matrix or ImageArray
    y : array-like or None
        The utility label: classes or quantities, in one column or several. A row that lacks it
        is attacked like any other, but neither fits the estimator nor scores the utility.
    sensitive_features : array-like
        The private label. Each column is attacked, and so is their intersection. Attackers use
        only the rows where it is known.
    groups : array-like, optional
        The person or recording of each row. A group is never split, and its rows are also attacked
        together. If it is the private label itself, the audit is about new people: half of them
        fit the estimator, and the others are named in their later rows from their earlier ones.
        Without it, a column whose many values each keep to one private class may be an id or a
        leak, and the data must pass both ways.
    prefit : bool, default=False
        Use the estimator as it is. The rows must then be ones that did not fit it; 60% of them
        train the attackers and 40% test them.
    random_state : int, RandomState or None, default=0
        Seeds the split, the attackers, and any unseeded part of the estimator's copy.
    attack : str, estimator or list of them
        As in :class:`PrivacyAttackScorer`. By default, all the named attacks.
    step : str or int, optional
        The Pipeline step whose output is released. By default the last that holds a
        desensitizer or, with a warning if there is none, the last before the model.
    sensitive_type, utility_type : {"auto", "categorical", "continuous"} or list of them
        As in :class:`UtilityDesensitizer`.
    max_rows : int, optional
        The most rows that any attacker is trained on, and tested on. By default the linear, MLP
        and tree attacks train on up to 100,000, and the others on 4,000.
    confidence : float, default=0.95
        Clean features get the outcome ``"leaks"`` at most ``1 - confidence`` of the time.
    n_jobs : int, optional
        How many attacks run at once.
    progress : bool, optional
        Show a progress bar. By default it shows in terminals and notebooks.
    scoring : str, callable, list or dict, optional
        Your own utility metrics, as in scikit-learn. The first becomes ``report.utility``.
    utility_model : estimator, optional
        Your own model of ``y``. By default, the best of an RBF SVM, boosting and a linear model.
    other_tasks : array-like, optional
        Further utility labels, which the estimator never sees. They are scored in
        ``report.to_frame("utility")``, and count neither in ``utility`` nor in the label leakage.
    max_leakage : float, optional
        A limit for each private label, which sets ``report.passed``. A label passes only if its
        leakage is shown to lie below the limit, with the given confidence, and no check finds
        rows, a class or a person's pooled rows that are past it.
    sample_weight : array-like, optional
        Weighs the rows in the estimator's fit, in the attackers' and in the scores.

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
    >>> report.outcome, report.leakage > 0.9
    ('leaks', True)
    """
    job = read_inputs(
        estimator,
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
        prefit=prefit,
        step=step,
        scoring=scoring,
        utility_model=utility_model,
        other_tasks=other_tasks,
        sample_weight=sample_weight,
    )
    private = job.private
    found = (
        find_groups(columns_and_index(X, sensitive_features), private) if groups is None else None
    )
    if found is None:
        return _run(job, groups, [])
    # Neither reading is the careful one. Taken for an id, a column that leaks would never be learnt
    # by an attacker; taken for a feature, an id would hide what one person's rows say together.
    report = _run(job, None, [_advice.of_found_groups(found, grouped=False)])
    if not report.allows_release:
        return report
    note = _advice.of_found_groups(found, grouped=True)
    try:
        return _run(job, found.codes, [note])
    except ValueError as error:
        raise SettingError(
            f"{error} {note.fact} To settle it, pass ", Setting("groups"), "."
        ) from error


@dataclass(frozen=True)
class AuditInputs:
    """The arguments of ``audit``, with its labels read. ``others`` are the other tasks."""

    estimator: BaseEstimator | Data | None
    X: Data
    y: Column
    sensitive_features: Column
    private: list[Label]
    utility: list[Label]
    others: list[Label]
    prefit: bool
    step: str | int | None
    attackers: Sequence[Attacker]
    judge: UtilityJudge
    max_rows: int | None
    confidence: float
    limit: float | None
    n_jobs: int | None
    progress: bool | None


def read_inputs(
    estimator: BaseEstimator | Data | None,
    X: Data,
    y: Column,
    sensitive_features: Column,
    groups: Column,
    *,
    random_state: Seed,
    attack: Attacks,
    sensitive_type: LabelKinds,
    utility_type: LabelKinds,
    max_rows: int | None,
    confidence: float,
    max_leakage: float | None,
    n_jobs: int | None,
    progress: bool | None,
    prefit: bool = False,
    step: str | int | None = None,
    scoring: Scoring = None,
    utility_model: BaseEstimator | None = None,
    other_tasks: Column = None,
    sample_weight: Column = None,
) -> AuditInputs:
    """Check the arguments of ``audit`` or ``compare``, and read their labels."""
    check_count("max_rows", max_rows, 10, also=[None])
    check_confidence(confidence)
    check_number("max_leakage", max_leakage, 0, 1, also=[None])
    is_model = utility_model is None or hasattr(utility_model, "predict")
    check_that("utility_model", utility_model, is_model, "a classifier or a regressor, or None")
    chosen = attackers(attack)
    scorers = read_scoring(scoring)
    if sensitive_features is None:
        raise ValueError("sensitive_features is missing: pass the private label to attack.")
    if sensitive_type == "auto":
        sensitive_type = _kinds_beside(groups, sensitive_features, X)
    private = read_attacked(sensitive_features, X, sensitive_type, sample_weight)
    utility = [] if y is None else read_utility(y, X, utility_type, allow_unknown=True)
    others = (
        []
        if other_tasks is None
        else read_utility(other_tasks, X, argument="other_tasks", allow_unknown=True)
    )
    return AuditInputs(
        estimator=estimator,
        X=X,
        y=y,
        sensitive_features=sensitive_features,
        private=private,
        utility=utility,
        others=others,
        prefit=prefit,
        step=step,
        attackers=chosen,
        judge=UtilityJudge(
            scorers, utility_model, check_random_state(random_state).randint(2**31 - 1)
        ),
        max_rows=max_rows,
        confidence=confidence,
        limit=None if max_leakage is None else float(max_leakage),
        n_jobs=n_jobs,
        progress=progress,
    )


def _run(job: AuditInputs, groups: Column, notes: list[Note]) -> PrivacyReport:
    """Split the rows, make the release, attack it, judge the findings and write the report."""
    private, utility, seed = job.private, job.utility, job.judge.seed
    group_codes, rng = read_groups(groups, job.X), np.random.default_rng(seed)
    needs_fit = _is_estimator(job.estimator) and not job.prefit
    split = plan_split(private, utility or job.others, group_codes, needs_fit, rng)
    sample = plan_sample(job.X, private, group_codes, split, job.max_rows, rng)
    rows, known = sample.rows, np.searchsorted(sample.rows, sample.known)

    steps = fit_steps(job, groups, np.sort(split.fit))
    # The fitting rows map back best, and need no made-up ones however few they are.
    release = make_release(job, steps, groups, rows, None if len(split.fit) else len(known), rng)

    hidden = None if job.progress is None else not job.progress
    with progress_bar(total=0, desc="audit", unit="attack", leave=False, disable=hidden) as bar:
        assessor = Assessor(
            Engine(seed, job.max_rows or DEFAULT_MAX_ROWS, job.n_jobs, bar),
            job.attackers,
            before=None if release.raw is None else make_views(release.raw, known),
            after=make_views(release, known),
            utility=utility_matrix([label.take(rows) for label in utility]),
            risk=(1 - job.confidence) / len(sample.plans),
            confidence=job.confidence,
        )
        assessments = [
            assessor.assess(
                Target(plan.label, None if plan.new_people else group_codes).take(rows),
                plan.fresh.among(rows),
                plan.fitting and plan.fitting.among(rows),
                context_of(
                    plan,
                    rows,
                    utility,
                    # A model will meet other rows, but a repair is for the rows at hand.
                    order_is_released=steps is None or steps.needs_label,
                    as_it_stands=job.estimator is None,
                ),
            )
            for plan in sample.plans
        ]
        proxies = [
            record
            for found, plan in zip(assessments, sample.plans, strict=True)
            if len(plan.columns) == 1
            for record in _report.proxy_records(found, release)
        ]
        tasks = [
            replace(label, weights=private[0].weights).take(rows)
            for label in (*utility, *job.others)
        ]
        # A table that goes out with y is attacked whole, and its other columns predict y.
        useful = release.without([label.name for label in utility])
        scored = utility_records(job.judge, useful, tasks, len(utility), sample.utility.among(rows))

    last = steps.transformers[-1] if steps and steps.transformers else None
    certificate = getattr(last, "certificate_", None)
    certificate = certificate if isinstance(certificate, Certificate) else None
    decisions = [
        decide(found, job.confidence, job.limit, certificate, is_own_fit=needs_fit)
        for found in assessments
    ]
    fitted_on_rows = False if len(split.fit) else None
    notes = [
        *notes,
        *(note for one in decisions for note in _advice.of_findings(one, certificate)),
    ]
    if fitted_on_rows is None and _advice.were_fitted(release, [x.take(rows) for x in private]):
        fitted_on_rows = True
        notes.append(_advice.FITTING_ROWS)
    notes += [*_advice.of_release(release, steps, len(split.fit)), *map(Note, sample.notes)]
    for decision, plan in zip(decisions, sample.plans, strict=True):
        notes += _advice.of_row_counts(decision, plan.available)
    return conclude(
        decisions,
        _report.all_tables(decisions, scored, proxies),
        notes,
        steps=None if steps is None else steps.describe(),
        kind=_kind_of(release, steps, certificate),
        audited=_describe(job.X, group_codes),
        n_fit=len(split.fit),
        fitted_on_rows=fitted_on_rows,
        confidence=job.confidence,
        certificate=certificate,
    )


def fit_steps(job: AuditInputs, groups: Column, rows: Index) -> Steps | None:
    """The fitted steps that make the release, if there is an estimator. ``rows`` may fit it."""
    if not _is_estimator(job.estimator):
        return None
    if job.prefit:
        return released_steps(job.estimator, job.step, guess=True)
    for label in job.utility:
        rows = rows[label.known[rows]]
    metadata = {
        "sensitive_features": job.sensitive_features,
        "groups": groups,
        "sample_weight": job.private[0].weights,
    }
    metadata = {name: take_rows(value, rows) for name, value in metadata.items()}
    X, y = take_rows(job.X, rows), take_rows(job.y, rows)
    try:
        return fit_released_steps(job.estimator, job.step, X, y, job.judge.seed, metadata)
    except SettingError as error:
        if any(getattr(part, "parameter", None) == "max_leakage" for part in error.args):
            error.add_note(
                f"audit fits a copy of the estimator on {len(rows):,} of the rows. To audit one "
                "that you have fitted, on other rows, pass prefit=True."
            )
        raise


def make_release(
    job: AuditInputs,
    steps: Steps | None,
    groups: Column,
    rows: Index,
    n_known: int | None,
    rng: np.random.Generator,
) -> Release:
    """What goes out of these rows."""
    given = job.X if steps is not None or job.estimator is None else job.estimator
    # The numbers that a shuffled or filtered frame keeps tell where each row once was.
    index = containers.row_index(given)
    numbered = index is not None and not containers.is_row_numbers(index)
    raw = take_rows(job.X, rows)
    if steps is not None:
        labels = {"sensitive_features": job.sensitive_features, "groups": groups, "y": job.y}
        labels = {name: take_rows(value, rows) for name, value in labels.items()}
        return release_rows(steps, raw, n_known, rng, labels, row_numbers=numbered)
    if job.estimator is None:
        return Release.of(raw, row_numbers=numbered)
    check_rows_match(given, containers.count_rows(given), job.X, "the released features")
    return Release.of(take_rows(given, rows), raw, row_numbers=numbered)


def _kinds_beside(groups: Column, private: Data, X: Data) -> LabelKinds:
    """Numbers that are also the groups stand for people, and are no quantity."""
    if groups is None:
        return "auto"
    people = read_labels(groups, X, argument="groups", label_type="categorical")[0].decoded()
    columns = read_labels(private, X, label_type="categorical", allow_unknown=True)
    same = (np.array_equal(x.decoded()[x.known], people[x.known]) for x in columns)
    are_numbers = people.dtype.kind not in "OSUT"
    return ["categorical" if is_same and are_numbers else "auto" for is_same in same]


def _is_estimator(estimator: BaseEstimator | Data | None) -> bool:
    """Or else it is None, or the released features themselves."""
    return (
        estimator is not None
        and containers.kind_of(estimator) == "other"
        and (hasattr(type(estimator), "fit") or not hasattr(estimator, "shape"))
    )


def _kind_of(
    release: Release, steps: Steps | None, certificate: Certificate | None
) -> _advice.ReleaseKind:
    if steps is not None and not steps.needs_label:
        model: _advice.ReleaseKind = (
            "task model" if "UtilityDesensitizer" in steps.describe() else "model"
        )
        return model if certificate is None else "certified"
    if release.raw is None:
        return "table"
    keeps_columns = proxy_table(release.features, release.raw.features) is release.features
    return "repair" if steps is not None or keeps_columns else "features"


def _describe(X: Data, groups: Index | None) -> str:
    description = f"{containers.count_rows(X):,} rows"
    shape = containers.shape_of(X)[1:]
    if len(shape) == 1:
        description += f" of {shape[0]:,} column{'' if shape[0] == 1 else 's'}"
    elif shape:
        description += f" of {' x '.join(map(str, shape))} values"
    if groups is not None and groups.max() + 1 < len(groups):
        description += f", in {groups.max() + 1:,} groups"
    return description
