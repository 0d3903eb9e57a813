"""From a DICOM file's stored pixels to what a viewer shows. Sections are those of PS3.3."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from privsub._input.types import Array

if TYPE_CHECKING:
    from pydicom import Dataset

_LUMINANCE = (0.299, 0.587, 0.114)


def display(pixels: Array, dataset: "Dataset", colour_space: str) -> Array:
    """Grey levels as float32 in [0, 1]. ``colour_space`` is the one that the decoder gave."""
    if pixels.ndim == 3:
        return _colour(pixels, dataset, colour_space).clip(0, 1).astype(np.float32)
    show = _palette if colour_space == "PALETTE COLOR" else _grey
    if pixels.dtype.kind == "f" or pixels.itemsize > 2:
        return show(pixels, dataset).clip(0, 1).astype(np.float32)
    # Transform each level that occurs, and not each of millions of pixels.
    low = int(pixels.min())
    offsets = np.subtract(pixels, low, dtype=np.intp)
    levels = np.flatnonzero(np.bincount(offsets.ravel()))
    shown = np.zeros(levels[-1] + 1, dtype=np.float32)
    shown[levels] = show(levels + low, dataset).clip(0, 1)
    return shown[offsets]


def number(item: "Dataset", keyword: str) -> float | None:
    """A field's first value, or None if it is absent, empty or no finite number."""
    try:
        value = item.get(keyword)
        several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        first = float(value[0] if several else value)
    except (TypeError, ValueError, IndexError):
        return None
    return first if np.isfinite(first) else None


@dataclass(frozen=True)
class _LookupTable:
    """A lookup table. pydicom's and highdicom's refuse or misread many depths and packings."""

    entries: Array
    n_entries: int
    first: int
    n_bits: int

    def look_up(self, values: Array) -> Array:
        """The entries for ``values``; those beyond either end of the table take that end's."""
        positions = (np.rint(values) - self.first).clip(0, self.n_entries - 1).astype(np.intp)
        if positions.max() >= len(self.entries):
            raise ValueError("one of its lookup tables is truncated")
        return self.entries[positions].astype(np.float64)

    @property
    def white(self) -> int:
        """The output that stands for full brightness."""
        used = max(int(self.entries.max()).bit_length(), min(self.n_bits, 8))
        # Some devices declare the 16 bits that an entry is stored in, and use 12 of them. No
        # table is meant to stay in the darkest quarter of its range, or to leave that range.
        return int(2 ** (self.n_bits if used == self.n_bits - 1 else used) - 1)


def _read_table(item: "Dataset", name: str, *, signed: bool) -> _LookupTable | None:
    """The table in the fields ``<name>Descriptor`` and ``<name>Data`` (C.11.1.1, C.11.2.1.1)."""
    data = item.get(f"{name}Data")
    if not item.get(f"{name}Descriptor") or data in (None, b""):
        return None
    # Without explicit VRs, pydicom has to guess the sign, so start from the raw 16 bits.
    n_entries, first, n_bits = (value % 2**16 for value in item[f"{name}Descriptor"].value)
    n_entries = n_entries or 2**16
    if first >= 2**15 and (signed or first + n_entries > 2**16):
        first -= 2**16
    if isinstance(data, bytes):
        big_endian = item[f"{name}Data"].VR == "OW" and item.original_encoding[1] is False
        entries = np.frombuffer(data + bytes(len(data) % 2), ">u2" if big_endian else "<u2")
    else:
        entries = np.array(data, ndmin=1)
    entries = entries.astype("<u2")
    if len(entries) == (n_entries + 1) // 2 and (n_bits <= 8 or name != "LUT"):
        entries = entries.view(np.uint8)  # Two entries share each word.
    return _LookupTable(entries[:n_entries], n_entries, first, n_bits)


def _sequence_table(item: "Dataset", keyword: str, *, signed: bool) -> _LookupTable | None:
    return _read_table(item[keyword][0], "LUT", signed=signed) if item.get(keyword) else None


def _places(dataset: "Dataset", macro: str) -> Iterator["Dataset"]:
    """Where a transform may be given: for the frame, for all frames (C.7.6.16), or at the top."""
    for keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(keyword):
            yield from dataset[keyword][0].get(macro) or ()
    yield dataset


def _is_signed(dataset: "Dataset") -> bool:
    return bool(dataset.get("PixelRepresentation", 1))  # Floating-point images have no such field.


def _colour(pixels: Array, dataset: "Dataset", colour_space: str) -> Array:
    # A codec's own depth overrides the header's.
    n_bits = max(dataset.get("BitsStored", 1), int(pixels.max()).bit_length())
    if colour_space.startswith("YBR_PARTIAL"):  # Black is 16 and white 235 (C.7.6.3.1.2).
        return (pixels[..., 0] / 2 ** (n_bits - 8) - 16) / 219
    luminance = pixels[..., 0] if colour_space.startswith("YBR_FULL") else pixels @ _LUMINANCE
    return luminance / (2**n_bits - 1)


def _palette(stored: Array, dataset: "Dataset") -> Array:
    from pydicom.pixels import apply_color_lut

    names = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
    tables = [t for name in names if (t := _read_table(dataset, name, signed=_is_signed(dataset)))]
    if len(tables) == 3:
        colours = np.stack([table.look_up(stored) for table in tables], axis=-1)
        brightest = max(table.entries.max() for table in tables)
    else:  # A segmented palette.
        colours = apply_color_lut(stored, dataset)[..., :3]
        brightest = np.iinfo(colours.dtype).max
    # Entries have 8 or 16 bits (C.7.6.3.1.5), and descriptors often give the wrong one.
    return colours @ _LUMINANCE / (255 if brightest <= 255 else 65535)


def _grey(stored: Array, dataset: "Dataset") -> Array:
    shown = np.zeros(stored.shape)  # Padding stays black, and counts in no range.
    if not (image := ~_is_padding(stored, dataset)).any():
        return shown
    values, signed = _modality(stored[image].astype(np.float64), dataset)
    if not np.isfinite([values.min(), np.ptp(values)]).all():
        raise ValueError("it has pixels that are NaN or infinite, or its rescale overflows")
    levels = _voi(values, dataset, signed=signed).clip(0, 1)
    # Both fields state the same inversion, so together they still invert only once.
    inverse = dataset.get("PresentationLUTShape") == "INVERSE"
    if inverse or dataset.PhotometricInterpretation == "MONOCHROME1":
        levels = 1 - levels
    if table := _sequence_table(dataset, "PresentationLUTSequence", signed=False):
        levels = table.look_up(levels * (table.n_entries - 1)) / table.white
    shown[image] = levels
    return shown


def _is_padding(stored: Array, dataset: "Dataset") -> Array:
    """Which stored values are the padding value, or in the padding range (C.7.5.1.1.2)."""
    kind = next((k for k in ("Float", "DoubleFloat") if f"{k}PixelData" in dataset), "")
    value, limit = (dataset.get(f"{kind}PixelPadding{end}") for end in ("Value", "RangeLimit"))
    if not isinstance(value, int | float):
        return np.zeros(stored.shape, dtype=bool)
    if np.isnan(value):
        return np.isnan(stored)
    ends = np.array([value, limit if isinstance(limit, int | float) else value])
    if not kind:  # The sign is that of the pixels, whichever VR the fields were written with.
        ends = ends.astype(np.int16 if _is_signed(dataset) else np.uint16)
    return (ends.min() <= stored) & (stored <= ends.max())


def _modality(stored: Array, dataset: "Dataset") -> tuple[Array, bool]:
    """The output of the modality table or rescale (C.11.1), and whether it could be negative."""
    signed = _is_signed(dataset)
    for item in _places(dataset, "PixelValueTransformationSequence"):
        if table := _sequence_table(item, "ModalityLUTSequence", signed=signed):
            return table.look_up(stored), False
        slope, intercept = number(item, "RescaleSlope"), number(item, "RescaleIntercept")
        if slope is not None or intercept is not None:
            n_levels = 2.0 ** dataset.get("BitsStored", 64)
            possible = np.array([0, n_levels - 1]) - signed * n_levels / 2
            rescale = [slope or 1, intercept or 0]
            return np.polyval(rescale, stored), np.polyval(rescale, possible).min() < 0
    return stored, signed


def _voi(values: Array, dataset: "Dataset", *, signed: bool) -> Array:
    """Apply the VOI table, or else the first window (C.11.2), or else the values' own range."""
    for item in _places(dataset, "FrameVOILUTSequence"):
        if table := _sequence_table(item, "VOILUTSequence", signed=signed):
            return table.look_up(values) / table.white
        center, width = number(item, "WindowCenter"), number(item, "WindowWidth")
        if center is not None and width is not None and width > 0:
            return _window(values, center, width, (item.get("VOILUTFunction") or "LINEAR").upper())
    return (values - values.min()) / (np.ptp(values) or 1)


def _window(values: Array, center: float, width: float, function: str) -> Array:
    if function == "SIGMOID":
        return expit(4 * (values - center) / width)
    if function not in ("LINEAR", "LINEAR_EXACT"):
        raise ValueError(f"its VOI LUT Function, {function!r}, is not one of the standard's")
    if function == "LINEAR" and width >= 1:  # It is not defined for narrower windows.
        center -= 0.5
        width -= 1
    return (values - center) / width + 0.5 if width else (values > center).astype(np.float64)
