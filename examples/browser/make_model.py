"""Write the two files that the page reads: ``python make_model.py [folder]``.

A shop may learn whether a customer will renew, and not their sex. The customers are synthetic.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from privsub import CertifiedDesensitizer, UtilityDesensitizer, to_onnx

# The form starts with this row, which is nobody's.
EXAMPLE = {"age": 45, "height in cm": 170, "visits a month": 4, "plan": "family", "title": "Ms"}
NUMBERS = ["age", "height in cm", "visits a month"]
CHOICES = {"plan": ["basic", "family", "premium"], "title": ["Dr", "Mr", "Ms"]}


def customers(n_rows=6000):
    rng = np.random.default_rng(0)
    sex = pd.Series(rng.choice(["F", "M"], n_rows), name="sex")
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "height in cm": rng.normal(165 + 13 * (sex == "M"), 7),
            "visits a month": rng.poisson(3, n_rows),
            "plan": rng.choice(CHOICES["plan"], n_rows),
            "title": np.where(rng.random(n_rows) < 0.2, "Dr", sex.map({"F": "Ms", "M": "Mr"})),
        }
    )
    loyalty = X["age"] / 20 + X["visits a month"] / 2 + (X["plan"] == "family")
    return X, loyalty + rng.normal(0, 0.5, n_rows) > 4.3, sex


def fit():
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), list(CHOICES)),
    )
    hide = make_pipeline(encode, UtilityDesensitizer(n_fourier=300))
    X, renews, sex = customers()
    return CertifiedDesensitizer(hide, n_cells=4, random_state=0).fit(
        X, renews, sensitive_features=sex
    )


def write(model, folder):
    exported = to_onnx(model, pd.DataFrame([EXAMPLE]))
    (folder / "model.onnx").write_bytes(exported.SerializeToString())
    # onnxruntime-web does not show a model's metadata, so the page gets a copy.
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    description = {"metadata": metadata, "example": EXAMPLE, "choices": CHOICES}
    (folder / "model.json").write_text(json.dumps(description), encoding="utf-8")


if __name__ == "__main__":
    write(fit(), Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
