"""Decoding many image files in parallel, into a memory-mapped cache.

Each image is one ``.npy`` file, named by a hash of its source's path, size and times. So a
changed source misses the cache, an interrupted run keeps what it finished, several processes
can fill one cache without a lock, and no name or header field is stored. An entry is in version 2
of NumPy's format and ends in a CRC-32, which NumPy ignores.
"""

import hashlib
import io
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from privsub._input.types import Array, Index
from privsub._io.home import StrPath, cache_folder
from privsub._io.problems import Problems
from privsub._persistence.migrations import State, older_pixels, upgraded_images
from privsub._persistence.versions import public
from privsub._utils.files import atomic_path
from privsub._utils.progress import progress_bar

# Fewer files are decoded sooner than worker processes start.
_PARALLEL_FROM = 32
_ABANDONED_AFTER_SECONDS = 3600
_CRC_BYTES = 4


@dataclass(frozen=True)
class Decoder:
    """Reads a file as unsigned integers of ``shape``, or raises a ValueError that names it.

    ``name`` is part of the cache folder's name: change it when the output of ``read`` changes.
    """

    name: str
    read: Callable[[Path], Array]
    shape: tuple[int, int, int]
    dtype: type[np.uint8] | type[np.uint16]


def to_unit_range(pixels: Array, out: NDArray[np.float32]) -> None:
    """Scale unsigned integers to [0, 1]."""
    np.divide(pixels, np.float32(np.iinfo(pixels.dtype).max), out=out)


@public("privsub.datasets")
class _CachedImages:
    """The source of an ``ImageArray`` that reads from the cache. It holds no pixels."""

    def __init__(self, folder: Path, keys: Sequence[str], shape: tuple[int, ...]) -> None:
        self.folder = str(folder)
        self.keys = np.array(keys, dtype=bytes)
        self.shape = (len(keys), *shape)

    def __setstate__(self, state: State) -> None:
        vars(self).update(upgraded_images(state))

    def __getitem__(self, rows: Index) -> NDArray[np.float32]:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for image, key in zip(batch, self.keys[rows], strict=True):
            path = Path(self.folder, f"{key.decode()}.npy")
            try:
                to_unit_range(_read_entry(path, image.shape), image)
            except (OSError, ValueError) as error:
                raise OSError(
                    f"The cached image {path} is gone or damaged: the cache was cleared, or its "
                    "source file changed. Call the loader again to rebuild it."
                ) from error
        return batch


def cache_images(
    root: Path,
    paths: Sequence[Path],
    decoder: Decoder,
    *,
    everything: Iterable[Path],
    problems: Problems,
    data_home: StrPath | None,
    n_jobs: int | None,
) -> _CachedImages:
    """Decode what the cache lacks, and return the images that ``problems`` does not list.

    Entries that belong to none of ``everything``, all the files under ``root``, are deleted.
    """
    size = "x".join(map(str, decoder.shape[1:]))
    name = f"{decoder.name}-{size}-{_digest(str(root))[:16]}"
    folder = cache_folder(data_home, "images-v1") / name
    # An .npy header is padded to 128 bytes for any shape that fits in memory.
    n_bytes = 128 + int(np.prod(decoder.shape)) * np.dtype(decoder.dtype).itemsize
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        keys = [_key(path) for path in paths]
        entries = {path: folder / f"{key}.npy" for path, key in zip(paths, keys, strict=True)}
        others = {path: e for path, e in entries.items() if _size(e) != n_bytes + _CRC_BYTES}
        if jobs := {path: entry for path, entry in others.items() if _upgrade(entry) is None}:
            _prune(folder, everything)
            decode_all(decoder, jobs, problems, n_jobs)
    except OSError as error:
        raise OSError(
            f"Could not fill the image cache in {folder} ({error}). It needs "
            f"{len(paths) * n_bytes / 1e6:,.0f} MB and keeps the images that were finished. Free "
            "some space, pass another data_home=, or set PRIVSUB_DATA."
        ) from error
    kept = [key for path, key in zip(paths, keys, strict=True) if path not in problems]
    return _CachedImages(folder, kept, decoder.shape)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def _key(path: Path) -> str:
    # The change time gives away an edit that kept the size and put the modification time back.
    stat = path.stat()
    return _digest(f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")[:32]


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _prune(folder: Path, sources: Iterable[Path]) -> None:
    if not (entries := list(folder.iterdir())):
        return
    live = {_key(path) for path in sources}
    for entry in entries:
        with suppress(FileNotFoundError):  # Another process may be tidying too.
            if entry.suffix == ".part":
                if time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    entry.unlink()
            elif entry.suffix == ".npy" and entry.stem not in live:
                entry.unlink()


def _read_entry(path: Path, shape: tuple[int, ...]) -> Array:
    stored = np.memmap(path, np.uint8, mode="r").data
    is_whole = zlib.crc32(stored[:-_CRC_BYTES]) == int.from_bytes(stored[-_CRC_BYTES:])
    stored.release()
    pixels = np.load(path, mmap_mode="r") if is_whole else _upgrade(path)
    if pixels is None or pixels.shape != shape:
        path.unlink()  # Its size may be right, and then the loader would keep it.
        raise ValueError("its header or checksum is wrong")
    return pixels


def _write_entry(path: Path, pixels: Array) -> None:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.ascontiguousarray(pixels), version=(2, 0))
    content = buffer.getvalue()
    with atomic_path(path) as scratch:
        scratch.write_bytes(content + zlib.crc32(content).to_bytes(_CRC_BYTES))


def _upgrade(path: Path) -> Array | None:
    """The pixels of an entry in an older format, which is rewritten unless it is read-only."""
    if (pixels := older_pixels(path)) is not None:
        with suppress(OSError):
            _write_entry(path, pixels)
    return pixels


def _decode(decoder: Decoder, path: Path, entry: Path | None) -> str | None:
    """Decode and store one file, and return what is wrong with it, if anything."""
    try:
        pixels = decoder.read(path)
    except ValueError as error:
        return str(error)
    if entry:
        _write_entry(entry, pixels)
    return None


def decode_all(
    decoder: Decoder, jobs: Mapping[Path, Path | None], problems: Problems, n_jobs: int | None
) -> None:
    """Decode each file into its entry. With None for an entry, only check that it can be read."""
    if n_jobs is None:
        n_jobs = -1 if len(jobs) >= _PARALLEL_FROM else 1
    parallel = Parallel(n_jobs, return_as="generator")
    with (
        warnings.catch_warnings(),
        closing(parallel(delayed(_decode)(decoder, *job) for job in jobs.items())) as outcomes,
        progress_bar(outcomes, "Decoding", total=len(jobs), unit="image", delay=1) as progress,
    ):
        # Stopping at a corrupt file cancels jobs, which joblib would warn of.
        warnings.filterwarnings("ignore", r"\d+ tasks (which were|have been)")
        for problem, path in zip(progress, jobs, strict=True):
            if problem:
                problems.add(path, problem)
