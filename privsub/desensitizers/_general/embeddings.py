"""GeneralDesensitizer for embeddings: hiding the label while each row stays near its own place.

To a first approximation a class is its mean and its covariance. The directions in which the means
differ are projected out, as are those in which the spreads differ too much to match. What is left
of the covariances is matched by stretching each row, according to its predicted class. Higher
moments are left alone, which is why this hides least.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.stats import entropy, rankdata
from sklearn.linear_model import LogisticRegression

from privsub._input.label import Label, banded
from privsub._input.types import Array, Index
from privsub._utils.errors import Setting, SettingError
from privsub._utils.statistics import (
    class_sums,
    principal_axes,
    shares_of_class,
)
from privsub.desensitizers._general.components import fit_scaler
from privsub.desensitizers._general.maps import Shear, Transport, unit_rows
from privsub.desensitizers._general.recipe import TrainingRows

_N_INPUTS = 400
# The rank of one class's shear, and of all the shears of a label.
_RANK = (96, 768)
# A class with fewer rows has only its mean removed.
_LEAST_ROWS = 20
_MOST_CLASSES = 48
# A variance is half trusted at so many times the total variance over the rows of a class.
_NOISE = 10.0
# Two classes reach this where one has three times the variance of the other.
_UNLIKE = 0.5
# The most by which a stretch is enlarged, where the class is hard to guess.
_MOST_BOOST = 1.6
# A column with no more values than this holds categories, once each value has as many rows.
_FEW_VALUES = 10


@dataclass(frozen=True)
class _Classes:
    """Codes from 0 for the larger classes of a label, or the thirds of a quantity; else -1."""

    codes: Index
    weights: Array

    @property
    def sizes(self) -> Index:
        return np.bincount(self.codes[self.codes >= 0])

    def gaps(self, scores: Array) -> tuple[Array, list[Array]]:
        """The variances, with noise allowed for, and each class's excess covariance."""
        covariances = [
            np.atleast_2d(np.cov(scores[own].T, aweights=self.weights[own], bias=True))
            for own in (self.codes == code for code in range(len(self.sizes)))
        ]
        common = np.mean(covariances, axis=0)
        noise = _NOISE * np.trace(common) / self.sizes.mean()
        return common.diagonal() + noise + 1e-12, [own - common for own in covariances]


def fit_transport(sample: TrainingRows, n_rows: int, strength: float, seed: int) -> Transport:
    """``n_rows`` counts the rows that the ``sample`` was drawn from."""
    weights = sample.weights
    scaler = fit_scaler(sample.X, weights)
    lengths = np.sqrt(np.einsum("ij,ij->i", sample.X, sample.X, dtype=float))
    unit = sample.X.shape[1] > 2 and bool(np.all(np.abs(lengths[lengths > 0] - 1) < 0.01))
    centre, gain = scaler["centre"], scaler["gain"]
    if unit:
        # No centre is added back: the size of any constant part of a row that is scaled back to
        # length 1 would tell how much was removed from it.
        centre = np.zeros_like(centre)
        # An empty column would fill with rounding errors, in which the guessed class shows.
        gain = (np.abs(sample.X).max(axis=0) > 1e-6).astype(float)
    rows = (sample.X - centre) * gain
    removed = np.zeros((rows.shape[1], 0))
    shears = []
    if strength > 0:
        _check_not_in_categories(sample)
        rows = unit_rows(rows) if unit else rows
        centred = rows - weights @ rows
        labels = [own for label in sample.labels if (own := _classes(label, weights))]
        removed = _mean_directions(centred, sample.labels, weights)
        scores, axes = _components(centred, weights, seed)
        unlike = axes @ _unlike_directions(scores, labels, strength)
        removed = linalg.orth(np.hstack([removed, unlike]))
        if 2 * min(rows.shape) > n_rows:
            faint = _too_many(centred - centred @ removed @ removed.T, sample.labels)
            removed = linalg.orth(np.hstack([removed, faint]))
        kept = rows - rows @ removed @ removed.T
        if not kept.var(axis=0).sum() > 1e-10 * rows.var(axis=0).sum():
            raise ValueError(
                f"The private label shows in all {removed.shape[1]} direction(s) in which X "
                f"varies, with {len(rows)} sample(s) of {rows.shape[1]} feature(s), so "
                "output='features' would leave nothing. Use output='components'."
            )
        kept = unit_rows(kept) if unit else kept
        mean = weights @ kept
        scores, axes = _components(kept - mean, weights, seed)
        for classes in labels:
            slopes, bias, sureness = _guesser(rows, np.hstack([removed, axes]), classes)
            directions, amounts, owners = _stretches(scores, classes)
            # An unsure guess moves a row partly the wrong way, so it has to move it further.
            amounts *= min(strength, 1) / max(sureness, 1 / _MOST_BOOST)
            shear: Shear = {
                "slopes": slopes,
                "bias": bias,
                "directions": axes @ directions,
                "offset": mean @ axes @ directions,
                "amounts": amounts * (owners == np.arange(len(bias))[:, None]),
            }
            shears.append(shear)
    return {
        "kind": "features",
        "centre": centre,
        "gain": gain,
        "spread": np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0),
        "unit": unit,
        "removed": removed,
        "shears": shears,
    }


def _classes(label: Label, weights: Array) -> _Classes | None:
    codes = (banded(label, [1 / 3, 2 / 3]) if label.continuous else label).values
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
    chosen = np.sort(largest[sizes[largest] >= _LEAST_ROWS])
    codes = np.where(np.isin(codes, chosen), np.searchsorted(chosen, codes), -1)
    return _Classes(codes, weights) if len(chosen) > 1 else None


def _mean_directions(rows: Array, labels: Sequence[Label], weights: Array) -> Array:
    """An orthonormal basis of the directions in which the mean row depends on a label."""
    found = []
    for label in labels:
        known = label.known
        own = weights[known] / weights[known].sum()
        centred = rows[known] - own @ rows[known]
        if label.continuous:
            values = label.values[known]
            # The quantity itself, and how far it is from its middle.
            for shape in (values, (rankdata(values) - (len(values) + 1) / 2) ** 2):
                shape = shape - own @ shape
                found.append((own * shape / (np.sqrt(own @ shape**2) or 1.0)) @ centred)
        else:
            found.extend(class_sums(label.values[known], own) @ centred)
    _, lengths, directions = np.linalg.svd(np.array(found), full_matrices=False)
    return directions[lengths > 1e-9 * np.sqrt(np.sum(weights @ rows**2))].T


def _too_many(centred: Array, labels: Sequence[Label]) -> Array:
    """The faintest directions of rows that are few for their width.

    With equal class means and nearly as many directions as rows, the classes would be the only
    mixture of the released rows that cancels. The limit is that of RDCA, in ``disclosure``.
    """
    sizes = [np.bincount(label.values[label.known]) for label in labels if not label.continuous]
    share = max(min((own[own > 0].min() / own.sum() for own in sizes), default=0.5), 0.05)
    width = max(1, round(0.4 * entropy([share, 1 - share], base=2) * len(centred)))
    _, lengths, directions = np.linalg.svd(centred, full_matrices=False)
    directions = directions[lengths > 1e-6 * lengths[0]]
    return directions[width if 2 * len(directions) > len(centred) else len(directions) :].T


def _components(centred: Array, weights: Array, seed: int) -> tuple[Array, Array]:
    axes = principal_axes(centred, weights, _N_INPUTS, seed)[1]
    return centred @ axes, axes


def _unlike_directions(scores: Array, labels: Sequence[_Classes], strength: float) -> Array:
    """Where the classes' spreads differ too much to be matched; at most half of all directions."""
    width = scores.shape[1]
    found = [np.zeros((width, 0))]
    for classes in labels:
        variances, gaps = classes.gaps(scores)
        spreads = np.sqrt(variances)
        relative = [gap / spreads / spreads[:, None] for gap in gaps]
        squares = np.average([gap @ gap for gap in relative], axis=0, weights=classes.sizes)
        sizes, directions = np.linalg.eigh(squares)
        count = min(np.sum(sizes > (_UNLIKE / strength) ** 2), width // (2 * len(labels)))
        found.append(spreads[:, None] * directions[:, width - count :])
    directions = np.hstack(found)
    return directions / np.linalg.norm(directions, axis=0)


def _guesser(rows: Array, basis: Array, classes: _Classes) -> tuple[Array, Array, float]:
    """A softmax that guesses a row's class, and how sure it is: 0 for chance, and 1 at best."""
    known = classes.codes >= 0
    codes = classes.codes[known]
    weights = shares_of_class(codes, classes.weights[known])
    weights /= weights.mean()
    basis = basis / (np.sqrt((rows[known] @ basis).var(axis=0).sum()) or 1.0)
    centre = rows[known].mean(axis=0) @ basis
    inputs = rows[known] @ basis - centre
    model = LogisticRegression(C=25, max_iter=1000).fit(inputs, codes, sample_weight=weights)
    right = model.predict_proba(inputs)[np.arange(len(codes)), codes]
    chance = 1 / len(classes.sizes)
    sureness = (np.average(right, weights=weights) - chance) / (1 - chance)
    slopes, bias = model.coef_.T, model.intercept_
    if len(classes.sizes) == 2:
        slopes, bias = slopes * [-0.5, 0.5], bias * [-0.5, 0.5]
    return basis @ slopes, bias - centre @ slopes, float(sureness)


def _stretches(scores: Array, classes: _Classes) -> tuple[Array, Array, Index]:
    """Directions, how much to shrink along each, and the class for which each is meant.

    To first order, the map that gives a class the common covariance ``V`` and moves its rows least
    is ``I - L``, where ``L V + V L`` is the class's excess. ``V`` is diagonal here.
    """
    variances, gaps = classes.gaps(scores)
    rank = min(_RANK[0], _RANK[1] // len(gaps), len(variances))
    directions, amounts = [], []
    for gap in gaps:
        values, vectors = np.linalg.eigh(gap / (variances[:, None] + variances))
        largest = np.argsort(-np.abs(values))[:rank]
        directions.append(vectors[:, largest])
        # Beyond this the first order fails, and a boosted shrink would pass through zero.
        amounts.append(np.clip(values[largest], -0.5, 0.5))
    return np.hstack(directions), np.concatenate(amounts), np.repeat(np.arange(len(gaps)), rank)


def _check_not_in_categories(sample: TrainingRows) -> None:
    """A row that is moved a little can be rounded back to its categories, so nothing is hidden."""
    X = sample.X
    n_values = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    is_category = n_values <= min(_FEW_VALUES, len(X) // _FEW_VALUES)
    for label in sample.labels if is_category.any() else []:
        codes = (banded(label, [1 / 3, 2 / 3]) if label.continuous else label).values
        means = pd.DataFrame(X).groupby(codes).transform("mean").to_numpy()
        # The correlation ratio: how much of each column's variance the label explains.
        telling = means[codes >= 0].var(axis=0) / np.where(n_values > 1, X.var(axis=0), np.inf)
        if telling[is_category].sum() > telling.sum() / 2:
            raise SettingError(
                "The private label shows mostly in one-hot or other columns of a few values, and "
                "output='features' hides almost nothing in those. To keep the columns, use ",
                Setting("TableDesensitizer"),
                " on the table before it is encoded; otherwise use output='components'.",
            )
