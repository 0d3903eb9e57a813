"""Opening the table that a command is given, and telling its labels from its features."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from privsub._cells import as_text
from privsub._input.groups import FoundGroups, find_groups
from privsub._input.label import Label
from privsub._input.labels import merge_spellings, read_labels, read_utility
from privsub._input.types import Index, LabelKind
from privsub._io.tables.source import SourceTable
from privsub.cli._model import Kinds, SavedModel

# --------------------------------------------------------------------------------------------------
# The columns of a table that are not features: labels, groups and weights.


@dataclass(frozen=True)
class Labelled:
    """The labels of a table, the names of its other columns, and a remark on each that has one.

    ``groups`` are those that a flag declares. Without them, the values may show some: ``found``.
    """

    features: list[str]
    private: pd.DataFrame
    utility: pd.DataFrame | None
    groups: pd.Series | None
    found: FoundGroups | None
    weights: pd.Series | None
    private_kinds: list[LabelKind]
    utility_kinds: list[LabelKind]
    has_a_private_quantity: bool
    remarks: dict[str, str]

    @property
    def people(self) -> pd.Series | None:
        """The groups, be they declared or found."""
        return self.groups if self.found is None else pd.Series(self.found.codes)

    def metadata(
        self, rows: Index | slice, groups: pd.Series | None
    ) -> dict[str, pd.DataFrame | pd.Series]:
        """The keyword arguments of ``fit`` or ``audit`` for some of the rows."""
        given = {
            "sensitive_features": self.private,
            "groups": groups,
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
    hidden = [
        merged if kind == "auto" and (merged := merge_spellings(label)).n_classes > 1 else label
        for label, kind in zip(hidden, private_kinds, strict=True)
    ]
    remarks |= {label.name: _remark("private", label) for label in hidden}
    if options.utility:
        kept = read_utility(utility, None, utility_kinds, allow_unknown=True)
        remarks |= {label.name: _remark("utility", label) for label in kept}
        # Fewer rows, as a fit has, must not turn a quantity into classes.
        utility_kinds = [
            "continuous" if label.continuous else kind
            for label, kind in zip(kept, utility_kinds, strict=True)
        ]

    groups, found, roles = None, None, {}
    if options.groups:
        groups = declared_groups(table[options.groups])
        roles = {options.groups: f"{groups.nunique():,} groups, which are never split"}
    elif options.no_groups:
        groups = pd.Series(np.arange(len(table)))
    elif found := find_groups((table[name] for name in (*features, *options.drop)), hidden):
        role = (
            f"taken for {found.codes.max() + 1:,} groups, as each value keeps to one private class"
        )
        roles = {str(column.name): role for column in found.columns}
    for name, role in roles.items():
        remarks[name] = f"{remarks[name]}; {role}" if name in remarks else role
    if options.weights:
        remarks[options.weights] = "weights"
    return Labelled(
        features,
        private,
        utility if options.utility else None,
        groups,
        found,
        table[options.weights] if options.weights else None,
        private_kinds,
        utility_kinds,
        any(label.continuous for label in hidden),
        remarks,
    )


def _kinds(labels: pd.DataFrame, options: argparse.Namespace) -> list[LabelKind]:
    named: dict[str, LabelKind] = dict.fromkeys(options.continuous, "continuous")
    named |= dict.fromkeys(options.classes, "categorical")
    if options.groups in labels and labels[options.groups].dtype.kind in "iuf":
        named[options.groups] = "categorical"
    return [named.get(name, "auto") for name in labels]


def _remark(role: str, label: Label) -> str:
    remark = f"{role}, " + (
        "a quantity" if label.continuous else f"with {label.n_classes:,} classes"
    )
    n_unknown = np.count_nonzero(~label.known)
    return f"{remark}; unknown in {n_unknown:,} rows" if n_unknown else remark


def declared_groups(cells: pd.Series) -> pd.Series:
    """The column of ``--groups``."""
    groups = as_text(cells)
    if n_empty := (groups == "").sum():
        raise ValueError(
            f"The column {cells.name!r} is empty in {n_empty:,} rows. Give each a group."
        )
    return groups


# --------------------------------------------------------------------------------------------------
# Opening the table that a command is given.


def open_source(
    options: argparse.Namespace, columns: Sequence[str], model: SavedModel | None = None
) -> SourceTable:
    """Without ``--missing``, a gap is marked as it was in the file that fitted ``model``."""
    fitted_marks = model.encoder.missing if model and model.encoder else None
    return SourceTable(
        options.data,
        [*columns, *(model.columns if model else ())],
        separator=options.separator,
        encoding=options.encoding,
        decimal=options.decimal,
        day_first=options.day_first,
        missing=options.missing or fitted_marks,
        sheet=options.sheet,
    )


def read_labelled(
    options: argparse.Namespace, model: SavedModel | None = None
) -> tuple[SourceTable, pd.DataFrame, Labelled]:
    """The table and its labels. Only they, and the columns of ``model``, are parsed."""
    others = [*options.classes, *getattr(options, "use", ()), *getattr(options, "keep", ())]
    file = open_source(options, [*named_columns(options), *others], model)
    options.drop = [*options.drop, *_repeated_labels(file, options)]
    kinds = model.kinds if model else Kinds(fitted={}, numbers=[], text=[])
    numbers = [*options.continuous, *filter(None, [options.weights])]
    parsed = {*options.private, *options.utility, *numbers, *(model.columns if model else ())}
    verbatim = model.columns if model and model.repairs else []
    table = file.read_as(
        kinds["fitted"],
        verbatim=[name for name in file.columns if name not in parsed or name in verbatim],
        numbers=[*kinds["numbers"], *numbers],
        text=[*kinds["text"], *(name for name in options.classes if name in parsed)],
    )
    return file, table, split_roles(table, options)


def _repeated_labels(file: SourceTable, options: argparse.Namespace) -> list[str]:
    """The later columns that share a name with one that has a role. They must be its copies."""
    named = named_columns(options)
    repeats = {new: name for name in named for new in file.repeats_of(name) if new not in named}
    for new, name in repeats.items():
        cells = file.read(verbatim=file.columns)
        if name not in options.drop and (cells[new] != cells[name]).any():
            raise ValueError(
                f"{options.data} has two columns named {name!r} that differ. Rename one."
            )
    return list(repeats)
