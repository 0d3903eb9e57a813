"""Quick looks at the training rows, which choose what is worth a model and a test."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from privsub._input.label import banded
from privsub._input.types import Array, Index
from privsub.evaluation._proxies.model import Task
from privsub.evaluation._proxies.variables import Variable

_MOST_ROWS = 3000
_MOST_PAIRS = 12
_MOST_TRIPLES = 3
_MOST_IN_TRIPLES = 48
_MOST_CONTRASTS = 2
# With more variables than this, a number is only high or low, and never also middling.
_MANY = 400


def telling_alone(task: Task, variables: Sequence[Variable]) -> Array:
    """For each variable, how far the label differs between its levels, beyond chance."""
    starts = np.cumsum([0, *(variable.n_levels for variable in variables)])
    levels = np.column_stack([variable.codes[task.train] for variable in variables]) + starts[:-1]
    member = sparse.csr_array(
        (
            np.ones(levels.size, np.float32),
            levels.ravel(),
            np.arange(0, levels.size + 1, len(variables)),
        ),
        (task.n_train, starts[-1]),
    )
    weighted = task.targets[task.train] * task.weights[:, None]
    spread = member.T @ np.sum(weighted**2, axis=1)
    squares = np.sum((member.T @ weighted) ** 2, axis=1) / np.maximum(spread, 1e-9) - (spread > 0)
    return np.add.reduceat(squares, starts[:-1]) / np.sqrt(np.diff(starts))


def telling_beside_others(task: Task, variables: Sequence[Variable]) -> Array:
    """For each variable, what its size adds to a linear model of all the sizes."""
    scores = np.zeros(len(variables))
    numbers = {at: one.size[task.train] for at, one in enumerate(variables) if one.size is not None}
    if numbers:
        sizes = np.column_stack(list(numbers.values())) * np.sqrt(task.weights)[:, None]
        ridge = task.n_train * (1e-4 if 2 * len(numbers) < task.n_train else 0.1)
        inverse = linalg.inv((sizes.T @ sizes).astype(float) + ridge * np.eye(len(numbers)))
        slopes = inverse @ (sizes.T @ (task.targets[task.train] * np.sqrt(task.weights)[:, None]))
        scores[list(numbers)] = np.sum(slopes**2, axis=1) / np.diag(inverse)
    return scores


def interacting(
    task: Task, variables: Sequence[Variable], owners: Index, rng: np.random.Generator
) -> list[list[Variable]]:
    """Pairs and triples, from different columns, whose relation differs between the classes.

    One product of matrices looks at every pair, where trees would have to stumble on it.
    """
    label = banded(task.label, [0.25, 0.5, 0.75]) if task.label.continuous else task.label
    classes = label.values[: min(task.n_train, _MOST_ROWS)]
    shapes = [_shapes(variable, len(classes), len(variables) <= _MANY) for variable in variables]
    starts = np.cumsum([0, *(shape.shape[1] for shape in shapes)])[:-1]
    basis = np.hstack(shapes).astype(np.float32)
    for code in np.unique(classes):  # or two columns that each leak would look like a pair
        basis[classes == code] -= basis[classes == code].mean(axis=0)
    contrasts = _contrasts(classes, rng)

    squares = sum(_squared_scores(basis, contrast) for contrast in contrasts)
    totals = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
    widths = np.array([shape.shape[1] for shape in shapes])
    degrees = np.outer(widths, widths) * len(contrasts)
    # Wilson and Hilferty's normal form of a chi-square lets unlike pairs be ranked together.
    scores = (np.cbrt(totals / degrees) - 1 + 2 / (9 * degrees)) * np.sqrt(4.5 * degrees)
    found = _best(scores * (owners[:, None] < owners), _MOST_PAIRS)

    first, own = basis[:, starts[:_MOST_IN_TRIPLES]], owners[:_MOST_IN_TRIPLES]
    triples = np.sqrt([_squared_scores(first, contrasts[0] * third) for third in first.T])
    found += _best(
        triples * (own[:, None, None] < own[:, None]) * (own[:, None] < own), _MOST_TRIPLES
    )
    return [[variables[at] for at in members] for members in found]


def _shapes(variable: Variable, n_rows: int, in_full: bool) -> Array:
    if variable.size is None or (in_full and 2 < variable.n_levels <= 6):
        most = min(variable.n_levels, 8)
        return variable.coarse(most)[:n_rows, None] == np.arange(most - 1)
    ranks = variable.coarse(8)[:n_rows]
    ranks = ranks - ranks.mean()
    return np.column_stack([ranks, np.abs(ranks)][: 1 + (in_full and variable.n_levels > 2)])


def _contrasts(classes: Index, rng: np.random.Generator) -> list[Array]:
    """A number for each row that depends on its class alone, and sums to 0."""
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    values = rng.normal(size=(len(counts), int(np.clip(len(counts) - 1, 1, _MOST_CONTRASTS))))
    values = np.linalg.qr(values - values.mean(axis=0))[0] * (counts.mean() / counts)[:, None]
    return list(values[classes].T.astype(np.float32))


def _squared_scores(basis: Array, contrast: Array) -> Array:
    """For each two columns, their product's squared standard score against the contrast."""
    scaled = basis**2 * np.abs(contrast)[:, None]
    return ((basis * contrast[:, None]).T @ basis) ** 2 / (scaled.T @ scaled + 1e-6)


def _best(scores: Array, most: int) -> list[tuple[int, ...]]:
    """Where the highest standard scores lie, if they stand out among so many."""
    high = np.flatnonzero(scores > np.sqrt(2 * np.log(np.count_nonzero(scores) + 2)))
    high = high[np.argsort(-scores.ravel()[high], kind="stable")[:most]]
    return list(zip(*np.unravel_index(high, scores.shape), strict=True))
