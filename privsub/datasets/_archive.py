"""Finding a data set's files in a folder or in nested archives, without unpacking to disk."""

import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NamedTuple

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MAX_NESTING = 3
_MAX_FOLDER_DEPTH = 5
_MAX_MEMBERS = 100_000
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    UnicodeError,
)


class _Entry(NamedTuple):
    name: str
    open: Callable[[], Any]


@dataclass(frozen=True)
class Search:
    """What to look for: file names or glob patterns, in any case and in any subfolder.

    ``name.gz`` counts as ``name``. Archives whose names hold one of ``hints`` are tried first.
    No archive may unpack to more than ``max_bytes``.
    """

    patterns: Sequence[str]
    hints: Sequence[str]
    max_bytes: int

    def candidates(self, source: Path) -> list[Path]:
        """The files on disk that ``read`` might open, shallowest first."""
        if not source.is_dir():
            # A data set of several files may be named by one of them.
            siblings = self._wanted(source.name) and len(self.patterns) > 1
            return [source, *self.candidates(source.parent)] if siblings else [source]
        return [
            path
            for path in walk(source, _MAX_FOLDER_DEPTH)
            if self._wanted(path.name) or _is_archive(path.name)
        ]

    def read(self, source: Path) -> dict[str, bytes]:
        """The content of each matching file by its name, or a ValueError that says why not."""
        paths = self.candidates(source)
        if paths == [source] and not self._wanted(source.name):
            with _reporting(source.name), source.open("rb") as file:
                found = self._read_archive(source.name, file, depth=1)
        else:
            found = self._read_entries([_Entry(p.name, partial(p.open, "rb")) for p in paths], 0)
        if missing := self._missing(found):
            raise ValueError(f"it holds no {', '.join(missing)}")
        return found

    def _wanted(self, name: str) -> str | None:
        """The name under which a file is returned, or None if it is not looked for."""
        name = name.removesuffix(".gz")
        for pattern in self.patterns:
            if matches(name, pattern):
                return pattern if name.casefold() == pattern.casefold() else name
        return None

    def _missing(self, found: dict[str, bytes]) -> list[str]:
        return [p for p in self.patterns if not any(matches(name, p) for name in found)]

    def _rank(self, entry: _Entry) -> int:
        hinted = (i for i, hint in enumerate(self.hints) if hint in entry.name.casefold())
        return next(hinted, len(self.hints))

    def _read_entries(self, entries: list[_Entry], depth: int) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        left = self.max_bytes
        for entry in entries:
            if (name := self._wanted(entry.name)) and name not in found:
                found[name] = self._read_entry(entry, left)
                left -= len(found[name])
        if not self._missing(found) or depth >= _MAX_NESTING:
            return found
        problems = []
        for entry in sorted((e for e in entries if _is_archive(e.name)), key=self._rank):
            try:
                # An archive on disk is read in place; one inside another needs random access.
                with (
                    _reporting(entry.name),
                    io.BytesIO(self._read_entry(entry, left)) if depth else entry.open() as file,
                ):
                    inner = self._read_archive(entry.name, file, depth + 1)
            except ValueError as problem:  # An unrelated archive must not hide a good one.
                problems.append(problem)
                continue
            if not self._missing(inner):
                return inner
            found = found or inner
        if problems:
            raise ValueError(f"it holds no readable {self._missing(found)[0]}; {problems[0]}")
        return found

    def _read_entry(self, entry: _Entry, limit: int) -> bytes:
        with _reporting(entry.name), entry.open() as file:
            content: bytes = file.read(limit + 1)
            # A browser may have unpacked a .gz file and kept its name.
            if entry.name.endswith(".gz") and content.startswith(b"\x1f\x8b"):
                self._check_size(entry.name, len(content))
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        self._check_size(entry.name, len(content) + self.max_bytes - limit)
        return content

    def _read_archive(self, name: str, file: IO[bytes], depth: int) -> dict[str, bytes]:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        members: list[tuple[str, Callable[[], Any]]] = []
        if is_zip:
            with zipfile.ZipFile(file) as zipped:
                for info in zipped.infolist():
                    _check_inside(name, info.filename)
                    if not info.is_dir():
                        members.append((info.filename, partial(zipped.open, info)))
                return self._read_entries(_visible(members), depth)
        if not tarfile.is_tarfile(file):
            raise ValueError(f"{name} is not a zip or tar archive, or is damaged")
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            for count, member in enumerate(tar):
                _check_inside(name, member.name)
                if member.issym() or member.islnk():
                    _check_inside(name, member.linkname)
                # Even skipping a member of a compressed tar file unpacks it.
                self._check_size(name, member.offset_data + member.size)
                if count > _MAX_MEMBERS:
                    raise ValueError(f"{name} has more than {_MAX_MEMBERS:,} members")
                if member.isfile():
                    members.append((member.name, partial(tar.extractfile, member)))
            # tarfile takes a damaged header for the end of the archive; only zeros may follow.
            stream: Any = tar.fileobj
            stream.seek(tar.offset)
            tail = stream.read(self.max_bytes)
            if len(tail) < tarfile.BLOCKSIZE or any(tail[: tarfile.BLOCKSIZE]):
                raise ValueError(f"{name} is truncated or damaged")
            return self._read_entries(_visible(members), depth)

    def _check_size(self, name: str, size: int) -> None:
        if size > self.max_bytes:
            raise ValueError(
                f"{name} unpacks past {self.max_bytes:,} bytes, the limit for this data set"
            )


def matches(name: str, pattern: str) -> bool:
    """Whether a file name fits a glob pattern, in any case."""
    return fnmatchcase(name.casefold(), pattern.casefold())


def walk(folder: Path, max_depth: int) -> Iterator[Path]:
    """The files under a folder, shallowest first, following links and skipping hidden files."""
    level, seen = [folder], {folder.resolve()}
    for _ in range(max_depth + 1):
        below = []
        for parent in level:
            try:
                entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
            except PermissionError:
                if parent == folder:
                    raise
                continue
            for entry in entries:
                if _is_litter(entry.name):
                    continue
                if entry.is_file():
                    yield parent / entry.name
                elif entry.is_dir() and (real := Path(entry.path).resolve()) not in seen:
                    seen.add(real)
                    below.append(parent / entry.name)
        level = below


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_archive(name: str) -> bool:
    return name.casefold().endswith(_ARCHIVES)


def _visible(members: list[tuple[str, Callable[[], Any]]]) -> list[_Entry]:
    split = [(PureWindowsPath(name).parts, opener) for name, opener in members]
    return [
        _Entry(parts[-1], opener)
        for parts, opener in sorted(split, key=lambda member: len(member[0]))
        if parts and not any(map(_is_litter, parts))
    ]


def _check_inside(archive: str, member: str) -> None:
    path = PureWindowsPath(member)  # It splits on both kinds of slash, and knows drives.
    if path.anchor or ".." in path.parts:
        raise ValueError(f"{archive} has a member that points outside its folder: {member!r}")


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise ValueError(f"{name} may not be read ({error})") from error
    except _DAMAGE as error:
        raise ValueError(f"{name} is truncated or damaged ({error})") from error
