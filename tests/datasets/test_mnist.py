import gzip
import pickle
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from privsub.datasets import ImageArray, _mnist, fetch_biased_mnist
from tests.datasets.tables import damaged

pytestmark = pytest.mark.filterwarnings("ignore:.*checksum")

DIGITS = np.tile(np.arange(10, dtype=np.uint8), 100)
GREY = np.random.default_rng(0).integers(3, size=(1000, 28, 28), dtype=np.uint8)


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "mnist"
    folder.mkdir()
    (folder / "train-images-idx3-ubyte").write_bytes(idx(GREY))
    (folder / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(DIGITS)))
    (folder / "t10k-images-idx3-ubyte").write_bytes(idx(GREY[:900]))
    (folder / "t10k-labels-idx1-ubyte").write_bytes(idx(DIGITS[:900]))
    return folder


def fetch(folder, **options):
    return fetch_biased_mnist(folder, data_home=folder.parent / "cache", **options)


def counts(bunch):
    return np.bincount(bunch.target * 10 + bunch.sensitive_features, minlength=100).reshape(10, 10)


def test_ink_is_white_and_the_rest_has_the_colour(folder):
    mnist = fetch(folder, rho=0.5)
    background = mnist.colors[mnist.sensitive_features][:, :, None, None]
    assert isinstance(mnist.data, ImageArray)
    assert_array_equal(mnist.target, DIGITS)
    assert_allclose(
        mnist.data.load(), np.where(GREY[:, None], 255, background) / 127.5 - 1, atol=1e-6
    )


@pytest.mark.parametrize(("rho", "n_own"), [(None, 99), (0.29, 29), (0.555, 55), (0, 0), (1, 100)])
def test_rho_is_exact_and_the_other_colours_are_even(folder, rho, n_own):
    table = counts(fetch(folder, rho=rho))
    assert (table.diagonal() == n_own).all()
    assert np.ptp(table[~np.eye(10, dtype=bool)]) <= 1


def test_the_test_set_is_unbiased_by_default(folder):
    assert (counts(fetch(folder, subset="test")) == 9).all()


def test_the_seed_decides_the_colours(folder):
    same, other = (fetch(folder, random_state=seed).sensitive_features for seed in (0, 1))
    assert_array_equal(same, fetch(folder).sensitive_features)
    assert (same != other).any()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t10k-images-idx3-ubyte", idx(GREY)[:-1]),
        ("t10k-images-idx3-ubyte", idx(GREY)[:9]),
        ("t10k-images-idx3-ubyte", idx(GREY[:, :14])),
        ("t10k-images-idx3-ubyte", idx(GREY[:0])),
        ("t10k-images-idx3-ubyte", idx(DIGITS)),
        ("t10k-images-idx3-ubyte", b"\0\0\x08\x03" + struct.pack(">3I", 2**32 - 1, 28, 28)),
        ("t10k-labels-idx1-ubyte", b"<html>Not found</html>"),
        ("t10k-labels-idx1-ubyte", idx(DIGITS[:899])),
        ("t10k-labels-idx1-ubyte", idx(DIGITS[:900] + 1)),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_named(folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} (is|should) .*source="):
        fetch(folder)
    assert not list((folder.parent / "cache").rglob("*.npz"))


@pytest.mark.parametrize(
    "options", [{"rho": 99}, {"rho": np.nan}, {"rho": "high"}, {"subset": "all"}]
)
def test_bad_options_are_refused(folder, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        fetch(folder, **options)


@pytest.mark.filterwarnings("error")
def test_real_mnist(real_data, data_home):
    train = fetch_biased_mnist(real_data, data_home=data_home)
    test = fetch_biased_mnist(real_data, data_home=data_home, subset="test")
    assert (train.data.shape, test.data.shape) == ((60_000, 3, 28, 28), (10_000, 3, 28, 28))
    assert train.target[:5].tolist() == [5, 0, 4, 1, 9]
    assert_array_equal(counts(train).diagonal(), np.bincount(train.target) * 99 // 100)
    assert len(pickle.dumps(train.data)) < 10_000_000


@pytest.mark.parametrize("row_shape", [(), (2, 3)])
def test_a_damaged_idx_file_gives_its_own_bytes_or_a_clear_error(row_shape):
    """IDX has no checksum of its own; the fetcher's SHA-256 catches a changed pixel."""
    shape = (4, *row_shape)
    header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
    errors = []
    for content in damaged(header + bytes(range(np.prod(shape))), 500):
        try:
            array = _mnist._read_idx("a.idx", content, row_shape)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert (array.shape, header + array.tobytes()) == (shape, content)
    assert len(errors) > 375
    assert all(error.startswith("a.idx is ") for error in errors)
