"""Names for the things that privsub passes around.

Users' containers come from libraries that share no base class, so they are typed by what they can
do. ``containers.py`` is where they are told apart.
"""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Shaped(Protocol):
    """An array, a frame, a series, a sparse matrix, a tensor or images, of any library."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Block(Shaped, Protocol):
    """A dense matrix of NumPy, or of another array library on its own device."""

    @property
    def dtype(self) -> Any: ...
    @property
    def ndim(self) -> int: ...
    @property
    def T(self) -> Self: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __add__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __neg__(self) -> Any: ...
    def __matmul__(self, other: Any, /) -> Any: ...


class Sparse(Shaped, Protocol):
    """One of SciPy's sparse matrices or arrays."""

    @property
    def T(self) -> "Sparse": ...
    def astype(self, dtype: type, copy: bool = ...) -> Self: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __matmul__(self, other: Array, /) -> Array: ...


# Rows as the user holds them.
Data: TypeAlias = Shaped | Sequence[object]
# One value for each row, in one column or several, if it was given: a label, groups or weights.
Column: TypeAlias = Data | None

Index: TypeAlias = NDArray[np.intp]
Seed: TypeAlias = int | np.random.RandomState | None
LabelKind: TypeAlias = Literal["auto", "categorical", "continuous"]
LabelKinds: TypeAlias = LabelKind | Sequence[LabelKind]
