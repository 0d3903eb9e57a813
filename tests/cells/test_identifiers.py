"""Which columns name their rows."""

import numpy as np
import pandas as pd
import pytest

from privsub._cells import is_identifier

ROWS = np.arange(600)
COLUMNS = {
    "row numbers": (ROWS, True),
    "row numbers as text": (ROWS.astype(str), True),
    "free text": ([f"note {row}" for row in ROWS], True),
    "long numbers": (2**60 + 7**9 * ROWS, True),
    "addresses": ([f"p{row % 9}@a.org" for row in ROWS], True),
    "rising prices": (100_000 + 997 * ROWS, False),
    "few numbers": (ROWS // 200, False),
    "ages": (20 + ROWS % 60, False),
    "codes": ([f"E{row % 90}" for row in ROWS], False),
    "masses": ([f"{row / 7:.2f} kg" for row in ROWS], False),
    "days": (pd.date_range("2020", periods=600).astype(str), False),
    "vectors": (list(np.eye(600)[:, :40]), False),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_only_the_values_tell_an_identifier(kind):
    values, expected = COLUMNS[kind]
    for name in ("patient_id", "c0"):
        column = pd.Series(values, name=name)
        assert is_identifier(column) == expected
        assert is_identifier(column.sample(frac=1, random_state=0)) == expected
