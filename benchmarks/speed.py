"""RDCADesensitizer beside LEACE, CorrelationRemover, the textbook solution and ``X.T @ X``.

    python -m benchmarks.speed

Needs the ``benchmarks`` dependency group.
"""

import argparse
import warnings

import numpy as np
import torch
from concept_erasure import LeaceEraser
from fairlearn.preprocessing import CorrelationRemover
from scipy import linalg

from benchmarks._tasks import print_table
from benchmarks._timing import best_times, peak_megabytes
from privsub import RDCADesensitizer

SHAPES = ((5379, 561), (200_000, 512), (20_000, 2048), (600, 4096))
N_CLASSES = 10


def table(n_rows, n_columns):
    rng = np.random.default_rng(0)
    label = rng.integers(N_CLASSES, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns))
    X *= rng.uniform(0.5, 2, n_columns)
    X += rng.normal(0, 0.3, (N_CLASSES, n_columns))[label]
    return X, label


def textbook(X, one_hot):
    centred, counts = X - X.mean(axis=0), one_hot.sum(axis=0)
    total = centred.T @ centred / len(X)
    sums = one_hot.T @ centred
    between = sums.T @ (sums / counts[:, None]) / len(X)
    return linalg.eigh(between, total + np.trace(total) / len(total) * np.eye(len(total)))


def fit(X, label, output="features"):
    return RDCADesensitizer(output=output).fit(X, sensitive_features=label)


def compare(shape):
    X, label = table(*shape)
    one_hot, fitted = np.eye(N_CLASSES)[label], {}
    tensors, joined = (torch.from_numpy(X), torch.from_numpy(one_hot)), np.c_[one_hot[:, 1:], X]
    single, shifted = X.astype(np.float32), X + 1000
    fits = {
        "X.T @ X": lambda: X.T @ X,
        "features": lambda: fitted.update(ours=fit(X, label)),
        "offset": lambda: fit(shifted, label),
        "float32": lambda: fit(single, label),
        "components": lambda: fit(X, label, "components"),
    }
    peers = {
        "LEACE": lambda: fitted.update(leace=LeaceEraser.fit(*tensors)),
        "textbook": lambda: textbook(X, one_hot),
        "remover": lambda: CorrelationRemover(sensitive_feature_ids=list(range(N_CLASSES - 1))).fit(
            joined
        ),
    }
    t, memory = best_times(fits | peers), 1e6 * peak_megabytes(fits["offset"])
    t |= best_times(
        {"ours": lambda: fitted["ours"].transform(X), "theirs": lambda: fitted["leace"](tensors[0])}
    )
    return {
        'fit, `output="features"`': f"{t['features']:.3f} s",
        "... times faster than `LeaceEraser.fit`": f"{t['LEACE'] / t['features']:.1f}",
        "... times faster than `CorrelationRemover.fit`": f"{t['remover'] / t['features']:.2f}",
        "... as a multiple of `X.T @ X`": f"{t['features'] / t['X.T @ X']:.2f}",
        "... the same, with an offset of 1,000": f"{t['offset'] / t['X.T @ X']:.2f}",
        "... times faster in float32": f"{t['features'] / t['float32']:.1f}",
        "... extra memory, as a share of `X`": f"{memory / X.nbytes:.2f}",
        'fit, `output="components"`': f"{t['components']:.3f} s",
        "... times faster than the textbook": f"{t['textbook'] / t['components']:.2f}",
        "`transform`, times faster than LEACE": f"{t['theirs'] / t['ours']:.2f}",
    }


def growth():
    X, label = table(400_000, 512)
    runs = {n: lambda n=n: fit(X[:n], label[:n]) for n in (40_000, 400_000)}
    small, large = best_times(runs).values()
    memory = " and ".join(f"{peak_megabytes(run):.0f} MB" for run in runs.values())
    print(
        f"40,000 to 400,000 rows of 512: {large / small:.1f} times the time; extra memory {memory}"
    )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning)
    columns = [compare(shape) for shape in SHAPES]
    header = ["float64, 10 classes", *(f"{n:,} x {d:,}" for n, d in SHAPES)]
    print_table(header, [[name, *(column[name] for column in columns)] for name in columns[0]])
    growth()


if __name__ == "__main__":
    main()
