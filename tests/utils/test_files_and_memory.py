import errno
import os
import stat

import numpy as np
import pytest
from scipy import sparse

from privsub import RDCADesensitizer, UtilityDesensitizer
from privsub._utils.files import atomic_path

resource = pytest.importorskip("resource")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o444, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path, permissions):
    path, link = tmp_path / "rows.csv", tmp_path / "latest.csv"
    path.write_text("old")
    path.chmod(permissions)
    os.utime(path, (0, 0))
    link.symlink_to(path)
    with atomic_path(link) as scratch:
        scratch.write_text("new")
        assert mode(scratch) == 0o600
    assert (path.read_text(), mode(path), link.is_symlink()) == ("new", permissions, True)
    assert path.stat().st_mtime > 0


def test_a_new_file_is_like_any_other(tmp_path):
    (tmp_path / "plain").touch()
    with atomic_path(tmp_path / "new" / "file") as scratch:
        scratch.write_text("new")
    assert mode(tmp_path / "new" / "file") == mode(tmp_path / "plain")


def test_a_disk_that_is_found_full_on_flushing_loses_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "rows.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*rows\.csv"), atomic_path(path) as scratch:
        scratch.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_path(tmp_path / "pipe") as scratch:
        assert scratch.is_fifo()
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
@pytest.mark.parametrize(
    "model", [RDCADesensitizer(), RDCADesensitizer(n_components=400), UtilityDesensitizer()]
)
def test_a_wide_sparse_job_is_refused_under_a_limit_on_the_process(kind, model, monkeypatch):
    def limits(asked):
        return (2**31 if asked == getattr(resource, kind) else resource.RLIM_INFINITY,) * 2

    X = sparse.random(2000, 200_000, density=1e-4, random_state=np.random.default_rng(0))
    monkeypatch.setattr(resource, "getrlimit", limits)
    with pytest.raises(ValueError, match="the limit on this process leaves"):
        model.fit(X, np.arange(2000) % 3, sensitive_features=np.arange(2000) % 2)
