"""Names for the things that privsub passes around.

The first three span libraries that share no base class, so a type checker cannot check them.
``containers.py`` is where they are told apart.
"""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Shaped(Protocol):
    """An array, a frame, a series, a sparse matrix, a tensor or images, of any library."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Block(Shaped, Protocol):
    """A dense matrix of NumPy, or of another array library on its own device."""

    @property
    def dtype(self) -> Any: ...
    @property
    def T(self) -> Self: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __add__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __matmul__(self, other: Any, /) -> Any: ...


# Rows as the user holds them.
Data: TypeAlias = Shaped | Sequence[object]
# One value for each row, in one column or several, if it was given: a label, groups or weights.
Column: TypeAlias = Data | None

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]
Seed: TypeAlias = int | np.random.RandomState | None
LabelKind: TypeAlias = Literal["auto", "categorical", "continuous"]
LabelKinds: TypeAlias = LabelKind | Sequence[LabelKind]
