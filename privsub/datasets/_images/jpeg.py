"""A look at a JPEG header before GDCM decodes it, as GDCM aborts the process on a broken one."""

import struct

_START_OF_SCAN = 0xDA
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # F7 is JPEG-LS.


def check_jpeg_header(stream: bytes, shape: tuple[int, int]) -> None:
    """Refuse a JPEG stream whose segments do not line up, or whose image exceeds ``shape``."""
    position, has_frame = 2, False
    while len(segment := stream[position : position + 10]) == 10 and segment[0] == 0xFF:
        marker, length, precision, height, width, n_channels = struct.unpack(">xBHBHHB", segment)
        if marker == 0xFF:  # A fill byte.
            position += 1
            continue
        if marker == _START_OF_SCAN and has_frame:
            return
        if marker in _START_OF_FRAME:
            if height * width > shape[0] * shape[1]:
                raise ValueError(
                    f"its JPEG data claims {width} x {height} pixels, and its header "
                    f"{shape[1]} x {shape[0]}"
                )
            has_frame = 2 <= precision <= 16 and n_channels in (1, 3)
        if marker < 0xC0:
            break
        position += 2 + length
    raise ValueError("its JPEG data is truncated or damaged")
