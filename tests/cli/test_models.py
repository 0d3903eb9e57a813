"""Model files that this command did not write: a release's, a user's own, another version's."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from privsub import RDCADesensitizer
from privsub.cli import main
from tests.cli.common import people

TABLE = people(200).replace("?", np.nan).astype({"home town": object})


def released(path, table):
    table.to_csv("t.csv", index=False)
    assert main(["transform", str(path), "t.csv", "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv").to_numpy()


def fitted(text_step, X):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    others = [name for name in X if name != "home town"]
    prepare = make_column_transformer((numbers, others), (text_step, ["home town"]))
    model = make_pipeline(prepare, RDCADesensitizer())
    return model.fit(X, rdcadesensitizer__sensitive_features=TABLE.sex)


@pytest.mark.parametrize(
    "step",
    [
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)),
        OrdinalEncoder(encoded_missing_value=-1),
        "drop",
    ],
    ids=["imputed", "ordinal", "dropped"],
)
def test_a_users_pipeline_with_text_gives_pythons_rows(step):
    X = TABLE[["height", "savings", "home town"]]
    skops.io.dump(model := fitted(step, X), "own.skops")
    assert_allclose(released("own.skops", TABLE), model.transform(X), atol=1e-9)


def test_a_model_as_format_2_wrote_it_reads_dates_gaps_and_spellings(capsys):
    days = np.arange(200.0) + 18_000
    X = TABLE[["height", "savings"]].assign(
        since=days, **{"home town": TABLE["home town"].fillna("")}
    )
    model = fitted(OneHotEncoder(handle_unknown="ignore", sparse_output=False), X)
    model.private_columns_, model.date_columns_ = ["gender"], ["since"]
    skops.io.dump(model, "older.skops")
    table = TABLE.assign(since=pd.to_datetime(days, unit="D"), gender=TABLE.sex)
    table["home town"] = table["home town"].str.upper()
    assert_allclose(released("older.skops", table), model.transform(X), atol=1e-9)
    assert main(["transform", "older.skops", "t.csv", "-o", "out.csv", "--keep", "gender"]) == 2
    table.assign(since=days).to_csv("t.csv", index=False)
    assert main(["transform", "older.skops", "t.csv", "-o", "out.csv"]) == 2
    assert "serial number" in capsys.readouterr().err


def later_protocol(schema):
    schema["protocol"] += 1
    schema["_skops_version"] = "9.0"


def from_another_sklearn(schema):
    schema["content"]["content"]["_sklearn_version"]["content"] = '"1.2.3"'


def with_a_lost_class(schema):
    from_another_sklearn(schema)
    lost = {"__module__": "sklearn.pipeline", "__class__": "Lost", "__loader__": "ObjectNode"}
    schema["content"]["content"]["memory"] = {**lost, "__id__": 1}


def with_a_lost_attribute(schema):
    from_another_sklearn(schema)
    del schema["content"]["content"]["steps"]["content"][1]["content"][1]["content"]["content"][
        "_map_"
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (from_another_sklearn, None),
        (later_protocol, "saved by skops 9.0"),
        (with_a_lost_class, "pip install scikit-learn==1.2.3"),
        (with_a_lost_attribute, "pip install scikit-learn==1.2.3"),
    ],
)
def test_another_versions_model_opens_or_says_what_to_install(model, change, words, capsys):
    with (
        zipfile.ZipFile(io.BytesIO(Path(model).read_bytes())) as old,
        zipfile.ZipFile("other.skops", "w") as new,
    ):
        change(schema := json.loads(old.read("schema.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(schema) if name == "schema.json" else old.read(name))
    assert main(["transform", "other.skops", "data.csv", "-o", "out.csv"]) == (2 if words else 0)
    said = capsys.readouterr().err
    assert words in said if words else not said


def test_transform_loads_no_heavy_library(model):
    code = (
        "import sys; from privsub.cli import main;"
        f"main('transform {model} data.csv -o out.csv'.split());"
        "print(sorted({'torch', 'dask', 'matplotlib', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("[]\n")
