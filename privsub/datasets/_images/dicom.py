"""Reading one DICOM file: its header fields, and its pixels as a viewer would show them."""

import errno
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from privsub._input.types import Array
from privsub._system.optional import require
from privsub.datasets._home import StrPath
from privsub.datasets._images.jpeg import check_jpeg_header
from privsub.datasets._images.pixels import Size, check_claimed_size, read_size, resize

if TYPE_CHECKING:
    from pydicom import Dataset

_PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_LUMINANCE = (0.299, 0.587, 0.114)


def read_dicom(path: StrPath, size: Size | None = None) -> NDArray[np.float32]:
    """Read a DICOM image as a viewer shows it, with bone bright.

    The modality transform (a rescale or a table) comes first, then the VOI table or else the
    first window. An image with neither is stretched over its own range. MONOCHROME1 is inverted
    last. A colour image is turned to grey.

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
    if not file.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(file))
    with _opened(file) as dataset:
        image = _display(_stored_pixels(dataset, file), dataset)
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


def is_compressed(path: Path) -> bool:
    """Whether a native codec has to decode the file."""
    try:
        with _opened(path, stop_before_pixels=True, specific_tags=["Rows"]) as dataset:
            return bool(dataset.file_meta.TransferSyntaxUID.is_compressed)
    except ValueError:
        return False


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


def _stored_pixels(dataset: "Dataset", path: Path) -> Array:
    from pydicom import uid
    from pydicom.encaps import get_frame
    from pydicom.pixels import get_decoder, pixel_array

    if "Rows" not in dataset or not any(dataset.get(field) for field in _PIXEL_FIELDS):
        raise ValueError("it holds no pixels, or is truncated or not DICOM")
    check_claimed_size(dataset.Rows, dataset.Columns)
    if (n_frames := _number(dataset, "NumberOfFrames") or 1) > 1:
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
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        stream = get_frame(dataset.PixelData, 0, number_of_frames=1)
        check_jpeg_header(stream, (dataset.Rows, dataset.Columns))
    return pixel_array(dataset, index=0)


def _display(pixels: Array, dataset: "Dataset") -> NDArray[np.float32]:
    from pydicom.pixels import apply_color_lut

    kind = dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    if pixels.ndim == 3:
        return _stretch(pixels[..., :3] @ _LUMINANCE).astype(np.float32)
    low, high = pixels.min().item(), pixels.max().item()
    if not np.isfinite([low, high]).all():
        raise ValueError("it has pixels that are NaN or infinite")
    if pixels.dtype.kind == "f" or pixels.itemsize > 2:
        return _grey_levels(pixels, dataset)
    # Transform each level that occurs, and not each of millions of pixels.
    offsets = np.subtract(pixels, low, dtype=np.intp)
    levels = np.flatnonzero(np.bincount(offsets.ravel()))
    table = np.zeros(high - low + 1, dtype=np.float32)
    table[levels] = _grey_levels(levels + low, dataset)
    return table[offsets]


def _grey_levels(stored: Array, dataset: "Dataset") -> NDArray[np.float32]:
    values = _modality(stored, dataset)
    shown = _voi_table(values, dataset)
    if shown is None:
        shown = _window(values, dataset)
    if shown is None:
        shown = _stretch(values)
    shown = shown.clip(0, 1).astype(np.float32)
    return 1 - shown if dataset.PhotometricInterpretation == "MONOCHROME1" else shown


def _modality(stored: Array, dataset: "Dataset") -> Array:
    from pydicom.pixels import apply_modality_lut

    # pydicom fails on tags that are present and empty.
    dataset.add_new("RescaleSlope", "FD", _number(dataset, "RescaleSlope") or 1.0)
    dataset.add_new("RescaleIntercept", "FD", _number(dataset, "RescaleIntercept") or 0.0)
    values = apply_modality_lut(stored, dataset).astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("its rescale overflows")
    return values


def _voi_table(values: Array, dataset: "Dataset") -> Array | None:
    from pydicom.pixels.processing import apply_voi

    item = (dataset.get("VOILUTSequence") or [{}])[0]
    if not (item.get("LUTDescriptor") and item.get("LUTData")):
        return None
    n_entries, first, n_bits = item.LUTDescriptor
    if isinstance(item.LUTData, bytes) and len(item.LUTData) < 2 * (n_entries or 2**16):
        if n_bits > 8:
            raise ValueError("its VOI table is truncated")
        item.add_new("LUTData", "US", list(item.LUTData))  # One byte an entry.
    # pydicom indexes the table in the entries' own type, which wraps: keep that wide, and the
    # values whole and inside the table.
    item.LUTDescriptor = [n_entries, first, 16]
    inputs = np.rint(values).clip(first, first + (n_entries or 2**16) - 1).astype(np.int64)
    return apply_voi(inputs, dataset) / (2**n_bits - 1)


def _window(values: Array, dataset: "Dataset") -> Array | None:
    from pydicom import Dataset
    from pydicom.pixels import apply_windowing

    center, width = _number(dataset, "WindowCenter"), _number(dataset, "WindowWidth")
    if center is None or width is None or width <= 0:
        return None
    # pydicom windows onto the range of the stored values, which for one bit is [0, 1].
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 1, 0
    window.add_new("WindowCenter", "FD", center)
    window.add_new("WindowWidth", "FD", width)
    linear = "LINEAR" if width >= 1 else "LINEAR_EXACT"
    window.VOILUTFunction = dataset.get("VOILUTFunction") or linear
    with np.errstate(over="ignore"):
        return apply_windowing(values, window)


def _stretch(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1)


def _number(dataset: "Dataset", keyword: str) -> float | None:
    """A field's first value, or None if it is absent, empty or no finite number."""
    try:
        value = dataset.get(keyword)
        several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        number = float(value[0] if several else value)
    except (TypeError, ValueError, IndexError):
        return None
    return number if np.isfinite(number) else None
