"""The columns of a table that are not features: labels, groups and weights."""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privsub._cells import as_text, looks_like_person
from privsub._input.label import Label
from privsub._input.labels import read_labels, read_utility
from privsub._input.types import Index, LabelKind


@dataclass(frozen=True)
class Labelled:
    """The labels of a table, the names of its other columns, and a remark on each that has one."""

    features: list[str]
    private: pd.DataFrame
    utility: pd.DataFrame | None
    groups: pd.Series | None
    weights: pd.Series | None
    private_kinds: list[LabelKind]
    utility_kinds: list[LabelKind]
    has_a_private_quantity: bool
    remarks: dict[str, str]

    def metadata(self, rows: Index | slice) -> dict[str, pd.DataFrame | pd.Series]:
        """The keyword arguments of ``fit`` or ``audit`` for some of the rows."""
        given = {
            "sensitive_features": self.private,
            "groups": self.groups,
            "sample_weight": self.weights,
        }
        return {name: data.iloc[rows] for name, data in given.items() if data is not None}

    def y(self, rows: Index | slice) -> pd.DataFrame | None:
        return None if self.utility is None else self.utility.iloc[rows]


def named_columns(options: argparse.Namespace) -> list[str]:
    """Every column that the flags give a role. Only a private one may be the groups as well."""
    roles = [*options.private, *options.utility, *filter(None, [options.weights]), *options.drop]
    if options.groups and options.groups not in options.private:
        roles.append(options.groups)
    if twice := [name for name in roles if roles.count(name) > 1]:
        raise ValueError(f"The column {twice[0]!r} is named twice. Give each column one role.")
    for name in options.continuous:
        if name not in (*options.private, *options.utility) or name in options.classes:
            raise ValueError(
                f"--continuous {name} must be in --private or --utility, and not in --classes."
            )
    return roles


def split_roles(table: pd.DataFrame, options: argparse.Namespace) -> Labelled:
    """Every row is kept, whichever labels it lacks."""
    remarks = dict.fromkeys(options.drop, "left out, as asked")
    named = named_columns(options)
    features = [name for name in table if name not in named]
    for name in (*options.private, *options.utility):
        if not table[name].count():
            raise ValueError(f"No row has a value for {name!r}. Check its name, and --missing.")
    # The reader gives floats, and a report should call a class 1 and not 1.0.
    private, utility = (
        table[names].convert_dtypes(convert_string=False, convert_floating=False)
        for names in (options.private, options.utility)
    )
    private_kinds, utility_kinds = (_kinds(frame, options) for frame in (private, utility))
    hidden = read_labels(private, label_type=private_kinds, allow_unknown=True)
    remarks |= {label.name: _remark("private", label) for label in hidden}
    if options.utility:
        kept = read_utility(utility, None, utility_kinds, allow_unknown=True)
        remarks |= {label.name: _remark("utility", label) for label in kept}
        # Fewer rows, as a fit has, must not turn a quantity into classes.
        utility_kinds = [
            "continuous" if label.continuous else kind
            for label, kind in zip(kept, utility_kinds, strict=True)
        ]

    groups = _groups(table, options, [*features, *options.drop])
    if groups is not None:
        name = str(groups.name)
        role = f"{groups.nunique():,} groups"
        role += ", which are never split" if options.groups else ", as it is an id that repeats"
        remarks[name] = f"{remarks[name]}; {role}" if name in remarks else role
    if options.weights:
        remarks[options.weights] = "weights"
    return Labelled(
        features,
        private,
        utility if options.utility else None,
        groups,
        table[options.weights] if options.weights else None,
        private_kinds,
        utility_kinds,
        any(label.continuous for label in hidden),
        remarks,
    )


def _kinds(labels: pd.DataFrame, options: argparse.Namespace) -> list[LabelKind]:
    named: dict[str, LabelKind] = dict.fromkeys(options.continuous, "continuous")
    named |= dict.fromkeys([*options.classes, options.groups], "categorical")
    return [named.get(name, "auto") for name in labels]


def _remark(role: str, label: Label) -> str:
    remark = f"{role}, " + (
        "a quantity" if label.continuous else f"with {label.n_classes:,} classes"
    )
    n_unknown = np.count_nonzero(~label.known)
    return f"{remark}; unknown in {n_unknown:,} rows" if n_unknown else remark


def _groups(
    table: pd.DataFrame, options: argparse.Namespace, unnamed: list[str]
) -> pd.Series | None:
    """Rows of one person are not independent, whether or not a flag says whose they are."""
    if options.groups:
        groups = as_text(table[options.groups])
        if n_empty := (groups == "").sum():
            raise ValueError(
                f"The column {options.groups!r} is empty in {n_empty:,} rows. Give each a group."
            )
        return groups.rename(options.groups)
    people = [name for name in unnamed if looks_like_person(table[name])]
    if not people:
        return None
    # Of a household and its members, the household ties most rows together.
    name = min(people, key=lambda name: as_text(table[name]).nunique())
    groups = as_text(table[name])
    return groups.mask(groups == "", "row without an id " + table.index.astype(str)).rename(name)
