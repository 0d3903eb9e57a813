"""Names for the things that privsub passes around.

The first three span libraries that share no base class, so a type checker cannot check them.
``containers.py`` is where they are told apart.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Rows as the user holds them: an array, a frame, a sparse matrix, a tensor, images, a list.
Data: TypeAlias = Any
# One value for each row, in one column or several: a label, groups or weights.
Column: TypeAlias = Any
# A dense matrix of NumPy, or of another array library on its own device.
Block: TypeAlias = Any

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]
Seed: TypeAlias = int | np.random.RandomState | None
LabelKind: TypeAlias = Literal["auto", "categorical", "continuous"]
LabelKinds: TypeAlias = LabelKind | Sequence[LabelKind]
