"""Label tables as spreadsheets and people save them."""

import warnings

import numpy as np
import pandas as pd
import pytest

from privsub._io.tables.labels import frame_table, read_table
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
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "a byte that Windows lacks": TEXT.encode("cp1252").replace(b"\xe9", b"\x81"),
    "a BOM before Windows text": b"\xef\xbb\xbf" + TEXT.encode("cp1252"),
    "rows that stop after the last used column": TEXT.replace(",\n", "\n").encode(),
    "notes under no name": TEXT.replace("note", "").encode(),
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
        (TEXT + "abc,1", "Line 4 .* has 2 fields"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_damage_spoils_only_the_rows_that_it_touches_or_is_named(tmp_path, encoding):
    rows = [(f"scan{number}", number % 2) for number in range(12)]
    text = "id;Chest finding;note\n" + "".join(f'{i};{n};"é;{n}"\n' for i, n in rows)
    errors = []
    for content in damaged(text.encode(encoding), 100):
        try:
            found = read(tmp_path, content)
        except ValueError as error:
            errors.append(str(error))
            continue
        assert not {(name, 1 - label) for name, label in rows} & set(found)
        assert len(set(found) - set(rows)) <= 1
        assert len(found) >= content.count(b"\n") - 3
    assert 10 < len(errors) < 90
    assert all("labels.csv" in error for error in errors)


def label(tmp_path, cells, separator=";", other="x"):
    rows = [["id", "v", "other"], *([f"s{n}", cell, other] for n, cell in enumerate(cells))]
    (tmp_path / "t.csv").write_text("".join(separator.join(r) + "\n" for r in rows), "utf-8")
    table = read_table(tmp_path / "t.csv", ["id", "v"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values, names = table.label("v", table.cells.index)
    values = values if names is None else np.array(names)[values]
    return values.tolist(), " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,5", "2", "-0,25"], {}, [1.5, 2, -0.25]),
        (["950", "12.000", "1.250.000"], {}, [950, 12000, 1250000]),
        (["950", "12.000"], {"other": "1,5"}, [950, 12000]),
        (["950", "12 000", "1'200"], {}, [950, 12000, 1200]),
        (["1.250", "0.125"], {}, [1.25, 0.125]),
        (["1.250", "3.500"], {"separator": ","}, [1.25, 3.5]),
        (["1", "1.0", "0.00", "\N{MINUS SIGN}1"], {}, [1, 1, 0, -1]),
        (["(3.5)", "2.25-", "1"], {}, [-3.5, -2.25, 1]),
        (["True", "False"], {}, ["True", "False"]),
        (["2020_01", "2020_02"], {}, ["2020_01", "2020_02"]),
    ],
)
def test_numbers_are_read_right(tmp_path, cells, options, values):
    assert label(tmp_path, cells, **options) == (values, "")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["950", "12.000"], {}),
        (["950", "12.000"], {"separator": ","}),
        (["950", "12.000"], {"other": "250.1"}),
        (["950", "12,345"], {}),
        (["1.5", "2,5"], {}),
    ],
)
def test_an_unclear_mark_is_refused(tmp_path, cells, options):
    with pytest.raises(ValueError, match="ambiguous"):
        label(tmp_path, cells, **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["250.1", "250.10", "401.9"],
        ["250.0", "250.00", "401.9"],
        ["7", "007"],
        ["12345678901234567", "12345678901234568"],
        [f"{weight} kg" for weight in range(60, 66)],
    ],
)
def test_codes_stay_apart_with_a_warning(tmp_path, cells):
    values, warning = label(tmp_path, cells)
    assert values == cells
    assert repr(cells[0]) in warning


def test_three_decimals_throughout_are_read_so_with_a_warning(tmp_path):
    values, warning = label(tmp_path, ["61.125", "72.500"], separator="\t")
    assert values == [61.125, 72.5]
    assert "could have three decimals or be in the thousands" in warning


@pytest.mark.parametrize("cells", [["77,516", "950"], ["77.516", "950"], ["77516,0", "950"]])
def test_a_whole_number_shows_its_own_mark(tmp_path, cells):
    (tmp_path / "t.csv").write_text("id;n\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert read_table(tmp_path / "t.csv", []).whole_numbers("n").tolist() == [77516, 950]


def test_na_is_a_class_only_where_it_looks_like_one(tmp_path):
    (tmp_path / "t.csv").write_text("region,sex,finding,age\nEU,F,mass,61\nNA,NA,NA,NA\n")
    table = read_table(tmp_path / "t.csv", [])
    assert [table.gaps(name).sum() for name in table.cells] == [0, 1, 1, 1]
    frame = frame_table(table.cells, "labels")
    assert [frame.gaps(name).sum() for name in table.cells] == [0, 0, 0, 1]


def test_a_workbook_gives_the_same_labels(tmp_path):
    frame = pd.DataFrame({"id": ["007", "008"], "Chest finding": [1, 0]})
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=1, startcol=1)
    assert read(tmp_path, (tmp_path / "t.xlsx").read_bytes()) == [("007", 1), ("008", 0)]


def test_a_frame_becomes_text():
    frame = pd.DataFrame({"age": [61.0, None]}, index=pd.Index(["007", "008"], name="id"))
    cells = frame_table(frame, "labels").cells
    assert cells.to_dict("list") == {"id": ["007", "008"], "age": ["61", ""]}
