"""The forms in which training needs a private column, be it classes or a quantity."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from privsub._input.label import PRIVATE, Label, describe
from privsub._input.types import Array, Index

_N_BANDS = 8
# A class with fewer rows than this shows where it lies, and nothing of its shape.
_FEW_ROWS = 5


@dataclass(frozen=True)
class PrivateColumn:
    """``strata`` are classes, or bands of a quantity, and -1 where the label is unknown.

    ``values`` are what the penalty compares: the same classes, or the quantity itself.
    """

    name: str
    strata: Index
    values: Array
    continuous: bool

    @property
    def known(self) -> Array:
        return self.strata >= 0

    @property
    def sizes(self) -> Index:
        """The number of rows in each stratum."""
        return np.bincount(self.strata[self.known])

    @property
    def large_strata(self) -> Index:
        """``strata``, with -1 also where one has too few rows to have a shape."""
        return np.where(self.sizes[self.strata] >= _FEW_ROWS, self.strata, -1)


def private_column(label: Label) -> PrivateColumn:
    known = label.known
    groups = label.values[known]
    values = np.zeros(len(known))
    if label.continuous:
        ranks = rankdata(groups)
        # Ranks resolve the bulk of a skewed quantity, and its own scale the tail.
        values[known] = _standardised(_standardised(ranks) + _standardised(groups))
        groups = (_N_BANDS * ranks / (len(ranks) + 1)).astype(int)
    strata = np.full(len(known), -1, dtype=np.intp)
    strata[known] = np.unique(groups, return_inverse=True)[1]
    return PrivateColumn(
        label.name, strata, values if label.continuous else strata, label.continuous
    )


def warn_of_small_classes(column: PrivateColumn) -> None:
    sizes = column.sizes
    small = sizes[sizes < _FEW_ROWS]
    if not column.continuous and small.sum() > sizes.sum() / 2:
        warnings.warn(
            f"{len(small):,} of the {len(sizes):,} classes of {describe(column.name, PRIVATE)} "
            f"have fewer than {_FEW_ROWS} training rows, too few to show how a class is "
            "distributed. The fit can only drop what differs between classes, and round the rest "
            "coarsely. Check the result with audit. If the label is a quantity, pass "
            "sensitive_type='continuous'.",
            UserWarning,
            stacklevel=5,
        )


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1.0)
