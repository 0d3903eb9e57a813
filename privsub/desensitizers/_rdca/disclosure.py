"""Limits on what a fit gives away of its own rows, in its output and in its saved moments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft, linalg
from scipy.special import entr

from privsub._input.blocks import RowBlocks
from privsub._input.containers import to_host
from privsub._input.label import Label
from privsub._input.types import Array
from privsub.desensitizers._rdca.label_moments import POOL, LabelMoments, saved_name
from privsub.desensitizers._rdca.moments import Form, Moments, gather
from privsub.desensitizers._rdca.solver import column_scales

# --------------------------------------------------------------------------------------------------
# How many components may be released of rows that are few beside their columns.
#
# The output of the fitting rows is orthogonal to each class's indicator. With nearly as many
# columns as rows, little else is, and an SVD finds the classes with no label at all. With fewer
# columns, a linear programme does so from a handful of labels.

# Past this many rows to a column, repeated rows are not looked for.
_LONG = 8
_RAREST_SHARE = 0.05


def gather_counting(rows: RowBlocks, labels: Sequence[Label], *, form: Form) -> Moments:
    """``gather``, and count a repeated row once: it hides nothing that its first did not."""
    moments = gather(rows, labels, form=form)
    if form == "diagonal" or rows.n_rows > _LONG * rows.n_columns:
        return moments
    probe = np.random.default_rng(0).standard_normal(rows.n_columns)
    probe /= np.sqrt(np.where(moments.squares > 0, moments.squares, np.inf))
    marks = [np.einsum("ij,j->i", to_host(rows.block(part)), probe) for part in rows.slices()]
    n_different = len(np.unique(np.concatenate(marks)[labels[0].row_weights > 0]))
    return replace(moments, n_different=n_different)


def gives_classes_away(moments: Moments, n_components: int) -> bool:
    """Whether this many components are too many for the rows."""
    return 2 * n_components > moments.n_different


def safe_width(moments: Moments) -> int:
    """How many components to keep of rows that are too few for them all.

    A linear programme finds a class from about half as many components as its indicator has bits
    (Donoho and Tanner's threshold), so a rare class needs fewer. This stays a fifth below that.
    """
    share = max(min(map(_rarest_share, moments.labels)), _RAREST_SHARE)
    bits = float(entr(share) + entr(1 - share)) / np.log(2)
    return max(1, round(0.4 * bits * moments.n_different))


def _rarest_share(label: LabelMoments) -> float:
    if label.classes is None:
        return 0.5
    return 0.0 if label.settled is not None else float(label.counts.min() / label.counts.sum())


# --------------------------------------------------------------------------------------------------
# Moments as they may be saved: enough to go on fitting, with no name and no one person's row.
#
# The sum of a class of one row is that row. Leaving the sum out would not do, since the total less
# the other classes gives it back. So such a class is pooled with larger ones, and what set them
# apart is kept only as a subspace to remove, which the fitted map shows in any case. Later rows of
# the pooled classes start afresh. All class means still end equal, at the cost of a few directions.

# Of two rows, each person knows their own, and so the other's.
LEAST_ROWS = 3
_N_HOSTS = 2


def anonymised(moments: Moments) -> Moments:
    """Moments that give the same solution, and that can be merged with those of further rows."""
    labels = tuple(_anonymised_label(label, moments) for label in moments.labels)
    factor = None if moments.factor is None else _mixed(moments.factor)
    return replace(moments, labels=labels, factor=factor)


def _anonymised_label(label: LabelMoments, moments: Moments) -> LabelMoments:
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
