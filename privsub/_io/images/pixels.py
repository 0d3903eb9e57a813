"""Reading photographs, and bringing images to one size."""

import operator
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privsub._input.types import Array, Index
from privsub._io.images.cache import to_unit_range
from privsub._persistence.versions import public
from privsub._utils.errors import require

# --------------------------------------------------------------------------------------------------
# Reading PGM images, so that CMU Faces needs no imaging library.

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|" + _COMMENT + rb")++(\d{1,9}+)"
# Exactly one white-space byte ends the header: the first pixel may be another.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?P([25])" + _NUMBER * 3 + rb"(?:" + _COMMENT + rb")?\s")


def read_pgm(name: str, content: bytes) -> tuple[Array, int]:
    """Return the grey levels of a plain (P2) or raw (P5) PGM file, and its ``maxval``."""
    header = _HEADER.match(content)
    if header is None:
        raise ValueError(f"{name} does not start with a PGM header (P2 or P5, size, maxval)")
    kind, width, height, maxval = map(int, header.groups())
    if not (width and height and 0 < maxval < 2**16):
        raise ValueError(f"{name} has an impossible header: {width} x {height}, maxval {maxval}")
    body, n_pixels = content[header.end() :], width * height
    if kind == 5:
        dtype = np.dtype(">u2" if maxval > 255 else "u1")
        n_bytes = n_pixels * dtype.itemsize
        if header[0].endswith(b"\r") and body.startswith(b"\n") and len(body) > n_bytes:
            body = body[1:]  # The header was written with CRLF.
        body = body if body[n_bytes:].strip() else body[:n_bytes]
        pixels = np.frombuffer(body, dtype, count=len(body) // dtype.itemsize)
    else:
        words = re.sub(_COMMENT, b"", body).split()
        if not all(word.isdigit() and len(word) < 10 for word in words):
            raise ValueError(f"{name} has a pixel that is not a grey level")
        pixels = np.array(list(map(int, words)))
    if len(pixels) != n_pixels:
        raise ValueError(
            f"{name} claims {width} x {height} pixels and holds {len(pixels)}, so it is "
            "truncated or damaged"
        )
    if pixels.max() > maxval:
        raise ValueError(f"{name} has a pixel of {pixels.max()}, above its maxval of {maxval}")
    return pixels.reshape(height, width).astype(np.uint16), maxval


# --------------------------------------------------------------------------------------------------
# Image sizes, resizing, and reading photographs.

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
