"""A user's own table, however it was saved."""

import io
import os
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from privsub._io.tables import delimited
from privsub.datasets import TableFile
from tests.datasets.tables import damaged

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXT = "sex,pay,town,since\nF,1250.5,Málaga,2020-03-14\nM,-3.25,Köln,2021-01-02\nF,,Málaga,\n"
EXPECTED = {
    "sex": ["F", "M", "F"],
    "pay": [1250.5, -3.25, np.nan],
    "town": ["Málaga", "Köln", "Málaga"],
    "since": pd.to_datetime(["2020-03-14", "2021-01-02", None], utc=True).as_unit("us"),
}
CONTINENTAL = TEXT.replace(",", ";").replace(".", ",")
FORMS = {
    "plain": TEXT.encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "decimal commas": CONTINENTAL.encode("cp1252"),
    "thousands": CONTINENTAL.replace("1250", "1.250").encode(),
    "money": TEXT.replace("1250.5", '"$1,250.50"').replace("-3.25", "($3.25)").encode(),
    "a minus sign": TEXT.replace("-3.25", "\N{MINUS SIGN}3.25").encode(),
    "a trailing minus": TEXT.replace("-3.25", "3.25-").encode(),
    "a unit": TEXT.replace("1250.5", "1250.5 EUR").replace("3.25", "3.25 EUR").encode(),
    "a title and empty rows": ("Pay by sex, 2021\n\n" + TEXT + ",,,\n\n").encode(),
    "marks": TEXT.replace("F,,Málaga,", "F,N/A,Málaga,?").encode(),
    "capitals": TEXT.replace("sex", " SEX").encode(),
    "day first": TEXT.replace("2020-03-14", "14/03/2020")
    .replace("2021-01-02", "2/1/2021")
    .encode(),
    "month first": TEXT.replace("2020-03-14", "3/14/20").replace("2021-01-02", "1/2/21").encode(),
}


def check(table):
    assert_frame_equal(table, pd.DataFrame(EXPECTED), check_dtype=False, check_column_type=False)


def read(tmp_path, text, columns=("sex",), **options):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return TableFile(tmp_path / "t.csv", columns, **options).read()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table_whole_or_in_chunks(tmp_path, form):
    check(read(tmp_path, FORMS[form]))
    file = TableFile(tmp_path / "t.csv", ["sex"])
    check(
        pd.concat(file.chunks(file.columns, n_rows=2), ignore_index=True).assign(
            since=EXPECTED["since"]
        )
    )


def test_parquet_and_workbooks_give_it_too(tmp_path):
    frame = pd.DataFrame(EXPECTED).assign(since=EXPECTED["since"].tz_localize(None))
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"notes": ["none"]}).to_excel(workbook, sheet_name="about")
        frame.to_excel(workbook, sheet_name="data", index=False, startrow=2)
    frame.to_parquet(tmp_path / "part-00000")
    for name in ("t.parquet", "part-00000", "t.xlsx"):
        check(TableFile(tmp_path / name, ["sex"]).read())
    with pytest.raises(ValueError, match=r"\['about', 'data'\].*sheet="):
        TableFile(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "message", "option", "value"),
    [
        ("sex;n\nF;12.000\nM;950\n", "three decimals", {"decimal": ","}, 12000),
        ('sex,n\nF,"1,250"\nM,950\n', "three decimals", {"decimal": "."}, 1250),
        (
            "sex,n\nF,01/02/2024\n",
            "day or its month",
            {"day_first": True},
            pd.Timestamp("2024-02-01", tz="UTC"),
        ),
        (
            "sex,n\n" + "".join(f"F,{n}\n" for n in range(7, 40)) + "M,k.A.\n",
            "line 35 has 'k.A.'",
            {"missing": ["k.A."]},
            7,
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, text, message, option, value):
    with pytest.raises(ValueError, match=f"{message}.*{next(iter(option))}="):
        read(tmp_path, text)
    assert read(tmp_path, text, **option).n[0] == value


def test_codes_stay_text_and_a_class_may_be_named_na(tmp_path):
    table = read(tmp_path, "sex,zip,region\nF,00501,NA\nM,10001,EU\n", missing=[])
    assert (table.zip.tolist(), table.region.tolist()) == (["00501", "10001"], ["NA", "EU"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_short_file_is_decoded_right(tmp_path, encoding):
    for word in ("é", "½", "€", "Köln", "\N{EN DASH}"):
        assert read(tmp_path, f"sex,a\nF,x{word}\n".encode(encoding)).a[0] == f"x{word}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_sample_of_a_long_file_never_ends_inside_a_character(tmp_path, monkeypatch, encoding):
    content = ("\ufeff" * ("16" in encoding) + "sex\r" + "😀é\r" * 20).encode(encoding)
    for size in range(30, 40):
        monkeypatch.setattr(delimited, "_SAMPLE_BYTES", size)
        assert set(read(tmp_path, content).sex) == {"😀é"}


def test_a_late_change_of_encoding_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 100)
    text = b"sex,town\n" + b"F,Paris\n" * 20 + "M,Köln\n".encode("cp1252")
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        read(tmp_path, text)
    assert read(tmp_path, text, encoding="cp1252").town.iloc[-1] == "Köln"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "Total,1247.25,,\n", "Line 5 .* totals"),
        (TEXT.replace("since\n", "since\n,EUR,-,yyyy-mm-dd\n"), "Line 2 .* units"),
    ],
)
def test_a_row_of_totals_or_units_is_left_out_with_a_warning(tmp_path, text, message):
    with pytest.warns(UserWarning, match=message):
        check(read(tmp_path, text))


@pytest.mark.parametrize("body", ["Total,3\nF,1\nTotal,4\n", "NA,NA\nF,1\nM,2\n", "F,\nF,1\nM,2\n"])
def test_rows_that_only_resemble_them_stay(tmp_path, body):
    assert len(read(tmp_path, "sex,n\n" + body)) == 3


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["250.1", "250.10"], r"read as one number.*text=\['a'\]"),
        (["EU", "NA"], "NA is read as a gap.*missing=''"),
        (["1", "2", "about 3"], "line 4 has 'about 3', so it is read as text"),
        (["14/03/2020", "15/03/2020", "3/2020"], "holds dates, but line 4"),
    ],
)
def test_a_doubtful_reading_is_pointed_out(tmp_path, cells, message):
    with pytest.warns(UserWarning, match=message):
        read(tmp_path, "sex,a\n" + "".join(f"F,{cell}\n" for cell in cells))


def test_one_column_of_dates_shows_the_order_of_another(tmp_path):
    assert read(tmp_path, "sex,a,b\nF,01/02/2024,13/02/2024\n").a[0].month == 2


@pytest.mark.parametrize(
    "cells", [["14/03/2020", "03/14/2020"], ["1.250", "1.250,5"], ["61 kg", "135 lb"]]
)
def test_a_later_chunk_cannot_change_how_a_column_is_read(tmp_path, cells):
    (tmp_path / "t.csv").write_text("sex,a\n" + "".join(f'F,"{cell}"\n' for cell in cells))
    with pytest.raises(ValueError, match="line 3 has"):
        list(TableFile(tmp_path / "t.csv").chunks(["a"], numbers=["a"], n_rows=1))


def test_no_cell_is_passed_over(tmp_path):
    assert list(read(tmp_path, ",id,sex\n0,a,F\n")) == ["index", "id", "sex"]
    assert list(read(tmp_path, "name,2019\nAda,1\nBo,n/a\n", [])) == ["name", "2019"]
    with pytest.raises(ValueError, match=r"Line 3 .* a column without a name"):
        read(tmp_path, "sex,,a\nF,,1\nM,Mr,2\n")


def test_a_point_that_may_mark_thousands_is_not_taken_for_decimal(tmp_path):
    with pytest.raises(ValueError, match=r"'12\.000'.*ambiguous"):
        read(tmp_path, "sex,a\nF,12.000\nM,950\n")


def test_a_workbooks_own_numbers_do_not_depend_on_the_decimal_mark(tmp_path):
    pd.DataFrame({"a": [1.234, "2,5"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert TableFile(tmp_path / "t.xlsx", decimal=",").read().a.tolist() == [1.234, 2.5]


def test_numbers_in_any_locale_come_back_or_are_called_ambiguous(tmp_path):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(100):
        marks = [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
        decimal, thousands = marks[rng.integers(len(marks))]
        n_decimals = rng.integers(5)
        values = (rng.normal(size=3) * 10.0 ** rng.integers(0, 7)).round(n_decimals)
        spelling = str.maketrans({".": decimal, ",": thousands})
        cells = [f"{value:,.{n_decimals}f}".translate(spelling) for value in values]
        try:
            found = read(tmp_path, "sex;a\n" + "".join(f"F;{cell}\n" for cell in cells))
        except ValueError as error:
            errors.append(str(error))
        else:
            assert found.a.tolist() == values.tolist(), cells
    assert 0 < len(errors) < 30
    assert all("ambiguous" in error for error in errors)


def test_damage_spoils_only_the_rows_that_it_touches_or_is_named(tmp_path):
    rows = [(f"p{n}", n + 0.5, pd.Timestamp(2020, 3, 14 + n, tz="UTC")) for n in range(10)]
    text = "sex;pay;since\n" + "".join(f"p{n};{n},5;{14 + n}.03.2020\n" for n in range(10))
    errors, n_clean = [], 0
    for content in damaged(text.encode(), 100):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                found = read(tmp_path, content, ["sex", "pay", "since"])
            except ValueError as error:
                errors.append(str(error))
                continue
        if not caught:
            n_clean += 1
            assert len(set(found.itertuples(index=False, name=None)) - set(rows)) <= 1
    assert min(n_clean, len(errors)) > 10
    assert all("t.csv" in error for error in errors)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_the_progress_bar_runs_to_its_end(tmp_path, monkeypatch, name):
    frame, path = pd.DataFrame({"a": range(9)}), tmp_path / name
    {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[path.suffix](path)
    terminal = io.StringIO()
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stderr", terminal)
    assert len(list(TableFile(path).chunks(["a"], n_rows=4, progress=True))) == 3
    assert "100%" in terminal.getvalue()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_before_it_is_read(tmp_path):
    os.mkfifo(tmp_path / "t.csv")
    with pytest.raises(ValueError, match="is a pipe"):
        TableFile(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_damaged_binary_file_gives_a_table_or_an_error_that_names_it(tmp_path, name):
    frame, path = pd.DataFrame(EXPECTED).drop(columns="since"), tmp_path / name
    (frame.to_excel if name == "t.xlsx" else frame.to_parquet)(path, index=False)
    errors = []
    for content in damaged(path.read_bytes(), 60):
        path.write_bytes(content)
        try:
            found = TableFile(path, list(frame)).read()
        except ValueError as error:
            errors.append(str(error))
            continue
        if name == "t.xlsx":  # Parquet has no checksum by default.
            assert_frame_equal(found, frame, check_dtype=False, check_column_type=False)
    assert len(errors) > 20
    assert all(name in error for error in errors)


def test_a_very_long_cell_is_text(tmp_path):
    cell = "1" * 200_000 + ".x"
    assert read(tmp_path, f"sex,a\nF,{cell}\n").a[0] == cell


def test_a_misspelt_column_lists_the_near_one(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'sex'"):
        read(tmp_path, CONTINENTAL, ["sexe"])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Łódź", "Wrocław"]),
        ("shift_jis", ["東京", "大阪"]),
        ("mac_roman", ["Zürich", "Genève"]),
        ("cp1252", ["Tromsø", "Århus"]),
        ("cp1252", ["in £", "in °C"]),
    ],
)
def test_a_code_page_is_recognised(tmp_path, encoding, words):
    text = "sex,town\n" + "".join(f"F,{word}\n" for word in words) * 50
    assert read(tmp_path, text.encode(encoding)).town[:2].tolist() == words


def test_two_digit_years_are_in_the_past_unless_all_are_recent(tmp_path):
    def years(*full):
        text = "sex,a\n" + "".join(f"F,13-Feb-{year % 100:02}\n" for year in full)
        return read(tmp_path, text).a.dt.year.tolist()

    now = pd.Timestamp.now().year
    assert years(now - 95, now - 60, now - 1) == [now - 95, now - 60, now - 1]
    for doubtful in ([now - 1, now + 4], [now - 95, now - 90]):
        with pytest.warns(UserWarning, match="two-digit years"):
            assert years(*doubtful) == doubtful
