import pickle
import shutil
import struct
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from privsub.datasets import ImageArray, load_celeba
from tests.datasets.images import ATTRIBUTES, celeba_bits, edit, write_celeba
from tests.datasets.tables import damaged

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("cache")]

ATTRIBUTE_FILE = "Anno/list_attr_celeba.txt"
PARTITION_FILE = "Eval/list_eval_partition.txt"
IDENTITY_FILE = "Anno/identity_CelebA.txt"


@pytest.fixture
def folder(tmp_path):
    return write_celeba(tmp_path / "celeba")


def image(folder, number):
    return folder / "Img" / "img_align_celeba" / f"{number:06d}.jpg"


@pytest.mark.parametrize("kaggle", [False, True])
def test_both_layouts_give_images_that_match_their_labels(tmp_path, kaggle):
    celeba = load_celeba(write_celeba(tmp_path / "celeba", kaggle=kaggle))
    assert isinstance(celeba.data, ImageArray)
    assert celeba.data.shape == (16, 3, 224, 224)
    assert list(celeba.attributes) == ATTRIBUTES
    assert_array_equal(celeba.attributes, celeba_bits(16))
    labels = np.column_stack([celeba.target, celeba.sensitive_features])
    assert_allclose(np.asarray(celeba.data)[:, :2, 0, 0], labels * 200 / 255, atol=0.02)
    assert celeba.partition.tolist() == ["train"] * 8 + ["validation"] * 4 + ["test"] * 4
    assert (celeba.groups is None) == kaggle


def test_a_blank_stops_only_an_attribute_that_is_used(tmp_path):
    folder = write_celeba(tmp_path / "celeba", 4, kaggle=True)
    edit(folder / "list_attr_celeba.csv", "000002.jpg,1,-1,", "000002.jpg,1,,")
    glasses = load_celeba(folder, size=4).attributes["Eyeglasses"]
    assert glasses.fillna(-1).tolist() == [0, -1, 1, 1]
    with pytest.raises(ValueError, match=r"Eyeglasses must be .* line 3"):
        load_celeba(folder, size=4, utility="Eyeglasses")


def test_any_attributes_subset_and_size(folder):
    test = load_celeba(
        folder, utility="male", private=["Eyeglasses", "blond hair"], subset="test", size=(9, 5)
    )
    assert test.data[0].shape == (3, 9, 5)
    assert test.target_names == ["not Male", "Male"]
    assert_array_equal(test.sensitive_features, celeba_bits(16)[12:, [1, 0]])
    assert test.groups.tolist() == [106, 106, 107, 107]
    assert load_celeba(folder, size=None).data.shape == (16, 3, 22, 18)


@pytest.mark.parametrize("use_cache", [False, True])
def test_the_pickle_holds_no_pixels_and_no_private_module(folder, use_cache):
    images = load_celeba(folder, size=64, cache=use_cache).data
    saved = pickle.dumps(images)
    assert len(saved) < 3000
    assert b"privsub.datasets._" not in saved
    assert_array_equal(pickle.loads(saved), load_celeba(folder, size=64).data)


def test_missing_images_are_counted_in_one_warning(folder):
    for number in (1, 2, 9):
        image(folder, number).unlink()
    with pytest.warns(UserWarning, match="3 of the 16 images") as caught:
        celeba = load_celeba(folder)
    assert len(caught) == 1
    assert_array_equal(celeba.attributes, np.delete(celeba_bits(16), [0, 1, 8], axis=0))
    assert celeba.groups[:3].tolist() == [101, 101, 102]


def test_png_is_read_and_uncropped_namesakes_are_ignored(folder):
    image(folder, 1).unlink()
    Image.new("L", (5, 5), 51).save(image(folder, 1).with_suffix(".png"))
    (folder / "img_celeba").mkdir()
    Image.new("RGB", (9, 9), "white").save(folder / "img_celeba" / "000001.jpg")
    assert_allclose(load_celeba(folder).data[0], 0.2)


def test_without_its_file_the_partition_follows_the_official_numbers(folder):
    (folder / PARTITION_FILE).unlink()
    (folder / IDENTITY_FILE).unlink()
    for old, new in zip((13, 14, 15, 16), (162770, 162771, 182637, 182638), strict=True):
        image(folder, old).rename(image(folder, new))
        edit(folder / ATTRIBUTE_FILE, f"{old:06d}.jpg", f"{new}.jpg")
    expected = ["train", "validation", "validation", "test"]
    assert load_celeba(folder).partition[-4:].tolist() == expected


@pytest.mark.parametrize("use_cache", [False, True])
def test_a_corrupt_image_is_named_or_skipped(folder, use_cache):
    image(folder, 1).write_bytes(image(folder, 1).read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"000001\.jpg.*errors='skip'"):
        load_celeba(folder, size=8, cache=use_cache).data.load()
    with pytest.warns(UserWarning, match="Skipped 1 of 16"):
        celeba = load_celeba(folder, size=None, cache=use_cache, errors="skip")
    assert list(celeba.skipped) == [str(image(folder, 1))]
    assert_array_equal(celeba.data.load()[:, 0, 0, 0] > 0.5, celeba.target)
    assert len(celeba.groups) == len(celeba.partition) == len(celeba.filenames) == 15


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_huge_image_is_refused_before_decoding(folder, side):
    content = bytearray(image(folder, 1).read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    image(folder, 1).write_bytes(content)
    with pytest.raises(ValueError, match=r"000001\.jpg.* limit"):
        load_celeba(folder).data[0]


def test_a_table_cut_at_a_line_end_is_noticed(folder):
    for name in (PARTITION_FILE, ATTRIBUTE_FILE):
        (folder / name).write_text("\n".join((folder / name).read_text().splitlines()[:-1]))
        if name == PARTITION_FILE:
            with pytest.raises(ValueError, match="lacks 1 of the images"):
                load_celeba(folder)
    with pytest.warns(UserWarning, match="announces 16 images and lists 15"):
        load_celeba(folder)


@pytest.mark.parametrize("name", [ATTRIBUTE_FILE, PARTITION_FILE, IDENTITY_FILE])
def test_a_damaged_table_loads_or_is_named(folder, name):
    warnings.simplefilter("ignore", UserWarning)
    errors = []
    for content in damaged((folder / name).read_bytes(), 24):
        (folder / name).write_bytes(content)
        try:
            assert set(load_celeba(folder).target) <= {0, 1}
        except (ValueError, FileNotFoundError) as error:
            errors.append(str(error))
    assert len(errors) > 8
    assert all(name.partition("/")[2] in error for error in errors)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"utility": "Blonde_Hair"}, "Did you mean 'Blond_Hair'"),
        ({"utility": "Male"}, "both kept and hidden"),
        ({"subset": "val"}, "subset must be one of"),
        ({"errors": "ignore"}, "errors must be one of"),
        ({"size": 0}, "size must be"),
        ({"size": (3, 8, 8)}, "size must be"),
        ({"size": 8.5}, "size must be"),
    ],
)
def test_bad_options_are_refused(folder, options, message):
    with pytest.raises(ValueError, match=message):
        load_celeba(folder, **options)


def test_an_extra_name_never_shifts_the_attributes(folder):
    edit(folder / ATTRIBUTE_FILE, "Young", "Young Old")
    with pytest.raises(ValueError, match="no column of image names"):
        load_celeba(folder, utility="Eyeglasses")


def test_an_incomplete_folder_says_what_it_lacks(folder):
    with pytest.raises(FileNotFoundError, match=r"does not exist\. Get CelebA"):
        load_celeba(folder / "typo")
    with pytest.raises(FileNotFoundError, match="holds no list_attr_celeba"):
        load_celeba(folder / "Img")
    shutil.rmtree(folder / "Img")
    (folder / "img_align_celeba.zip").touch()
    with pytest.raises(FileNotFoundError, match=r"inside img_align_celeba\.zip, unpack"):
        load_celeba(folder)


def numbered(folder, ids, files):
    """Rows whose ``Male`` alternates from 0, and images that all differ."""
    rows = [f"{name},1,{i % 2}" for i, name in enumerate(ids)]
    folder.mkdir(exist_ok=True)
    (folder / "list_attr_celeba.csv").write_text("\n".join(["image_id,Blond_Hair,Male", *rows]))
    for i, name in enumerate(files):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2), 40 * i).save(folder / name)
    return folder


OFFICIAL = ["000001.jpg", "000002.jpg"]


@pytest.mark.parametrize(
    ("ids", "files", "message"),
    [
        (OFFICIAL, ["1.jpg", "2.jpg"], "CelebA-HQ"),
        (OFFICIAL, ["00001.png", "00002.png"], "CelebA-HQ"),
        (OFFICIAL, ["000000.jpg", *OFFICIAL], "CelebA-HQ"),
        (["1", "2"], ["0.jpg", "1.jpg", "2.jpg"], "CelebA-HQ"),
        (["1", "2"], ["1.jpg", *OFFICIAL], "with leading zeros or one without"),
        (["1.jpg", "2.jpg"], OFFICIAL, "holds no image that"),
        (OFFICIAL, ["000001.mask.png"], "holds no image that"),
        (OFFICIAL, ["train/000001.jpg", "test/000001.jpg"], "fit the same row"),
        (["0.jpg", "1.jpg"], ["0.jpg", "1.jpg"], "list_eval_partition"),
    ],
)
def test_an_image_that_may_be_another_photograph_gets_no_label(tmp_path, ids, files, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_celeba(numbered(tmp_path, ids, files))


@pytest.mark.parametrize("ids", [OFFICIAL, ["1", "2"], ["1.0", "2.0"], ["a/000001.png", "000002"]])
def test_celebas_own_numbers_match_in_any_spelling(tmp_path, ids):
    celeba = load_celeba(numbered(tmp_path, ids, [*OFFICIAL, "hq/0.jpg", "hq/3.jpg"]))
    assert celeba.filenames.tolist() == [str(tmp_path / name) for name in OFFICIAL]
    assert celeba.sensitive_features.tolist() == [0, 1]


def test_celeba_hq_beside_celeba_is_ignored(tmp_path):
    folder = numbered(tmp_path, OFFICIAL, ["z/000002.jpg", "0.jpg", "1.jpg", "2.jpg"])
    with pytest.warns(UserWarning, match="1 of the 2 images"):
        assert load_celeba(folder).filenames.tolist() == [str(folder / "z/000002.jpg")]


def test_renumbered_images_need_tables_with_their_own_numbers(tmp_path):
    folder = numbered(tmp_path, ["1", "2"], ["1.jpg", "2.jpg"])
    (folder / "list_eval_partition.txt").write_text("000001.jpg 0\n000002.jpg 2\n")
    with pytest.raises(ValueError, match="lacks 2 of the images"):
        load_celeba(folder)
    (folder / "list_eval_partition.txt").write_text("1.jpg 0\n2.jpg 2\n")
    assert load_celeba(folder).partition.tolist() == ["train", "test"]
    (folder / "CelebA-HQ-to-CelebA-mapping.txt").touch()
    with pytest.raises(ValueError, match="numbered as in CelebA-HQ"):
        load_celeba(folder)
