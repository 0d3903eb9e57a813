"""The table that the tests of the command share."""

import numpy as np
import pandas as pd

LABELS = ["--private", "sex", "--utility", "rich"]


def people(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    sex, rich = rng.integers(2, size=(2, n_rows))
    return pd.DataFrame(
        {
            "id": [f"{number:05d}" for number in rng.permutation(n_rows)],
            "sex": np.array(["F", "M"])[sex],
            "rich": np.array(["no", "yes"])[rich],
            "height": (165 + 15 * sex + 4 * rng.normal(size=n_rows)).round(2),
            "savings": np.where(
                rng.random(n_rows) < 0.05, np.nan, 5 * rich + rng.normal(size=n_rows)
            ).round(2),
            "home town": rng.choice(["Leeds", "York", "?"], n_rows),
        }
    )
