"""The randomness of a repair. It is a keyed hash of each row, so it is secret and it repeats."""

import hashlib
import secrets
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


def fingerprints(key: str, table: Sequence[Cells], opaque: Sequence[pd.Series]) -> Array:
    """A keyed hash of each row, as text. Kept ids count, so they tell equal rows apart."""
    rows = np.hstack([_comparable(cells) for cells in table])
    texts = [list(map(as_cell, column)) for column in opaque]
    found = [
        keyed(key, repr((row.tobytes().hex(), *own)))
        for row, *own in zip(rows, *texts, strict=True)
    ]
    return np.array(found, dtype=f"S{2 * _SIZE}")


def remembered(prints: Array) -> tuple[Array, Array]:
    """Short fingerprints: of rows too common to be moved together, and of those known as fitted.

    Where many rows are equal, a new one cannot be told from a fitted one, and so none is known.
    """
    distinct, counts = np.unique(_short(prints), return_counts=True)
    if len(distinct) < (1 - _MANY_REPEATS) * len(prints):
        return distinct[counts > 1], distinct[:0].copy()
    return distinct[counts >= max(_COMMON_COUNT, _COMMON_SHARE * len(prints))], distinct


def among(prints: Array, known: Array) -> Array:
    """Which rows are among some that were ``remembered``."""
    return np.isin(_short(prints), known)


def told_apart(prints: Array, common: Array, index: pd.Index | None) -> list[bytes]:
    """The fingerprints, where each copy of a common row adds its index label, or else its turn."""
    found = prints.tolist()
    rows = np.flatnonzero(among(prints, common))
    names = [""] * len(rows) if index is None else list(map(as_cell, index[rows]))
    turns: dict[tuple[bytes, str], int] = {}
    for row, name in zip(rows, names, strict=True):
        turn = turns[found[row], name] = turns.get((found[row], name), 0) + 1
        found[row] += repr((name, turn)).encode()
    return found


def uniforms(prints: Sequence[bytes], count: int) -> Array:
    """So many numbers between 0 and 1 for each row."""
    stream = b"".join(hashlib.shake_128(one).digest(8 * count) for one in prints)
    return ((np.frombuffer(stream, "<u8").reshape(len(prints), count) >> 12) + 0.5) / 2**52


def _comparable(cells: Cells) -> Array:
    """Bytes that are equal for equal cells, whatever their NaN, their zero or the machine."""
    return np.column_stack([np.nan_to_num(cells.numbers) + 0.0, cells.marks]).astype("<f8")


def _short(prints: Array) -> Array:
    return np.array([int(one[:15], 16) for one in prints], dtype=np.int64)
