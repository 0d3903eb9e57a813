"""What the four table data sets return, from made-up files and from the real ones."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from privsub._input.labels import read_labels
from privsub.datasets import _adult, fetch_adult, fetch_cmu_faces, fetch_har, fetch_semeion
from privsub.datasets._bunch import declared
from tests.datasets import tables

pytestmark = pytest.mark.filterwarnings("ignore:In .* the checksum of")
no_warnings = pytest.mark.filterwarnings("error")

FILES = {
    fetch_har: tables.har_files(),
    fetch_cmu_faces: tables.face_files(),
    fetch_semeion: tables.semeion_files(),
    fetch_adult: tables.adult_files(),
}


@pytest.fixture
def fetch(tmp_path):
    def fetch(fetcher, changed=None, **options):
        source = tables.write(tmp_path / "source", FILES[fetcher] | (changed or {}))
        return fetcher(source, data_home=tmp_path / "home", **options)

    return fetch


@pytest.mark.parametrize("fetcher", FILES)
def test_frames_hold_the_same_labels_as_arrays(fetch, fetcher):
    arrays, frames = fetch(fetcher), fetch(fetcher, as_frame=True)
    assert arrays.data.dtype == np.float64
    assert arrays.data.shape == (len(arrays.target), len(set(arrays.feature_names)))
    assert_array_equal(frames.target, arrays.target)
    assert_array_equal(frames.sensitive_features, arrays.sensitive_features)
    labels = [frames.target.name, frames.sensitive_features.name]
    assert list(frames.frame) == [*frames.data, *labels]
    assert frames.frame.columns.is_unique
    assert "Credit" in arrays.DESCR


def test_har_numbers_recordings_and_repeated_names(fetch):
    har = fetch(fetch_har)
    assert [har.target_names[code] for code in har.target[1:3]] == ["WALKING", "SITTING"]
    assert har.groups.tolist() == [0, 0, 1, 2, 3, 4]
    assert har.feature_names[1:] == ["energy()-1,8", "energy()-1,8.1"]


def test_har_selects_people_and_parts(fetch):
    assert_array_equal(fetch(fetch_har, subjects=range(2, 4)).data, tables.HAR_DATA[3:])
    assert_array_equal(fetch(fetch_har, subset="test").data, tables.HAR_DATA[4:])


@pytest.mark.parametrize("scale", [1, 2, 4])
def test_faces_are_scaled_by_maxval_and_bad_files_are_skipped(fetch, scale):
    faces = fetch(fetch_cmu_faces, scale=scale)
    assert faces.images.shape == (8, 120 // scale, 128 // scale)
    assert_allclose(faces.data.mean(axis=1), np.arange(8) / 100)
    assert [faces.target_names[code] for code in faces.target[1:3]] == ["left", "up"]
    assert faces.sensitive_features.tolist() == [0, 1] * 4
    assert faces.groups.tolist() == [0] * 4 + [1] * 4


def test_faces_have_no_groups_when_the_person_is_a_label(fetch):
    faces = fetch(fetch_cmu_faces, utility="sunglasses", private=["person", "pose"])
    assert faces.sensitive_features[-1].tolist() == [1, 3]
    assert faces.sensitive_names[0] == ["aa", "bb"]
    assert faces.groups is None


def test_semeion_splits_the_digit(fetch):
    semeion = fetch(fetch_semeion)
    assert semeion.target.tolist() == [0, 1, 2, 3, 4] + [-1] * 5
    assert semeion.sensitive_features.tolist() == [-1] * 5 + [5, 6, 7, 8, 9]
    assert np.argwhere(semeion.images[3]).tolist() == [[1, 3]]
    swapped = fetch(fetch_semeion, private_classes=range(5))
    assert_array_equal(swapped.target, semeion.sensitive_features)


def test_adult_is_one_hot_without_the_private_column(fetch):
    adult = fetch(fetch_adult)
    columns = dict(zip(adult.feature_names, adult.data.T.tolist(), strict=True))
    assert (columns["age"], columns["workclass_Unknown"]) == ([30, 41, 52], [0, 1, 0])
    assert not [name for name in columns if "sex" in name or "income" in name]
    assert [adult.sensitive_names[s] for s in adult.sensitive_features[:2]] == ["Male", "Female"]
    assert fetch(fetch_adult, subset="test").feature_names == adult.feature_names


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(", ", ";").replace("validator", "validator" + ";" * 14).encode(),
        lambda text: text.replace(", ", "\t").replace("\n", "\r\n").encode("utf-16"),
        lambda text: re.sub("[^,\n]+", r'"\g<0>"', text).encode("utf-8-sig"),
        lambda text: (text.replace("\n", ",\n").replace(" 1000,", "1.00E+03,") + ",,,\n").encode(),
        lambda text: (", ".join([*_adult._COLUMNS, "class"]) + "\n" + text).encode(),
        lambda text: text.replace("gov, 1000, HS-grad", "gov, 1000, hs grad").encode(),
    ],
    ids=["semicolons", "UTF-16 with tabs", "quoted", "empty cells", "a header", "another spelling"],
)
def test_adult_as_a_spreadsheet_saves_it(fetch, save):
    clean = fetch(fetch_adult, as_frame=True).frame
    saved = {name: save(content.decode()) for name, content in FILES[fetch_adult].items()}
    assert fetch(fetch_adult, saved, as_frame=True).frame.equals(clean)


def test_adult_as_a_frame_has_mixed_types(fetch):
    adult = fetch(fetch_adult, private=["race", "age"], as_frame=True)
    assert (adult.data["sex"].dtype, adult.data["fnlwgt"].dtype) == ("category", "int64")
    assert adult.sensitive_features.to_dict("list") == {"race": [1, 0, 1], "age": [30, 41, 52]}
    assert adult.sensitive_names == [["Black", "White"], None]


@pytest.mark.parametrize(
    ("fetcher", "options", "message"),
    [
        (fetch_har, {"subjects": [0, 1]}, r"subjects must list .* \[1, 2, 3\]"),
        (fetch_har, {"subjects": 19}, "subjects must list"),
        (fetch_har, {"subset": "valid"}, "subset must be one of"),
        (fetch_cmu_faces, {"scale": (32, 30)}, r"scale must be one of \[1, 2, 4\]"),
        (fetch_cmu_faces, {"private": "pose"}, "both kept and hidden"),
        (fetch_adult, {"private": "gender"}, "private must be one of .*'sex'"),
    ],
)
def test_bad_options_are_refused(fetch, fetcher, options, message):
    with pytest.raises(ValueError, match=message):
        fetch(fetcher, **options)


@pytest.mark.parametrize(
    ("fetcher", "name"),
    [
        (fetch_har, "UCI HAR Dataset/train/X_train.txt"),
        (fetch_har, "UCI HAR Dataset/train/y_train.txt"),
        (fetch_har, "UCI HAR Dataset/features.txt"),
        (fetch_semeion, "semeion.data"),
        (fetch_adult, "adult.test"),
    ],
)
def test_a_damaged_file_loads_with_a_warning_or_gets_a_clear_error(fetch, fetcher, name):
    clean = set(fetch(fetcher, as_frame=True).frame.itertuples(index=False, name=None))
    errors = []
    for content in tables.damaged(FILES[fetcher][name], 40):
        try:
            found = fetch(fetcher, {name: content}, as_frame=True).frame
        except ValueError as error:
            errors.append(str(error))
            continue
        # A changed digit cannot be told from a true one, but it stays in its own row.
        assert len(set(found.itertuples(index=False, name=None)) - clean) <= 1
    assert len(errors) > 10
    assert all(error.startswith("Cannot read") and "source=" in error for error in errors)


@no_warnings
def test_real_har(real_data, data_home):
    har = fetch_har(real_data, data_home=data_home)
    assert har.data.shape == (10299, len(set(har.feature_names))) == (10299, 561)
    assert np.bincount(har.target).tolist() == [1722, 1544, 1406, 1777, 1906, 1944]
    assert set(har.sensitive_features) == set(range(1, 31))
    assert (har.data.min(), har.data.max()) == (-1, 1)


@no_warnings
def test_real_faces(real_data, data_home):
    faces = fetch_cmu_faces(real_data, data_home=data_home)
    assert faces.data.shape == (624, 960)
    assert [len(set(faces[k])) for k in ("target", "sensitive_features", "groups")] == [4, 2, 20]
    with pytest.raises(ValueError, match=r"scale=2, from faces\.tar\.gz"):
        fetch_cmu_faces(real_data / "faces_4.tar.gz", data_home=data_home, scale=2)


@no_warnings
def test_real_semeion(real_data, data_home):
    semeion = fetch_semeion(real_data, data_home=data_home)
    assert semeion.data.shape == (1593, 256)
    assert np.bincount(semeion.digits).min() >= 155


@no_warnings
def test_real_adult(real_data, data_home):
    adult = fetch_adult(real_data, data_home=data_home)
    assert adult.data.shape == (48842, 106)
    assert (adult.target.sum(), adult.sensitive_features.sum()) == (11687, 32650)


def test_labels_with_many_whole_numbers_say_what_they_are():
    labels = pd.DataFrame({"age": np.arange(200) % 50, "country": np.arange(200) % 40})
    found = read_labels(declared(labels, ["country"]).iloc[::-1])
    assert [label.kind for label in found] == ["continuous", "categorical"]
    assert read_labels(declared(labels[["age"]], []))[0].kind == "continuous"
    assert declared(labels % 30, ["country"]) is None
