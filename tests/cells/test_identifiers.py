"""Which columns name rows or people."""

import numpy as np
import pandas as pd
import pytest

from privsub._cells import looks_like_identifier, looks_like_person

ROWS = np.arange(600)


@pytest.mark.parametrize(
    ("name", "values", "identifier", "person"),
    [
        ("id", ROWS, True, False),
        ("row", ROWS.astype(str), True, False),
        ("note", [f"note {row}" for row in ROWS], True, False),
        ("patient_id", ROWS // 200, False, True),
        ("PatientID", ROWS // 10, True, True),
        ("patient_nbr", 2**60 + ROWS // 2, True, True),
        ("userid", [f"{row // 20:05}" for row in ROWS], True, True),
        ("subject", ROWS % 5, False, True),
        ("user", ["ada", "bo", "cy", "di"] * 150, False, True),
        ("who", [f"subject_{row % 9}" for row in ROWS], False, True),
        ("subject", ["Maths", "Art", "French", "History"] * 150, False, False),
        ("student", ["yes", "no"] * 300, False, False),
        ("patient_age", 20 + ROWS % 60, False, False),
        ("user_type", ["a", "b", "c", "d"] * 150, False, False),
        ("admission_type_id", ROWS % 8, False, False),
        ("diagnosis_code", [f"E{row % 90}" for row in ROWS], False, False),
        ("body mass index", 15 + ROWS % 30, False, False),
        ("phone_calls", ROWS % 30, False, False),
        ("mass", [f"{row / 7:.2f} kg" for row in ROWS], False, False),
        ("day", pd.date_range("2020", periods=600).astype(str), False, False),
        ("vector", list(np.eye(600)[:, :40]), False, False),
    ],
)
def test_ids_of_rows_and_of_people_are_told_from_ordinary_columns(name, values, identifier, person):
    column = pd.Series(values, name=name)
    assert (looks_like_identifier(column), looks_like_person(column)) == (identifier, person)
