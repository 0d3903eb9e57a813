"""The randomness of a repair. It is a keyed hash of whose row it is, so it is secret and repeats.

Two repairs of one person leak, and so does one repair that many people share. So the same person
must get the same draws, and different people independent ones. An id tells them apart. Without one,
a row that hardly anyone else could have stands for its person. A row that many could have gets new
draws in each batch: two releases of it are hard to link, just because many have it.
"""

import hashlib
import math
import secrets
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from privsub._cells import as_cell, as_text, spelling_key
from privsub._input.types import Array, Seed
from privsub.desensitizers._table import links
from privsub.desensitizers._table.chain import Chain, log_probabilities
from privsub.desensitizers._table.columns import ParsedColumn

_SIZE = 16
# A row that fewer than one person in a million would have is one person's.
_LOG_RARE = math.log(1e-6)
# A row that a batch holds this often is common, whatever the model thinks.
_MANY_COPIES = 10
# A smaller batch of common rows may well come again, from other people.
_LEAST_BATCH = 30


def new_key(random_state: Seed, table: Iterable[ParsedColumn]) -> str:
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
    return _hashed(key, text.encode(errors="replace")).decode()


def of_ids(key: str, ids: pd.Series) -> list[bytes]:
    """A hash of each id, whatever its type or spelling; empty where there is none."""
    return [keyed(key, f"id {spelling_key(x)}").encode() if x else b"" for x in as_text(ids)]


def of_visits(
    key: str, people: Sequence[bytes], chain: Chain, table: Sequence[ParsedColumn]
) -> list[bytes]:
    """A hash for each of a person's several rows."""
    rows = _of_columns(key, chain, table, _column_sets(chain)[0])
    return _numbered([person + row for person, row in zip(people, rows, strict=True)])


def of_rows(
    key: str, chain: Chain, table: Sequence[ParsedColumn], labels: Sequence[ParsedColumn]
) -> list[bytes]:
    """A hash for each row that has no id.

    It is of the fewest columns that make the row rare, so that a change in others leaves it alone.
    """
    probabilities, n_rows = log_probabilities(chain, table, labels), len(table[0].categories)
    hashes, is_common = np.empty(n_rows, dtype=object), np.ones(n_rows, dtype=bool)
    for columns in _column_sets(chain):
        rows = np.flatnonzero(is_common)
        hashes[rows] = _of_columns(key, chain, [cells.take(rows) for cells in table], columns)
        is_common[rows] = (
            sum((probabilities[j][rows] for j in columns), np.zeros(len(rows))) > _LOG_RARE
        )
        codes = pd.factorize(hashes)[0]
        is_common |= np.bincount(codes)[codes] >= _MANY_COPIES
    # With their labels, equal rows are interchangeable, so their order does not matter.
    classes = np.hstack([_comparable(cells) for cells in labels])
    hashes[is_common] += np.array([row.tobytes() for row in classes[is_common]], dtype=object)
    return _told_apart(key, hashes.tolist(), is_common)


def as_in_format_3(
    key: str,
    chain: Chain,
    table: Sequence[ParsedColumn],
    labels: Sequence[ParsedColumn],
    opaque: Sequence[pd.Series],
    common: Array,
    index: pd.Index | None,
) -> list[bytes]:
    """The hashes of a model that was saved in format 3, so that what it released keeps its repair.

    They were of all cells, and for the ``common`` rows of the index too. They stay wherever that
    was safe: beside a kept id, for rare rows, and for the fitted rows.
    """
    rows = np.hstack([_comparable(cells) for cells in table])
    texts = [list(map(as_cell, column)) for column in opaque]
    hashes = [
        keyed(key, repr((row.tobytes().hex(), *own))).encode()
        for row, *own in zip(rows, *texts, strict=True)
    ]
    at = np.flatnonzero(np.isin(short(hashes), common))
    named = [
        (hashes[row], as_cell(name))
        for row, name in zip(at, at if index is None else index[at], strict=True)
    ]
    for row, (_, name), turn in zip(at, named, _turns(named), strict=True):
        hashes[row] += repr((name, turn)).encode()
    is_fitted = np.isin(short(hashes), chain["fitted"]) & (len(hashes) >= _LEAST_BATCH)
    if opaque or is_fitted.all():
        return hashes
    is_common = sum(log_probabilities(chain, table, labels).values()) > _LOG_RARE
    return _told_apart(key, hashes, is_common & ~(is_fitted & (np.array(_turns(hashes)) == 1)))


def uniforms(hashes: Sequence[bytes], count: int) -> Array:
    """So many numbers between 0 and 1 for each row."""
    stream = b"".join(hashlib.shake_128(one).digest(8 * count) for one in hashes)
    return ((np.frombuffer(stream, "<u8").reshape(len(hashes), count) >> 12) + 0.5) / 2**52


def short(hashes: Sequence[bytes]) -> Array:
    """Each hash as one number, to remember it by."""
    return np.frombuffer(b"".join(hashlib.shake_256(one).digest(8) for one in hashes), "<i8")


def _column_sets(chain: Chain) -> list[list[int]]:
    """The columns that a repair moves; those that it may; and the kept ones too."""
    free = [step for step in chain["steps"] if step["role"] in ("value", "residual")]
    kept = [
        s for s in chain["steps"] if s["role"] == "given" and s["column"] not in chain["lookups"]
    ]
    moved = [step for step in free if step["inputs"]]
    return [sorted({step["column"] for step in steps}) for steps in (moved, free, free + kept)]


def _of_columns(
    key: str, chain: Chain, table: Sequence[ParsedColumn], columns: list[int]
) -> list[bytes]:
    whole = links.with_families(table, chain["families"])
    parts = [np.zeros((len(table[0].categories), 1))]
    for column in columns:
        cells = whole[column]
        if chain["formats"][column]["kind"] == "numbers":  # the same after a trip through float32
            with np.errstate(over="ignore"):
                cells = ParsedColumn(
                    cells.numbers.astype(np.float32).astype(float), cells.categories
                )
        parts.append(_comparable(cells))
    return [_hashed(key, row.tobytes()) for row in np.hstack(parts)]


def _told_apart(key: str, hashes: list[bytes], is_common: Array) -> list[bytes]:
    """The k-th copy of a common row gets this batch's k-th draw, in whatever order the rows are."""
    batch = _hashed(key, b"".join(sorted(hashes)))
    batch = batch if len(hashes) >= _LEAST_BATCH else secrets.token_bytes(_SIZE)
    found = zip(hashes, _numbered(hashes), is_common, strict=True)
    return [numbered + batch if common else own for own, numbered, common in found]


def _numbered(hashes: list[bytes]) -> list[bytes]:
    return [own + b" %d" % turn for own, turn in zip(hashes, _turns(hashes), strict=True)]


def _turns(values: Iterable[Hashable]) -> list[int]:
    """For each value, how often it has occurred so far."""
    counts: Counter[Hashable] = Counter()
    turns = []
    for value in values:
        counts[value] += 1
        turns.append(counts[value])
    return turns


def _hashed(key: str, content: bytes) -> bytes:
    return hashlib.blake2b(content, key=key.encode(), digest_size=_SIZE).hexdigest().encode()


def _comparable(cells: ParsedColumn) -> Array:
    """Bytes that are equal for equal cells, whatever their NaN, their zero or the machine."""
    return np.column_stack([np.nan_to_num(cells.numbers) + 0.0, cells.categories]).astype("<f8")
