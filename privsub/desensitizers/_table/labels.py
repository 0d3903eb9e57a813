"""What a repair is given beside the table: the private label, ``y``, and whose each row is."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from privsub._cells import as_text, guess_values, is_identifier
from privsub._input import containers
from privsub._input.containers import split_columns
from privsub._input.groups import find_groups
from privsub._input.index import private_names
from privsub._input.label import PRIVATE, Label, describe
from privsub._input.label_checks import UnknownLabelWarning, check_rows_match
from privsub._input.labels import ROUTING_FIX, caseless_key, class_key, read_groups, read_labels
from privsub._input.sampling import rank_within
from privsub._input.types import Array, Column, Data, Index, LabelKind, LabelKinds
from privsub._utils.errors import Setting, SettingError
from privsub.desensitizers._table import secret
from privsub.desensitizers._table.chain import MOST_CLASSES, Chain
from privsub.desensitizers._table.columns import (
    UNSEEN,
    Format,
    ParsedColumn,
    find_format,
    read_cells,
)
from privsub.desensitizers._table.repair import Batch, plan_swaps
from privsub.desensitizers._table.secret import keyed

# --------------------------------------------------------------------------------------------------
# The private labels as cells, coded alike in ``fit`` and in any later batch.


class Coding(TypedDict):
    """``classes`` holds a keyed hash of each class's name, and ``caseless`` of it in any case."""

    kind: LabelKind
    classes: list[str]
    caseless: list[str]


def as_cells(label: Label) -> ParsedColumn:
    """A label's own codes or values, where an unknown one is ``UNSEEN``."""
    if label.continuous:
        return ParsedColumn.of_numbers(label.values)
    return ParsedColumn.of_categories(np.where(label.known, label.values, UNSEEN))


def find_coding(label: Label, key: str) -> Coding:
    """What is needed to know the label's classes again."""
    if label.n_classes > MOST_CLASSES:
        raise ValueError(
            f"{describe(label.name, PRIVATE)} has {label.n_classes:,} classes, and a repair can "
            f"learn at most {MOST_CLASSES:,}. Merge some of them."
        )
    return Coding(
        kind=label.kind,
        classes=_hashed(label, key, class_key),
        caseless=_hashed(label, key, caseless_key),
    )


def read_again(
    sensitive_features: Column, X: Data, codings: Sequence[Coding], names: Sequence[str], key: str
) -> list[ParsedColumn]:
    """The labels of a batch, in the codes of ``fit``. A class that is new counts as unknown."""
    given = private_names(sensitive_features)
    n_given = len(split_columns(sensitive_features, PRIVATE))
    if n_given != len(codings) or (len(given) == len(names) > 1 and given != list(names)):
        raise ValueError(
            f"sensitive_features must have the {len(codings)} column(s) that it had in fit, in "
            f"the same order{f': {list(names)}' * bool(names)}."
        )
    kinds = [coding["kind"] for coding in codings]
    labels = read_labels(sensitive_features, X, label_type=kinds, allow_unknown=True)
    found = list(map(as_cells, labels))
    for label, coding, cells in zip(labels, codings, found, strict=True):
        if not label.continuous:
            exact, near = (
                {name: code for code, name in enumerate(names)}
                for names in (coding["classes"], coding["caseless"])
            )
            hashes = _hashed(label, key, class_key), _hashed(label, key, caseless_key)
            own = [exact.get(a, near.get(b, UNSEEN)) for a, b in zip(*hashes, strict=True)]
            cells.categories = np.array([*own, UNSEEN])[label.values]
    if n_unknown := np.count_nonzero(~is_known(found)):
        warnings.warn(
            f"In {n_unknown:,} of {len(found[0].categories):,} rows the private label is "
            "unknown, or of a class that fit did not see. Every cell of theirs that could tell of "
            "it is made up.",
            UnknownLabelWarning,
            stacklevel=5,
        )
    return found


def all_unknown(n_rows: int, n_labels: int, *, may_be_scored: bool) -> list[ParsedColumn]:
    """For a batch with no label. Only scikit-learn's scorers have a reason to give none."""
    if not may_be_scored:
        raise ValueError(
            "sensitive_features is missing: a repair needs each row's private label, as in "
            f"transform(X, sensitive_features=label). In a Pipeline: {ROUTING_FIX}"
        )
    warnings.warn(
        "The repair was not given sensitive_features, so every cell that could tell of it is made "
        "up, and a model scores too low. A scorer such as 'accuracy' never passes the label on; "
        "sklearn.metrics.check_scoring(pipeline) does.",
        UnknownLabelWarning,
        stacklevel=5,
    )
    return [ParsedColumn.of_categories(np.full(n_rows, UNSEEN)) for _ in range(n_labels)]


def is_known(labels: Sequence[ParsedColumn]) -> Array:
    """Which rows have every label."""
    return np.all([cells.categories != UNSEEN for cells in labels], axis=0)


def _hashed(label: Label, key: str, spelt: Callable[[object], str]) -> list[str]:
    return [] if label.classes is None else [keyed(key, spelt(one)) for one in label.classes]


# --------------------------------------------------------------------------------------------------
# A repair for a table that goes out with its ``y``.
#
# A repaired row must then be typical of its dealt label among the rows of its own ``y``. Otherwise
# the mismatch between the cells and ``y`` would give the true label away. So ``y`` is a kept column
# of a second chain. No one repair serves both kinds of release.


class WithY(TypedDict):
    """That chain, and the ``y`` of each of its fitted hashes, with a line for each column.

    They let a fitted row keep its repair where ``transform`` is not given ``y``.
    """

    chain: Chain
    numbers: Array
    categories: Array


def read_y(y: Column, X: Data, kinds: LabelKinds) -> tuple[list[Format], list[ParsedColumn]]:
    """Each column of ``y``, read as a column of the table is."""
    columns = [] if y is None else _columns(y, X)
    each = [kinds] * len(columns) if isinstance(kinds, str) else kinds
    columns = [
        column.astype("category") if kind == "categorical" else column
        for column, kind in zip(columns, each, strict=False)
    ]
    formats = [find_format(column, "y", False) for column in columns]
    return formats, [read_cells(x, own, "y") for x, own in zip(columns, formats, strict=True)]


def first_column_of_y(y: Column, X: Data, kinds: LabelKinds) -> tuple[str, ParsedColumn]:
    """Its name and its cells."""
    return next(iter(private_names(y)), "y"), read_y(y, X, kinds)[1][0]


def remembered(chain: Chain, batch: Batch, cells: list[ParsedColumn]) -> WithY:
    """Finish the chain on the fitted rows."""
    rows = plan_swaps(chain, batch._replace(table=batch.table + cells))
    numbers, categories = (
        np.array([x.numbers[rows] for x in cells]),
        np.array([x.categories[rows] for x in cells]),
    )
    return WithY(chain=chain, numbers=numbers, categories=categories)


def y_of_batch(
    with_y: WithY | None, y: Column, X: Data, batch: Batch
) -> tuple[list[ParsedColumn], Array]:
    """The cells of ``y``, and which rows go out with it."""
    n_rows = len(batch.hashes)
    if with_y is None:
        if y is not None:
            raise ValueError("This repair cannot go out beside y. Fit it again, and pass y to fit.")
        return [], np.zeros(n_rows, dtype=bool)
    chain, n_columns = with_y["chain"], len(with_y["categories"])
    if y is None:
        slots = pd.Index(chain["fitted"]).get_indexer(secret.short(batch.hashes))
        pairs = zip(with_y["numbers"], with_y["categories"], strict=True)
        return [
            ParsedColumn(numbers[slots], categories[slots]) for numbers, categories in pairs
        ], slots >= 0
    columns, formats = _columns(y, X), chain["formats"][len(batch.table) :]
    cells = [read_cells(column, own, "y") for column, own in zip(columns, formats, strict=False)]
    if len(columns) != n_columns or any(
        np.mean(x.categories == UNSEEN) > 0.5 and n_rows > 1 for x in cells
    ):
        raise ValueError(
            f"y must have the {n_columns} column(s) and the classes that it had in fit."
        )
    return cells, np.ones(n_rows, dtype=bool)


def _columns(y: Column, X: Data) -> list[pd.Series]:
    columns = containers.split_columns(y, "y")
    check_rows_match(y, len(columns[0]), X, "y")
    return columns


# --------------------------------------------------------------------------------------------------
# Whose rows a repair is given: by ``groups``, or by an id that is kept.

# So many distinct whole numbers or words, none twice, are an id.
_LEAST_IDS = 100
_ENOUGH_ROWS = 2000
_SELDOM = 0.05


class Ids(TypedDict):
    """Where ``fit`` had people's ids from: ``groups``, or else the kept ``column``, if any."""

    declared: bool
    column: int | None


def find_ids(
    columns: Sequence[pd.Series],
    kept: Sequence[int],
    labels: Sequence[Label],
    groups: Column,
    X: Data,
) -> tuple[Ids, Index | None]:
    """Where the ids are; and each row's person, if some have several rows."""
    ids = Ids(declared=groups is not None, column=None)
    if (codes := read_groups(groups, X)) is None:
        # A person's id comes before that of a visit.
        found = [(at, own) for at in kept if (own := _people_in(columns[at], labels)) is not None]
        ids["column"], codes = min(found, key=lambda pair: pair[1].max(), default=(None, None))
    return ids, None if codes is None or codes.max() + 1 == len(codes) else codes


def _people_in(column: pd.Series, labels: Sequence[Label]) -> Index | None:
    numbers = guess_values(column)
    if numbers is not None and (numbers.dtype.kind == "M" or (numbers % 1 > 0).any()):
        return None
    if (found := find_groups([column], labels)) is not None:
        return found.codes
    is_id = len(column) >= _LEAST_IDS or is_identifier(column)
    return np.arange(len(column)) if is_id and as_text(column).is_unique else None


def read_ids(ids: Ids, groups: Column, X: Data) -> pd.Series | None:
    """Each row's id, as text."""
    if groups is not None:
        read_groups(groups, X)  # for its refusals
        first, *others = (as_text(x).to_numpy() for x in containers.split_columns(groups, "groups"))
        return pd.Series(sum((" & " + other for other in others), first))
    if ids["declared"]:
        raise SettingError(
            "This repair was fitted with people's ids, so it needs ", Setting("groups"), "."
        )
    return None if ids["column"] is None else containers.split_columns(X)[ids["column"]]


def batch_of(
    key: str, chain: Chain, table: list[ParsedColumn], labels: list[ParsedColumn], ids: pd.Series
) -> Batch:
    """The rows with the hashes of their people. A row without an id stands alone."""
    hashes = secret.of_ids(key, ids)
    if not all(hashes):
        alone = secret.of_rows(key, chain, table, labels)
        hashes = [own or other for own, other in zip(hashes, alone, strict=True)]
    if chain["by_rank"]:
        return Batch(table, labels, secret.of_visits(key, hashes, chain, table), hashes)
    if len(set(hashes)) < len(hashes):
        raise SettingError(
            "Some people have several of these rows, whose repairs would give them away. "
            "Fit on rows like them, with the ids in ",
            Setting("groups"),
            ".",
        )
    return Batch(table, labels, hashes, None)


def one_row_each(rows: Index, people: Index | None, rng: np.random.Generator) -> Index:
    """One row of each person where that is enough, or a model would learn people by heart."""
    if people is None:
        return rows
    return rows[rank_within(people[rows], rng) < _ENOUGH_ROWS / len(np.unique(people[rows]))]


def steady_columns(table: Sequence[ParsedColumn], people: Index | None) -> list[int]:
    """The columns that are the same in nearly all rows of each person."""
    if people is None:
        return []
    firsts = np.unique(people, return_index=True)[1][people]
    n_later = np.sum(firsts != np.arange(len(people)))
    return [j for j, x in enumerate(table) if x.differ(x.take(firsts)).sum() < _SELDOM * n_later]
