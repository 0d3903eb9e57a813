import pandas as pd
import polars as pl
import pytest

from privsub.datasets import load_dicom_folder
from tests.datasets.images import sfr_study, write_scan

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("cache")]

NAMES = ["007/a.dcm", "007/b.DCM", "12e3/1.2.840.5", "12e3/IM0001"]
FINDINGS = ["clear", "mass", "mass", "clear"]


@pytest.fixture
def folder(tmp_path):
    for i, name in enumerate(NAMES):
        write_scan(
            tmp_path / "scans" / name, i, PatientAge=f"0{6 * i + 12}M", AccessionNumber=f"A{i}"
        )
    (tmp_path / "scans" / "notes.txt").write_text("not an image")
    return tmp_path / "scans"


def load(folder, ids, findings=FINDINGS, id_column="id", columns=None, **options):
    labels = pd.DataFrame({id_column: ids, "finding": findings, **(columns or {})})
    labels[::-1].to_csv(folder / "labels.csv", index=False)
    options = {"utility": "finding", "size": 4, "id_column": id_column} | options
    return load_dicom_folder(folder, folder / "labels.csv", **options)


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        (NAMES, {}),
        ([name.replace("/", "\\") for name in NAMES], {}),
        (["A.dcm", "b", "1.2.840.5", "IM0001"], {}),
        ([sfr_study(i) for i in range(4)], {"id_column": "StudyInstanceUID"}),
        (["A0", "A1", "A2", "A3"], {"match": "AccessionNumber"}),
    ],
)
def test_rows_find_their_files(folder, ids, options):
    scans = load(folder, ids, **options)
    assert scans.filenames.tolist() == [str(folder / name) for name in NAMES]
    assert [scans.target_names[code] for code in scans.target] == FINDINGS
    assert (scans.sensitive_features.tolist(), scans.sensitive_names) == ([0, 0, 1, 1], ["F", "M"])
    assert scans.groups.tolist() == [0, 0, 1, 1]
    assert scans.data.shape == (4, 1, 4, 4)


def test_ids_that_fit_both_files_and_folders_are_never_guessed(tmp_path):
    for i, name in enumerate(["1/1.dcm", "1/2.dcm", "2/1.dcm", "2/2.dcm"]):
        write_scan(tmp_path / name, i)
    with pytest.raises(ValueError, match=r"matches the ids \['1', '2'\]"):
        load(tmp_path, ["1", "2"], [7, 8])
    with pytest.raises(ValueError, match="names both"):
        load(tmp_path, ["1", "2"], [7, 8], match="file")
    assert load(tmp_path, ["1", "2"], [7, 8], match="folder").target.tolist() == [7, 7, 8, 8]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["north/x1/a.dcm", "south/x1/b.dcm"], "names both"),
        (["x1/a.dcm", "x2/x1/b.dcm"], "names both"),
        (["x1/a.dcm", "x2/x1.dcm"], "names both"),
        (["x1.2", "x1.3"], "No id in"),
    ],
)
def test_an_id_labels_one_file_or_one_folder(tmp_path, names, message):
    for i, name in enumerate(names):
        write_scan(tmp_path / name, i)
    with pytest.raises(ValueError, match=message):
        load(tmp_path, ["x1"], [7])


def test_a_namesake_inside_a_folder_is_no_rival(tmp_path):
    for i, name in enumerate(["a/a.dcm", "a/b.dcm", "c/c/d.dcm"]):
        write_scan(tmp_path / name, i)
    assert load(tmp_path, ["a", f"{tmp_path.name}/c"], [7, 8]).target.tolist() == [7, 7, 8]


def test_ids_that_differ_only_in_case_do_not_share_a_row(tmp_path):
    for i, patient in enumerate(["qX", "Qx"]):
        write_scan(tmp_path / f"{i}.dcm", i, PatientID=patient)
    with pytest.raises(ValueError, match="names both qX and Qx"):
        load(tmp_path, ["qX"], [7], match="PatientID")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_row_may_label_a_whole_folder_and_come_from_a_frame(folder, frame):
    labels = frame({"id": ["12e3", "007"], "grade": [3, 1]})
    scans = load_dicom_folder(folder, labels, utility="grade", groups=None, size=4)
    assert (scans.target.tolist(), scans.target_names, scans.groups) == ([1, 1, 3, 3], None, None)


def test_labels_come_from_the_table_before_the_header(folder):
    columns = {"PatientSex": list("MFFF"), "ward": ["01", "1", "1", "01"]}
    scans = load(
        folder, NAMES, columns=columns, private=["PatientSex", "PatientAge"], groups="ward"
    )
    assert scans.sensitive_features.tolist() == [[1, 1], [0, 1.5], [0, 2], [0, 2.5]]
    assert scans.sensitive_names == [["F", "M"], None]
    assert scans.groups.tolist() == [0, 1, 1, 0]


def test_leftovers_on_both_sides_are_counted_in_one_warning(folder):
    with pytest.warns(UserWarning, match="2 rows have no file.* 2 files have no row") as caught:
        assert len(load(folder, ["a", "b", "x", "y"]).target) == 2
    assert len(caught) == 1


@pytest.mark.parametrize("ids", [["7", "12e3"], ["007", "1.20E+04"], ["007", "12000"]])
def test_a_mangled_id_is_reported(folder, ids):
    with pytest.raises(ValueError, match=r"mangled by being read as a number; line \d"):
        load(folder, ids, ["clear", "mass"])
    with pytest.warns(UserWarning, match="mangled|Loading 2 images"):
        assert len(load(folder, ids, ["clear", "mass"], errors="skip").target) == 2


@pytest.mark.parametrize("blank", ["", "N/A"])
def test_a_missing_label_is_never_a_class(folder, blank):
    findings = [blank, *FINDINGS[1:]]
    with pytest.raises(ValueError, match=r"line 5 has no finding for .*a\.dcm"):
        load(folder, NAMES, findings)
    with pytest.warns(UserWarning, match="Skipped 1 of 4"):
        assert load(folder, NAMES, findings, errors="skip").target_names == ["clear", "mass"]


def test_doubtful_classes_are_pointed_out(folder):
    with pytest.warns(UserWarning, match="differ only in case"):
        load(folder, NAMES, ["Mass", *FINDINGS[1:]])
    with pytest.warns(UserWarning, match="mostly numbers, but also 'about 3'"):
        load(folder, NAMES, ["1.5", "2", "2", "about 3"])


def test_labels_are_read_as_the_table_means_them(folder):
    columns = {"region": ["NA", "EU", "NA", "AS"], "note": ["", "", "seen", ""]}
    scans = load(folder, NAMES, ["1,5", "2", "2", "3"], columns=columns, private="region")
    assert scans.target.tolist() == [1.5, 2, 2, 3]
    assert [scans.sensitive_names[code] for code in scans.sensitive_features] == columns["region"]
    with pytest.raises(ValueError, match=r"'1\.200' on line 3 is ambiguous"):
        load(folder, NAMES, ["950", "12.000", "1.200", "800"])


def test_a_header_field_is_a_number_however_it_is_padded(tmp_path):
    for name, weight in zip("abcd", ["70.000", "65", "70.5", "70.50"], strict=True):
        write_scan(tmp_path / f"{name}.dcm", 0, PatientWeight=weight)
    scans = load(tmp_path, list("abcd"), private="PatientWeight")
    assert scans.sensitive_features.tolist() == [70, 65, 70.5, 70.5]


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        (list("wxyz"), {}, "No id in .* pass as match="),
        (["a", "a", "b", "b"], {}, "repeated with other labels"),
        (["a", "", "b", "c"], {}, "each row needs its id"),
        (NAMES, {"private": "sex"}, "no column 'sex'"),
        (NAMES, {"match": "accession"}, "match must be"),
    ],
)
def test_bad_input_is_refused(folder, ids, options, message):
    with pytest.raises(ValueError, match=message):
        load(folder, ids, **options)
