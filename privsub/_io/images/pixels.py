"""Image sizes, resizing, and reading photographs."""

import operator
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privsub._input.types import Array, Index
from privsub._io.images.cache import to_unit_range
from privsub._state.naming import public
from privsub._system.optional import require

Size = int | tuple[int, int]

# Over three times the largest radiographs, which have about 25 million.
MAX_PIXELS = 80_000_000


def read_size(size: Any) -> tuple[int, int]:
    """Check ``size=``, and return it as (height, width)."""
    try:
        height, width = map(operator.index, size if np.ndim(size) else (size, size))
    except (TypeError, ValueError):
        height = width = 0
    if isinstance(size, bool) or min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(
            "size must be a positive whole number or a pair (height, width), of at most "
            f"{MAX_PIXELS:,} pixels; got {size!r}."
        )
    return height, width


def check_claimed_size(height: int, width: int) -> None:
    """Refuse a header's size before anything is allocated for it."""
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(
            f"its header claims {width} x {height} pixels, and the limit is {MAX_PIXELS:,}"
        )


def resize(image: Any, size: tuple[int, int]) -> Array:
    """Stretch a Pillow image to (height, width), averaging where it shrinks."""
    bilinear = require("PIL.Image", extra="images").Resampling.BILINEAR
    return np.asarray(image.resize(size[::-1], bilinear))


def read_photo(path: Path | str, size: tuple[int, int] | None) -> NDArray[np.uint8]:
    """Read a JPEG or PNG file as bytes of shape (3, height, width)."""
    pillow = require("PIL.Image", extra="images")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pillow.DecompressionBombWarning)
            image = pillow.open(path, formats=("JPEG", "PNG"))
        with image:
            check_claimed_size(image.height, image.width)
            pixels = resize(image.convert("RGB"), size or (image.height, image.width))
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {path}: {str(error).rstrip('.')}.") from error
    return pixels.transpose(2, 0, 1)


@public("privsub.datasets")
class _PhotoFiles:
    """The source of an ``ImageArray`` that decodes photographs as they are asked for."""

    def __init__(self, root: Path, paths: Sequence[Path], size: tuple[int, int]) -> None:
        self.root = str(root)
        self.names = np.array([os.fsencode(str(p).removeprefix(self.root)) for p in paths])
        self.shape = (len(paths), 3, *size)

    def __getitem__(self, rows: Index) -> NDArray[np.float32]:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for image, name in zip(batch, self.names[rows], strict=True):
            try:
                to_unit_range(read_photo(self.root + os.fsdecode(name), self.shape[2:]), image)
            except ValueError as error:
                raise ValueError(f"{error} Replace the file, or load with errors='skip'.") from None
        return batch
