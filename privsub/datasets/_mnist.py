"""Biased MNIST: digits on a background whose colour gives the digit away."""

import math
import struct
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch, check_random_state

from privsub._input.parameters import check_choice
from privsub._input.types import Array, Index
from privsub._io.home import StrPath
from privsub._io.images.array import ImageArray
from privsub.datasets._fetch import Arrays, Remote, fetch_arrays

_SIDE = 28
_PREFIXES = {"train": "train", "test": "t10k"}
_USUAL_RHO = {"train": 0.99, "test": 0.1}
_COLORS = np.array(
    [
        (255, 0, 0),
        (0, 255, 0),
        (0, 0, 255),
        (225, 225, 0),
        (225, 0, 225),
        (0, 255, 255),
        (255, 128, 0),
        (255, 0, 128),
        (128, 0, 255),
        (128, 128, 128),
    ],
    dtype=np.uint8,
)
_CHECKSUMS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_DESCR = """\
Biased MNIST

White digits on one of ten background colours, as 3 x 28 x 28 values in [-1, 1]. A share rho of
each digit's images has that digit's own colour; at rho=0.1 the colour says nothing of the digit.
The utility label is the digit and the private label is the colour.

Credit: MNIST is by LeCun, Cortes and Burges. The colouring follows Bahng et al., 2020.
"""


def _read_idx(name: str, content: bytes, row_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    n_dims = 1 + len(row_shape)
    start = 4 + 4 * n_dims
    if len(content) < start or content[:4] != bytes([0, 0, 8, n_dims]):
        raise ValueError(f"{name} is not an IDX file of bytes in {n_dims} dimension(s)")
    shape = struct.unpack(f">{n_dims}I", content[4:start])
    if shape[1:] != row_shape or not 0 < math.prod(shape) == len(content) - start:
        raise ValueError(
            f"{name} is truncated or is not MNIST's: its header gives the shape {shape}, and "
            f"{len(content) - start:,} bytes follow"
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _parse(files: dict[str, bytes]) -> Arrays:
    arrays: Arrays = {}
    for subset, prefix in _PREFIXES.items():
        image_file, label_file = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
        images = _read_idx(image_file, files[image_file], (_SIDE, _SIDE))
        digits = _read_idx(label_file, files[label_file], ())
        if len(digits) != len(images) or digits.max() > 9:
            raise ValueError(
                f"{label_file} should hold one digit for each of the {len(images):,} images"
            )
        arrays[f"{subset}_ink"] = np.packbits(images.reshape(len(images), -1) > 0, axis=1)
        arrays[f"{subset}_digits"] = digits
    return arrays


MNIST = Remote(
    name="mnist",
    title="MNIST",
    urls=tuple(f"https://ossci-datasets.s3.amazonaws.com/mnist/{name}.gz" for name in _CHECKSUMS),
    files=_CHECKSUMS,
    parse=_parse,
    max_bytes=80_000_000,
)


class _ColoredDigits:
    """An image source that keeps one bit for each pixel, and paints a batch when it is read."""

    def __init__(self, ink: NDArray[np.uint8], colors: NDArray[np.int64]) -> None:
        self.ink = ink
        self.backgrounds = _COLORS[colors].astype(np.float32) / 127.5 - 1
        self.shape = (len(ink), 3, _SIDE, _SIDE)

    def __getitem__(self, rows: Index) -> Array:
        ink = np.unpackbits(self.ink[rows], axis=1).reshape(-1, 1, _SIDE, _SIDE)
        return np.maximum(ink * np.float32(2) - 1, self.backgrounds[rows, :, None, None])


def _assign_colors(
    digits: NDArray[np.int64], rho: float, random: np.random.RandomState
) -> NDArray[np.int64]:
    colors = digits.copy()
    for digit in range(10):
        rows = random.permutation(np.flatnonzero(digits == digit))
        # Rounding first, since 100 * 0.29 falls just short of 29.
        others = rows[math.floor(round(len(rows) * rho, 6)) :]
        other_colors = random.permutation(np.delete(np.arange(10), digit))
        colors[others] = np.resize(other_colors, len(others))
    return colors


def fetch_biased_mnist(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
    subset: str = "train",
    rho: float | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> Bunch:
    """Load biased MNIST: predict the digit, hide the background colour.

    Parameters
    ----------
    source, data_home, download_if_missing
        As in :func:`fetch_har`. MNIST is four files, gzipped or not.
    subset : {"train", "test"}, default="train"
        MNIST's 60,000 training images or its 10,000 test images.
    rho : float, optional
        The share of each digit's images that get its own colour; the rest are spread evenly
        over the other nine. The default is 0.99 for ``"train"`` and 0.1, which is no bias at
        all, for ``"test"``.
    random_state : int, RandomState or None, default=0
        Picks the images that get another colour.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``, a lazy :class:`ImageArray` of shape (n_images, 3, 28, 28) with values in
        [-1, 1]; ``target``, the digit; ``sensitive_features``, the colour as an index into
        ``colors``, whose row ``k`` is the RGB value that goes with the digit ``k``; ``rho``; and
        ``DESCR``. ``groups`` is None, as the writers are not recorded.
    """
    check_choice("subset", subset, _PREFIXES)
    share = _USUAL_RHO[subset] if rho is None else rho
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise ValueError(f"rho must be a share between 0 and 1, such as 0.99; got {rho!r}.")
    random = check_random_state(random_state)
    arrays = fetch_arrays(MNIST, source, data_home, download_if_missing)
    digits = arrays[f"{subset}_digits"].astype(np.int64)
    colors = _assign_colors(digits, share, random)
    return Bunch(
        data=ImageArray(_ColoredDigits(arrays[f"{subset}_ink"], colors)),
        target=digits,
        sensitive_features=colors,
        groups=None,
        colors=_COLORS.copy(),
        rho=share,
        DESCR=_DESCR,
    )
