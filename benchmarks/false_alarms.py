"""How often a default audit says "leaks" of clean data, and how often it finds a planted leak.

    python -m benchmarks.false_alarms [--clean 20] [--planted 5] [--n-jobs 2]

Every table is made up, from seeds 0, 1, 2 and so on. Each maker returns the released table, the
utility label, the private label and the groups.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from benchmarks._tasks import print_table
from privsub import audit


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
    person = np.repeat(np.arange(120), 16)
    X, own = rng.normal(size=(len(person), 3)), rng.normal(size=(120, 3))[person]
    return np.where(person[:, None] % 2, 0.8 * own + 0.6 * X, X), None, person % 2, person


CLEAN = (
    noise,
    rare_class,
    twenty_classes,
    a_quantity,
    only_the_utility_label,
    equal_groups,
    skewed_groups,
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
)


def says_leaks(make, seed):
    X, y, private, groups = make(np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        report = audit(None, X, y, sensitive_features=private, groups=groups, random_state=seed)
    return report.outcome == "leaks"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clean", type=int, default=20, help="audits of each clean table")
    parser.add_argument("--planted", type=int, default=5, help="audits of each planted leak")
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    for title, makers, n_audits in (
        ("clean data", CLEAN, options.clean),
        ("planted leak", PLANTED, options.planted),
    ):
        counts = {
            make.__name__.replace("_", " "): sum(
                Parallel(options.n_jobs)(
                    delayed(says_leaks)(make, seed) for seed in range(n_audits)
                )
            )
            for make in makers
        }
        rows = [[name, f"{count} of {n_audits}"] for name, count in counts.items()]
        total = f"{sum(counts.values())} of {n_audits * len(makers)}"
        print_table([title, 'outcome is "leaks"'], [*rows, ["all", total]])


if __name__ == "__main__":
    main()
