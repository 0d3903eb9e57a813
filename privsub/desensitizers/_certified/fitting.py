"""The two ways to make and certify cells: by rounding an output, and under a limit."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from privsub._input.containers import shape_of
from privsub._input.types import Array, Index
from privsub._system.memory import check_memory
from privsub.desensitizers._certified import split, wrapped
from privsub.desensitizers._certified.answers import Answers, make_answers
from privsub.desensitizers._certified.cells import Cells
from privsub.desensitizers._certified.path import assign
from privsub.desensitizers._certified.reader import read
from privsub.desensitizers._certified.readout import Readout
from privsub.desensitizers._certified.rounding import fit_rounding, round_rows
from privsub.desensitizers._certified.scores import dense
from privsub.desensitizers._certified.search import Front, Search, budgets_of, choose, make_plan
from privsub.desensitizers._certified.shortfall import check_reach
from privsub.desensitizers._certified.split import Part
from privsub.evaluation._bound import bound_leakage
from privsub.evaluation._certify import certifiable
from privsub.evaluation._units import Units
from privsub.report._certificate import Certificate

_MOST_ROUNDING_ROWS = 20_000
_MOST_SEARCH_ROWS = 200_000
_MOST_SEARCH_ENTRIES = 30_000_000


class Job(NamedTuple):
    """``fit_model`` fits the wrapped estimator on some rows. ``names`` are the classes of ``y``."""

    whole: Part
    units: Units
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
    cells: Cells | None = None
    readout: Readout | None = None
    search: Search | None = None
    front: Front | None = None


def round_output(job: Job) -> Fitted:
    """Round what the wrapped estimator gives, and find out the bound."""
    whole, rng = job.whole, np.random.default_rng(job.seed)
    rows, held_rows = split.hold_out(whole.private, job.units, job.holdout, rng)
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


def meet_limit(job: Job, limit: float) -> Fitted:
    """Find the most useful cells whose bound meets the limit."""
    whole, rng = job.whole, np.random.default_rng(job.seed)
    rows, held_rows = split.hold_out(whole.private, job.units, job.holdout, rng)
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


def _check_size(job: Job, n_rows: int) -> None:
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
    shares = own.weights / np.bincount(cells, own.weights)[cells]
    means = sparse.csr_array((shares, (cells, np.arange(len(cells)))))
    return dense(means @ wrapped.output(model, own.X))
