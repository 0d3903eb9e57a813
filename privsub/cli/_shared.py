"""What several commands do alike."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import privsub
from privsub._io.tables.file import TableFile
from privsub._system.files import atomic_path
from privsub._system.optional import require
from privsub.cli._columns import Encoding
from privsub.cli._labels import Labelled, named_columns, split_roles
from privsub.cli._output import check_outputs

LEAK = 1  # the exit status


def open_table(options: argparse.Namespace, columns: Sequence[str]) -> TableFile:
    return TableFile(
        options.data,
        columns,
        separator=options.separator,
        encoding=options.encoding,
        decimal=options.decimal,
        day_first=options.day_first,
        missing=options.missing,
        sheet=options.sheet,
    )


def read_labelled(
    options: argparse.Namespace, encoding: Encoding, *, strict: bool
) -> tuple[pd.DataFrame, Labelled]:
    """The table, and its columns by role. Those that ``encoding`` has are read as it needs them."""
    others = [*options.classes, *getattr(options, "use", ()), *encoding.columns]
    file = open_table(options, [*named_columns(options), *others])
    untyped = [*options.drop, *filter(None, [options.groups])]
    table = file.read(
        verbatim=[name for name in untyped if name not in encoding.columns],
        numbers=[*encoding.numbers, *options.continuous, *filter(None, [options.weights])],
        text=[*encoding.categories, *options.classes],
        strict=strict,
    )
    return table, split_roles(table, options)


def say_columns(columns: Sequence[str], remarks: Mapping[str, str]) -> None:
    width = min(30, max(map(len, columns)))
    print(
        "Columns",
        *(f"  {name:{width}}  {remarks[name]}" for name in columns),
        "",
        sep="\n",
        flush=True,
    )


def check_reports(options: argparse.Namespace, inputs: Sequence[Path | None]) -> None:
    """Find out before the work, and not after it, that a result cannot be written."""
    check_outputs([getattr(options, "output", None), options.html, options.json], inputs)
    if options.html:
        require("matplotlib", extra="cli")
    if not 0 <= options.seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}; got {options.seed}.")
    if options.max_leakage is not None and not 0 <= options.max_leakage <= 1:
        raise ValueError(
            f"--max-leakage must be from 0 to 1, such as 0.6; got {options.max_leakage:g}."
        )


def audit_rows(
    transformer: BaseEstimator | None,
    X: pd.DataFrame,
    data: Labelled,
    rows: slice | np.ndarray,
    options: argparse.Namespace,
) -> privsub.PrivacyReport:
    report = privsub.audit(
        transformer,
        X.iloc[rows].reset_index(drop=True),
        None if (y := data.y(rows)) is None else y.reset_index(drop=True),
        prefit=True,
        sensitive_type=data.private_kinds,
        utility_type=data.utility_kinds,
        max_leakage=options.max_leakage,
        random_state=options.seed,
        **{name: value.reset_index(drop=True) for name, value in data.metadata(rows).items()},
    )
    print(report)
    for path, write in ((options.html, report.to_html), (options.json, report.to_json)):
        if path is not None:
            with atomic_path(path) as scratch:
                write(scratch)
    return report
