"""Getting a small public data set: download or ``source``, checksums, and the parsed cache."""

import codecs
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

import numpy as np
import pooch

from privsub._input.types import Array
from privsub._io.archive import FileQuery, matches
from privsub._io.home import StrPath, cache_folder
from privsub._io.problems import warn
from privsub._utils.files import atomic_path

Arrays = dict[str, Array]

# Part of each parsed file's name. Raise it when a parser's output changes.
CACHE_VERSION = 1
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    """A public data set. ``files`` and ``hints`` are looked for as ``Search`` describes."""

    name: str  # Its folder in the cache.
    title: str  # Its name in messages.
    urls: tuple[str, ...]
    # The SHA-256 of each unpacked file, or None where none is known. That of a glob pattern is of
    # all its matches, joined in the order of their names.
    files: Mapping[str, str | None]
    parse: Callable[[dict[str, bytes]], Arrays]  # Its ValueError names the malformed file.
    max_bytes: int
    hints: tuple[str, ...] = ()
    variant: str = "data"  # Tells apart the parsed forms of one download.

    @property
    def search(self) -> FileQuery:
        return FileQuery(tuple(self.files), (*self.hints, self.name), self.max_bytes)


def fetch_arrays(
    remote: Remote, source: StrPath | None, data_home: StrPath | None, download_if_missing: bool
) -> Arrays:
    """Return the parsed arrays from the cache, from ``source`` or from a download.

    A download must match the checksums. A ``source`` that parses but does not match is loaded
    with a warning, and is cached apart so that it never stands in for the published data.
    """
    folder = cache_folder(data_home, remote.name)
    published = folder / f"{remote.variant}-v{CACHE_VERSION}.npz"
    if source is not None:
        return _from_source(remote, Path(source).expanduser(), published)
    if arrays := _load(published):
        return arrays
    if folder.is_dir() and remote.search.candidates(folder):
        try:
            arrays = _read_published(remote, folder, folder)
        except ValueError:
            # Files that were put here by hand may lack what a download would bring.
            if not download_if_missing or all((folder / basename(u)).exists() for u in remote.urls):
                raise
    if not arrays:
        if not download_if_missing:
            raise FileNotFoundError(
                f"{remote.title} is not in the cache and download_if_missing is False. "
                + _remedy(remote, folder)
            )
        arrays = _download(remote, folder)
    _save(published, arrays)
    return arrays


def _from_source(remote: Remote, source: Path, published: Path) -> Arrays:
    folder = published.parent
    if not source.exists():
        raise FileNotFoundError(f"source={str(source)!r} does not exist. {_remedy(remote, folder)}")
    # The note says what was last found at this source, and holds the arrays if they differ.
    key = hashlib.sha256(bytes(source.resolve())).hexdigest()[:16]
    note_path = published.with_stem(f"{published.stem}-{key}")
    stats = [(path.name, path.stat()) for path in remote.search.candidates(source)]
    facts = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
    stamp = hashlib.sha256(repr(facts).encode()).hexdigest()
    note = _load(note_path)
    arrays: Arrays = {}
    if note and note.pop("_stamp", None) == stamp:
        altered = note.pop("_altered").tolist()
        arrays = note or _load(published)
    if not arrays:
        arrays, altered = _read(remote, source, folder)
        verified = not altered and all(remote.files.values())
        own = {} if verified else arrays
        if not verified or _save(published, arrays):
            _save(note_path, {**own, "_stamp": np.array(stamp), "_altered": np.array(altered)})
    if altered:
        warn(
            f"In {source}, the checksum of {', '.join(altered)} is not that of the published "
            f"{remote.title}. The data is loaded as it is, but may be incomplete or edited. "
            f"The original is at {' and '.join(remote.urls)}"
        )
    return arrays


def _download(remote: Remote, folder: Path) -> Arrays:
    folder.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as name:
        scratch = Path(name)
        for url in remote.urls:
            try:
                downloader(url, scratch / basename(url), None)
            except OSError as error:  # The errors of requests derive from it.
                raise OSError(
                    f"Could not download {basename(url)} ({error}). {_remedy(remote, folder)}"
                ) from error
        arrays = _read_published(remote, scratch, folder, where="the download")
        for path in scratch.iterdir():
            path.replace(folder / path.name)
    return arrays


def _read_published(remote: Remote, source: Path, folder: Path, where: str = "") -> Arrays:
    arrays, altered = _read(remote, source, folder, where)
    if altered:
        raise ValueError(
            f"In {where or source}, the SHA-256 checksum of {', '.join(altered)} is not that of "
            f"the published {remote.title}. {_remedy(remote, folder)} An edited copy is accepted "
            "only as source=."
        )
    return arrays


def _read(remote: Remote, source: Path, folder: Path, where: str = "") -> tuple[Arrays, list[str]]:
    """Parse the files, and list those that do not match their checksums."""
    try:
        files = remote.search.read(source)
        arrays = remote.parse(files)
    except ValueError as error:
        raise ValueError(
            f"Cannot read {remote.title} from {where or source}: {str(error).rstrip('.')}. "
            + _remedy(remote, folder)
        ) from error
    altered = []
    for pattern, checksum in remote.files.items():
        content = b"".join(files[name] for name in sorted(files) if matches(name, pattern))
        if checksum and all(hashlib.sha256(c).hexdigest() != checksum for c in _forms(content)):
            altered.append(pattern)
    return arrays, altered


def _forms(content: bytes) -> Iterator[bytes]:
    """The bytes, then what they were before an editor or git changed their line ends."""
    yield content
    unix = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for ending in (b"\n", b"\n\n"):
        text = unix.rstrip(b"\n") + ending
        yield text
        yield text.replace(b"\n", b"\r\n")


def _remedy(remote: Remote, folder: Path) -> str:
    return f"Get {' and '.join(remote.urls)} and put it in {folder}, or pass its path as source=."


def _load(path: Path) -> Arrays:
    """The arrays of a cache file, or none if it is absent or damaged."""
    # Damage surfaces in zipfile and NumPy as nearly any type of error.
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        # NumPy skips a checksum if it stops reading early, and zipfile does not compare the members
        # that it finds with their number, which stands 12 bytes from the end.
        file.seek(-12, os.SEEK_END)
        if len(stored) == int.from_bytes(file.read(2), "little") and not stored.zip.testzip():
            return dict(stored)
    return {}


def _save(path: Path, arrays: Arrays) -> bool:
    try:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        warn(
            f"Could not write the cache in {path.parent} ({error}), so the next call will parse "
            "the files again. Pass another data_home=, or set PRIVSUB_DATA."
        )
        return False
    return True
