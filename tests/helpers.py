import io

import joblib
import numpy as np


def leaky_table(n_rows=300, n_columns=12, n_classes=3, seed=0):
    """Correlated columns whose means depend on a utility label and on a private label."""
    rng = np.random.default_rng(seed)
    utility = rng.permutation(np.arange(n_rows) % 2)
    private = rng.permutation(np.arange(n_rows) % n_classes)
    mixing = np.eye(n_columns) + rng.normal(size=(n_columns, n_columns)) / (2 * n_columns**0.5)
    X = rng.normal(size=(n_rows, n_columns)) @ mixing
    X += 2 * rng.normal(size=(n_classes, n_columns))[private]
    X += 2 * rng.normal(size=(2, n_columns))[utility]
    return X, utility, private


def mean_gap(Z, label):
    """The largest gap between class means, in standard deviations of its column."""
    Z, label = np.asarray(Z, dtype=float), np.asarray(label)
    Z = Z - Z[0]
    means = np.array([Z[label == name].mean(axis=0) for name in np.unique(label)])
    spread = Z.std(axis=0)
    return (np.ptp(means, axis=0) / np.where(spread > 0, spread, 1)).max()


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))
