"""Every form in which a user may have a data set, and what happens to the wrong ones."""

import codecs
import gzip
import io
import os
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from privsub.datasets import _fetch, _har, fetch_har
from tests.datasets.tables import HAR_DATA, damaged, har_files, pinned, tarred, write, zipped

pytestmark = pytest.mark.filterwarnings("error")

FILES = har_files()
X_TEST = "UCI HAR Dataset/test/X_test.txt"
LITTER = {"__MACOSX/X_test.txt": b"\0\5", "._X_test.txt": b"\0\5", ".DS_Store": b""}
EDITED = FILES | {X_TEST: b"9 9 9\n9 9 9\n"}


def each(change):
    return {name: change(content.replace(b"\r\n", b"\n")) for name, content in FILES.items()}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(_har, "HAR", pinned(_har.HAR, FILES))
    monkeypatch.setenv("PRIVSUB_DATA", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my data"


FORMS = {
    "zip": ({"a.zip": zipped(FILES)}, "a.zip"),
    "zip without an extension": ({"download": zipped(FILES)}, "download"),
    "zip in a zip": ({"a.zip": zipped({"UCI HAR Dataset.zip": zipped(LITTER | FILES)})}, "a.zip"),
    "tar": ({"a.tgz": tarred({f"./{name}": c for name, c in (LITTER | FILES).items()})}, "a.tgz"),
    "unpacked": (LITTER | FILES, "."),
    "its own folder": (FILES, "UCI HAR Dataset"),
    "one of its files": (FILES, "UCI HAR Dataset/features.txt"),
    "gzipped files": ({f"{name}.gz": gzip.compress(c) for name, c in FILES.items()}, "."),
    "other case": ({name.upper(): content for name, content in FILES.items()}, "."),
    "among others": (
        {"a.zip": b"PK junk", "b.zip": zipped({"b": b""}), "c.zip": zipped(FILES)},
        ".",
    ),
    "LF": (each(bytes), "."),
    "CRLF": (each(lambda text: text.replace(b"\n", b"\r\n")), "."),
    "BOM": (each(lambda text: codecs.BOM_UTF8 + text), "."),
    "no last line end": (each(bytes.rstrip), "."),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data_without_a_warning(folder, form):
    files, source = FORMS[form]
    har = fetch_har(str(write(folder, files) / source))
    assert_array_equal(har.data, HAR_DATA)
    assert har.sensitive_features.tolist() == [1, 1, 1, 3, 2, 2]


def test_a_second_call_parses_nothing(folder, monkeypatch):
    fetch_har(write(folder, FILES))
    monkeypatch.setattr(_har, "HAR", replace(_har.HAR, parse=None))
    assert_array_equal(fetch_har(folder).data, HAR_DATA)
    assert_array_equal(fetch_har(download_if_missing=False).data, HAR_DATA)


def test_an_edited_source_always_warns_and_never_stands_in_for_the_original(folder):
    write(folder, EDITED)
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"checksum of X_test\.txt") as caught:
            assert fetch_har(folder).data[-1].tolist() == [9, 9, 9]
        assert caught[0].filename == __file__
    with pytest.raises(FileNotFoundError, match="download_if_missing is False"):
        fetch_har(download_if_missing=False)


def test_a_changed_source_is_read_again(folder):
    fetch_har(write(folder, FILES))
    with pytest.warns(UserWarning, match="checksum"):
        assert fetch_har(write(folder, EDITED)).data[-1, 0] == 9
    assert_array_equal(fetch_har(download_if_missing=False).data, HAR_DATA)


def test_a_damaged_cache_is_rebuilt(folder, home):
    fetch_har(write(folder, FILES))
    for path in home.rglob("*.npz"):
        for content in damaged(path.read_bytes(), 40):
            path.write_bytes(content)
            assert_array_equal(fetch_har(folder).data, HAR_DATA)


def test_a_cache_that_cannot_be_written_only_warns(folder):
    write(folder, FILES | {"taken": b""})
    with pytest.warns(UserWarning, match="Could not write the cache"):
        assert_array_equal(fetch_har(folder, data_home=folder / "taken").data, HAR_DATA)


def test_a_missing_source_is_named(folder):
    with pytest.raises(FileNotFoundError, match=r"my data.* does not exist"):
        fetch_har(folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped(FILES)[:-40], "truncated or damaged"),
        (tarred(FILES)[:-40], "damaged"),
        (tarred(FILES, "w")[:2048], "truncated or damaged"),
        (b"<html>Sign in</html>", "not a zip or tar archive"),
        (b"", "not a zip or tar archive"),
        (zipped({"iris.data": b"5.1"}), "holds no X_train.txt"),
        (zipped(FILES | {X_TEST: FILES[X_TEST][:-20]}), "line 2 of X_test.txt has 2 values"),
        (zipped(FILES | {X_TEST: b"1 2 3\n"}), "y_test.txt has 2 rows"),
        (zipped(FILES | {X_TEST: b"1 2 3\n1 nan 3\n"}), "not a finite number"),
    ],
    ids=range(9),
)
def test_a_wrong_file_is_named_with_its_source_and_its_place(folder, home, content, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        fetch_har(write(folder, {"har.zip": content}) / "har.zip")
    assert all(part in str(caught.value) for part in ("har.zip", _har.HAR.urls[0], str(home)))
    assert not home.exists()


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("member", ["../out", "a/../../out", "/out", "..\\out", "C:\\out"])
def test_a_member_that_points_outside_is_refused(folder, pack, member):
    with pytest.raises(ValueError, match="points outside its folder"):
        fetch_har(write(folder, {"har.zip": pack(FILES | {member: b"x"})}))


def test_a_link_that_points_outside_is_refused(folder):
    buffer, link = io.BytesIO(), tarfile.TarInfo("X_train.txt")
    link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(link)
    with pytest.raises(ValueError, match="points outside its folder"):
        fetch_har(write(folder, {"har.tar": buffer.getvalue()}))


@pytest.mark.parametrize(
    "files",
    [
        {"har.zip": zipped(FILES | {X_TEST: bytes(200_000)})},
        {"har.zip": zipped(dict.fromkeys(FILES, bytes(20_000)))},
        {"har.zip": zipped({"inner.zip": bytes(200_000)})},
        {"har.tar.gz": tarred({"padding": bytes(200_000)} | FILES)},
        {"X_test.txt.gz": gzip.compress(bytes(200_000))},
    ],
)
def test_an_archive_that_unpacks_past_the_limit_is_refused(folder, files, monkeypatch):
    monkeypatch.setattr(_har, "HAR", replace(_har.HAR, max_bytes=100_000))
    with pytest.raises(ValueError, match="unpacks past 100,000 bytes"):
        fetch_har(write(folder, files))


def test_a_folder_that_links_to_itself_is_searched_once(folder):
    os.symlink(write(folder, FILES), folder / "loop")
    assert_array_equal(fetch_har(folder).data, HAR_DATA)


@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: zipped({"b.tgz": tarred(files)})])
def test_a_damaged_archive_gives_the_right_data_or_a_clear_error(folder, pack):
    errors = []
    for content in damaged(pack(FILES), 160):
        try:
            assert_array_equal(
                fetch_har(write(folder, {"a.zip": content}) / "a.zip").data, HAR_DATA
            )
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 100
    assert all(error.startswith("Cannot read UCI HAR from") for error in errors)


def test_a_cache_file_gives_all_its_arrays_or_none(tmp_path):
    arrays = {"long": np.arange(9000, dtype=np.uint8), "short": np.arange(3)}
    _fetch._save(path := tmp_path / "a.npz", arrays)
    original = path.read_bytes()
    assert list(_fetch._load(path)) == list(arrays)
    # A smaller shape ends NumPy's read early, and a long comment hides the next member.
    comment = original.index(b"PK\1\2") + 32
    hidden = original[:comment] + b"\xff" + original[comment + 1 :]
    for content in (original.replace(b"(9000,", b"(1000,"), hidden, *damaged(original, 200)):
        path.write_bytes(content)
        if found := _fetch._load(path):
            np.testing.assert_equal(found, arrays)
