"""How many components may be released of rows that are few beside their columns.

The output of the fitting rows is orthogonal to each class's indicator. With nearly as many columns
as rows, little else is, and an SVD finds the classes with no label at all. With fewer columns, a
linear programme does so from a handful of labels.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import entr

from privsub._input.blocks import RowBlocks
from privsub._input.containers import to_host
from privsub._input.label import Label
from privsub._linalg.label_moments import LabelMoments
from privsub._linalg.moments import Form, Moments, gather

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
