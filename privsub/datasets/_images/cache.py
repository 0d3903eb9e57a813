"""Decoding many image files in parallel, into a memory-mapped cache.

Each image is one ``.npy`` file, named by a hash of its source's path, size and times. So a
changed source misses the cache, an interrupted run keeps what it finished, several processes
can fill one cache without a lock, and no name or header field is stored.
"""

import hashlib
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray

from privsub._input.types import Array, Index
from privsub._state.naming import public
from privsub._system.files import atomic_path
from privsub._system.progress import progress_bar
from privsub.datasets._home import StrPath, cache_folder
from privsub.datasets._problems import Problems

# Part of each cache folder's name. Raise it when a decoder's output changes.
CACHE_VERSION = 1
# Fewer files are decoded sooner than worker processes start.
_PARALLEL_FROM = 32
_ABANDONED_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class Decoder:
    """Reads a file as unsigned integers of ``shape``, or raises a ValueError that names it.

    Files for which ``may_crash`` is true are never decoded in the caller's own process.
    """

    name: str
    read: Callable[[Path], Array]
    shape: tuple[int, int, int]
    dtype: type[np.uint8] | type[np.uint16]
    may_crash: Callable[[Path], bool] | None = None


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

    def __getitem__(self, rows: Index) -> NDArray[np.float32]:
        batch = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        for image, key in zip(batch, self.keys[rows], strict=True):
            path = f"{self.folder}/{key.decode()}.npy"
            try:
                to_unit_range(np.load(path, mmap_mode="r"), image)
            except (OSError, ValueError, EOFError) as error:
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
    folder = cache_folder(data_home, f"images-v{CACHE_VERSION}") / name
    # An .npy header is padded to 128 bytes for any shape that fits in memory.
    n_bytes = 128 + int(np.prod(decoder.shape)) * np.dtype(decoder.dtype).itemsize
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        keys = [_key(path) for path in paths]
        entries = (folder / f"{key}.npy" for key in keys)
        jobs = [job for job in zip(paths, entries, strict=True) if _size(job[1]) != n_bytes]
        if jobs:
            _prune(folder, everything)
            _decode_all(decoder, jobs, problems, n_jobs)
    except OSError as error:
        raise OSError(
            f"Could not fill the image cache in {folder} ({error}). It needs "
            f"{len(paths) * n_bytes / 1e6:,.0f} MB and keeps the images that were finished. Free "
            "some space, pass another data_home=, or set PRIVSUB_DATA."
        ) from error
    kept = [key for path, key in zip(paths, keys, strict=True) if path not in problems]
    return _CachedImages(folder, kept, decoder.shape)


def check_images(
    paths: Sequence[Path], decoder: Decoder, problems: Problems, n_jobs: int | None
) -> None:
    """Decode every file and keep nothing, to find those that are corrupt."""
    _decode_all(decoder, [(path, None) for path in paths], problems, n_jobs)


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


def _decode(decoder: Decoder, path: Path, entry: Path | None) -> str | None:
    """Decode and store one file, and return what is wrong with it, if anything."""
    try:
        pixels = decoder.read(path)
    except ValueError as error:
        return str(error)
    if entry:
        with atomic_path(entry) as scratch, scratch.open("wb") as file:
            np.save(file, np.ascontiguousarray(pixels))
    return None


def _decode_all(
    decoder: Decoder, jobs: Sequence[tuple[Path, Any]], problems: Problems, n_jobs: int | None
) -> None:
    if n_jobs is None:
        n_jobs = -1 if len(jobs) >= _PARALLEL_FROM else 1
    with (
        warnings.catch_warnings(),
        closing(_outcomes(decoder, jobs, n_jobs)) as outcomes,
        progress_bar(outcomes, "Decoding", total=len(jobs), unit="image", delay=1) as progress,
    ):
        # Stopping at a corrupt file cancels jobs, which joblib would warn of.
        warnings.filterwarnings("ignore", r"\d+ tasks (which were|have been)")
        for problem, (path, _) in zip(progress, jobs, strict=True):
            if problem:
                problems.add(path, problem)


def _outcomes(
    decoder: Decoder, jobs: Sequence[tuple[Path, Any]], n_jobs: int
) -> Generator[str | None, None, None]:
    """Yield each job's problem or None, in order.

    Native codecs can abort on a corrupt file and take the worker with them. The jobs then go
    one at a time until the culprit crashes alone.
    """
    options: dict[str, Any] = {"n_jobs": n_jobs}
    risky = decoder.may_crash
    if effective_n_jobs(n_jobs) == 1 and risky and any(risky(path) for path, _ in jobs):
        options = {"n_jobs": 2, "pre_dispatch": 1}  # One job at a time, but in a worker.
    done, searching = 0, False
    while done < len(jobs):
        batch = jobs[done : done + 1] if searching else jobs[done:]
        try:
            parallel = Parallel(**options, return_as="generator")
            for problem in parallel(delayed(_decode)(decoder, *job) for job in batch):
                done += 1
                yield problem
        except BrokenProcessPool:
            if searching:
                done += 1
                yield f"{batch[0][0]} crashed its decoder, so it is probably corrupt."
            searching = not searching
