"""The columns of a table that are not features: labels, groups and weights."""

import argparse
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from privsub.cli._columns import as_text, is_identifier, is_text, merged_remark, unified

Kind = Literal["categorical", "continuous"]

# With more whole numbers than this, a label is taken for a quantity.
_MOST_CLASSES = 30


@dataclass(frozen=True)
class Labelled:
    """A table, split by the role of each column, and a remark on each that has one."""

    features: pd.DataFrame
    private: pd.DataFrame
    utility: pd.DataFrame | None
    groups: pd.Series | None
    weights: pd.Series | None
    private_kinds: list[Kind]
    utility_kinds: list[Kind]
    remarks: dict[str, str]

    def metadata(self, rows: slice | np.ndarray) -> dict[str, pd.DataFrame | pd.Series]:
        """The keyword arguments of ``fit`` or ``audit`` for some of the rows."""
        given = {
            "sensitive_features": self.private,
            "groups": self.groups,
            "sample_weight": self.weights,
        }
        return {name: data.iloc[rows] for name, data in given.items() if data is not None}

    def y(self, rows: slice | np.ndarray) -> pd.DataFrame | None:
        return None if self.utility is None else self.utility.iloc[rows]


def named_columns(options: argparse.Namespace) -> list[str]:
    """Every column that the flags give a role. None may have two."""
    roles = [
        *options.private,
        *options.utility,
        *filter(None, [options.groups, options.weights]),
        *options.drop,
    ]
    if twice := [name for name in roles if roles.count(name) > 1]:
        raise ValueError(f"The column {twice[0]!r} is named twice. Give each column one role.")
    for name in options.continuous:
        if name not in (*options.private, *options.utility) or name in options.classes:
            raise ValueError(
                f"--continuous {name} must be in --private or --utility, and not in --classes."
            )
    return roles


def split_roles(table: pd.DataFrame, options: argparse.Namespace) -> Labelled:
    """Rows without the utility label are left out; those without a private one are not."""
    remarks = dict.fromkeys(options.drop, "left out, as asked")
    n_rows = len(table)
    table = table.dropna(subset=options.utility)
    if not len(table):
        raise ValueError(
            f"No row has a value for {options.utility}. Check --utility and --missing."
        )
    labels, kinds = {}, {}
    for name in (*options.private, *options.utility):
        is_respelt = is_text(table[name]) and name not in options.classes
        labels[name] = unified(table[name]) if is_respelt else table[name]
        kinds[name] = _kind_of(labels[name], options)
        role = "private" if name in options.private else "utility"
        remarks[name] = f"{role}, a quantity"
        if kinds[name] == "categorical":
            remarks[name] = f"{role}, with {labels[name].nunique():,} classes"
            if labels[name].dtype.kind == "f":  # So that the report says 1, and not 1.0.
                labels[name] = labels[name].convert_dtypes()
        remarks[name] += merged_remark(table[name], labels[name])
        if n_unknown := int(labels[name].isna().sum()):
            remarks[name] += f"; unknown in {n_unknown:,} rows"
        if role == "utility" and len(table) < n_rows:
            remarks[name] += f"; {n_rows - len(table):,} rows without it are left out"
    groups = weights = None
    if options.groups:
        groups = as_text(table[options.groups])
        if (groups == "").any():
            raise ValueError(
                f"The column {options.groups!r} is empty in {(groups == '').sum():,} rows. Give "
                "every row a group."
            )
        remarks[options.groups] = f"{groups.nunique():,} groups, which are never split"
    if options.weights:
        weights = table[options.weights]
        remarks[options.weights] = "weights"
    frame = pd.DataFrame(labels)
    return Labelled(
        table.drop(columns=named_columns(options)),
        frame[options.private],
        frame[options.utility] if options.utility else None,
        groups,
        weights,
        [kinds[name] for name in options.private],
        [kinds[name] for name in options.utility],
        remarks,
    )


def _kind_of(label: pd.Series, options: argparse.Namespace) -> Kind:
    if label.name in options.continuous:
        return "continuous"
    if label.name in options.classes or is_text(label):
        return "categorical"
    if label.dtype.kind == "M" or (label.dropna() % 1 != 0).any():
        return "continuous"
    is_many = label.nunique() > _MOST_CLASSES and not is_identifier(label)
    return "continuous" if is_many else "categorical"
