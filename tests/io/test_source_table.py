"""A file as it was written, and as a stream for a fitted model."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl.styles import Font

from privsub import TableEncoder
from privsub._io.tables import file as table_file
from privsub._io.tables.source import SourceTable

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
pa = pytest.importorskip("pyarrow", "19")  # for its JSON and UUID types


def opened(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return SourceTable(tmp_path / "t.csv", **options)


def test_cells_keep_their_padding_quotes_and_line_endings(tmp_path):
    file = opened(tmp_path, 'Title\nsex,a,b\nF, 60.80,"x,\ny"\r\n\nM,"60.8",NA \nF,,z')
    assert file.cells(["b", "a"]).to_dict("list") == {
        "b": ['"x,\ny"', "NA ", "z"],
        "a": [" 60.80", '"60.8"', ""],
        "(line ending)": [r"'\r\n'", r"'\n'", r"'\r\n'"],
    }


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "quoting": 1}])
def test_a_stream_gives_the_rows_that_pandas_does(tmp_path, monkeypatch, options):
    monkeypatch.setattr(table_file, "_CHUNK_CELLS", 800)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{row:04}" for row in range(900)],
            "x": rng.normal(size=900).round(3),
            "n": pd.array(rng.integers(90, size=900)),
            "town": rng.choice(
                ["York", "a,b;c", 'the "Hull"', "two\nlines"], 900, p=[0.9, 0.05, 0.045, 0.005]
            ),
            "day": pd.date_range("2020", periods=900),
        }
    )
    table.iloc[[5, 400, 401]] = None
    encoder = TableEncoder().fit(table)
    file = opened(tmp_path, table.to_csv(index=False, **options))
    chunks = list(file.stream(file.columns, fitted=encoder.readings_, verbatim=["id"]))
    assert_allclose(np.vstack(list(map(encoder.transform, chunks))), encoder.transform(table))
    assert pd.concat(chunks).id.tolist() == table.id.fillna("").tolist()
    assert any(chunk.town.dtype == "category" for chunk in chunks)  # which Arrow read


@pytest.mark.parametrize("last", ["Total,7\n", ",\n" * 3, "\n" * 40 + "Total,7\n" + "\n" * 3])
def test_a_stream_leaves_out_no_row_in_silence(tmp_path, monkeypatch, last):
    monkeypatch.setattr(table_file, "_CHUNK_CELLS", 40)
    body = "".join(f"x,{row}.5\n" for row in range(150))
    file = opened(tmp_path, f"a,b\n{body}a,b\n{body}{last}")
    with pytest.warns(UserWarning, match="left out"):
        assert len(pd.concat(file.stream(["a", "b"]))) == 300


def test_a_late_cell_cannot_change_a_columns_kind_or_unit(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "_CHUNK_CELLS", 60)
    text = "a,b\n" + "x,1.5\n" * 200 + "7,2.5\n" * 200
    assert set(pd.concat(opened(tmp_path, text).stream(["a", "b"])).a) == {"x", "7"}
    with pytest.raises(ValueError, match="line 402 has '3 lb'"):
        list(opened(tmp_path, text + "x,3 lb\n" + "x,1\n" * 99).stream(["a", "b"]))


def test_another_unit_under_the_header_is_refused(tmp_path, recwarn):
    text = "a,mass\n,[kg]\nx,61\nx,70\n"
    file = opened(tmp_path, text)
    encoder = TableEncoder().fit(file.read(verbatim=["mass"]))
    file.note_units(encoder.readings_)
    assert next(file.stream(["mass"], fitted=encoder.readings_)).mass.tolist() == [61, 70]
    with pytest.raises(ValueError, match="is in lb, and the model was fitted on kg"):
        next(opened(tmp_path, text.replace("kg", "lb")).stream(["mass"], fitted=encoder.readings_))


def test_an_empty_row_between_others_is_counted(tmp_path):
    with pytest.warns(UserWarning, match="1 row.*line 3"):
        assert len(opened(tmp_path, "a,b\n1,2\n,\n3,4\n,\n").read()) == 2


def test_the_whole_file_settles_how_some_rows_are_read(tmp_path):
    file = opened(tmp_path, "y;a;d\n1,5;1.250;01/02/2024\n2,5;950;13/02/2024\n")
    table = file.read(verbatim=["a", "d"])
    found = file.conventions(table[["a", "d"]])
    assert found == {"decimal": ",", "day_first": True, "missing": None}
    assert TableEncoder(**found).fit(table[["a"]]).mean_ == [1100]
    with pytest.raises(ValueError, match="decimal="):
        opened(tmp_path, "y;a\nF;1.250\n").conventions(table[["a"]])


ID = uuid.UUID(int=7)
ARROW = {
    "string_view": (pa.array(["f", None], pa.string_view()), "f"),
    "binary": (pa.array([b"\xff\x00", None]), "ff00"),
    "binary_view": (pa.array([b"abc", None], pa.binary_view()), "abc"),
    "uuid": (pa.array([ID.bytes, None], pa.binary(16)).cast(pa.uuid()), str(ID)),
    "json": (pa.array(['{"a": 1}', None], pa.json_()), '{"a": 1}'),
    "dictionary": (pa.array(["f", None]).dictionary_encode(), "f"),
    "decimal": (pa.array([Decimal("1.250"), None]), 1.25),
    "half": (pa.array(np.float16([1.5, 0]), mask=np.array([False, True])), 1.5),
    "bool": (pa.array([True, None]), 1),
    "duration": (pa.array([datetime.timedelta(minutes=2), None]), 120),
    "time": (pa.array([datetime.time(1, 30), None]), 5400),
    "date": (pa.array([datetime.date(1950, 2, 1), None]), pd.Timestamp("1950-02-01", tz="UTC")),
    "zoned": (pa.array([0, None], pa.timestamp("s", "Asia/Tokyo")), pd.Timestamp(0, tz="UTC")),
    "list": (pa.array([[1.5, 2.0], None]), [1.5, 2]),
    "fixed list": (pa.array([[1.5, 2], [0, 0]], pa.list_(pa.float32(), 2)), [1.5, 2]),
    "lists": (pa.array([[[1], [2]], None]), [1, 2]),
    "words": (pa.array([["a", "b"], None]), "[a, b]"),
    "struct": (pa.array([{"a": 1, "b": 2.5}, None]), [1, 2.5]),
    "mixed struct": (pa.array([{"a": 1, "b": "x"}, None]), "{a: 1, b: x}"),
    "map": (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), "[[a, 1]]"),
    "null": (pa.nulls(2), np.nan),
}


@pytest.mark.parametrize("kind", ARROW)
def test_every_arrow_type_is_read(tmp_path, kind):
    array, first = ARROW[kind]
    pq.write_table(pa.table({"a": array}), tmp_path / "t.parquet")
    file = SourceTable(tmp_path / "t.parquet")
    for table in (file.read(), next(file.stream(["a"]))):
        assert_array_equal(table.a[0], first)
        assert kind == "fixed list" or np.all(pd.isna(table.a[1]))
    assert len(file.cells(["a"])) == len(pa.table(next(file.stream(["a"], verbatim=["a"])))) == 2


def workbook(tmp_path, rows, change):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(tmp_path / "t.xlsx")
    return SourceTable(tmp_path / "t.xlsx")


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    def change(sheet):
        sheet.merge_cells("A1:D1")
        sheet.merge_cells("A3:A4")
        for row in (3, 4, 5):
            sheet[f"B{row}"].number_format = "00000"
            sheet[f"C{row}"].number_format = '0.0" kg"'
        sheet["D4"].font = Font(bold=True)

    rows = [["Wards"], ["ward", "zip", "mass", "n"], ["east", 501, 61.25, 1.125]]
    file = workbook(tmp_path, [*rows, [None, 10001, 70, 2], ["west", 7, 80, "#DIV/0!"]], change)
    table = file.read()
    assert table.ward.tolist() == ["east", "east", "west"]
    assert table.zip.tolist() == ["00501", "10001", "00007"]
    assert_array_equal(table[["mass", "n"]].T, [[61.25, 70, 80], [1.125, 2, np.nan]])
    cells = file.cells(["mass", "n"])
    assert (cells.mass[0], cells.n[2], cells["n (format)"].nunique()) == ("61.25 kg", "#DIV/0!", 3)


def test_a_formula_without_a_value_is_never_taken_for_a_gap(tmp_path):
    with pytest.raises(ValueError, match=r"B2 .* never worked out"):
        workbook(tmp_path, [["a", "b"], [1, "=A2*2"]], lambda _: None)
