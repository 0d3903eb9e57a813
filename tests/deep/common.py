"""Small data and models that the tests of privsub.deep share."""

import numpy as np

from privsub import DisPNet


def table(n_rows=96, seed=0):
    """Three utility classes and two private ones, each plain to see in a column of its own."""
    random = np.random.default_rng(seed)
    y, private = np.arange(n_rows) % 3, np.arange(n_rows) // 3 % 2
    X = random.normal(size=(n_rows, 5))
    X[:, :3] += 6 * np.eye(3)[y]
    X[:, 3] += 6 * private
    return X, y, private


def images(n_rows=32, shape=(3, 12, 12)):
    """Noise in [0, 1] whose brightness is the utility class."""
    y, private = np.arange(n_rows) % 2, np.arange(n_rows) // 2 % 2
    noise = np.random.default_rng(0).random((n_rows, *shape), dtype=np.float32)
    return (noise + y.reshape(-1, *[1] * len(shape)).astype(np.float32)) / 2, y, private


def quick(*args, **params):
    """Without the kernel penalty, so that the bottleneck is there to be looked at."""
    return DisPNet(
        *args, **{"max_epochs": 2, "gamma_hide": 0, "random_state": 0, "device": "cpu", **params}
    )


def fitted(*args, data=None, **params):
    X, y, private = data or table()
    return quick(*args, **params).fit(X, y, sensitive_features=private)


class CountingSource:
    """An image source that records the size of each read."""

    def __init__(self, pixels):
        self.pixels, self.shape, self.reads = pixels, pixels.shape, []

    def __getitem__(self, rows):
        self.reads.append(len(rows))
        return self.pixels[rows]
