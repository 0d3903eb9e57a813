"""The standard's transforms, in each way that a file can encode them."""

import copy

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from pydicom import uid

from privsub.datasets import read_dicom
from tests.datasets.tables import damaged

pytestmark = pytest.mark.filterwarnings("error")

LUMINANCE = np.array([0.299, 0.587, 0.114])
SYNTAXES = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "big-endian": uid.ExplicitVRBigEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
    "RLE": uid.RLELossless,
}


def item(**fields):
    """A tuple is a VR and a value."""
    made = pydicom.Dataset()
    for name, value in fields.items():
        made.add_new(name, *value) if isinstance(value, tuple) else setattr(made, name, value)
    return made


def table(entries, n_bits, first=0, vr="OW", packed=False, name="LUT"):
    words = np.array(entries, "<u2")
    if packed:
        words = np.append(words, [0] * (len(words) % 2)).astype("u1").view("<u2")
    return {
        f"{name}Descriptor": ("SS" if first < 0 else "US", [len(entries) % 2**16, first, n_bits]),
        f"{name}Data": (vr, words.tobytes() if vr == "OW" else words.tolist()),
    }


def lut(*args, **options):
    return [item(**table(*args, **options))]


@pytest.fixture(params=SYNTAXES)
def shown(request, tmp_path):
    """What one row of pixels looks like, in each transfer syntax."""

    def shown(values, dtype="u2", kind="MONOCHROME2", n_bits=16, **fields):
        dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, **copy.deepcopy(fields))
        dataset.set_pixel_data(np.array([values], dtype), "RGB" if "YBR" in kind else kind, n_bits)
        syntax = SYNTAXES[request.param]
        if syntax.is_compressed:
            dataset.compress(syntax, encoding_plugin="pydicom")
        dataset.PhotometricInterpretation = kind  # pydicom writes only some kinds of YBR.
        dataset.file_meta.TransferSyntaxUID = syntax
        for element in () if syntax.is_little_endian else dataset.iterall():
            if element.VR == "OW":
                element.value = np.frombuffer(element.value, "u2").byteswap().tobytes()
        pydicom.dcmwrite(tmp_path / "a.dcm", dataset, enforce_file_format=True)
        return read_dicom(tmp_path / "a.dcm")[0]

    return shown


def test_tables_of_any_depth_packing_and_sign(shown):
    rng = np.random.default_rng(0)
    for n_bits, packed in [(8, True), (8, False), (10, False), (12, False), (16, False)]:
        for vr, first in [("US", -100), ("OW", -30000), ("OW", 40000)]:
            top = 2**n_bits - 1
            entries = np.array([0, *rng.integers(0, top, 299), top])
            positions = np.array([-5, 0, 1, 2, 299, 300, 305])
            sequence = lut(entries, n_bits, first, vr, packed)
            for keyword in ("ModalityLUTSequence", "VOILUTSequence"):
                image = shown(positions + first, "i2" if first < 0 else "u2", **{keyword: sequence})
                assert_allclose(image, entries[positions.clip(0, 300)] / top, atol=1e-6)


def test_a_voi_table_takes_its_sign_from_the_modality_transform(shown):
    ramp = [0, 51, 255]
    hounsfield = shown([24, 25, 26], RescaleIntercept=-1024, VOILUTSequence=lut(ramp, 8, -1000))
    assert_allclose(hounsfield, [0, 0.2, 1])
    voi = lut(ramp, 8, 40000)
    assert_allclose(shown([0, 1, 2], "i2", RescaleIntercept=40000, VOILUTSequence=voi), [0, 0.2, 1])
    modality = lut([40000, 40001, 40002], 16, -1)
    both = shown([-1, 0, 1], "i2", ModalityLUTSequence=modality, VOILUTSequence=voi)
    assert_allclose(both, [0, 0.2, 1])


def test_the_largest_and_the_smallest_table(shown):
    whole = lut(np.arange(2**16)[::-1], 16, -32768)
    assert_allclose(shown([-32768, 32767], "i2", VOILUTSequence=whole), [1, 0])
    assert_allclose(shown([0, 9], VOILUTSequence=lut([204], 8, vr="US")), 0.8)


@pytest.mark.parametrize(
    ("declared", "top", "white"),
    [(16, 4000, 4095), (16, 255, 255), (16, 30000, 65535), (12, 2047, 4095), (12, 65535, 65535)],
)
def test_a_voi_table_is_scaled_by_the_depth_that_it_uses(shown, declared, top, white):
    assert_allclose(shown([0, 1], VOILUTSequence=lut([0, top], declared)), [0, top / white])


def test_a_truncated_table_is_refused_where_a_pixel_needs_it(shown):
    short = [item(**table(range(10), 16) | {"LUTData": ("OW", bytes([0, 0, 255, 0, 0, 0]))})]
    assert_allclose(shown([0, 1], VOILUTSequence=short), [0, 1])
    with pytest.raises(ValueError, match="lookup tables is truncated"):
        shown([0, 3], VOILUTSequence=short)


@pytest.mark.parametrize(
    ("padding", "dtype", "fields"),
    [
        (-2000, "i2", {"PixelPaddingValue": ("SS", -2000)}),
        (-2000, "i2", {"PixelPaddingValue": ("US", 63536)}),
        (65535, "u2", {"PixelPaddingValue": ("SS", -1), "RescaleIntercept": -1024}),
        (5, "u2", {"PixelPaddingValue": ("US", 0), "PixelPaddingRangeLimit": ("US", 9)}),
        (900, "u2", {"PixelPaddingValue": ("US", 999), "PixelPaddingRangeLimit": ("US", 900)}),
        (999, "u2", {"PixelPaddingValue": ("US", 999), "WindowCenter": 200.5, "WindowWidth": 201}),
    ],
)
def test_padding_is_black_and_outside_the_range(shown, padding, dtype, fields):
    values = [padding, 100, 200, 300]
    assert_allclose(shown(values, dtype, **fields), [0, 0, 0.5, 1])
    assert_allclose(shown(values, dtype, "MONOCHROME1", **fields), [0, 1, 0.5, 0])
    assert_allclose(shown(values[:1], dtype, **fields), 0)


@pytest.mark.parametrize("padding", [-1e9, np.nan])
def test_padding_of_floats(tmp_path, padding):
    dataset = item(SOPClassUID=uid.ParametricMapStorage, FloatPixelPaddingValue=padding)
    dataset.set_pixel_data(np.zeros((1, 4), "u2"), "MONOCHROME2", 16)
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    dataset.BitsAllocated = 32
    dataset.FloatPixelData = np.array([padding, 1, 2, 3], "<f4").tobytes()
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert_allclose(read_dicom(tmp_path / "a.dcm")[0], [0, 0, 0.5, 1])


def test_each_transform_comes_from_the_frame_or_else_the_shared_group_or_else_the_top(shown):
    rescale = item(PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=-100)])
    exact = item(WindowCenter=100, WindowWidth=400, VOILUTFunction="LINEAR_EXACT")
    window = item(FrameVOILUTSequence=[exact])
    wrong = {"RescaleIntercept": 900, "WindowCenter": 0, "WindowWidth": 2}
    both = item(
        PixelValueTransformationSequence=[item(**wrong)], FrameVOILUTSequence=[item(**wrong)]
    )
    all_right = item()
    all_right.update(rescale)
    all_right.update(window)
    for frame, shared in [(rescale, window), (window, rescale), (all_right, both)]:
        groups = {
            "PerFrameFunctionalGroupsSequence": [frame],
            "SharedFunctionalGroupsSequence": [shared],
        }
        assert_allclose(shown([50, 100, 150], **groups, **wrong), [0.25, 0.5, 0.75])
    group = item(FrameVOILUTSequence=[item(VOILUTSequence=lut([51, 255], 8))])
    assert_allclose(shown([0, 1], SharedFunctionalGroupsSequence=[group]), [0.2, 1])


def test_the_presentation_shape_and_table(shown):
    assert_allclose(shown([0, 1, 4], PresentationLUTShape="INVERSE"), [1, 0.75, 0])
    assert_allclose(shown([0, 1, 2], PresentationLUTSequence=lut([0, 51, 255], 8)), [0, 0.2, 1])


@pytest.mark.parametrize(("dtype", "n_bits"), [("u1", 8), ("u2", 12), ("u2", 16)])
def test_colour_keeps_its_own_brightness(shown, dtype, n_bits):
    top, neutral = 2**n_bits - 1, 2 ** (n_bits - 1)
    colours = np.array([[top // 5] * 3, [top, 0, 0], [0, 0, top // 3]])
    assert_allclose(shown(colours, dtype, "RGB", n_bits), colours @ LUMINANCE / top, atol=1e-6)
    assert_allclose(shown([[top] * 3], dtype, "RGB", n_bits), 1)
    greys = [[top // 5, neutral, neutral], [top // 3, neutral + 9, neutral - 9]]
    assert_allclose(shown(greys, dtype, "YBR_FULL", n_bits), [1 / 5, 1 / 3], atol=0.003)


@pytest.mark.parametrize(
    ("declared", "top", "packed"),
    [(16, 65535, False), (8, 255, True), (8, 255, False), (16, 255, False), (16, 255, True)],
)
def test_a_palette_keeps_its_own_brightness(shown, declared, top, packed):
    colours = np.random.default_rng(0).integers(top // 4, top // 2, (300, 3))
    fields = {}
    for name, entries in zip(["Red", "Green", "Blue"], colours.T, strict=True):
        fields |= table(entries, declared, 10, packed=packed, name=f"{name}PaletteColorLookupTable")
    image = shown([0, 11, 300, 999], kind="PALETTE COLOR", **fields)
    assert_allclose(image, colours[[0, 1, 290, 299]] @ LUMINANCE / top, atol=1e-6)


def test_a_segmented_palette(shown):
    segments = np.array([0, 1, 13107, 1, 2, 39321], "<u2")  # One entry, then a line of two more.
    fields = {}
    for name in ("Red", "Green", "Blue"):
        fields[f"{name}PaletteColorLookupTableDescriptor"] = ("US", [3, 0, 16])
        fields[f"Segmented{name}PaletteColorLookupTableData"] = ("OW", segments.tobytes())
    assert_allclose(shown([0, 1, 2], kind="PALETTE COLOR", **fields), [0.2, 0.4, 0.6], atol=1e-6)


def test_partial_ybr_runs_from_16_to_235(shown):
    levels = [[16, 128, 128], [89, 128, 128], [235, 128, 128]]
    assert_allclose(shown(levels, "u1", "YBR_PARTIAL_420", 8), [0, 1 / 3, 1], atol=1e-6)


def test_damaged_tables_and_groups_give_an_image_or_an_error_that_names_the_file(tmp_path):
    group = item(
        PixelValueTransformationSequence=[item(ModalityLUTSequence=lut(range(8), 12, -2))],
        FrameVOILUTSequence=[item(VOILUTSequence=lut(range(0, 256, 32), 8, packed=True))],
    )
    dataset = item(SharedFunctionalGroupsSequence=[group], PixelPaddingValue=("SS", -9))
    dataset.update({"SOPClassUID": uid.EnhancedCTImageStorage, "SOPInstanceUID": "1.2"})
    dataset.set_pixel_data(
        np.array([[-9, -2, 2, 5]], "i2"), "MONOCHROME2", 16, generate_instance_uid=False
    )
    dataset.save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    assert_allclose(read_dicom(path)[0] * 255, [0, 0, 128, 224])
    errors = []
    for content in damaged(path.read_bytes(), 200):
        path.write_bytes(content)
        try:
            image = read_dicom(path)
            assert 0 <= image.min() <= image.max() <= 1
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 50
    assert all(str(path) in error for error in errors)
