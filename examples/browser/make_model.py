"""Write a model for the page to open: ``python make_model.py [folder]``.

A shop may learn whether a customer will renew, and not their sex. The customers are synthetic.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from sklearn.pipeline import make_pipeline

from privsub import CertifiedDesensitizer, TableEncoder, UtilityDesensitizer, to_onnx

DESCRIPTION = (
    "You are a customer. The shop learns how likely you are to renew, and should not learn your "
    "sex, which your title and your height would give away. Try changing those, and then your age "
    "or your visits."
)


def customers(n_rows=6000):
    rng = np.random.default_rng(0)
    sex = pd.Series(rng.choice(["F", "M"], n_rows), name="sex")
    years = rng.uniform(0, 8, n_rows)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "height in cm": rng.normal(165 + 13 * (sex == "M"), 7),
            "visits a month": rng.poisson(3, n_rows),
            "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta((365 * years).round(), unit="D"),
            "newsletter": rng.random(n_rows) < 0.4,
            "plan": rng.choice(["basic", "family", "premium"], n_rows),
            "title": np.where(rng.random(n_rows) < 0.2, "Dr", sex.map({"F": "Ms", "M": "Mr"})),
        }
    )
    loyalty = X["age"] / 20 + X["visits a month"] / 2 + years / 4 + (X["plan"] == "family")
    return X, loyalty + rng.normal(0, 0.5, n_rows) > 5.3, sex


def fit():
    hide = make_pipeline(TableEncoder(), UtilityDesensitizer(n_fourier=300))
    X, renews, sex = customers()
    return CertifiedDesensitizer(hide, n_cells=4, random_state=0).fit(
        X, renews, sensitive_features=sex
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    model = to_onnx(fit())
    model.metadata_props.add(key="description", value=DESCRIPTION)  # which the page shows
    onnx.save(model, folder / "model.onnx")
