"""Label tables as spreadsheets and people save them."""

import pandas as pd
import pytest

from privsub.datasets._table import frame_table, read_table
from tests.datasets.tables import damaged

TEXT = "id,Chest finding,note\n000123456789,1,é\n123456789e10,0,\n"
QUOTED = '"id","Chest finding","note"\n"000123456789","1","a,\nb"\n"123456789e10","0",""\n'
FORMS = {
    "plain": TEXT.encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": TEXT.replace("\n", "\r").encode(),
    "UTF-16 with tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "Windows with semicolons": ("sep=;\n" + TEXT.replace(",", ";")).encode("cp1252"),
    "title and empty rows": ("Labels, final,,\n,,\n\n" + TEXT + ",,\n\n").encode(),
    "empty columns": TEXT.replace("\n", ",,\n").encode(),
    "spaces": TEXT.replace(",", " , ").encode(),
    "quoted": QUOTED.encode(),
    "other spelling": TEXT.replace("id,Chest finding", "ID,chest_finding").encode(),
    "floats and booleans": TEXT.replace(",1,", ",1.0,").replace(",0,", ",FALSE,").encode(),
    "exponents": TEXT.replace(",1,", ",1.00E+00,").encode(),
    "an unnamed index": TEXT.removeprefix("id").encode(),
    "joined": (TEXT + TEXT).encode(),
}


def read(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content)
    table = read_table(tmp_path / "labels.csv", ["id", "Chest finding"])
    table = table.unique_by(table.text("id"), ["Chest finding"])
    codes = table.codes("Chest finding", {0: 0, 1: 1})
    return list(zip(table.text("id"), codes, strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels_and_ids_stay_text(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == [("000123456789", 1), ("123456789e10", 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,Chest finding\n", "no rows"),
        ("PK\x03\x04", "save it as CSV"),
        (TEXT + "abc", "Line 4 .* has 1 fields"),
        (TEXT + "abc,1,x,y\n", "Line 4 .* has 4 fields"),
        (TEXT + "\nabc,2,\n", "line 5 has '2'"),
        (TEXT + "000123456789,0,\n", "repeated with other labels; line 4"),
        (TEXT.replace("finding", "findings"), "Did you mean 'Chest findings'"),
        (TEXT.replace("note", "id"), "2 columns named 'id'"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text.encode())


def test_a_stray_quotation_mark_does_not_swallow_rows(tmp_path):
    with pytest.raises(ValueError, match="quotation mark"):
        read(tmp_path, TEXT.replace("é", '"open').encode())


def test_damage_gives_labels_or_an_error_that_names_the_file(tmp_path):
    errors = []
    for content in damaged(QUOTED.encode(), 200):
        try:
            assert read(tmp_path, content)
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 50
    assert all("labels.csv" in error for error in errors)


def test_a_frame_becomes_text():
    frame = pd.DataFrame({"age": [61.0, None]}, index=pd.Index(["007", "008"], name="id"))
    cells = frame_table(frame, "labels").cells
    assert cells.to_dict("list") == {"id": ["007", "008"], "age": ["61", ""]}
