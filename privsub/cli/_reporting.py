"""The audit that ``audit`` and ``fit`` both end with, reported in terms of the command's flags.

The library's errors and advice name Python's parameters. They do so through ``Setting``, so that
the command can put its own flags in their place.
"""

import argparse
import shlex
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

import privsub
from privsub._input.types import Index
from privsub._io.output import check_outputs
from privsub._utils.errors import Setting
from privsub.cli._reading import Labelled

# --------------------------------------------------------------------------------------------------
# The flag for each parameter that an error or a report may name.

_FOR_A_VALUE = {
    ("day_first", True): "--day-first",
    ("day_first", False): "--month-first",
    ("groups", ...): "--groups COLUMN or --no-groups",
    ("UtilityDesensitizer", ...): "'privsub fit --method utility'",
    ("GeneralDesensitizer", ...): "'privsub fit --method general'",
    ("TableDesensitizer", ...): "'privsub fit --method table'",
    ("CertifiedDesensitizer", ...): "'privsub fit --max-leakage SHARE'",
}
_FOR_A_KIND = {"continuous": "--continuous", "categorical": "--classes"}
_RENAMED = {"text": "classes", "sample_weight": "weights"}
_FLAGS = (
    *("classes", "decimal", "drop", "encoding", "groups", "keep", "max_leakage", "missing"),
    *("separator", "sheet", "strength", "use", "weights"),
)


def flag_for(setting: Setting) -> str | None:
    """As it would be typed; None if the command has no such flag."""
    name, value = _RENAMED.get(setting.parameter, setting.parameter), setting.value
    for (parameter, meant), flag in _FOR_A_VALUE.items():
        if name == parameter and value is meant:
            return flag
    if name in ("sensitive_type", "utility_type") and str(value) in _FOR_A_KIND:
        return f"{_FOR_A_KIND[str(value)]} {shlex.quote(setting.column or 'COLUMN')}"
    if name not in _FLAGS:
        return None
    values = [] if value is ... else value if isinstance(value, list | tuple) else [value]
    return shlex.join([f"--{name.replace('_', '-')}", *map(str, values)])


# --------------------------------------------------------------------------------------------------
# The audit that ``audit`` and ``fit`` both end with, and what they print before it.

LEAK = 1  # the exit status
_MOST_IN_KEY = 10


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
    rows: Index | slice = slice(None),
) -> privsub.PrivacyReport:
    """Audit ``rows``, in that order."""

    def of_rows(frame: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
        return frame.iloc[rows].reset_index(drop=True)

    def audit(groups: pd.Series | None) -> privsub.PrivacyReport:
        return privsub.audit(
            of_rows(released) if isinstance(released, pd.DataFrame) else released,
            of_rows(X),
            None if data.utility is None else of_rows(data.utility),
            prefit=True,
            sensitive_type=data.private_kinds,
            utility_type=data.utility_kinds,
            max_leakage=options.max_leakage,
            random_state=options.seed,
            **{name: of_rows(value) for name, value in data.metadata(slice(None), groups).items()},
        )

    report = audit(data.groups)
    if data.found is None:
        return report
    warnings.warn(
        f"Rows that share {data.found.named} nearly always share their private class, so it is "
        "either a leak or a person's id, and the data must pass both ways. To settle it, pass "
        "--groups COLUMN or --no-groups.",
        stacklevel=1,
    )
    # The audit tries both ways itself, but only for the columns that it is given.
    is_done = not report.allows_release or all(one.name in X for one in data.found.columns)
    return report if is_done else audit(data.people)


def hand_over(
    report: privsub.PrivacyReport,
    options: argparse.Namespace,
    left_out: Mapping[str, str],
    *,
    output: Path | None = None,
    fitted_on_rows: bool | None = None,
) -> None:
    """Print the report and write it. ``output`` is what it clears, unless that is the table."""
    files = [options.data, *filter(None, [getattr(options, "model", None)])]
    report = report.with_source(
        files=files, left_out=left_out, fitted_on_rows=fitted_on_rows, output=output
    )
    # Advice to use the method that has just failed would be no help.
    used = f"--method {getattr(options, 'method', None)}"
    report = report.worded(lambda x: None if used in (flag_for(x) or "") else flag_for(x))
    print(report)
    if options.name_classes:
        report = report.with_class_names()
    elif (options.html or options.json) and report.outcome == "leaks":
        _say_key(report.to_frame("classes"))
    if options.html:
        report.to_html(options.html)
    if options.json:
        report.to_json(options.json)


def left_out_of(X: pd.DataFrame, *remarks: Mapping[str, str]) -> dict[str, str]:
    """Why each column that ``X`` lacks was left out."""
    return {name: why for some in remarks for name, why in some.items() if name not in X}


def _say_key(classes: pd.DataFrame) -> None:
    """Apart from the report, so that saving what is printed saves no name."""
    for label, own in classes.groupby("label", sort=False) if len(classes) else []:
        key = [f"{x['number']} is {x['class']!r}" for _, x in own[:_MOST_IN_KEY].iterrows()]
        print(f"privsub: in the saved report, for {label}: {', '.join(key)}.", file=sys.stderr)
