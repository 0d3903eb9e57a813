"""How often the certificate of a search fails, in small worlds whose true leakage is known.

python -m benchmarks.certified_coverage [--fits 112] [--confidence 0.95]

A world has 200 kinds of row, and each private class has its own distribution over them. Applying a
fitted model to the 200 gives its leakage exactly. Every fit draws a new world.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks._tasks import print_table
from privsub import CertifiedDesensitizer


class World(NamedTuple):
    """``shares`` are those of the private classes; a pair of lists makes two private columns."""

    shares: tuple
    limit: float
    n_units: int = 2000
    n_cells: int | None = None
    y: str | None = "classes"
    design: str = "rows"


WORLDS = {
    "two classes": World(((0.5, 0.5),), 0.58, 4000),
    "few rows": World(((0.5, 0.5),), 0.65, 600),
    "a class of 3%": World(((0.8, 0.17, 0.03),), 0.52),
    "a score of 4 cells": World(((0.65, 0.35),), 0.6, n_cells=4),
    "a quantity, two private columns": World(((0.5, 0.5), (0.7, 0.3)), 0.62, 2000, 2, "quantity"),
    "no y": World(((0.5, 0.5),), 0.6, n_cells=3, y=None),
    "groups of 1 to 300 rows": World(((0.6, 0.4),), 0.64, 800, design="groups"),
    "groups that mix classes": World(((0.5, 0.5),), 0.65, 800, design="mixed groups"),
    "weights of 1 and 5": World(((0.5, 0.5),), 0.6, design="weights"),
}
KINDS = np.array([(a, b) for a in np.linspace(-2, 2, 20) for b in np.linspace(-2, 2, 10)])


def simulate(name, seed, confidence=0.95):
    """The true leakage of one fit and its bound, or None if it refused."""
    world, rng = WORLDS[name], np.random.default_rng([seed, list(WORLDS).index(name)])
    # For each private column, the chance of each class given the kind; kinds are equally common.
    chances = []
    for shares in world.shares:
        tilt = np.outer(KINDS[:, 0], np.linspace(-0.7, 0.7, len(shares)))
        odds = shares * np.exp(tilt + rng.normal(0, 0.3, tilt.shape))
        chances.append(odds / odds.sum(axis=1, keepdims=True))
    heavy = (
        np.where(KINDS[:, 1] > 0, 5.0, 1.0) if world.design == "weights" else np.ones(len(KINDS))
    )
    kinds = rng.choice(len(KINDS), world.n_units, p=(1 / heavy) / np.sum(1 / heavy))

    def draw_classes():
        draws = rng.random((len(chances), len(kinds), 1))
        return np.column_stack(
            [
                (u > one[kinds].cumsum(axis=1)).sum(axis=1)
                for u, one in zip(draws, chances, strict=True)
            ]
        )

    private, groups = draw_classes(), None
    if world.design == "groups":  # The worst case: a person's rows are all alike.
        groups = np.repeat(np.arange(len(kinds)), np.minimum(rng.zipf(2, len(kinds)), 300))
        kinds, private = kinds[groups], private[groups]
    elif world.design == "mixed groups":  # Two rows of one kind, each with a class of its own.
        groups, kinds = np.arange(2 * len(kinds)) // 2, np.repeat(kinds, 2)
        private = draw_classes()
        chances = [1 - (1 - one) ** 2 for one in chances]  # that a group has the class
    y = KINDS[kinds] @ [1, 0.8] + rng.normal(0, 0.7, len(kinds))
    model = CertifiedDesensitizer(
        max_leakage=world.limit, n_cells=world.n_cells, confidence=confidence, random_state=seed
    )
    try:
        model.fit(
            KINDS[kinds],
            {"classes": y > 0, "quantity": y, None: None}[world.y],
            sensitive_features=private,
            groups=groups,
            sample_weight=heavy[kinds] if world.design == "weights" else None,
        )
    except ValueError as error:
        if "cannot be certified" not in str(error):
            raise
        return None
    cells = np.eye(len(model.cell_centers_))[model.apply(KINDS)].T
    truth = max((cells @ one / one.sum(axis=0)).max(axis=1).sum() / one.shape[1] for one in chances)
    return truth, model.certificate_.bound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=112, help="in each world")
    parser.add_argument("--confidence", type=float, default=0.95)
    options = parser.parse_args()
    warnings.simplefilter("error")
    rows = []
    for name in WORLDS:
        fits = [simulate(name, seed, options.confidence) for seed in range(options.fits)]
        truth, bound = np.array([fit for fit in fits if fit is not None]).T
        failed = int(np.sum(truth > bound))
        rows.append(
            [name, len(fits), len(fits) - len(truth), failed, f"{np.mean(bound - truth):.3f}"]
        )
    rows.append(["all", *(sum(row[k] for row in rows) for k in (1, 2, 3)), ""])
    print_table(["world", "fits", "refused", "bound failed", "mean bound - truth"], rows)


if __name__ == "__main__":
    main()
