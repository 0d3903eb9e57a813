"""The fitted model of a table: each column's distribution, given the labels and earlier columns.

By the chain rule, these conditional distributions together are that of the whole row.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from scipy.special import softmax

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    shares_of_class,
)
from privsub.desensitizers._table import links
from privsub.desensitizers._table.columns import Format, ParsedColumn
from privsub.desensitizers._table.levels import (
    Levels,
    bin_of,
    bin_scores,
    coarse_codes,
    level_of,
    normal_scores,
    pattern_cells,
)
from privsub.desensitizers._table.links import Formula, Lookup

# --------------------------------------------------------------------------------------------------
# A small network for the probability of each bin of one variable, given the levels of others.
#
# It is a multinomial regression with one hidden layer beside it, held as plain arrays.

_N_HIDDEN = 48
_BATCH = 384
_N_EPOCHS = 7
_FEWEST_STEPS = 200
_RATE = 0.03
# How much more the prior holds back the hidden layer, so that few rows get a linear model.
_HIDDEN_DECAY = 8.0
# The prior's scale for an ordered bin of its own, beside that of a trend across the bins.
_ROUGHNESS = 0.5
_TREND = 1.5


class BinClassifier(TypedDict):
    """Its logits are ``relu(x @ into + shift) @ out + x @ direct + bias``."""

    into: Array
    shift: Array
    out: Array
    direct: Array
    bias: Array


def features(inputs: Sequence[Levels], found: Sequence[Index], dtype: type = float) -> Array:
    """What the network is shown of each row's levels."""
    parts: list[Array] = []
    for levels, own in zip(inputs, found, strict=True):
        scales = np.append(_bin_scales(levels), 0)
        parts.append(np.diag(scales.astype(dtype))[:, :-1][bin_of(levels, own)])
        if len(levels["low"]) > 2:
            parts.append(normal_scores(levels).astype(dtype)[own, None])
    return np.hstack(parts)


def logits(network: BinClassifier, shown: Array) -> Array:
    """For each row, the log of each bin's probability, up to a constant."""
    hidden = np.maximum(shown @ network["into"] + network["shift"], 0)
    return hidden @ network["out"] + shown @ network["direct"] + network["bias"]


def fit_network(
    shown: Array,
    levels: Levels,
    bins: Index,
    rng: np.random.Generator,
    counts_as: Array | None = None,
) -> BinClassifier:
    """The most probable weights under a normal prior, by Adam.

    ``counts_as`` has the weight of each row.
    """
    n_rows, width = shown.shape
    basis = _output_basis(levels).astype(np.float32)
    counts = np.bincount(bins, minlength=basis.shape[1])
    weights = [
        rng.normal(scale=0.2, size=(width, _N_HIDDEN)),
        np.zeros(_N_HIDDEN),
        np.zeros((_N_HIDDEN, len(basis))),
        np.zeros((width, len(basis))),
        np.log(counts + 0.1),
    ]
    weights = [one.astype(np.float32) for one in weights]
    into, shift, out, direct, bias = weights
    decays = [np.float32(one / n_rows) for one in (_HIDDEN_DECAY, 0, _HIDDEN_DECAY, 1, 0)]
    means, squares = ([np.zeros_like(one) for one in weights] for _ in range(2))
    size = min(_BATCH, n_rows)
    n_steps = max(_FEWEST_STEPS, _N_EPOCHS * n_rows // size)
    order = np.concatenate([rng.permutation(n_rows) for _ in range(n_steps * size // n_rows + 1)])
    for step, rows in enumerate(order[: n_steps * size].reshape(n_steps, size), start=1):
        batch = shown[rows]
        hidden = np.maximum(batch @ into + shift, 0)
        # The floor keeps clear of subnormal floats, which are slow.
        error = softmax((hidden @ out + batch @ direct) @ basis + bias, axis=1) + 1e-12
        error[np.arange(size), bins[rows]] -= 1
        error /= size if counts_as is None else size / np.maximum(counts_as[rows, None], 1e-6)
        back = error @ basis.T
        inner = (back @ out.T) * (hidden > 0)
        slopes = [
            batch.T @ inner,
            inner.sum(axis=0),
            hidden.T @ back,
            batch.T @ back,
            error.sum(axis=0),
        ]
        rate = _RATE * (1 - step / n_steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for own, slope, decay, mean, square in zip(
            weights, slopes, decays, means, squares, strict=True
        ):
            slope += decay * own + 1e-12
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            own -= rate * mean / (np.sqrt(square) + 1e-6)
    return BinClassifier(into=into, shift=shift, out=out @ basis, direct=direct @ basis, bias=bias)


def _bin_scales(levels: Levels) -> Array:
    scales = np.ones(len(levels["bin_groups"]))
    if len(levels["low"]) > 2:
        scales[levels["bins"][: len(levels["low"])]] = _ROUGHNESS
    return scales


def _output_basis(levels: Levels) -> Array:
    """Ordered bins can shift and spread together, which takes far fewer rows to learn."""
    basis = np.diag(_bin_scales(levels))
    if len(levels["low"]) <= 2:
        return basis
    scores = bin_scores(levels)
    return np.vstack([basis, _TREND * scores, _TREND * scores**2 / 3])


# --------------------------------------------------------------------------------------------------
# What ``fit`` learns: a chain of steps, each with one variable's probabilities given earlier ones.

# "label" is a private label, and "score" the predicted utility label. The others are of a column:
# its "value"; the "residual" of its formula; a pattern; or what it is "given" as, by the user or by
# its link, which only later steps look at.
Role = Literal["label", "score", "value", "residual", "pattern", "given"]
MOST_CLASSES = 1000
# Taken off a logit to rule its bin out.
_NEVER = 50.0
# So many values are taken to lie in one level of numbers that are not rounded.
_UNROUNDED = 1e6
_BLOCK = 8192


class Step(TypedDict):
    """One variable. ``column`` is its position among the columns, or among the labels."""

    role: Role
    column: int
    pattern: str
    levels: Levels
    inputs: list[int]  # earlier steps
    network: BinClassifier | None
    impossible: list[Array]  # for each input, by its bin and this step's
    ratios: dict[int, Array]  # for some label steps, by this step's level and their stratum
    unsure: Index  # levels too little known to stay in a new row
    swaps: Index  # for some fitted rows: the slot, the level drawn and the level taken instead
    held: Array  # if not empty, every number is redrawn from those of these that lie in its level
    alike: float  # how far a person's rows share their draws, as a correlation


def new_step(role: Role, column: int, levels: Levels, pattern: str = "") -> Step:
    """A step that has yet to be fitted."""
    return Step(
        role=role,
        column=column,
        pattern=pattern,
        levels=levels,
        inputs=[],
        network=None,
        impossible=[],
        ratios={},
        unsure=np.arange(0),
        swaps=np.empty((0, 3), dtype=np.intp),
        held=np.empty(0),
        alike=1.0,
    )


class UtilityScore(TypedDict):
    """A model of the utility label, which only a chain of format 3 has, and repairs by.

    ``edges`` cut its probabilities times ``direction`` into grades.
    """

    inputs: list[int]
    network: BinClassifier
    direction: Array
    edges: Array


class Chain(TypedDict):
    """Columns that stand for ``families`` of dummies follow those of the table."""

    formats: list[Format]
    families: list[list[int]]
    lookups: dict[int, Lookup]
    formulas: dict[int, Formula]
    orders: list[list[int]]  # pairs of columns of which the first is never above the second
    by_rank: bool  # whether values move by their rank, as several rows of one person need
    steps: list[Step]
    score: UtilityScore | None
    fitted: Array  # a short fingerprint of each fitted row


def cells_of(
    chain: Chain, step: Step, table: Sequence[ParsedColumn], labels: Sequence[ParsedColumn]
) -> ParsedColumn:
    """A step's variable in these rows. The score is found from the levels of the others."""
    column = step["column"]
    if step["role"] == "label":
        return labels[column]
    own = chain["formats"][column]
    if step["role"] == "residual":
        return links.residuals(chain["formulas"][column], table, column, own["step"])
    if step["role"] == "pattern":
        return pattern_cells(step["pattern"], table[column], own, levels_of(chain, column))
    return table[column]


def levels_of(chain: Chain, column: int) -> Levels:
    """The levels of a column's own values."""
    roles = ("value", "given")
    return next(s["levels"] for s in chain["steps"] if s["column"] == column and s["role"] in roles)


def raw_levels(
    chain: Chain, table: Sequence[ParsedColumn], labels: Sequence[ParsedColumn]
) -> list[Index]:
    """Each row's level in each step."""
    found = [
        np.empty(0, dtype=np.intp)
        if step["role"] == "score"
        else level_of(step["levels"], cells_of(chain, step, table, labels))
        for step in chain["steps"]
    ]
    for at, step in enumerate(chain["steps"]):
        if step["role"] == "score" and chain["score"]:
            found[at] = level_of(step["levels"], scored(chain["score"], chain["steps"], found))
    return found


def shown(
    steps: Sequence[Step],
    inputs: Sequence[int],
    found: Sequence[Index],
    rows: Index,
    dtype: type = float,
) -> Array:
    """A network's features for some rows."""
    return features(
        [steps[at]["levels"] for at in inputs], [found[at][rows] for at in inputs], dtype
    )


def scored(score: UtilityScore, steps: Sequence[Step], found: Sequence[Index]) -> ParsedColumn:
    """Each row's grade."""
    n_rows = len(found[score["inputs"][0]])
    parts = [
        softmax(logits(score["network"], shown(steps, score["inputs"], found, rows)), axis=1)
        for rows in np.array_split(np.arange(n_rows), n_rows // _BLOCK + 1)
    ]
    return ParsedColumn.of_numbers(
        1.0 * np.searchsorted(score["edges"], np.vstack(parts) @ score["direction"])
    )


def label_strata(label: Step) -> Index:
    """For each level of a label, its class or its band."""
    return coarse_codes(label["levels"], MOST_CLASSES)


def bin_probabilities(
    steps: Sequence[Step], step: Step, found: Sequence[Index], rows: Index, bin_groups: Index
) -> Array:
    """The probability of each of the step's bins, in each of these rows.

    A row stays in its group of bins, which a kept column fixes. Bins that never occur beside its
    other values get next to nothing.
    """
    levels = step["levels"]
    if step["network"]:
        scores = logits(step["network"], shown(steps, step["inputs"], found, rows))
    else:
        scores = np.tile(np.log(np.bincount(levels["bins"], levels["counts"])), (len(rows), 1))
    for at, barred in zip(step["inputs"], step["impossible"], strict=True):
        scores -= _NEVER * barred[bin_of(steps[at]["levels"], found[at][rows])]
    scores -= (
        4 * _NEVER * ((bin_groups[:, None] != levels["bin_groups"]) & (bin_groups[:, None] >= 0))
    )
    return softmax(scores, axis=1)


def level_probabilities(
    step: Step, strata: Index, members: Index, barred: Array | int = 0
) -> Array:
    """The probabilities of one bin's ``members``, but for those ``barred``, in each kind of row.

    ``strata`` has a line for each label in the step's ratios, and a column for each kind.
    """
    probabilities = np.tile(step["levels"]["counts"][members], (strata.shape[1], 1)) * (1 - barred)
    for ratios, own in zip(step["ratios"].values(), strata, strict=True):
        probabilities *= ratios[members].T[own]
    return probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)


def log_probabilities(
    chain: Chain, table: Sequence[ParsedColumn], labels: Sequence[ParsedColumn]
) -> dict[int, Array]:
    """For each column that no other fixes, the log probability of each cell given earlier ones."""
    table = links.with_families(table, chain["families"])
    steps, found = chain["steps"], raw_levels(chain, table, labels)
    logs: dict[int, Array] = {}
    for step, own in zip(steps, found, strict=True):
        column, levels = step["column"], step["levels"]
        if step["role"] in ("label", "score", "pattern") or column in (*logs, *chain["lookups"]):
            continue
        bins, counts = bin_of(levels, own), levels["counts"]
        probabilities = shares_of_class(levels["bins"], counts)[own]
        for rows in np.array_split(np.arange(len(own)), len(own) // _BLOCK + 1):
            of_bins = bin_probabilities(steps, step, found, rows, np.full(len(rows), -1))
            probabilities[rows] *= of_bins[np.arange(len(rows)), bins[rows]]
        # A number that was seen again and again is its level. Any other is one of many.
        size, at = (
            chain["formats"][column]["step"],
            np.flatnonzero((own >= 0) & (own < len(levels["low"]))),
        )
        low, high = levels["low"][own[at]], levels["high"][own[at]]
        is_usual = (low == high) & (counts[own[at]] > 1)
        probabilities[at] /= np.where(is_usual, 1, (high - low) / size + 1 if size else _UNROUNDED)
        logs[column] = np.log(np.where(own >= 0, probabilities, 1 / counts.sum()) + 1e-300)
    return logs
