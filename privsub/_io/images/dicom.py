"""Reading one DICOM file: its header fields, and its pixels as a viewer would show them."""

import re
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from privsub._input.types import Array
from privsub._io.home import StrPath
from privsub._io.images.display import display, number
from privsub._io.images.pixels import Size, check_claimed_size, read_size, resize
from privsub._io.problems import warn
from privsub._utils.errors import require
from privsub._utils.isolated import call_isolated

if TYPE_CHECKING:
    from pydicom import Dataset

# --------------------------------------------------------------------------------------------------
# A look at a JPEG header before decoding, since codecs allocate whatever size it claims.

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


_PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# The time that a codec gets, which is many times what the slowest needs.
_SECONDS = 5
_SECONDS_A_PIXEL = 2e-5
_T = TypeVar("_T")


def read_dicom(path: StrPath, size: Size | None = None) -> NDArray[np.float32]:
    """Read a DICOM image as a viewer shows it, with bone bright.

    The modality transform (a rescale or a table) comes first, then the VOI table or else the
    first window. An image with neither is stretched over its own range. MONOCHROME1 is inverted
    last, and padding is black. A colour image is turned to grey, and is not stretched.

    Compressed pixels are decoded in a second process, so a codec that crashes on a damaged file
    does not end yours. One that takes over 5 s plus 20 s a megapixel is stopped.

    The steps are those of part 3 of the standard (C.7.5.1.1.2, C.7.6.16 and C.11). A setting is
    looked for in the frame's functional group, then the shared one, then the top of the header. A
    VOI table that never leaves the darkest quarter of its declared range is scaled by the bits
    that it uses. ICC profiles are ignored. The ``images`` extra decodes JPEG, JPEG Lossless,
    JPEG-LS, JPEG 2000 and RLE.

    Parameters
    ----------
    path : path
        A DICOM file of one frame, compressed or not.
    size : int or (height, width), optional
        The size to stretch the image to. By default it keeps its own.

    Returns
    -------
    ndarray of shape (height, width)
        float32 in [0, 1].

    Raises
    ------
    ValueError
        If the file is damaged, has no pixels or several frames, or claims a huge size.
    ImportError
        If its compression needs a package that is not installed. The message names it.

    Examples
    --------
    >>> from pydicom.data import get_testdata_file
    >>> from privsub.datasets import read_dicom
    >>> image = read_dicom(get_testdata_file("CT_small.dcm", download=False), size=32)
    >>> image.shape, image.dtype
    ((32, 32), dtype('float32'))
    """
    shape = None if size is None else read_size(size)
    file = Path(path).expanduser()
    file.stat()  # A missing file is a FileNotFoundError, and not a damaged one.
    with _opened(file) as dataset, np.errstate(over="ignore", invalid="ignore"):
        pixels, colour_space = _stored_pixels(dataset, file)
        image = display(pixels, dataset, colour_space)
    if shape and shape != image.shape:
        image = resize(require("PIL.Image", extra="images").fromarray(image), shape).clip(0, 1)
    return image


def read_fields(path: Path, keywords: Sequence[str]) -> dict[str, str]:
    """Read header fields as stripped text. A field that is absent or empty is ``""``."""
    with _opened(path, stop_before_pixels=True, specific_tags=[*keywords, "Rows"]) as dataset:
        if "Rows" not in dataset:
            raise ValueError("it holds no pixels, or is truncated or not DICOM")
        values = {keyword: dataset.get(keyword) for keyword in keywords}
        return {key: "" if v is None else str(v).strip("\0 ") for key, v in values.items()}


def is_keyword(name: object) -> bool:
    """Whether the DICOM standard has a field of this name, such as ``PatientSex``."""
    dictionary = require("pydicom.datadict", extra="images")
    return isinstance(name, str) and bool(name) and dictionary.tag_for_keyword(name) is not None


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator["Dataset"]:
    """Give the parsed file, and turn whatever goes wrong with it into an error that names it."""
    pydicom = require("pydicom", extra="images")
    try:
        with warnings.catch_warnings():
            # Anonymisers write hashes for UIDs and dates, and pydicom warns of each.
            warnings.filterwarnings("ignore", module="pydicom")
            yield pydicom.dcmread(path, force=True, **options)
    except ImportError:
        raise
    except Exception as error:  # Damage surfaces in pydicom as nearly any type of error.
        cause = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
        raise ValueError(f"Cannot read the DICOM file {path}: {cause}.") from error


def _stored_pixels(dataset: "Dataset", path: Path) -> tuple[Array, str]:
    """The pixels, and their colour space, which a codec may have changed."""
    from pydicom import uid
    from pydicom.pixels import get_decoder

    if "Rows" not in dataset or not any(dataset.get(field) for field in _PIXEL_FIELDS):
        raise ValueError("it holds no pixels, or is truncated or not DICOM")
    check_claimed_size(dataset.Rows, dataset.Columns)
    if (n_frames := number(dataset, "NumberOfFrames") or 1) > 1:
        raise ValueError(f"it has {n_frames:.0f} frames; save the one that you need on its own")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = dataset.file_meta.TransferSyntaxUID
    decoder = get_decoder(syntax)
    package = None
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        if "pylibjpeg" not in decoder.available_plugins:
            package = "pylibjpeg pylibjpeg-libjpeg"
    elif not decoder.is_available:
        package = "pylibjpeg pylibjpeg-openjpeg" if "JPEG 2000" in syntax.name else "python-gdcm"
    if package:
        raise ImportError(
            f"{path} is compressed as {syntax.name}, and no installed package decodes that. "
            f"Run: pip install {package}"
        )
    if "JPEG" in syntax.name:
        _check_jpeg(dataset, syntax.name)
    # pydicom turns YBR into RGB only at 8 bits, and ``display`` takes either.
    decode = partial(decoder.as_array, dataset, index=0, raw=dataset.BitsAllocated != 8)
    if syntax.is_compressed:
        pixels, properties = _decode_apart(decode, path, dataset.Rows * dataset.Columns)
    else:
        pixels, properties = decode()
    return pixels, str(properties["photometric_interpretation"])


def _check_jpeg(dataset: "Dataset", syntax: str) -> None:
    """Compare the header with the JPEG data, as codecs scramble an image on which they differ."""
    from pydicom.encaps import get_frame

    stream = get_frame(dataset.PixelData, 0, number_of_frames=1)
    height, width, n_bits = (jpeg_2000_claims if "2000" in syntax else jpeg_claims)(stream)
    # A height of 0 is given later in the data.
    if (height or dataset.Rows, width) != (dataset.Rows, dataset.Columns):
        raise ValueError(
            f"its JPEG data claims {width} x {height} pixels, and its header "
            f"{dataset.Columns} x {dataset.Rows}"
        )
    if dataset.BitsAllocated == (16 if n_bits <= 8 else 8) and "2000" not in syntax:
        dataset.BitsAllocated = 8 if n_bits <= 8 else 16
        dataset.BitsStored = n_bits


def _decode_apart(decode: Callable[[], _T], path: Path, n_pixels: int) -> _T:
    """Run a codec in another process, as GDCM aborts or stalls on some damaged files."""
    try:
        decoded, printed = call_isolated(decode, _SECONDS + _SECONDS_A_PIXEL * n_pixels)
    except (ChildProcessError, RuntimeError) as error:
        raise ValueError(f"its compressed pixels are damaged or unsupported: {error}") from error
    # libjpeg makes up the pixels that it cannot decode, and only prints a complaint.
    if complaint := re.search("(?i)premature end|bad Huffman code|instead of RST", printed):
        raise ValueError(f"its JPEG data is truncated or damaged ({complaint[0]})")
    if re.search("extraneous bytes before marker 0xd[0-79]", printed):
        warn(f"The JPEG data of {path} has bytes left over. It is padded, or else damaged.")
    return decoded
