"""How often a certificate is false, in made-up worlds.

python -m benchmarks.certified_coverage [--fits 100] [--confidence 0.95]

The truth comes from an attacker who shares no code with the bound. It learns from one large fresh
sample of released rows which class each output most suggests, and is scored on another. Every row
counts equally, and a second score counts every group equally; the higher one is the truth.
"""

import argparse
import contextlib
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.parallel import Parallel, delayed

from benchmarks._tasks import print_table
from privsub import CertifiedDesensitizer, certify

FRESH_UNITS = 50_000


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray | None
    private: np.ndarray
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None


def people(rng, n, shares=(0.5, 0.5), drift=0.0):
    """The first column shows the private class, and y follows both columns."""
    private = rng.choice(len(shares), n, p=shares)
    X = rng.normal(size=(n, 2)) + np.outer(private / (len(shares) - 1), [1.4, drift])
    return Rows(X, X @ [1, 0.8] + rng.normal(0, 0.7, n) > 0.7, private)


def two_columns(rng, n):
    X, _, private, *_ = people(rng, n)
    second = X[:, 1] + rng.normal(0, 1.5, n) > 0.8
    return Rows(X, X @ [1, 0.8] + rng.normal(0, 0.7, n), np.c_[private, second])


def no_y(rng, n):
    return people(rng, n)._replace(y=None)


def repeated_people(rng, n):
    """The worst case for groups: a person's rows are all alike."""
    X, y, private, *_ = people(rng, n)
    groups = np.repeat(np.arange(n), np.minimum(rng.zipf(2.5, n), 100))
    return Rows(X[groups], y[groups], private[groups], groups)


def unnamed_ids(rng, n):
    """Four like rows for each person, whose id is a column."""
    X, y, private, *_ = people(rng, n)
    who = np.repeat(np.arange(n), 4)
    X = np.c_[X[who] + rng.normal(0, 0.01, (4 * n, 2)), rng.random(n)[who]]
    return Rows(X, y[who], private[who])


def clinics(rng, n):
    """One clinic in 50 is large. There y follows the private class, and elsewhere it does not."""
    is_large = rng.random(n) < 0.02
    clinic = np.repeat(np.arange(n), np.where(is_large, 100, 2))
    private = rng.integers(2, size=len(clinic))
    y = np.where(is_large[clinic], private, rng.integers(2, size=len(clinic)))
    return Rows(np.c_[6 * y, 0 * y] + rng.normal(size=(len(y), 2)), y, private, clinic)


def weighted(rng, n):
    """Half of the population is sampled at a fifth of the rate."""
    X, y, private, *_ = people(rng, 2 * n)
    weights = np.where(X[:, 1] > 0, 5.0, 1.0)
    kept = rng.random(2 * n) < 1 / weights
    return Rows(X[kept], y[kept], private[kept], None, weights[kept])


def noisy_y(rng, n):
    """y tells little of the private class, and the part of it that can be predicted tells much."""
    X, _, private, *_ = people(rng, n)
    return Rows(X, rng.random(n) < 0.5 + 0.1 * np.sign(X[:, 0] - 0.7), private)


def telling_y(rng, n):
    """y tells of the private class, and X does not."""
    X, private = rng.normal(size=(n, 2)), rng.integers(2, size=n)
    return Rows(X, X[:, 0] + 2.5 * (private - 0.5) + rng.normal(size=n) > 0, private)


def read(released, new_released, rows, new):
    """The balanced accuracy on ``new`` of an attacker who has learnt from ``rows``."""
    bits = (pd.DataFrame(z.view(np.int64)) for z in (released, new_released))
    outputs = [pd.util.hash_pandas_object(one, index=False) for one in bits]
    scores = []
    for by_group in {False, rows.groups is not None}:
        for known, truth in zip(
            *(x.private.reshape(len(x.X), -1).T for x in (rows, new)), strict=True
        ):
            own, theirs = (
                weights_of(x, label, by_group) for x, label in ((rows, known), (new, truth))
            )
            seen = pd.Series(own).groupby([outputs[0], known]).sum().unstack(fill_value=0)
            guess = outputs[1].map((seen / seen.sum()).idxmax(axis=1)).fillna(known[0])
            scores.append(
                balanced_accuracy_score(truth, guess.astype(truth.dtype), sample_weight=theirs)
            )
    return max(scores)


def weights_of(rows, label, by_group):
    weights = np.ones(len(rows.X)) if rows.weights is None else rows.weights
    if not by_group:
        return weights
    return weights / pd.Series(weights).groupby([rows.groups, label]).transform("size").to_numpy()


def read_fresh(release, draw, rng):
    rows, new = draw(rng, FRESH_UNITS), draw(rng, FRESH_UNITS)
    return read(release(rows.X), release(new.X), rows, new)


def fit(model, rows):
    metadata = {"groups": rows.groups, "sample_weight": rows.weights}
    return model.fit(rows.X, rows.y, sensitive_features=rows.private, **metadata)


def new_rows(model, draw, n, rng):
    fit(model, draw(rng, n))
    return read_fresh(model.transform, draw, rng), model.certificate_.bound


def frozen(model, draw, n, rng, fresh):
    """A forest that was fitted beforehand, on these very rows or on others."""
    rows = draw(rng, n)
    seen = draw(rng, n) if fresh else rows
    forest = FrozenEstimator(RandomForestClassifier(10, random_state=0).fit(seen.X, seen.y))
    fit(model.set_params(desensitizer=forest, fresh_rows=fresh), rows)
    return read_fresh(model.transform, draw, rng), model.certificate_.bound


def own_rows(model, draw, n, rng):
    """The output of fit_transform, against an attacker who knows every label."""
    rows = draw(rng, n)
    model.set_params(desensitizer=RandomForestClassifier(10))
    released = model.fit_transform(rows.X, rows.y, sensitive_features=rows.private)
    return read(released, released, rows, rows), model.certificate_.bound


def signed_zeros(model, draw, n, rng):
    def rounded(X):
        return np.round(0.2 * (X[:, :1] - 0.7))

    rows = draw(rng, n)
    bound = certify(rounded(rows.X), rows.private, confidence=model.confidence).bound
    return read_fresh(rounded, draw, rng), bound


def retries(model, draw, n, rng):
    """After a drift to just above the limit, the owner checks 30 samples, and stops at a pass."""

    def agreeing(rng, n, share):
        private = rng.integers(2, size=n)
        y = np.where(rng.random(n) < share, private, 1 - private)
        return Rows(10.0 * y[:, None] + rng.normal(size=(n, 1)), y, private)

    drifted = partial(agreeing, share=model.max_leakage + 0.005)
    fit(model.set_params(desensitizer=LogisticRegression()), agreeing(rng, 4 * n, 0.5))
    truth = read_fresh(model.transform, drifted, rng)
    for _ in range(30):
        with contextlib.suppress(ValueError):
            rows = drifted(rng, n)
            return truth, model.recertify(
                rows.X, sensitive_features=rows.private
            ).certificate_.bound
    return None


class World(NamedTuple):
    draw: Callable
    limit: float | None
    n_units: int = 2000
    n_cells: int | None = None
    use: Callable = new_rows


WORLDS = {
    "two classes": World(people, 0.58, 4000),
    "few rows": World(people, 0.65, 600),
    "a class of 3%": World(partial(people, shares=(0.8, 0.17, 0.03)), 0.5),
    "a score of 4 cells": World(people, 0.6, n_cells=4),
    "a quantity, two private columns": World(two_columns, 0.62, n_cells=2),
    "no y": World(no_y, 0.6, n_cells=3),
    "weights of 1 and 5": World(weighted, 0.6),
    "people with 1 to 100 rows": World(repeated_people, 0.7, 1500),
    "people's ids in a column": World(unnamed_ids, 0.64, 600),
    "clinics of unequal size": World(clinics, None, 3000),
    "frozen, on the same rows": World(noisy_y, 0.56, 4000, use=partial(frozen, fresh=False)),
    "frozen, on fresh rows": World(people, 0.58, 4000, use=partial(frozen, fresh=True)),
    "the rows of fit_transform": World(telling_y, 0.56, 4000, use=own_rows),
    "0.0 and -0.0": World(people, None, use=signed_zeros),
    "30 tries at recertify": World(people, 0.55, 1500, use=retries),
}


def simulate(name, seed, confidence=0.95):
    """The true leakage in one world and its bound, or None if no certificate was given."""
    world, rng = WORLDS[name], np.random.default_rng([seed, list(WORLDS).index(name)])
    model = CertifiedDesensitizer(
        max_leakage=world.limit, n_cells=world.n_cells, confidence=confidence, random_state=seed
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return world.use(model, world.draw, world.n_units, rng)
    except ValueError as error:
        if not any(words in str(error) for words in ("cannot be certified", "fresh_rows")):
            raise
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=100, help="in each world")
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    rows = []
    for name in WORLDS:
        jobs = (delayed(simulate)(name, seed, options.confidence) for seed in range(options.fits))
        slack = np.array([x[1] - x[0] for x in Parallel(options.n_jobs)(jobs) if x is not None])
        mean = f"{slack.mean():.3f}" if len(slack) else ""
        rows.append([name, options.fits, options.fits - len(slack), np.sum(slack < -1e-9), mean])
    rows.append(["all", *(sum(row[k] for row in rows) for k in (1, 2, 3)), ""])
    print_table(["world", "fits", "refused", "bound failed", "mean bound - truth"], rows)


if __name__ == "__main__":
    main()
