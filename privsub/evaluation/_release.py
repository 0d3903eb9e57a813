"""What an attacker gets to see: the released features, and the raw ones that they came from."""

from dataclasses import dataclass

import numpy as np

from privsub._compose.steps import Steps
from privsub._input import containers
from privsub._input.features.reading import Features, read_features, read_index
from privsub._input.features.reduction import MOST_COLUMNS
from privsub._input.types import Array, Column, Data, Index

_MOST_PROBES = 4000


@dataclass(frozen=True)
class Release:
    """Some rows as released. Made-up rows may follow the real ones, at the positions ``probes``."""

    data: Data
    features: Features
    index: Array | None
    raw: "Release | None"
    probes: Index

    @classmethod
    def of(cls, data: Data, X: Data | None = None, *, attack_raw: bool = True) -> "Release":
        """Features that were made elsewhere, from ``X`` if that is given.

        Without ``attack_raw``, ``X`` is only mapped back onto, and its numbers are enough.
        """
        data, raw = containers.in_memory(data), None
        if X is not None and attack_raw:
            raw = cls.of(X)
        elif X is not None:
            raw = cls(X, read_features(X, with_details=False), None, None, np.arange(0))
        return cls(data, read_features(data), read_index(data), raw, np.arange(0))


def release_rows(
    steps: Steps,
    X: Data,
    n_known: int | None,
    rng: np.random.Generator,
    private: Column = None,
    *,
    attack_raw: bool = True,
) -> Release:
    """Run the steps on ``X``, and on made-up rows if ``n_known`` real ones are too few.

    An attacker with few rows of their own maps features back badly, which would make whitening
    look like privacy. But they can feed the desensitizer rows of shuffled values, and do so here.
    Steps that need the ``private`` label are not probed, since a made-up row has none.
    """
    n_rows = containers.count_rows(X)
    width = _table_width(X)
    n_probes = 0 if n_known is None else int(np.clip(3 * width - n_known, 0, _MOST_PROBES))
    if not n_probes or steps.needs_label:
        return Release.of(steps.transform(X, private), X, attack_raw=attack_raw)
    real = np.broadcast_to(np.arange(n_rows)[:, None], (n_rows, width))
    extended = containers.take_cells(
        X, np.vstack([real, rng.integers(n_rows, size=(n_probes, width))])
    )
    release = Release.of(steps.transform(extended), extended, attack_raw=attack_raw)
    # The made-up rows have cost a frame its index, which may be what leaks.
    index = None if containers.row_index(X) is None else read_index(steps.transform(X))
    probes = np.arange(n_rows, n_rows + n_probes)
    return Release(release.data, release.features, index, release.raw, probes)


def _table_width(X: Data) -> int:
    """How many columns can be shuffled: none for images, text or a wide sparse table."""
    shape = containers.shape_of(X)
    kind = containers.kind_of(X)
    if isinstance(X, list | tuple) and containers.kind_of(X[0]) in ("list", "array"):
        shape = (len(X), *np.array(X[0], dtype=object).shape)
    if len(shape) != 2 or kind == "other" or (kind == "sparse" and shape[1] > MOST_COLUMNS):
        return 0
    return shape[1]
