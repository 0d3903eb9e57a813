"""Finding a data set's files in a folder or in nested archives, without unpacking to disk.

pooch's processors and ``shutil.unpack_archive`` write to disk, and have no limit on size.
"""

import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, cast

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_LITTER = (".", "__MACOSX")
_MAX_NESTING = 3
_MAX_FOLDER_DEPTH = 5
_MAX_MEMBERS = 100_000
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, UnicodeError)

# A file's name, and a function that opens it.
_Entry = tuple[str, Callable[[], IO[bytes]]]


@dataclass(frozen=True)
class FileQuery:
    """What to look for: file names or glob patterns, in any case and in any subfolder.

    ``name.gz`` counts as ``name``. Archives whose names hold one of ``hints`` are tried first.
    No archive may unpack to more than ``max_bytes``.
    """

    patterns: Sequence[str]
    hints: Sequence[str]
    max_bytes: int

    def candidates(self, source: Path) -> list[Path]:
        """The files on disk that ``read`` might open, shallowest first."""
        if source.is_dir():
            files = walk(source, _MAX_FOLDER_DEPTH)
            return [f for f in files if self._wanted(f.name) or f.name.lower().endswith(_ARCHIVES)]
        # A data set of several files may be named by one of them.
        siblings = self._wanted(source.name) and len(self.patterns) > 1
        return [source, *self.candidates(source.parent)] if siblings else [source]

    def read(self, source: Path) -> dict[str, bytes]:
        """The content of each matching file by its name, or a ValueError that says why not."""
        entries = [(path.name, partial(path.open, "rb")) for path in self.candidates(source)]
        found = self._search(cast(list[_Entry], entries), depth=0)
        if missing := self._missing(found):
            raise ValueError(f"it holds no {', '.join(missing)}")
        return found

    def _wanted(self, name: str) -> str | None:
        """The name under which a file is returned, or None if it is not looked for."""
        name = name.removesuffix(".gz")
        pattern = next((pattern for pattern in self.patterns if matches(name, pattern)), None)
        return name if pattern and pattern.casefold() != name.casefold() else pattern

    def _missing(self, found: dict[str, bytes]) -> list[str]:
        return [p for p in self.patterns if not any(matches(name, p) for name in found)]

    def _search(self, entries: list[_Entry], depth: int) -> dict[str, bytes]:
        """The wanted files among ``entries``, or else those of the first archive that has all."""
        found: dict[str, bytes] = {}
        archives, problems, used = [], [], 0
        for name, opener in entries:
            if (key := self._wanted(name)) and key not in found:
                found[key] = self._unpack(name, opener, used)
                used += len(found[key])
            elif not key and (depth == 0 or name.lower().endswith(_ARCHIVES)):
                archives.append((name, opener))
        if not self._missing(found) or depth >= _MAX_NESTING:
            return found
        archives.sort(key=lambda entry: [hint not in entry[0].casefold() for hint in self.hints])
        for name, opener in archives:
            try:
                # An archive on disk is read in place; one inside another needs random access.
                with (
                    _reporting(name),
                    io.BytesIO(self._unpack(name, opener, used)) if depth else opener() as file,
                    self._members(name, file) as members,
                ):
                    inner = self._search(_visible(members), depth + 1)
            except ValueError as problem:  # An unrelated archive must not hide a good one.
                problems.append(problem)
                continue
            if not self._missing(inner):
                return inner
            found = found or inner
        if problems:
            raise ValueError(f"it holds no readable {self._missing(found)[0]}; {problems[0]}")
        return found

    def _unpack(self, name: str, opener: Callable[[], IO[bytes]], used: int) -> bytes:
        with _reporting(name), opener() as file:
            content = file.read(self.max_bytes - used + 1)
            # A browser may have unpacked a .gz file and kept its name.
            if name.endswith(".gz") and content.startswith(b"\x1f\x8b"):
                self._check_size(name, len(content))
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(self.max_bytes - used + 1)
        self._check_size(name, used + len(content))
        return content

    @contextmanager
    def _members(self, name: str, file: IO[bytes]) -> Iterator[list[_Entry]]:
        """The files in an archive, once all its members have passed the guards."""
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            with zipfile.ZipFile(file) as zipped:
                _check_inside(name, *zipped.namelist())
                yield [(n, partial(zipped.open, n)) for n in zipped.namelist() if n[-1:] != "/"]
            return
        if not tarfile.is_tarfile(file):
            raise ValueError(f"{name} is not a zip or tar archive, or is damaged")
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            for count, member in enumerate(tar):
                _check_inside(name, member.name, member.linkname)
                # Even skipping a member of a compressed tar file unpacks it.
                self._check_size(name, member.offset_data + member.size)
                if count > _MAX_MEMBERS:
                    raise ValueError(f"{name} has more than {_MAX_MEMBERS:,} members")
            # tarfile takes a damaged header for the end of the archive; only zeros may follow.
            # Reading on to the end also checks the checksum of a compressed file.
            tar.fileobj.seek(tar.offset)
            if not tar.fileobj.read(self.max_bytes).startswith(bytes(tarfile.BLOCKSIZE)):
                raise ValueError(f"{name} is truncated or damaged")
            extract = cast(Callable[..., IO[bytes]], tar.extractfile)  # It is None for no file.
            yield [(member.name, partial(extract, member)) for member in tar if member.isfile()]

    def _check_size(self, name: str, size: int) -> None:
        if size > self.max_bytes:
            raise ValueError(f"{name} unpacks past {self.max_bytes:,} bytes, this data set's limit")


def matches(name: str, pattern: str) -> bool:
    """Whether a file name fits a glob pattern, in any case."""
    return fnmatchcase(name.casefold(), pattern.casefold())


def walk(folder: Path, max_depth: int) -> Iterator[Path]:
    """The files under a folder, shallowest first, following links and skipping hidden files."""
    waiting, seen = deque([(folder, 0)]), set()
    while waiting:
        parent, depth = waiting.popleft()
        if depth > max_depth or parent.resolve() in seen:
            continue
        seen.add(parent.resolve())
        if depth == 0 or os.access(parent, os.R_OK):
            entries = [entry for entry in os.scandir(parent) if not entry.name.startswith(_LITTER)]
            entries.sort(key=lambda entry: entry.name)
            yield from (parent / entry.name for entry in entries if entry.is_file())
            waiting.extend((parent / entry.name, depth + 1) for entry in entries if entry.is_dir())


def _visible(members: list[_Entry]) -> list[_Entry]:
    """An archive's files by their bare names, shallowest first."""
    split = [(PureWindowsPath(name).parts, opener) for name, opener in members]
    return [
        (parts[-1], opener)
        for parts, opener in sorted(split, key=lambda member: len(member[0]))
        if parts and not any(part.startswith(_LITTER) for part in parts)
    ]


def _check_inside(archive: str, *members: str) -> None:
    for member in members:
        path = PureWindowsPath(member)  # It splits on both kinds of slash, and knows drives.
        if path.anchor or ".." in path.parts:
            raise ValueError(f"{archive} has a member that points outside its folder: {member!r}")


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise ValueError(f"{name} may not be read ({error})") from error
    # zipfile raises RuntimeError for an encrypted member or an unknown compression method.
    except (*_DAMAGE, OSError, RuntimeError) as error:
        raise ValueError(f"{name} is truncated or damaged ({error})") from error
