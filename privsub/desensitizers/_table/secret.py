"""The randomness of a repair. It is a keyed hash of each row, so it is secret and it repeats."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from privsub._cells import as_cell
from privsub._input.types import Array, Seed
from privsub.desensitizers._table.cells import Cells

_SIZE = 16
# Equal rows move together, and so keep their class. That matters once they are this share of a
# table, or once one row is this common.
_MANY_REPEATS = 0.2
_COMMON_SHARE = 0.001
_COMMON_COUNT = 10


def new_key(random_state: Seed, table: Iterable[Cells]) -> str:
    """A key from the system, or else from the seed and every fitted cell and label.

    Anyone can guess a seed, but only the owner has the raw table.
    """
    if random_state is None:
        return secrets.token_hex(32)
    digest = hashlib.sha256(check_random_state(random_state).bytes(32))
    for cells in table:
        digest.update(_comparable(cells).tobytes())
    return digest.hexdigest()


def keyed(key: str, text: str) -> str:
    """A name that says nothing to those who lack the key."""
    return hashlib.blake2b(
        text.encode(errors="replace"), key=key.encode(), digest_size=_SIZE
    ).hexdigest()


def fingerprints(key: str, table: Sequence[Cells], opaque: Sequence[pd.Series]) -> list[bytes]:
    """A keyed hash of each row. Kept ids count, so they tell equal rows apart."""
    rows = np.hstack([_comparable(cells) for cells in table])
    texts = [list(map(as_cell, column)) for column in opaque]
    found = [
        keyed(key, repr((row.tobytes().hex(), *own)))
        for row, *own in zip(rows, *texts, strict=True)
    ]
    return [one.encode() for one in found]


def common_rows(prints: list[bytes]) -> Array:
    """The short fingerprints of rows that are too common to be moved all together."""
    distinct, counts = np.unique(short(prints), return_counts=True)
    has_many = len(distinct) < (1 - _MANY_REPEATS) * len(prints)
    return distinct[counts >= (2 if has_many else max(_COMMON_COUNT, _COMMON_SHARE * len(prints)))]


def told_apart(prints: list[bytes], common: Array, index: pd.Index | None) -> list[bytes]:
    """The fingerprints, where each copy of a common row adds its index label or its position."""
    found = list(prints)
    rows = np.flatnonzero(np.isin(short(prints), common))
    turns: Counter[tuple[bytes, str]] = Counter()  # for an index that repeats
    for row, name in zip(rows, map(as_cell, rows if index is None else index[rows]), strict=True):
        turns[prints[row], name] += 1
        found[row] += repr((name, turns[prints[row], name])).encode()
    return found


def uniforms(prints: Sequence[bytes], count: int) -> Array:
    """So many numbers between 0 and 1 for each row."""
    stream = b"".join(hashlib.shake_128(one).digest(8 * count) for one in prints)
    return ((np.frombuffer(stream, "<u8").reshape(len(prints), count) >> 12) + 0.5) / 2**52


def _comparable(cells: Cells) -> Array:
    """Bytes that are equal for equal cells, whatever their NaN, their zero or the machine."""
    return np.column_stack([np.nan_to_num(cells.numbers) + 0.0, cells.marks]).astype("<f8")


def short(prints: Sequence[bytes]) -> Array:
    """Each fingerprint as one number, to remember it by."""
    return np.frombuffer(b"".join(hashlib.shake_256(one).digest(8) for one in prints), "<i8")
