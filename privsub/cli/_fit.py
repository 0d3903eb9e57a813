"""``privsub fit``: fit a desensitizer, audit it, and save it only if the audit allows.

What is audited is what is written. A model is audited as it was fitted, on rows that it has not
seen. A repaired table is audited cell for cell, in the order in which it goes out.
"""

import argparse
import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import privsub
from privsub import TableDesensitizer
from privsub._input.types import Index
from privsub._io.models import import_skops, write_model
from privsub._io.output import TABLES, write_table
from privsub._io.tables.source import SourceTable
from privsub._utils.errors import Setting, SettingError, require
from privsub.cli._reading import Labelled, read_labelled
from privsub.cli._reporting import (
    check_options,
    flag_for,
    hand_over,
    left_out_of,
    not_written,
    run_audit,
    say_columns,
)
from privsub.cli._transform import check_kept_names

# --------------------------------------------------------------------------------------------------
# Which desensitizer the flags of ``privsub fit`` ask for.

METHODS = ("utility", "general", "certified", "table", "rdca")
_CELLS_OF_A_SCORE = 8


def make_desensitizer(data: Labelled, options: argparse.Namespace) -> BaseEstimator:
    """By default the certified one for a limit, else the one for a task or for any task."""
    usual = "utility" if options.utility else "general"
    can_prove = options.max_leakage is not None and not data.has_a_private_quantity
    method = options.method or ("certified" if can_prove and options.strength is None else usual)
    searches = method == "certified" and options.max_leakage is not None
    inner = usual if method == "certified" and not searches else method
    if method == "utility" and not options.utility:
        raise ValueError("--method utility keeps one task, so name its column with --utility.")
    if options.graded and not (options.utility and (method == "utility" or searches)):
        raise ValueError("--graded is for --method utility, or --max-leakage with --utility.")
    if options.strength is not None and inner not in ("general", "table"):
        raise ValueError("--strength is for --method general or table.")

    hide = _build(inner, options)
    settings = {
        "sensitive_type": data.private_kinds,
        "utility_type": data.utility_kinds or None,
        "strength": options.strength,
        "random_state": options.seed,
    }
    taken = hide.get_params(deep=False)
    hide.set_params(
        **{k: value for k, value in settings.items() if k in taken and value is not None}
    )
    return (
        hide if inner == method else privsub.CertifiedDesensitizer(hide, random_state=options.seed)
    )


def _build(method: str, options: argparse.Namespace) -> BaseEstimator:
    match method:
        case "utility":
            return privsub.UtilityDesensitizer(margin=None if options.graded else "auto")
        case "certified":
            n_cells = _CELLS_OF_A_SCORE if options.graded else None
            return privsub.CertifiedDesensitizer(n_cells=n_cells, max_leakage=options.max_leakage)
        case "table":
            return privsub.TableDesensitizer()
        case "rdca":
            return privsub.RDCADesensitizer()
    try:
        require("torch", extra="torch")
    except ImportError as error:
        raise ImportError(f"Name a task with --utility, or install more. {error}") from error
    return privsub.GeneralDesensitizer()


# --------------------------------------------------------------------------------------------------
# ``privsub fit --method table``, whose release is the table itself.


def repair(
    hide: TableDesensitizer, file: SourceTable, data: Labelled, options: argparse.Namespace
) -> int:
    """Fit on every row and audit the very cells that are written: those are what is released."""
    check_kept_names(options.keep, options.private, [])
    if options.weights:
        raise ValueError("--method table takes no weights. Name that column with --keep or --drop.")
    shown = [name for name in file.columns if name in (*data.features, *options.utility)]
    cells = file.read(verbatim=file.columns)[shown]
    codes = [name for name in options.classes if name in data.features]
    X = cells[data.features].astype(dict.fromkeys(codes, "category"))
    hide.set_params(keep=[name for name in options.keep if name in X])
    y, groups = (
        cells[options.utility] if options.utility else None,
        data.groups if options.groups else None,
    )
    repaired = pd.DataFrame(
        hide.fit_transform(X, y, sensitive_features=data.private, groups=groups)
    )
    remarks = {
        name: "kept as it is" if name in options.keep else f"{share:.0%} of its cells are changed"
        for name, share in hide.summary()["changed"].items()
    }
    say_columns(file.columns, data.remarks, remarks)
    written = repaired.astype(cells[codes].dtypes).join(cells[options.utility])[shown]
    order = _secret_order(file, options.seed)
    report = run_audit(written, cells, data, options, order).with_fidelity(
        hide.fidelity(X, repaired, y)
    )
    left_out = left_out_of(written, data.remarks)
    if not report.allows_release:
        hand_over(report, options, left_out, fitted_on_rows=True)
        return not_written(options)
    if options.output.suffix.lower() in TABLES:
        write_table([written.iloc[order]], options.output)
        done = f"Wrote {len(cells):,} rows to {options.output}, in shuffled order."
    else:
        write_model(hide, options.output, secret=True)
        done = f"Wrote {options.output}. It can undo the repair, so share only the tables it makes."
    hand_over(report, options, left_out, output=options.output, fitted_on_rows=True)
    print(f"\n{done}")
    return 0


def _secret_order(file: SourceTable, seed: int) -> Index:
    """A shuffle that repeats, and that nobody can undo without the raw cells."""
    hashes = pd.util.hash_pandas_object(file.read(verbatim=file.columns).astype(str)).to_numpy()
    key = int.from_bytes(hashlib.sha256(hashes.tobytes()).digest())
    return np.random.default_rng([seed, key]).permutation(len(hashes))


# --------------------------------------------------------------------------------------------------
# ``privsub fit``.

_HELD_OUT = 0.4
_MOST_HELD_OUT = 30_000
# How much further than the audit's excess a search steps back, so that it clears the limit.
_ROOM = 0.005


def fit(options: argparse.Namespace) -> int:
    """Fit a desensitizer on 60% of the rows, audit it on the others, and save it if it passes.

    If the audit does not allow a release, nothing is saved and the exit status is 1.
    """
    check_options(options, [options.data])
    file, table, data = read_labelled(options)
    hide = make_desensitizer(data, options)
    import_skops()
    if isinstance(hide, privsub.TableDesensitizer):
        return repair(hide, file, data, options)
    if options.keep or options.output.suffix.lower() in TABLES:
        raise ValueError("Only --method table writes a table; fit a model, then run 'transform'.")
    own, held = _hold_out(data, options.seed)

    X, metadata = table[data.features], data.metadata(own, data.people)
    codes = [name for name in options.classes if name in X]
    encoder = privsub.TableEncoder(
        use=[name for name in options.use if name in X], classes=codes, **file.conventions(X, codes)
    )
    encoder.set_output(transform="pandas")  # so that a refusal can name a column
    encoded = encoder.fit_transform(X.iloc[own], groups=metadata.get("groups"))
    file.note_units(encoder.readings_)
    remarks = {
        name: f"{remark} (--use keeps it)" if remark.endswith("an identifier") else remark
        for name, remark in encoder.summary_.items()
    }
    say_columns(list(table), data.remarks, remarks)
    if not has_fit_parameter(hide, "groups"):
        metadata.pop("groups", None)
    fit_with = partial(hide.fit, encoded, data.y(own), **metadata)
    try:
        fit_with()
    except SettingError as error:
        if not any(isinstance(x, Setting) and x.parameter == "max_leakage" for x in error.args):
            raise
        print(error.worded(lambda setting: flag_for(setting) or str(setting)))
        return not_written(options)
    name = type(hide).__name__
    print(f"Fitted {name} on {len(own):,} rows. The audit uses {len(held):,} others.\n")

    model = Pipeline([("encode", encoder), ("hide", hide.transform_only())])
    used = X[list(encoder.readings_)]
    report = run_audit(model, used, data, options, held)
    if isinstance(hide, privsub.CertifiedDesensitizer) and _step_back(hide, fit_with, report):
        model = Pipeline([("encode", encoder), ("hide", hide.transform_only())])
        report = run_audit(model, used, data, options, held)
    left_out = left_out_of(used, remarks, data.remarks)
    if not report.allows_release:
        hand_over(report, options, left_out, fitted_on_rows=False)
        return not_written(options)
    write_model(model, options.output)
    hand_over(report, options, left_out, output=options.output, fitted_on_rows=False)
    print(f"\nWrote {options.output}.")
    return 0


def _step_back(
    hide: privsub.CertifiedDesensitizer, fit: Callable[[], object], report: privsub.PrivacyReport
) -> bool:
    """Take a stricter rule of the same search, if the audit found this one just above the limit.

    A search spends nearly all of its limit, so that happens by luck now and then. Every rule that
    it passed on its way is proved to meet the same limit.
    """
    limit = hide.max_leakage
    if limit is None or not report.leakage_interval[0] <= limit < report.leakage:
        return False
    bounds = hide.front_["bound"]
    target = bounds[hide.front_["chosen"]][0] - (report.leakage - limit) - _ROOM
    # The same share of held-out rows gives the same rules.
    hide.set_params(max_leakage=max(target, bounds[0]), holdout=hide.holdout_)
    fit()
    found = hide.set_params(max_leakage=limit).certificate_
    proved = dict.fromkeys(found.bounds, limit)
    hide.certificate_ = replace(found, bound=limit, margin=limit - found.observed, bounds=proved)
    return True


def _hold_out(data: Labelled, seed: int) -> tuple[Index, Index]:
    """Rows to fit, which must have the utility label, and others to audit, which need not."""
    n_rows = len(data.private)
    groups = np.arange(n_rows) if data.people is None else data.people.to_numpy()
    if len(set(groups)) < 5:
        raise ValueError("There are too few rows or groups to fit a model and audit it. Give more.")
    split = GroupShuffleSplit(
        1, test_size=min(_HELD_OUT, _MOST_HELD_OUT / n_rows), random_state=seed
    )
    own, held = next(split.split(groups, groups=groups))
    y = data.y(own)
    return own if y is None else own[y.notna().all(axis=1)], held
