"""Writing files so that no reader sees half of one, and no new reader sees any."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Give a scratch path to write, which replaces ``path`` only if the block succeeds.

    Close the file inside the block. A link is written through, and a file that is replaced hands
    on its permissions; until then, only the owner may read the new one.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        yield path
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())  # Some disks say only now that they are full.
        if target.exists():
            _hand_on_permissions(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename == str(scratch) or (error.filename is None and error.errno in _NO_ROOM):
            error.filename = str(path)  # the only name that the user knows
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _hand_on_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(new, owner, group)
    if new.stat().st_gid == before.st_gid:
        with suppress(PermissionError):  # on a disk that has no permissions, such as FAT
            shutil.copystat(old, new)  # which takes access lists too
            os.utime(new)
    else:  # What one group was allowed must not pass to another.
        new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)
