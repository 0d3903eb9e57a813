"""``TableEncoder`` in ONNX, with no example."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from privsub import RDCADesensitizer, TableDesensitizer, TableEncoder

skl2onnx = pytest.importorskip("skl2onnx")

from privsub.export import to_onnx  # noqa: E402
from tests.export.common import PRIVATE, X, assert_matches, metadata  # noqa: E402

TOWNS = ["New York", "Straße", "Zürich", "St. Ives", "ガス", "a+b (c)", "[^x]", ""]


def cells(values):
    return pd.Series(np.resize(np.array(values, dtype=object), len(X)), dtype=object)


def table():
    return pd.DataFrame(
        {
            "id": np.arange(len(X)),
            "mass": np.where(X[:, 0] > 1, np.nan, 70 + X[:, 1]),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 2].round(2), unit="D"),
            "owner": X[:, 3] > 0,
            "town": cells(TOWNS),
            "zip": cells(["00501", "10001", "2.5"]),
            "code": cells(["AA", "Aa", "b"]),
            "embedding": list(X[:, 4:7]),
        }
    )


def fit(frame, **params):
    model = make_pipeline(TableEncoder(**params), RDCADesensitizer())
    return model.fit(frame, rdcadesensitizer__sensitive_features=PRIVATE)


def test_every_kind_of_column_with_gaps_and_other_spellings():
    model = fit(table(), classes=["zip", "code"], missing=["-999", "n/a"])
    new = table()
    new.loc[::5, "mass"] = np.resize([np.inf, -999, np.nan], 80)
    new.loc[::7, "joined"] = pd.NaT
    respelt = [" new\N{NO-BREAK SPACE} YORK. ", "STRASSE", "Zu\N{COMBINING DIAERESIS}rich", "ｶﾞｽ"]
    others = ["st ives", "New York..", "NewYork", "A+B (C).", "aab (c)", "y", " N/A", " ", None]
    new["town"] = cells([*TOWNS, *respelt, *others])
    new["zip"] = cells(["501", "501.0", " 10001 ", "+2.50", "25e-1", "502", "-501", "x", "1e999"])
    new["code"] = cells(["AA", " Aa", "aa", "B", "c"])
    exported = to_onnx(model)
    assert_matches(exported, model, new, 1e-12)
    assert exported == to_onnx(model, table())
    fields = metadata(exported)["input_fields"]
    fields = dict(zip(metadata(exported)["input_columns"], fields, strict=True))
    assert "id" not in fields
    assert fields["joined"] == {"kind": "date", "typical": pytest.approx(18262, abs=5)}
    assert fields["owner"]["kind"] == "boolean"
    assert fields["zip"] == {"kind": "text", "choices": ["00501", "10001", "2.5"]}
    assert fields["embedding"] == {"kind": "vector", "length": 3}


def test_cells_that_were_fitted_as_text_are_taken_as_numbers_in_their_unit():
    spelt = pd.DataFrame({name: [f"{v:.1f} kg" for v in X[:, j]] for j, name in enumerate("abc")})
    model = fit(spelt)
    exported = to_onnx(model, spelt)
    assert_matches(exported, model, pd.DataFrame(X[:, :3], columns=list("abc")), 1e-12)
    assert metadata(exported)["input_fields"][0]["unit"] == "kg"


def test_an_array_is_one_input():
    model = fit(X)
    assert_matches(to_onnx(model), model, X, 1e-12)


def test_skl2onnx_finds_the_converter():
    frame = table()[["mass", "town", "zip"]]
    model = fit(frame, classes=["zip"])
    assert_matches(skl2onnx.to_onnx(model, frame), model, frame, 1e-12)


def test_a_table_desensitizer_is_refused():
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    model = TableDesensitizer(random_state=0).fit(frame, sensitive_features=PRIVATE)
    with pytest.raises(TypeError, match="needs each row's private label"):
        to_onnx(model, frame)
