"""Fitting ``Cells``: the few states that everyone passes through, for streams of rows.

Whatever varies smoothly with a row keeps a trace of the person, which averages out of the noise
over many rows. A hard cell keeps none, so only the share of rows in each cell is left to leak.
"""

from collections.abc import Sequence

import numpy as np

from privsub._input.types import Array, Index
from privsub._linalg.barycentre import class_sums
from privsub._linalg.encoder import Cells
from privsub.desensitizers._general import recipe
from privsub.desensitizers._general.components import fix_signs, principal_components
from privsub.desensitizers._general.halving import best_cut
from privsub.desensitizers._general.private import PrivateColumn
from privsub.desensitizers._general.sample import Sample

_MOST_CELLS = 32
# Borders between cells often lie along faint directions, so many components are kept.
_N_INPUTS = (50, 400)
_N_CUT_INPUTS = 300
_RIDGE = 0.3


def fit_cells(
    sample: Sample,
    people: Index,
    columns: Sequence[PrivateColumn],
    n_components: int | str,
    strength: float,
    seed: int,
) -> Cells:
    weights = sample.weights
    most = int(np.clip(len(weights) // 5, *_N_INPUTS))
    components = principal_components(sample.X, weights, most, seed)
    gains = components.gains(0.5)
    inputs = components.scores * gains
    strata = [people, *(column.strata for column in columns)]
    cells = _grow(inputs[:, :_N_CUT_INPUTS], weights, strata, strength)

    shares = np.bincount(cells, weights)
    centres = class_sums(cells, weights) @ inputs / shares[:, None]
    slopes, bias = _discriminants(inputs - centres[cells], weights, centres, shares)
    slopes = (components.axes * gains) @ slopes
    return {
        "kind": "cells",
        "scaler": components.scaler,
        "slopes": slopes,
        "bias": bias - components.mean @ slopes,
        "points": _points(centres, shares, n_components),
    }


def _grow(inputs: Array, weights: Array, strata: Sequence[Index], strength: float) -> Index:
    """Each row's cell. The best cut of any cell is made, for as long as it has merit enough."""
    cells = np.zeros(len(inputs), dtype=np.intp)
    cuts = {}
    changed = [0]
    for new in range(1, _MOST_CELLS):
        for cell in changed:
            own = cells == cell
            if cut := best_cut(inputs[own], weights[own], [codes[own] for codes in strata]):
                cuts[cell] = cut
        if not cuts:
            break
        old = max(cuts, key=lambda cell: cuts[cell].merit)
        # The first cut is always made, since one cell would release nothing.
        if new > 1 and cuts[old].merit < recipe.least_merit(new, strength):
            break
        cells[np.flatnonzero(cells == old)[cuts.pop(old).upper]] = new
        changed = [old, new]
    return cells


def _discriminants(
    residuals: Array, weights: Array, centres: Array, shares: Array
) -> tuple[Array, Array]:
    """Linear discriminant analysis, which carries over to new people better than a network does."""
    within = residuals.T @ (residuals * weights[:, None])
    axes = np.linalg.solve(within + _RIDGE * np.eye(len(within)), centres.T)
    # The ridge chose the axes. On those few, the plain analysis puts the borders in their place.
    within = axes.T @ within @ axes
    within += (1e-4 * within.diagonal().mean() + 1e-12) * np.eye(len(within))
    slopes = axes @ np.linalg.solve(within, (centres @ axes).T)
    return slopes, np.log(shares) - np.sum(centres * slopes.T, axis=1) / 2


def _points(centres: Array, shares: Array, n_components: int | str) -> Array:
    """The centres on their own axes, evened out so that a model can tell near cells apart."""
    width = max(len(centres) - 1, 1) if isinstance(n_components, str) else n_components
    roots = np.sqrt(shares)[:, None]
    axes, spreads, _ = np.linalg.svd(centres * roots, full_matrices=False)
    rank = min(width, len(centres) - 1, len(spreads))
    points = np.zeros((len(centres), width))
    if rank:
        scales = np.sqrt(spreads[:rank] / spreads[:rank].mean())
        points[:, :rank] = fix_signs(axes[:, :rank] / roots) * scales
    return points
