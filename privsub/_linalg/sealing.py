"""Moments as they may be saved: enough to go on fitting, with no name and no one person's row.

The sum of a class of one row is that row. Leaving the sum out would not do, since the total less
the other classes gives it back. So such a class is pooled with larger ones, and what set them
apart is kept only as a subspace to remove, which the fitted map shows in any case. Later rows of
the pooled classes start afresh. All class means still end equal, at the cost of a few directions.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, linalg

from privsub._input.types import Array
from privsub._linalg.label_moments import POOL, LabelMoments, saved_name
from privsub._linalg.moments import Moments
from privsub._linalg.reduction import column_scales

# Of two rows, each person knows their own, and so the other's.
LEAST_ROWS = 3
_N_HOSTS = 2


def sealed(moments: Moments) -> Moments:
    """Moments that give the same solution, and that can be merged with those of further rows."""
    labels = tuple(_sealed_label(label, moments) for label in moments.labels)
    factor = None if moments.factor is None else _mixed(moments.factor)
    return replace(moments, labels=labels, factor=factor)


def _sealed_label(label: LabelMoments, moments: Moments) -> LabelMoments:
    if 0 < label.n_unknown < LEAST_ROWS:
        label = _without_unknown_rows(label)
    if label.classes is None:
        return label
    label = replace(label, classes=np.array([saved_name(x) for x in label.classes], dtype=object))
    return _pooled(label, moments) if (label.sizes < LEAST_ROWS).any() else label


def _without_unknown_rows(label: LabelMoments) -> LabelMoments:
    """The known rows sum to minus the others. Moving them all alike changes no contrast."""
    if label.classes is None:
        return replace(label, known_sum=None, n_unknown=0)
    shift = label.cross.sum(axis=0) / (label.counts.sum() or 1)
    return replace(label, cross=label.cross - np.outer(label.counts, shift), n_unknown=0)


def _pooled(label: LabelMoments, moments: Moments) -> LabelMoments:
    assert label.classes is not None
    is_pool = label.classes == POOL
    members = is_pool | (label.sizes < LEAST_ROWS)
    if label.sizes[is_pool].sum() < _N_HOSTS * LEAST_ROWS:
        members[np.argsort(-label.sizes, kind="stable")[:_N_HOSTS]] = True
    inside = replace(label, counts=label.counts * members)

    def joined(values: Array) -> Array:
        return np.concatenate([values[~members], values[members].sum(axis=0, keepdims=True)])

    return replace(
        label,
        classes=np.append(label.classes[~members], np.array([POOL], dtype=object)),
        counts=joined(label.counts),
        sizes=joined(label.sizes),
        cross=joined(label.cross),
        settled=_basis(inside.contrasts(), moments),
    )


def _basis(contrasts: Array, moments: Moments) -> Array:
    """Rows with the same span, which depend on that span alone: its axes would point at a row."""
    scales = column_scales(moments)
    if not len(contrasts):
        return contrasts
    _, sizes, axes = linalg.svd(contrasts / scales, full_matrices=False)
    axes = axes[sizes > max(1e-13, 4 * moments.eps) * max(1.0, sizes.max())]
    probes = np.random.default_rng(0).standard_normal((len(scales), len(axes)))
    turn, triangle = np.linalg.qr(axes @ probes)
    return (turn * np.sign(triangle.diagonal())).T @ axes * scales


def _mixed(factor: Array) -> Array:
    """Another factor of the same scatter: a principal axis of few rows can be nearly a row."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(factor), 1))
    return fft.dct(signs * factor, axis=0, norm="ortho")
