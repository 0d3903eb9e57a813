"""Neighbour recall: whether a search among released rows finds what it found among raw ones."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from privsub._input import containers
from privsub._input.types import Array, Data, Index
from privsub.evaluation._release import Release
from privsub.report._records import UtilityRecord

_NEAREST = 10
# Recall falls as the rows searched grow, so their number is fixed where the data allows.
_MOST_ROWS = 2000


def neighbour_records(release: Release, rows: Index) -> list[UtilityRecord]:
    """The share of each row's nearest, by cosine, that stay so; for vectors of one width."""
    if release.raw is None or len(rows) <= 2 * _NEAREST:
        return []
    shape = containers.shape_of(release.raw.data)
    if len(shape) != 2 or shape[1] < 2 or containers.shape_of(release.data)[1:] != shape[1:]:
        return []
    before, after = (_likeness(one.data, rows[:_MOST_ROWS]) for one in (release.raw, release))
    if before is None or after is None:
        return []
    found = np.argpartition(-after, _NEAREST, axis=1)[:, :_NEAREST]
    # A row that ties with the last true neighbour is as good as it.
    least = np.partition(before, -_NEAREST, axis=1)[:, [-_NEAREST]]
    recall = float(np.mean(np.take_along_axis(before, found, axis=1) >= least - 1e-9))
    return [
        {
            "label": f"{_NEAREST} nearest rows",
            "metric": "neighbour recall",
            "before": 1.0,
            "after": recall,
            "task": "neighbours",
        }
    ]


def _likeness(data: Data, rows: Index) -> Array | None:
    """The cosine of each pair of rows, or None unless all cells are finite numbers."""
    own = containers.take_rows(data, rows)
    if containers.kind_of(own) == "sparse":
        vectors = sparse.csr_array(own, dtype=float)
        numbers = vectors.data
    else:
        columns = containers.split_columns(own)
        if any(column.dtype.kind not in "biuf" for column in columns):
            return None
        numbers = vectors = np.column_stack([x.to_numpy(float, na_value=np.nan) for x in columns])
    if not np.isfinite(numbers).all():
        return None
    likeness = cosine_similarity(vectors)
    np.fill_diagonal(likeness, -np.inf)
    return likeness
