"""
A mixed-type DataFrame
======================

Encode all columns, then desensitize them together. A column that goes around the desensitizer is
released as it is: here the title, which gives the private label away. The data is synthetic.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from privsub import TableEncoder, UtilityDesensitizer, audit
from privsub.plotting import LeakageDisplay

rng = np.random.default_rng(0)
sex = pd.Series(rng.choice(["F", "M"], 2000), name="sex")
X = pd.DataFrame(
    {
        "age": rng.integers(18, 80, 2000),
        "height": rng.normal(165 + 13 * (sex == "M"), 7),
        "visits": rng.poisson(3, 2000),
        "title": np.where(rng.random(2000) < 0.2, "Dr", sex.map({"F": "Ms", "M": "Mr"})),
    }
)
renews = X.age / 20 + X.visits / 2 + rng.normal(0, 0.5, 2000) > 4

numbers, title = ["age", "height", "visits"], (OneHotEncoder(), ["title"])
hide = UtilityDesensitizer(n_fourier=500)
models = {
    "Wrong: the title goes around the desensitizer": make_column_transformer(
        (make_pipeline(TableEncoder(), hide), numbers), title
    ),
    "Right: every column goes through it": make_pipeline(TableEncoder(), hide),
}

_, axes = plt.subplots(2, figsize=(8, 7.5), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    report = audit(model, X, renews, sensitive_features=sex, attack=["linear", "kernel", "trees"])
    LeakageDisplay.from_report(report, ax=ax)
    ax.set_title(f"{name} (utility {report.utility:.0%})")
plt.show()
