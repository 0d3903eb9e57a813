"""Downloads, from a server on this machine that has the upstream archives' layouts."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from numpy.testing import assert_array_equal

from privsub.datasets import (
    _adult,
    _cmu_faces,
    _har,
    _semeion,
    fetch_adult,
    fetch_cmu_faces,
    fetch_har,
    fetch_semeion,
)
from tests.datasets import tables
from tests.datasets.tables import HAR_DATA, har_files, pinned, tarred, write, zipped

HAR_NAME = "human+activity+recognition+using+smartphones.zip"
HAR_ZIP = zipped({"UCI HAR Dataset.names": b"", "UCI HAR Dataset.zip": zipped(har_files())})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path[1:])
        self.send_response(404 if content is None else 200)
        if self.server.extra_length is not None:
            self.send_header("Content-Length", len(content or b"") + self.server.extra_length)
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.extra_length = {HAR_NAME: HAR_ZIP}, [], 0

    def moved(remote, files):
        host = f"http://127.0.0.1:{server.server_port}/"
        return pinned(remote, files, urls=tuple(host + u.rpartition("/")[2] for u in remote.urls))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PRIVSUB_DATA", str(tmp_path))
    monkeypatch.setattr(_har, "HAR", moved(_har.HAR, har_files()))
    monkeypatch.setattr(_adult, "ADULT", moved(_adult.ADULT, tables.adult_files()))
    monkeypatch.setattr(_semeion, "SEMEION", moved(_semeion.SEMEION, tables.semeion_files()))
    for scale, remote in _cmu_faces.CMU_FACES.items():
        local = moved(remote, tables.face_files())
        local = local if scale == 4 else replace(local, files=remote.files)
        monkeypatch.setitem(_cmu_faces.CMU_FACES, scale, local)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def cached_files(home):
    return [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.parametrize("extra_length", [0, None], ids=["with a length", "without"])
def test_har_is_downloaded_once_with_a_progress_bar(server, capsys, extra_length):
    server.extra_length = extra_length
    for _ in range(2):
        assert_array_equal(fetch_har().data, HAR_DATA)
    assert server.requests == [f"/{HAR_NAME}"]
    assert "B/s" in capsys.readouterr().err


def test_one_download_serves_all_three_scales_of_faces(server):
    small, every = tarred(tables.face_files([4])), tarred(tables.face_files())
    members = {"faces.tar.Z": b"?", "faces.tar.gz": every, "faces_4.tar.gz": small}
    server.files["cmu+face+images.zip"] = zipped(members)
    shapes = [fetch_cmu_faces(scale=scale).images.shape for scale in (4, 2, 1)]
    assert shapes == [(8, 30, 32), (8, 60, 64), (8, 120, 128)]
    assert len(server.requests) == 1


def test_a_small_archive_placed_by_hand_does_not_block_the_larger_scales(server, tmp_path):
    write(tmp_path / "cmu_faces", {"faces_4.tar.gz": tarred(tables.face_files([4]))})
    server.files["cmu+face+images.zip"] = zipped({"faces.tar.gz": tarred(tables.face_files())})
    assert fetch_cmu_faces().data.shape == (8, 960)
    assert not server.requests
    assert fetch_cmu_faces(scale=2).data.shape == (8, 3840)


def test_semeion_and_adult_are_downloaded(server):
    server.files |= tables.adult_files()
    server.files["semeion+handwritten+digit.zip"] = zipped(tables.semeion_files())
    assert fetch_semeion().digits.tolist() == list(range(10))
    assert fetch_adult().target.tolist() == [1, 0, 1]


@pytest.mark.parametrize("fault", ["absent", "cut off", "truncated", "edited", "offline"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(server, tmp_path, fault):
    edited = zipped(har_files() | {"UCI HAR Dataset/test/y_test.txt": b"1\n1\n"})
    content = {"absent": None, "truncated": HAR_ZIP[:-50], "edited": edited}.get(fault, HAR_ZIP)
    server.files[HAR_NAME], server.extra_length = content, 50 * (fault == "cut off")
    if fault == "offline":
        server.shutdown()
        server.server_close()
    cause = {"truncated": "damaged", "edited": "checksum of y_test"}.get(
        fault, "Could not download"
    )
    with pytest.raises((OSError, ValueError), match=cause) as caught:
        fetch_har()
    assert f"{_har.HAR.urls[0]} and put it in {tmp_path / 'har'}" in str(caught.value)
    assert not cached_files(tmp_path)


def test_nothing_is_kept_when_the_second_file_fails(server, tmp_path):
    server.files["adult.data"] = tables.adult_files()["adult.data"]
    with pytest.raises(OSError, match=r"Could not download adult\.test"):
        fetch_adult()
    assert not cached_files(tmp_path)


def test_an_archive_put_where_the_error_says_is_used(server, tmp_path):
    with pytest.raises(OSError, match="download_if_missing is False"):
        fetch_har(download_if_missing=False)
    write(tmp_path / "har", {HAR_NAME: HAR_ZIP})
    assert_array_equal(fetch_har().data, HAR_DATA)
    assert not server.requests
