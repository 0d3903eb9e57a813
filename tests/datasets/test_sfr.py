import shutil
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.data import get_testdata_file

from privsub.datasets import load_sfr, read_dicom
from tests.datasets.images import edit, sfr_file, sfr_study, write_scan, write_sfr
from tests.datasets.tables import damaged

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("cache")]


@pytest.fixture
def folder(tmp_path):
    return write_sfr(tmp_path / "sfr")


def test_two_classes_with_sex_patients_and_bright_bone(folder):
    sfr = load_sfr(folder)
    assert sfr.data.shape == (8, 1, 448, 448)
    assert sfr.target_names == ["Negative for Pneumonia", "Typical Appearance"]
    assert sfr.target.tolist() == [0, 1] * 4
    assert "".join(sfr.sensitive_names[s] for s in sfr.sensitive_features) == "FFMMFFMM"
    assert sfr.groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert_array_equal(np.asarray(sfr.data)[:, 0, :200].mean(axis=(1, 2)) > 0.5, sfr.target)
    assert_allclose(sfr.data[3][0], read_dicom(sfr.filenames[3], 448), atol=1e-5)


def test_the_other_classes_may_be_blank(folder):
    edit(folder / "train_study_level.csv", ",1,0,0,0", ",1,0,,")
    assert load_sfr(folder, size=4).target.tolist() == [0, 1] * 4


def test_subsets_share_no_patient(tmp_path):
    folder = write_sfr(tmp_path / "sfr", 30)
    whole = load_sfr(folder, size=4)
    parts = {name: load_sfr(folder, size=4, subset=name) for name in set(whole.partition)}
    sizes = {name: len(part.target) for name, part in parts.items()}
    assert sizes == {"train": 24, "validation": 2, "test": 4}
    assert sum(len(set(part.groups)) for part in parts.values()) == len(set(whole.groups)) == 15
    assert_array_equal(parts["test"].filenames, whole.filenames[whole.partition == "test"])


def test_either_the_folders_or_the_image_table_give_the_study(folder, tmp_path):
    flat = shutil.copytree(folder, tmp_path / "flat", ignore=shutil.ignore_patterns("train"))
    for path in (folder / "train").rglob("*.dcm"):
        shutil.copy(path, flat)
    (folder / "train_image_level.csv").unlink()
    assert load_sfr(flat, size=4).target.tolist() == load_sfr(folder, size=4).target.tolist()


def test_a_file_whose_folder_and_row_disagree_gets_no_label(folder):
    edit(folder / "train_image_level.csv", sfr_study(2), sfr_study(3))
    with pytest.raises(ValueError, match=f"more than one study.*{sfr_study(2)} and {sfr_study(3)}"):
        load_sfr(folder, size=4)
    with pytest.warns(UserWarning, match="Skipped 1 of 8"):
        assert list(load_sfr(folder, size=4, errors="skip").skipped) == [str(sfr_file(folder, 2))]


def test_missing_images_are_counted_in_one_warning(folder):
    for i in (2, 5, 8):  # The last is of a class that is not loaded.
        sfr_file(folder, i).unlink()
    with pytest.warns(UserWarning, match="2 images of the label tables are not") as caught:
        assert load_sfr(folder, size=4).target.tolist() == [0, 1, 1, 0, 0, 1]
    assert len(caught) == 1


@pytest.mark.parametrize(("i", "mangled"), [(0, "123456789"), (1, "1.23457E+18")])
def test_a_mangled_study_id_is_reported_and_its_image_kept(folder, i, mangled):
    edit(folder / "train_image_level.csv", sfr_study(i), mangled)
    with pytest.warns(UserWarning, match=f"line {i + 2} has '{mangled[:7]}.*mangled"):
        assert load_sfr(folder, size=4).target.tolist() == [0, 1] * 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("123456789e10_study", "1.23457E+18", r"mangled it\); line 3"),
        (",1,0,0,0", ",1,1,0,0", "exactly one class; line 2"),
        (",1,0,0,0", ",0,0,0,0", "exactly one class; line 2"),
        ("Typical Appearance", "Typical", "no column 'Typical Appearance'"),
    ],
)
def test_a_bad_study_table_is_refused(folder, old, new, message):
    edit(folder / "train_study_level.csv", old, new)
    with pytest.raises(ValueError, match=message):
        load_sfr(folder, size=4)


FAULTS = {
    "no PatientSex": lambda path: write_scan(path, 3, PatientSex=None),
    "has no PatientSex": lambda path: write_scan(path, 3, PatientSex=""),
    "no PatientID": lambda path: write_scan(path, 3, PatientID=None),
    "no pixels": lambda path: shutil.copy(get_testdata_file("rtplan.dcm", download=False), path),
    "less than expected": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "not DICOM": lambda path: path.write_bytes(b""),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_unusable_file_is_named_or_skipped(folder, cause):
    FAULTS[cause](path := sfr_file(folder, 3))
    with pytest.raises(ValueError, match=f"{path.name}.*{cause}.*errors='skip'"):
        load_sfr(folder, size=4)
    with pytest.warns(UserWarning, match="Skipped 1 of 8"):
        sfr = load_sfr(folder, size=4, errors="skip")
    assert cause in sfr.skipped[str(path)]
    assert sfr.target.tolist() == [0, 1, 0, 0, 1, 0, 1]
    assert_array_equal(np.asarray(sfr.data)[:, 0, 0, 0] > 0.5, sfr.target)


def test_a_folder_of_unusable_files_is_an_error_even_when_skipping(folder):
    for path in folder.rglob("*.dcm"):
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="None of the images can be used"):
        load_sfr(folder, errors="skip")


def test_an_incomplete_folder_says_what_it_lacks(folder):
    with pytest.raises(FileNotFoundError, match=r"no train_study_level\.csv.*kaggle"):
        load_sfr(folder / "train")


@pytest.mark.parametrize("name", ["train_study_level.csv", "train_image_level.csv"])
def test_a_damaged_table_never_gives_a_wrong_label(folder, name):
    warnings.simplefilter("ignore", UserWarning)
    errors = []
    for content in damaged((folder / name).read_bytes(), 24):
        (folder / name).write_bytes(content)
        try:
            sfr = load_sfr(folder, size=4)
            assert_array_equal(np.asarray(sfr.data)[:, 0, 0, 0] > 0.5, sfr.target)
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 6
    assert all(name in error for error in errors)
