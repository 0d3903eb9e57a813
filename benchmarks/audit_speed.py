"""A default audit of a wide table with names, dates and case numbers, beside one boosted model.

python -m benchmarks.audit_speed [--compas compas-scores-two-years.csv]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks._tasks import print_table
from privsub import TableEncoder, audit

N_ROWS = 3000


def made_up(leak):
    """With ``leak``, a third of the surnames are each one class's own."""
    rng = np.random.default_rng(0)
    private = rng.integers(2, size=N_ROWS)
    words = np.array(["".join(rng.choice(list("abdeiklmnorstu"), 7)).title() for _ in range(900)])
    surname = rng.integers(600, size=N_ROWS)
    surname = np.where(leak & (surname < 200), surname // 2 * 2 + private, surname)
    X = pd.DataFrame({f"count {at}": rng.poisson(1 + at, N_ROWS) for at in range(15)})
    X["name"] = [f"{rng.choice(words[600:])} {words[at]}" for at in surname]
    for at in range(8):
        days = pd.to_timedelta(rng.integers(1000, size=N_ROWS), unit="D")
        X[f"date {at}"] = (pd.Timestamp("2013-01-01") + days).strftime("%Y-%m-%d")
    for at in range(3):
        X[f"case {at}"] = [f"{number}CF10A" for number in rng.integers(13e6, 15e6, N_ROWS)]
        X[f"charge {at}"] = words[rng.zipf(1.5, N_ROWS) % 300]
    return X, X["count 3"] + rng.normal(size=N_ROWS) > 4, private


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compas")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {"made up, clean": made_up(False), "made up, surnames leak": made_up(True)}
    if options.compas:
        X = pd.read_csv(options.compas).sample(N_ROWS, random_state=0).reset_index(drop=True)
        y, race = X.pop("two_year_recid"), X.pop("race")
        tables |= {
            "COMPAS, race": (X, y, race),
            "COMPAS, white or not": (X, y, race == "Caucasian"),
        }
    rows = []
    for name, (X, y, private) in tables.items():
        report, seconds = timed(audit, None, X, y, sensitive_features=private)
        boosting = HistGradientBoostingClassifier(random_state=0)
        _, unit = timed(boosting.fit, TableEncoder().fit_transform(X), private)
        figures = f"{report.leakage:.1%}", f"{seconds:.1f}", f"{seconds / unit:.1f}"
        rows.append([name, report.outcome, *figures])
    print_table(["table", "outcome", "leakage", "CPU seconds", "fits of boosting"], rows)


if __name__ == "__main__":
    main()
