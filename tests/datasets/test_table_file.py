"""A user's own table, however it was saved."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from privsub.datasets import TableFile

TEXT = "sex,pay,town,since\nF,1250.5,Málaga,2020-03-14\nM,-3.25,Köln,2021-01-02\nF,,Málaga,\n"
EXPECTED = {
    "sex": ["F", "M", "F"],
    "pay": [1250.5, -3.25, np.nan],
    "town": ["Málaga", "Köln", "Málaga"],
    "since": pd.to_datetime(["2020-03-14", "2021-01-02", None], utc=True),
}
CONTINENTAL = TEXT.replace(",", ";").replace(".", ",")
FORMS = {
    "plain": TEXT.encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "decimal commas": CONTINENTAL.encode("cp1252"),
    "thousands": CONTINENTAL.replace("1250", "1.250").encode(),
    "money": TEXT.replace("1250.5", '"$1,250.50"').replace("-3.25", "($3.25)").encode(),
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
    for name in ("t.parquet", "t.xlsx"):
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


def test_a_late_change_of_encoding_is_named(tmp_path):
    text = b"sex,town\n" + b"F,Paris\n" * 140_000 + "M,Köln\n".encode("cp1252")
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        read(tmp_path, text)


def test_a_misspelt_column_lists_the_near_one(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'sex'"):
        read(tmp_path, CONTINENTAL, ["sexe"])
