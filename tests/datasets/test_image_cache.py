import hashlib
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks._dicom_files import compress_lossless
from privsub._io.images import scans
from privsub.datasets import ImageArray, _CachedImages, load_celeba, load_sfr
from tests.datasets.images import sfr_file, write_celeba, write_sfr
from tests.datasets.tables import damaged

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def folder(tmp_path):
    return write_sfr(tmp_path / "sfr")


@pytest.fixture
def decoded(monkeypatch):
    """The files decoded so far. A None among them stands for Ctrl-C after three files."""
    calls, read = [], scans.read_dicom

    def spy(path, size):
        if None in calls and len(calls) == 4:
            raise KeyboardInterrupt
        calls.append(path)
        return read(path, size)

    monkeypatch.setattr(scans, "read_dicom", spy)
    return calls


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def test_only_a_changed_file_is_decoded_again_even_if_it_keeps_size_and_date(
    folder, cache, decoded
):
    before = load_sfr(folder, size=8).data
    pixels, path = before.load(), sfr_file(folder, 2)
    stat = path.stat()
    path.write_bytes(path.read_bytes()[:-960] + sfr_file(folder, 5).read_bytes()[-960:])
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    after = load_sfr(folder, size=8).data.load()
    assert decoded[8:] == [path]
    assert_array_equal(after, pixels[[0, 1, 5, 3, 4, 5, 6, 7]])
    assert len(entries(cache)) == 8
    with pytest.raises(OSError, match="Call the loader again"):
        before.load()


def test_an_interrupted_run_goes_on_where_it_stopped(folder, decoded):
    decoded.append(None)
    with pytest.raises(KeyboardInterrupt):
        load_sfr(folder, size=8)
    decoded.remove(None)
    assert load_sfr(folder, size=8).data.load().shape == (8, 1, 8, 8)
    assert decoded == [sfr_file(folder, i) for i in range(8)]


def test_a_truncated_entry_is_rebuilt_and_old_scratch_files_go(folder, cache):
    pixels = load_sfr(folder, size=8).data.load()
    entry = entries(cache)[0]
    entry.write_bytes(entry.read_bytes()[:-1])
    (scratch := entry.with_name(".abandoned.part")).touch()
    os.utime(scratch, (0, 0))
    assert_array_equal(load_sfr(folder, size=8).data, pixels)
    assert not scratch.exists()


def test_subsets_share_entries_and_sizes_do_not(folder, decoded):
    for subset in ("train", "test", "all"):
        load_sfr(folder, size=8, subset=subset)
    assert len(decoded) == 8
    assert load_sfr(folder, size=6).data.load().shape == (8, 1, 6, 6)


def test_the_cache_holds_pixels_and_nothing_else(folder, cache):
    sfr = load_sfr(folder, size=8)
    stored = {np.load(path).tobytes() for path in entries(cache)}
    assert stored == {np.rint(image * 65535).astype("u2").tobytes() for image in sfr.data.load()}
    everything = b"".join(bytes(p.relative_to(cache)) + p.read_bytes() for p in entries(cache))
    secrets = ["patient0", "Secret", *sfr_file(folder, 3).with_suffix("").parts[-3:]]
    assert not [secret for secret in secrets if secret.encode() in everything]


def test_decoding_never_holds_all_the_images(tmp_path):
    folder = write_sfr(tmp_path / "sfr", 30)
    load_sfr(folder, size=4)  # So that imports are not counted.
    tracemalloc.start()
    images = load_sfr(folder, n_jobs=1).data
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * np.prod(images.shape) / 3


def test_an_unwritable_cache_says_how_much_room_it_needs(folder):
    with pytest.raises(OSError, match=r"It needs 3 MB.*data_home="):
        load_sfr(folder, data_home=folder / "train_study_level.csv")


def test_workers_decode_as_the_caller_does(folder, tmp_path):
    expected = load_sfr(folder, size=8, data_home=tmp_path / "other").data.load()
    compress_lossless(sfr_file(folder, 1))
    assert_array_equal(load_sfr(folder, size=8, n_jobs=2).data, expected)


def test_a_damaged_entry_is_never_read_and_is_rebuilt(tmp_path, cache):
    folder = write_sfr(tmp_path / "sfr", 1)
    images = load_sfr(folder, size=8).data
    pixels, (entry,) = images.load(), entries(cache)
    original = entry.read_bytes()
    for content in {*damaged(original, 300), original[:-4], original[:200] + original[204:]}:
        if content != original:
            entry.write_bytes(content)
            with pytest.raises(OSError, match="Call the loader again"):
                images.load()
    assert_array_equal(load_sfr(folder, size=8).data, pixels)


def first_release_cache(cache, kind, root, paths, pixels):
    """Entries as the first release wrote them, and its source for an ``ImageArray``."""

    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()

    folder = cache / "images-v1" / f"{kind}-8x8-{digest(str(root))[:16]}"
    folder.mkdir(parents=True)
    keys = []
    for path in paths:
        stat = path.stat()
        keys.append(digest(f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")[:32])
        np.save(folder / f"{keys[-1]}.npy", pixels)
    return _CachedImages(folder, keys, pixels.shape)


def test_the_first_releases_dicom_cache_is_not_reused(folder, cache, tmp_path):
    paths = [sfr_file(folder, i) for i in range(8)]
    old = first_release_cache(cache, "dicom", folder, paths, np.zeros((1, 8, 8), np.uint16))
    expected = load_sfr(folder, size=8, data_home=tmp_path / "other").data
    assert_array_equal(load_sfr(folder, size=8).data, expected)
    with pytest.warns(UserWarning, match="earlier DICOM reader.*Call the loader again"):
        assert_array_equal(pickle.loads(pickle.dumps(ImageArray(old))), 0)


@pytest.mark.filterwarnings("error")
def test_the_first_releases_photographs_still_open(tmp_path, cache):
    folder = write_celeba(tmp_path / "celeba", 4)
    marked = np.full((3, 8, 8), 255, np.uint8)
    old = first_release_cache(cache, "photo", folder, sorted(folder.rglob("*.jpg")), marked)
    assert_array_equal(ImageArray(old)[0], 1)
    assert_array_equal(load_celeba(folder, size=8, cache=True).data, 1)
    assert {path.read_bytes()[6] for path in entries(cache)} == {2}
