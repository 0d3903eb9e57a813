"""``privsub fit``."""

import argparse

import numpy as np
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import privsub
from privsub._input.types import Index
from privsub._io.models import import_skops, write_model
from privsub._io.output import TABLES
from privsub._system.errors import Setting, SettingError
from privsub.cli._flags import flag_for
from privsub.cli._labels import Labelled
from privsub.cli._methods import make_desensitizer
from privsub.cli._reading import read_labelled
from privsub.cli._repair import repair
from privsub.cli._reporting import check_options, not_written, run_audit, say_columns

_HELD_OUT = 0.4
_MOST_HELD_OUT = 30_000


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

    X, metadata = table[data.features], data.metadata(own)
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
    try:
        hide.fit(encoded, data.y(own), **metadata)
    except SettingError as error:
        if not any(isinstance(x, Setting) and x.parameter == "max_leakage" for x in error.args):
            raise
        print(error.worded(lambda setting: flag_for(setting) or str(setting)))
        return not_written(options)
    name = type(hide).__name__
    print(f"Fitted {name} on {len(own):,} rows. The audit uses {len(held):,} others.\n")

    model = Pipeline([("encode", encoder), ("hide", hide.transform_only())])
    used = X[list(encoder.readings_)]
    report = run_audit(model, used, data, options, rows=held, remarks=remarks, fitted_on_rows=False)
    if not report.allows_release:
        return not_written(options)
    write_model(model, options.output)
    print(f"\nWrote {options.output}.")
    return 0


def _hold_out(data: Labelled, seed: int) -> tuple[Index, Index]:
    """Rows to fit, which must have the utility label, and others to audit, which need not."""
    n_rows = len(data.private)
    groups = np.arange(n_rows) if data.groups is None else data.groups.to_numpy()
    if len(set(groups)) < 5:
        raise ValueError("There are too few rows or groups to fit a model and audit it. Give more.")
    split = GroupShuffleSplit(
        1, test_size=min(_HELD_OUT, _MOST_HELD_OUT / n_rows), random_state=seed
    )
    own, held = next(split.split(groups, groups=groups))
    y = data.y(own)
    return own if y is None else own[y.notna().all(axis=1)], held
