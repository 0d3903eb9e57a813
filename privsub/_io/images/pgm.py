"""Reading PGM images, so that CMU Faces needs no imaging library."""

import re

import numpy as np

from privsub._input.types import Array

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
