import multiprocessing
import os
import shutil
import struct
import sys
import warnings

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import get_decoder

from benchmarks._dicom_files import compress_lossless, write_dicom
from privsub._io.images.dicom import jpeg_2000_claims, jpeg_claims
from privsub.datasets import read_dicom
from tests.datasets.images import write_scan
from tests.datasets.tables import damaged

pytestmark = pytest.mark.filterwarnings("error")

RAMP = np.array([[0, 100, 200, 300, 400]], np.uint16)
OWN_RANGE = [0, 0.25, 0.5, 0.75, 1]
WINDOW = {"WindowCenter": 200.5, "WindowWidth": 201}
WINDOWED = [0, 0, 0.5, 1, 1]


def shipped(name):
    return get_testdata_file(name, download=False)


def table(first, entries, n_bits, vr="US"):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, n_bits])
    item.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else list(map(int, entries)))
    return [item]


@pytest.fixture
def shown(tmp_path):
    def shown(pixels=RAMP, **fields):
        image = read_dicom(write_dicom(tmp_path / "a.dcm", pixels, **fields))
        assert (image.dtype, image.shape) == (np.float32, pixels.shape)
        return image[0]

    return shown


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("n_bits", [8, 10, 12, 15, 16])
def test_every_depth_fills_the_range_in_both_polarities(shown, n_bits, signed):
    dtype = f"{'ui'[signed]}{1 + (n_bits > 8)}"
    levels = np.array([[0, 2 ** (n_bits - 2), 2**n_bits - 1]])
    pixels = (levels - signed * 2 ** (n_bits - 1)).astype(dtype)
    expected = levels[0] / levels.max()
    assert_allclose(shown(pixels, BitsStored=n_bits), expected, atol=1e-6)
    inverted = shown(pixels, BitsStored=n_bits, PhotometricInterpretation="MONOCHROME1")
    assert_allclose(inverted, 1 - expected, atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (WINDOW, WINDOWED),
        ({"WindowCenter": [200.5, 9], "WindowWidth": [201, 9]}, WINDOWED),
        ({"WindowCenter": 200.5, "WindowWidth": 801}, [0.25, 0.375, 0.5, 0.625, 0.75]),
        (WINDOW | {"VOILUTFunction": "", "VOILUTSequence": []}, WINDOWED),
        (WINDOW | {"RescaleSlope": None, "RescaleIntercept": ""}, WINDOWED),
        (WINDOW | {"RescaleSlope": 2, "RescaleIntercept": -400}, [0, 0, 0, 0.5, 1]),
        (WINDOW | {"RescaleSlope": -1, "RescaleIntercept": 400}, WINDOWED[::-1]),
        (WINDOW | {"RescaleIntercept": 100}, [0, 0.5, 1, 1, 1]),
        (
            {"WindowCenter": 200, "WindowWidth": 400, "VOILUTFunction": "SIGMOID"},
            1 / (1 + np.exp([2, 1, 0, -1, -2])),
        ),
        ({"WindowCenter": None, "WindowWidth": ""}, OWN_RANGE),
        ({"WindowCenter": 200}, OWN_RANGE),
        ({"WindowCenter": 0, "WindowWidth": 0}, OWN_RANGE),
        ({"StudyInstanceUID": "5776db0cec75", "SOPInstanceUID": "0a.b"}, OWN_RANGE),
        ({"ModalityLUTSequence": table(0, np.arange(401) ** 2 // 4, 16)}, np.square(OWN_RANGE)),
    ],
)
def test_windows_and_rescales(shown, fields, expected):
    assert_allclose(shown(**fields), expected, atol=1e-6)


def test_monochrome1_is_inverted_once_and_after_windowing(shown):
    fields = {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}
    assert_allclose(shown(**fields, WindowCenter=100.5, WindowWidth=201), [1, 0.5, 0, 0, 0])


@pytest.mark.parametrize(
    ("n_bits", "dtype", "vr"),
    [(12, "u2", "US"), (16, "<u2", "OW"), (8, "u2", "US"), (8, "u1", "OW")],
)
def test_a_rescale_then_a_voi_table_which_wins_over_a_window(shown, n_bits, dtype, vr):
    entries = np.rint(np.linspace(0, 1, 400) ** 2 * (2**n_bits - 1)).astype(dtype)
    voi = table(10, entries, n_bits, vr)
    image = shown(RescaleSlope=1.5, RescaleIntercept=-100.2, VOILUTSequence=voi, **WINDOW)
    assert_allclose(image, entries[[0, 40, 190, 340, 399]] / (2**n_bits - 1), atol=1e-6)


def test_a_flat_image_is_finite(shown):
    assert_array_equal(shown(np.full((1, 3), 7, np.uint8)), 0)


def test_resizing_averages_and_takes_height_then_width(tmp_path):
    stripes = np.tile(np.array([0, 255], np.uint8), (40, 30))
    image = read_dicom(str(write_dicom(tmp_path / "a.dcm", stripes)), size=(4, 6))
    assert (image.shape, image.dtype) == ((4, 6), np.float32)
    assert_allclose(image, 0.5, atol=0.02)


def test_a_real_window_follows_the_standards_formula():
    dataset = pydicom.dcmread(shipped("MR_small.dcm"))
    linear = (dataset.pixel_array - (dataset.WindowCenter - 0.5)) / (dataset.WindowWidth - 1) + 0.5
    assert_allclose(read_dicom(dataset.filename), linear.clip(0, 1), atol=1e-6)


@pytest.mark.parametrize(
    "syntax", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"]
)
def test_every_lossless_syntax_gives_the_same_image(syntax):
    expected = read_dicom(shipped("MR_small.dcm"))
    assert_array_equal(read_dicom(shipped(f"MR_small_{syntax}.dcm")), expected)


@pytest.mark.parametrize("i", [0, 1], ids=["MONOCHROME1", "MONOCHROME2"])
def test_jpeg_lossless(tmp_path, i):
    expected = read_dicom(path := write_scan(tmp_path / "a.dcm", i))
    compress_lossless(path)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == "1.2.840.10008.1.2.4.70"
    assert_array_equal(read_dicom(path), expected)


@pytest.mark.parametrize(
    "name", ["SC_rgb_jpeg_gdcm", "SC_rgb_jpeg_dcmtk", "examples_palette", "rtdose_1frame"]
)
def test_colour_and_32_bits_become_grey(name):
    image = read_dicom(shipped(f"{name}.dcm"))
    assert (image.ndim, image.dtype) == (2, np.float32)
    assert_allclose([image.min(), image.max()], [0, 1], atol=0.004)


def test_a_file_without_its_preamble_is_read(tmp_path):
    dataset = pydicom.dcmread(shipped("MR_small_implicit.dcm"))
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as(tmp_path / "bare")
    assert_array_equal(read_dicom(tmp_path / "bare"), read_dicom(shipped("MR_small.dcm")))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rtplan.dcm", "no pixels"),
        ("README.txt", "not DICOM"),
        ("MR_truncated.dcm", "less than expected"),
        ("rtdose.dcm", "15 frames"),
    ],
)
def test_an_unusable_file_is_named(name, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read_dicom(shipped(name))


def test_a_missing_file_is_not_called_corrupt(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.dcm"):
        read_dicom(tmp_path / "absent.dcm")


def test_a_huge_size_is_refused_in_either_header(tmp_path):
    with pytest.raises(ValueError, match="claims 65535 x 65535 pixels"):
        read_dicom(write_dicom(tmp_path / "a.dcm", RAMP, Rows=65535, Columns=65535))
    compress_lossless(path := write_scan(tmp_path / "b.dcm", 1))
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc3") + 5, 60000, 60000)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="JPEG data claims 60000 x 60000"):
        read_dicom(path)


@pytest.mark.parametrize(("offset", "value"), [(6, 255), (15, 0), (16, 0), (16, 255)])
def test_jpeg_headers_that_would_abort_the_decoder_are_refused(tmp_path, offset, value):
    compress_lossless(path := write_scan(tmp_path / "a.dcm", 1))
    content = bytearray(path.read_bytes())
    content[content.index(b"\xff\xd8\xff") + offset] = value
    path.write_bytes(content)
    with pytest.raises(ValueError, match="JPEG data is truncated or damaged"):
        read_dicom(path)


def test_a_missing_decoder_or_extra_names_what_to_install(tmp_path, monkeypatch):
    path = shutil.copy(shipped("SC_rgb_jpeg_gdcm.dcm"), tmp_path)
    monkeypatch.setattr(get_decoder(pydicom.uid.JPEGLosslessSV1), "_available", {})
    with pytest.raises(ImportError, match=r"JPEG Lossless.*pip install python-gdcm"):
        read_dicom(path)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ImportError, match=r"pip install .*\[images\]"):
        read_dicom(path)


def test_damage_gives_an_image_or_an_error_that_names_the_file(tmp_path):
    path, errors = write_dicom(tmp_path / "a.dcm", RAMP, RescaleSlope=2, **WINDOW), []
    for content in damaged(path.read_bytes(), 300):
        path.write_bytes(content)
        try:
            image = read_dicom(path)
            assert 0 <= image.min() <= image.max() <= 1
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 100
    assert all(str(path) in error for error in errors)


def stream_of(path):
    return get_frame(pydicom.dcmread(path).PixelData, 0, number_of_frames=1)


def with_stream(source, stream, path):
    dataset = pydicom.dcmread(source)
    dataset.PixelData = encapsulate([bytes(stream)])
    dataset.save_as(path)
    return path


def test_a_huge_size_is_refused_in_jpeg_2000(tmp_path):
    stream = bytearray(stream_of(source := shipped("MR_small_jp2klossless.dcm")))
    struct.pack_into(">II", stream, 8, 60000, 50000)
    with pytest.raises(ValueError, match="JPEG data claims 60000 x 50000"):
        read_dicom(with_stream(source, stream, tmp_path / "a.dcm"))


def test_a_file_that_aborts_gdcm_is_an_error_and_the_next_is_read(tmp_path):
    expected = read_dicom(path := write_scan(tmp_path / "a.dcm", 1))
    compress_lossless(path)
    dataset = pydicom.dcmread(path)
    dataset.BitsAllocated = 32
    dataset.save_as(tmp_path / "b.dcm")
    with pytest.raises(ValueError, match=r"b\.dcm: .*crashed"):
        read_dicom(tmp_path / "b.dcm")
    assert_array_equal(read_dicom(path), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_daemon_such_as_a_data_loaders_worker_reads_compressed_files():
    expected = read_dicom(path := shipped("MR_small_jp2klossless.dcm"))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(read_dicom, [path]).get(60), expected)
    assert_array_equal(read_dicom(path), expected)


def test_jpeg_data_with_a_piece_missing_is_never_filled_in(tmp_path):
    compress_lossless(path := write_scan(tmp_path / "a.dcm", 1))
    stream = stream_of(path)
    for cut in np.random.default_rng(0).integers(2, len(stream) - 20, 15):
        for ending in (b"", b"\xff\xd9"):
            with pytest.raises(ValueError, match=r"b\.dcm: .*damaged"):
                read_dicom(with_stream(path, stream[:cut] + ending, tmp_path / "b.dcm"))


def test_jpeg_data_with_bytes_left_over_is_read_with_a_warning(tmp_path):
    expected = read_dicom(path := write_scan(tmp_path / "a.dcm", 1))
    compress_lossless(path)
    stream = stream_of(path).rpartition(b"\xff\xd9")[0] + bytes(20) + b"\xff\xd9"
    with pytest.warns(UserWarning, match="bytes left over"):
        assert_array_equal(read_dicom(with_stream(path, stream, path)), expected)


@pytest.mark.parametrize("name", ["SC_rgb_jpeg_dcmtk", "MR_small_jp2klossless", "MR_small_RLE"])
def test_damaged_compressed_pixels_give_an_image_or_an_error(tmp_path, name):
    """These formats have no checksum, so a changed byte can be another valid image."""
    warnings.filterwarnings("ignore", ".*bytes left over")
    expected, errors = read_dicom(source := shipped(f"{name}.dcm")), []
    for stream in damaged(stream_of(source), 20):
        try:
            assert read_dicom(with_stream(source, stream, tmp_path / "a")).shape == expected.shape
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) >= 5
    assert all(str(tmp_path / "a") in error for error in errors)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("SC_rgb_jpeg_gdcm", jpeg_claims),
        ("MR_small_jpeg_ls_lossless", jpeg_claims),
        ("MR_small_jp2klossless", jpeg_2000_claims),
    ],
)
def test_a_damaged_jpeg_header_gives_the_size_that_it_holds_or_an_error(name, read):
    dataset = pydicom.dcmread(shipped(f"{name}.dcm"))
    header, errors = stream_of(dataset.filename)[:160], set()
    assert read(header) == (dataset.Rows, dataset.Columns, dataset.BitsStored)
    for stream in damaged(header, 500):
        try:
            height, width, _ = read(stream)
        except ValueError as error:
            errors.add(str(error))
            continue
        if read is jpeg_claims:
            assert struct.pack(">HH", height, width) in stream
        elif stream[:24] == header[:24]:
            assert (height, width) == (dataset.Rows, dataset.Columns)
    assert errors == {"its JPEG data is truncated or damaged"}


@pytest.mark.parametrize(("dtype", "n_bits"), [("u1", 16), ("u2", 8)])
def test_the_depth_of_the_jpeg_data_wins_and_another_shape_is_refused(tmp_path, dtype, n_bits):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (8, 6), dtype)
    expected = read_dicom(path := write_dicom(tmp_path / "a.dcm", pixels))
    compress_lossless(path)
    dataset = pydicom.dcmread(path)
    dataset.update({"BitsAllocated": n_bits, "BitsStored": n_bits, "HighBit": n_bits - 1})
    dataset.save_as(path)
    assert_array_equal(read_dicom(path), expected)
    dataset.update({"Rows": 6, "Columns": 8})
    dataset.save_as(path)
    with pytest.raises(ValueError, match="claims 6 x 8 pixels, and its header 8 x 6"):
        read_dicom(path)
