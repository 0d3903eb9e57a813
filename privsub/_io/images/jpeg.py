"""A look at a JPEG header before decoding, since codecs allocate whatever size it claims."""

import struct

_START_OF_SCAN = 0xDA
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # F7 is JPEG-LS.
_START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"


def jpeg_claims(stream: bytes) -> tuple[int, int, int]:
    """The height, width and depth that a JPEG or JPEG-LS stream claims, if its segments line up."""
    position, claims = 2, None
    while len(segment := stream[position : position + 10]) == 10 and segment[0] == 0xFF:
        marker, length, precision, height, width, n_channels = struct.unpack(">xBHBHHB", segment)
        if marker == _START_OF_SCAN and claims:
            return claims
        if marker in _START_OF_FRAME:
            if claims or not 2 <= precision <= 16 or n_channels not in (1, 3):
                break
            claims = height, width, precision
        if marker < 0xC0:
            break
        position += 1 if marker == 0xFF else 2 + length  # FF is a fill byte.
    raise ValueError("its JPEG data is truncated or damaged")


def jpeg_2000_claims(stream: bytes) -> tuple[int, int, int]:
    """The height, width and depth that a JPEG 2000 stream claims, bare or in a JP2 wrapper."""
    start = stream.find(_START_OF_JPEG_2000)
    if start < 0 or len(stream) < start + 43:
        raise ValueError("its JPEG data is truncated or damaged")
    right, bottom, left, top = struct.unpack_from(">4I", stream, start + 8)
    return bottom - top, right - left, stream[start + 42] % 128 + 1
