"""A CertifiedDesensitizer's fit: make the cells, certify them, and say what each means.

The cells are made from some rows, and certified on others. Anything may be done with the first
part, however clever, since the bound needs only that the second part was not looked at.
"""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple, TypedDict

import numpy as np
from sklearn.base import BaseEstimator

from privsub._input.containers import shape_of, take_rows
from privsub._input.label import Label
from privsub._input.sampling import split_rows
from privsub._input.types import Array, Data, Index
from privsub._utils.memory import check_memory
from privsub._utils.statistics import (
    class_means,
)
from privsub.desensitizers._certified import split, wrapped
from privsub.desensitizers._certified.reader import read
from privsub.desensitizers._certified.rounding import Readout, ScoreBins, fit_rounding, round_rows
from privsub.desensitizers._certified.rules import assign
from privsub.desensitizers._certified.scores import dense
from privsub.desensitizers._certified.search import (
    ChosenRule,
    Front,
    budgets_of,
    check_reach,
    choose,
    make_plan,
)
from privsub.desensitizers._certified.split import Part
from privsub.evaluation._bound import CertifyingRows, bound_leakage
from privsub.evaluation._certify import InferredGroups, certifiable
from privsub.report._certificate import Certificate

# --------------------------------------------------------------------------------------------------
# What each cell says of the utility label.
#
# A certificate covers every function of the cell, however it was chosen, so the certifying rows may
# help here.

# A wrapped model may be far surer of its own rows, so in each cell they count as this many.
_OWN_ROWS = 10


class Answers(TypedDict):
    """For each cell: its class probabilities or mean quantity, and what ``predict`` gives."""

    means: Array
    predictions: Array


def make_answers(
    own: Part,
    own_cells: Index,
    held: Part,
    held_cells: Index,
    names: Array | None,
    *,
    trust_own: bool,
) -> Answers | None:
    """None without a utility label. ``names`` is what to predict for each of its classes."""
    if own.utility is None or held.utility is None:
        return None
    n_cells, unit = own_cells.max() + 1, own.weights.mean()
    (own_sums, own_sizes), (sums, sizes) = (
        (
            _sums(cells, label, n_cells) / unit,
            np.bincount(cells, label.row_weights / unit, n_cells)[:, None],
        )
        for cells, label in ((own_cells, own.utility), (held_cells, held.utility))
    )
    share = 1 if trust_own else np.minimum(1, _OWN_ROWS / own_sizes)
    sums, sizes = sums + share * own_sums, sizes + share * own_sizes
    if names is None:
        return {"means": sums / sizes, "predictions": (sums / sizes)[:, 0]}
    # Half a row of no known class, so that no class is ever called impossible.
    means = (sums + 0.5 / sums.shape[1]) / (sizes + 0.5)
    return {"means": means, "predictions": names[means.argmax(axis=1)]}


def class_names(columns: list[Label], joint: Label) -> Array | None:
    """Each class of ``joint`` as ``y`` has it: one value, or a row of them."""
    if len(columns) == 1:
        return joint.classes
    first = np.unique(joint.values, return_index=True)[1]
    values = [label.take(first).decoded() for label in columns]
    alike = len({one.dtype for one in values}) == 1
    return np.column_stack(values if alike else [one.astype(object) for one in values])


def _sums(cells: Index, label: Label, n_cells: int) -> Array:
    if label.continuous:
        return np.bincount(cells, label.row_weights * label.values, n_cells)[:, None]
    pairs = cells * label.n_classes + label.values
    return np.bincount(pairs, label.row_weights, n_cells * label.n_classes).reshape(n_cells, -1)


# --------------------------------------------------------------------------------------------------
# The two ways to make and certify cells: by rounding an output, and under a limit.

_MOST_ROUNDING_ROWS = 20_000
_MOST_SEARCH_ROWS = 200_000
_MOST_SEARCH_ENTRIES = 30_000_000


class FitInputs(NamedTuple):
    """``fit_model`` fits the wrapped estimator on some rows. ``names`` are the classes of ``y``."""

    whole: Part
    units: InferredGroups
    names: Array | None
    fit_model: Callable[[Index], BaseEstimator | None]
    is_default: bool
    n_cells: int
    holdout: float
    confidence: float
    seed: int

    @property
    def classes(self) -> Array | None:
        return None if self.whole.utility is None else self.whole.utility.classes

    def method(self, model: BaseEstimator | None) -> wrapped.Method:
        """A model's predictions serve only for a ``y`` of one column."""
        if self.whole.utility is None or (self.names is not None and self.names.ndim > 1):
            return "transform"
        return wrapped.best_method(model, self.classes is not None)


class Fitted(NamedTuple):
    """Rounding gives ``cells`` and perhaps ``readout``; a limit gives ``search`` and ``front``."""

    model: BaseEstimator | None
    certificate: Certificate
    centres: Array
    answers: Answers | None
    cells: ScoreBins | None = None
    readout: Readout | None = None
    search: ChosenRule | None = None
    front: Front | None = None


def round_output(job: FitInputs) -> Fitted:
    """Round what the wrapped estimator gives, and find out the bound."""
    whole, rng = job.whole, np.random.default_rng(job.seed)
    rows, held_rows = split.split_for_certificate(whole.private, job.units, job.holdout, rng)
    evidence = certifiable(whole.private, whole.groups, held_rows)
    model = job.fit_model(rows)
    own = whole.take(split.sample(rows, whole.weights, _MOST_ROUNDING_ROWS, rng))
    held = whole.take(held_rows)
    predicts = job.method(model) != "transform"
    readout, cells, own_cells = fit_rounding(model, predicts, own, job.n_cells, job.seed)
    held_cells = round_rows(model, readout, cells, job.classes, held.X)
    answers = make_answers(own, own_cells, held, held_cells, job.names, trust_own=False)
    centres = _centres(model, own, own_cells, answers, wrapped.releases_features(model))
    certificate = bound_leakage(held_cells, evidence, job.confidence)
    return Fitted(model, certificate, centres, answers, cells=cells, readout=readout)


def meet_limit(job: FitInputs, limit: float) -> Fitted:
    """Find the most useful cells whose bound meets the limit."""
    whole, rng = job.whole, np.random.default_rng(job.seed)
    rows, held_rows = split.split_for_certificate(whole.private, job.units, job.holdout, rng)
    evidence = certifiable(whole.private, whole.groups, held_rows)
    width = min(math.prod(shape_of(whole.X)[1:]), 2000)
    most = min(_MOST_SEARCH_ROWS, _MOST_SEARCH_ENTRIES // max(width, 1))
    _check_size(job, min(most, len(rows)) + len(held_rows))
    train, check = split.set_aside(whole, rows, rng)
    model = job.fit_model(train)
    train = split.sample(train, whole.weights, most, rng)
    own = whole.take(np.append(train, split.sample(check, whole.weights, most // 5, rng)))
    alike = certifiable(whole.private, whole.groups, rows)
    budgets = budgets_of(alike, len(whole.private), job.holdout, job.confidence)
    plan = make_plan(model, job.method(model), own, len(train), job.n_cells, budgets, rng)

    held = whole.take(held_rows)
    unseen, first = read(plan.reader, model, job.classes, held.X), plan.rules[0]
    cells, n_rows = assign(first.rule, unseen), len(whole.weights)
    check_reach(cells, first.leakage, evidence, limit, job.confidence, n_rows, job.units)
    search, certificate, front = choose(plan, held, unseen, evidence, limit, job.confidence)
    own_cells, held_cells = (assign(search["rule"], one) for one in (plan.rows, unseen))
    answers = make_answers(own, own_cells, held, held_cells, job.names, trust_own=job.is_default)
    has_output = not job.is_default and wrapped.releases_features(model)
    centres = _centres(model, own, own_cells, answers, has_output)
    return Fitted(model, certificate, centres, answers, search=search, front=front)


def _check_size(job: FitInputs, n_rows: int) -> None:
    """Several tables have a column for each class or cell, and each rule a matrix."""
    labels = filter(None, [job.whole.utility, *job.whole.private])
    n_classes = sum(label.n_classes for label in labels)
    check_memory(
        8 * (5 * n_rows * (n_classes + job.n_cells) + 300 * n_classes * job.n_cells),
        f"A search over {job.n_cells:,} cells and {n_classes:,} classes, on {n_rows:,} rows,",
        "Merge classes, lower n_cells, or fit on fewer rows.",
    )


def _centres(
    model: BaseEstimator | None, own: Part, cells: Index, answers: Answers | None, has_output: bool
) -> Array:
    if answers is not None and not has_output:
        # The first class's probability follows from the others.
        return answers["means"][:, min(1, answers["means"].shape[1] - 1) :].copy()
    return dense(class_means(cells, own.weights) @ wrapped.output(model, own.X))


# --------------------------------------------------------------------------------------------------
# Holding the rows that fitted a model to its certificate, which is about new rows.
#
# A model can be surer of its own rows: a forest gives back their ``y``, and with it all that ``y``
# reveals. Their private labels are at hand, so their leakage needs no bound. It is measured
# exactly.

_N_FOLDS = 3
_N_STEPS = 50


def excess(cells: Index, evidence: list[CertifyingRows], certificate: Certificate) -> float:
    """How far the best attack on these very rows lies above its bound, at most."""
    bounds = certificate.bounds
    return max(x.observed(cells) - bounds[x.label.name] for x in evidence if x.label.name in bounds)


def cross_fitted(job: FitInputs, assign: Callable[[Data, BaseEstimator | None], Index]) -> Index:
    """Each row's cell by a copy of the wrapped model that was fitted on other rows."""
    whole = job.whole
    rows = np.arange(len(whole.weights))
    strata = 0 * rows if whole.utility is None or whole.utility.continuous else whole.utility.values
    cells = np.empty_like(rows)
    for fold in split_rows(
        strata, np.ones(_N_FOLDS), np.random.default_rng(job.seed), whole.groups
    ):
        if len(fold):
            cells[fold] = assign(take_rows(whole.X, fold), job.fit_model(np.delete(rows, fold)))
    return cells


def within_bound(cells: Index, evidence: list[CertifyingRows], certificate: Certificate) -> Index:
    """The cells, with as few rows swapping theirs at random as it takes to meet the bound."""
    # Whoever knew which rows were swapped could attack the others, so the labels are the seed.
    secret = hashlib.sha256(cells.tobytes() + evidence[0].label.values.tobytes()).digest()
    rng = np.random.default_rng(int.from_bytes(secret))
    order, mixed = rng.permutation(len(cells)), cells.copy()
    for count in np.linspace(0, len(cells), _N_STEPS + 1).astype(int):
        mixed[order[:count]] = rng.permutation(cells[order[:count]])
        if excess(mixed, evidence, certificate) <= 0:
            return mixed
    raise ValueError(
        "These rows are too few to be released within the certified bound. Fit on more, or call "
        "fit, and transform other rows."
    )
