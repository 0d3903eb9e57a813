"""The audit that ``audit`` and ``fit`` both end with, and what they print before it."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

import privsub
from privsub._input.types import Index
from privsub._io.output import check_outputs
from privsub.cli._flags import flag_for
from privsub.cli._labels import Labelled

LEAK = 1  # the exit status


def check_options(options: argparse.Namespace, inputs: Sequence[Path | None]) -> None:
    """Find out before the work, and not after it, that a result cannot be written."""
    check_outputs([getattr(options, "output", None), options.html, options.json], inputs)
    if not 0 <= options.seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}; got {options.seed}.")
    if options.max_leakage is not None and not 0 <= options.max_leakage <= 1:
        raise ValueError(
            f"--max-leakage must be from 0 to 1, such as 0.6; got {options.max_leakage:g}."
        )


def not_written(options: argparse.Namespace) -> int:
    """End a ``fit`` whose result may not be released."""
    way_out = " To accept some leakage, state --max-leakage." * (options.max_leakage is None)
    print(f"\n{options.output} was not written.{way_out}")
    return LEAK


def say_columns(columns: Sequence[str], *remarks: Mapping[str, str]) -> None:
    """A line for each column, with all that is remarked of it."""
    width = min(30, max(map(len, columns)))
    print("Columns")
    for name in columns:
        print(f"  {name:{width}}  {'; '.join(some[name] for some in remarks if name in some)}")
    print(flush=True)


def run_audit(
    released: BaseEstimator | pd.DataFrame | None,
    X: pd.DataFrame,
    data: Labelled,
    options: argparse.Namespace,
    *,
    rows: Index | slice = slice(None),
    remarks: Mapping[str, str],
    fitted_on_rows: bool | None = None,
) -> privsub.PrivacyReport:
    """Audit ``rows``, print the report and write it. ``remarks`` say why a column was left out."""
    report = privsub.audit(
        released,
        X.iloc[rows].reset_index(drop=True),
        None if (y := data.y(rows)) is None else y.reset_index(drop=True),
        prefit=True,
        sensitive_type=data.private_kinds,
        utility_type=data.utility_kinds,
        max_leakage=options.max_leakage,
        random_state=options.seed,
        **{name: value.reset_index(drop=True) for name, value in data.metadata(rows).items()},
    )
    report = report.with_source(
        files=[options.data, *filter(None, [getattr(options, "model", None)])],
        left_out={name: why for name, why in {**remarks, **data.remarks}.items() if name not in X},
        fitted_on_rows=fitted_on_rows,
    )
    # Advice to use the method that has just failed would be no help.
    used = f"--method {getattr(options, 'method', None)}"
    report = report.worded(lambda x: None if used in (flag_for(x) or "") else flag_for(x))
    print(report)
    if options.html:
        report.to_html(options.html)
    if options.json:
        report.to_json(options.json)
    return report
