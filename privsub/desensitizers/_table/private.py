"""The private labels as cells, coded alike in ``fit`` and in any later batch."""

import warnings
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from privsub._input.containers import split_columns
from privsub._input.index import private_names
from privsub._input.label import PRIVATE, Label, describe
from privsub._input.label_checks import UnknownLabelWarning
from privsub._input.labels import ROUTING_FIX, class_key, read_labels
from privsub._input.types import Array, Column, Data, LabelKind
from privsub.desensitizers._table.cells import UNSEEN, Cells
from privsub.desensitizers._table.chain import MOST_CLASSES
from privsub.desensitizers._table.secret import keyed


class Coding(TypedDict):
    """``classes`` holds a keyed hash of each class's name."""

    kind: LabelKind
    classes: list[str]


def as_cells(label: Label) -> Cells:
    """A label's own codes or values, where an unknown one is ``UNSEEN``."""
    if label.continuous:
        return Cells.of_numbers(label.values)
    return Cells.of_marks(np.where(label.known, label.values, UNSEEN))


def find_coding(label: Label, key: str) -> Coding:
    """What is needed to know the label's classes again."""
    if label.n_classes > MOST_CLASSES:
        raise ValueError(
            f"{describe(label.name, PRIVATE)} has {label.n_classes:,} classes, and a repair can "
            f"learn at most {MOST_CLASSES:,}. Merge some of them."
        )
    return Coding(kind=label.kind, classes=_hashed(label, key))


def read_again(
    sensitive_features: Column, X: Data, codings: Sequence[Coding], names: Sequence[str], key: str
) -> list[Cells]:
    """The labels of a batch, in the codes of ``fit``. A class that is new counts as unknown."""
    if sensitive_features is None:
        raise ValueError(
            "sensitive_features is missing: a repair needs each row's private label, as in "
            f"transform(X, sensitive_features=label). In a Pipeline: {ROUTING_FIX}"
        )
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
            codes = {name: code for code, name in enumerate(coding["classes"])}
            own = [codes.get(name, UNSEEN) for name in _hashed(label, key)]
            cells.marks = np.array([*own, UNSEEN])[label.values]
    if n_unknown := np.count_nonzero(~is_known(found)):
        warnings.warn(
            f"In {n_unknown:,} of {len(found[0].marks):,} rows the private label is unknown, or of "
            "a class that fit did not see. Every cell of theirs that could tell of it is made up.",
            UnknownLabelWarning,
            stacklevel=5,
        )
    return found


def is_known(labels: Sequence[Cells]) -> Array:
    """Which rows have every label."""
    return np.all([cells.marks != UNSEEN for cells in labels], axis=0)


def _hashed(label: Label, key: str) -> list[str]:
    return [] if label.classes is None else [keyed(key, class_key(one)) for one in label.classes]
