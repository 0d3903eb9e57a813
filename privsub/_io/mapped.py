"""Pickling a memory-mapped array as its place in its file, and not as a copy of its values."""

import os
from typing import TypedDict

import numpy as np

from privsub._input.types import Array


class Place(TypedDict):
    """Where an array's first value lies in a file, and how the others follow."""

    path: str
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def place_of(array: object) -> Place | None:
    """The place of a mapped array or of any view of one; None if no file holds its values."""
    if not isinstance(array, np.ndarray) or not array.size:
        return None
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    # Changes to a map of mode "c" never reach its file.
    if not isinstance(whole, np.memmap) or whole.mode == "c":
        return None
    if whole.filename is None or not os.path.isfile(whole.filename):
        return None
    return {
        "path": os.fspath(whole.filename),
        "offset": whole.offset + array.ctypes.data - whole.ctypes.data,
        "dtype": array.dtype,
        "shape": array.shape,
        "strides": array.strides,
    }


def mapped_at(place: Place) -> Array:
    """Undo ``place_of``. The result is read-only."""
    content = np.memmap(place["path"], mode="r")
    return np.ndarray(place["shape"], place["dtype"], content, place["offset"], place["strides"])
