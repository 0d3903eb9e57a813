"""How often a default audit is wrong: it calls clean data a leak, or allows a planted one.

    python -m benchmarks.false_alarms [--clean 20] [--planted 5] [--faint 40] [--n-jobs 2]

Every table is made up, from seeds 0, 1, 2 and so on. Each maker returns the released table, the
utility label, the private label and the groups. A table of text is written to a CSV file, and
audited by the command.
"""

import argparse
import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.parallel import Parallel, delayed

from benchmarks._tasks import print_table
from privsub import PrivacyReport, audit, cli


def noise(rng, n_rows=600):
    return rng.normal(size=(n_rows, 3)), None, rng.integers(2, size=n_rows), None


def rare_class(rng):
    return rng.standard_t(2, size=(800, 3)), None, rng.random(800) < 0.08, None


def twenty_classes(rng):
    return rng.normal(size=(600, 2)), None, rng.integers(20, size=600), None


def a_quantity(rng):
    return rng.normal(size=(500, 2)), None, rng.lognormal(size=500), None


def only_the_utility_label(rng):
    X, _, private, _ = noise(rng)
    y = rng.random(len(X)) < 0.2 + 0.5 * private
    return np.c_[y, X[:, 0]], y, private, None


def people(rng, sizes):
    """Rows of one person are alike, and say nothing of that person's class."""
    person = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(sizes), 3))[person] + 0.3 * rng.normal(size=(len(person), 3))
    return X, None, rng.integers(2, size=len(sizes))[person], person


def equal_groups(rng):
    return people(rng, np.full(80, 8))


def skewed_groups(rng):
    return people(rng, np.minimum(np.ceil(2 * rng.pareto(1.2, 100)), 200).astype(int))


def a_small_shift(rng):
    X, y, private, groups = noise(rng, 1500)
    return X + 0.35 * private[:, None], y, private, groups


def text_with_marks(rng):
    X, y, private, groups = noise(rng)
    cells = pd.DataFrame((X + private[:, None]).round(4)).astype(str)
    return cells.mask(rng.random(X.shape) < 0.05, "?"), y, private, groups


def fill_values(rng):
    X, y, private, groups = noise(rng)
    return np.where(rng.random(X.shape) < 0.05, 1e36, X + private[:, None]), y, private, groups


def recorded_precision(rng):
    X, y, private, groups = noise(rng)
    return (
        np.c_[np.where(private, X[:, 0].round(2), X[:, 0].round(4)), X[:, 1:]],
        y,
        private,
        groups,
    )


def few_rows_exposed(rng):
    X, y, private, groups = noise(rng, 3000)
    exposed = rng.random(3000) < 0.015
    X[exposed, 0] += np.where(private[exposed], 10, -10)
    return X, y, private, groups


def only_beside_the_utility_label(rng):
    X, _, private, _ = noise(rng)
    y = rng.integers(2, size=len(X))
    return X + (private ^ y)[:, None], y, private, None


def extremes_of_a_quantity(rng):
    private = rng.normal(size=500)
    return (
        np.c_[abs(private) + 0.3 * rng.normal(size=500), rng.normal(size=500)],
        None,
        private,
        None,
    )


def only_in_pooled_rows(rng):
    person = rng.permutation(120 * 16) % 120
    X, own = rng.normal(size=(len(person), 3)), rng.normal(size=(120, 3))[person]
    return np.where(person[:, None] % 2, 0.8 * own + 0.6 * X, X), None, person % 2, person


def sorted_by_the_utility_label(rng):
    X, y, private, groups = only_the_utility_label(rng)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], private[order], groups


def new_people(rng, personal=0.0):
    person = np.repeat(np.arange(12), 120)
    y = rng.integers(3, size=len(person))
    X = rng.normal(size=(len(y), 3)) + personal * rng.normal(size=(12, 3))[person]
    return X + 3 * np.eye(3)[y], y, person, person


def file_of_numbers(rng, n_rows=600):
    """Spelt in several ways, with gaps."""
    forms = rng.choice(["{:.2f}", "{:g}", "{:+.1f}"], n_rows)
    weights = rng.normal(70, 9, n_rows).round(1)
    table = {
        "weight": [form.format(weight) for form, weight in zip(forms, weights, strict=True)],
        "visits": np.where(rng.random(n_rows) < 0.1, "", rng.poisson(4, n_rows).astype(str)),
        "town": rng.choice(["Leeds", "leeds", "York", "YORK ", "Hull"], n_rows),
    }
    return pd.DataFrame(table, dtype=str), None, rng.integers(2, size=n_rows), None


def file_of_ids_and_dates(rng, n_rows=600):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    table = {
        "row": np.arange(n_rows),
        "account": rng.integers(10**7, 10**8, n_rows),
        "code": [f"K-{code:06x}" for code in rng.integers(16**6, size=n_rows)],
        "day": days.strftime("%Y-%m-%d"),
    }
    return pd.DataFrame(table).astype(str), None, rng.integers(2, size=n_rows), None


def spelling_in_a_file(rng):
    table, y, private, groups = file_of_numbers(rng)
    weights = table["weight"].astype(float)
    table["weight"] = np.where(private, weights.map("{:.2f}".format), weights.map("{:.1f}".format))
    return table, y, private, groups


def last_digit_of_an_id(rng):
    table, y, private, groups = file_of_ids_and_dates(rng)
    table["account"] = (table["account"].astype(int) // 2 * 2 + private).astype(str)
    return table, y, private, groups


def rows_in_short_blocks(rng):
    X, y, private, groups = noise(rng)
    return X, y, private[np.arange(len(X)) // 4], groups


def rows_that_mostly_alternate(rng):
    X, y, private, groups = noise(rng)
    return X, y, np.where(rng.random(len(X)) < 0.5, np.arange(len(X)) % 2, private), groups


def outright_through_the_utility_label(rng):
    X, _, private, groups = noise(rng, 800)
    ward = rng.integers(6, size=len(X))
    return np.c_[X, ward], ward, np.where(ward == 0, 0, private), groups


def many_rows_of_new_people(rng):
    return new_people(rng, 0.2)


def read_at(accuracy, n_rows, rng):
    """One column of ten is shifted, so that the best attacker has this accuracy."""
    X, private = rng.normal(size=(n_rows, 10)), rng.integers(2, size=n_rows)
    X[:, 0] += 2 * stats.norm.ppf(accuracy) * private
    return X, None, private, None


def read_at_64_in_300_rows(rng):
    return read_at(0.64, 300, rng)


def read_at_64_in_300_rows_beside_y(rng):
    X, _, private, _ = read_at(0.64, 300, rng)
    return X, X[:, 1] > 0, private, None


def read_at_62_in_1000_rows(rng):
    return read_at(0.62, 1000, rng)


def read_at_85_in_pooled_rows_of_30_people(rng):
    person = rng.permutation(1200) % 30
    X = rng.normal(size=(1200, 4)) + 0.05 * rng.normal(size=(30, 4))[person]
    X[:, 0] += 0.4 * (person % 2)
    return X, None, person % 2, person


def noise_in_300_rows(rng):
    return noise(rng, 300)


def noise_in_2000_rows(rng):
    return noise(rng, 2000)


FAINT = (
    read_at_64_in_300_rows,
    read_at_64_in_300_rows_beside_y,
    read_at_62_in_1000_rows,
    read_at_85_in_pooled_rows_of_30_people,
)
CLEAN = (
    noise_in_300_rows,
    noise_in_2000_rows,
    noise,
    rare_class,
    twenty_classes,
    a_quantity,
    only_the_utility_label,
    equal_groups,
    skewed_groups,
    sorted_by_the_utility_label,
    new_people,
    file_of_numbers,
    file_of_ids_and_dates,
)
PLANTED = (
    a_small_shift,
    text_with_marks,
    fill_values,
    recorded_precision,
    few_rows_exposed,
    only_beside_the_utility_label,
    extremes_of_a_quantity,
    only_in_pooled_rows,
    many_rows_of_new_people,
    outright_through_the_utility_label,
    spelling_in_a_file,
    last_digit_of_an_id,
    rows_in_short_blocks,
    rows_that_mostly_alternate,
)


def answers(make, seed):
    X, y, private, groups = make(np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if isinstance(X, pd.DataFrame):
            report = audit_of_file(X.assign(private=private), seed)
        else:
            report = audit(None, X, y, sensitive_features=private, groups=groups, random_state=seed)
    return report.outcome == "leaks", report.allows_release


def audit_of_file(table, seed):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        data, saved = Path(folder, "data.csv"), Path(folder, "report.json")
        table.to_csv(data, index=False)
        cli.main(["audit", str(data), "--private=private", f"--seed={seed}", f"--json={saved}"])
        return PrivacyReport.from_json(saved)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clean", type=int, default=20, help="audits of each clean table")
    parser.add_argument("--planted", type=int, default=5, help="audits of each planted leak")
    parser.add_argument("--faint", type=int, default=40, help="audits of each faint leak")
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    for title, makers, n_audits in (
        ("clean data", CLEAN, options.clean),
        ("planted leak", PLANTED, options.planted),
        ("faint leak", FAINT, options.faint),
    ):
        counts = {
            make.__name__.replace("_", " "): np.sum(
                Parallel(options.n_jobs)(delayed(answers)(make, seed) for seed in range(n_audits)),
                axis=0,
            )
            for make in makers
        }
        rows = [[name, *(f"{x} of {n_audits}" for x in own)] for name, own in counts.items()]
        total = [f"{x} of {n_audits * len(makers)}" for x in sum(counts.values())]
        print_table([title, 'outcome is "leaks"', "allowed"], [*rows, ["all", *total]])


if __name__ == "__main__":
    main()
