"""``privsub audit``."""

import argparse

from privsub._cells import is_identifier
from privsub.cli._model import SavedModel
from privsub.cli._reading import read_labelled
from privsub.cli._reporting import (
    LEAK,
    check_options,
    hand_over,
    left_out_of,
    run_audit,
    say_columns,
)


def audit(options: argparse.Namespace) -> int:
    """Measure what a table, or a model's output on it, gives away.

    The exit status is 0 if the report allows a release, 1 for a leak or a --max-leakage that is
    not met, and 2 for an error, or too few rows to tell.
    """
    check_options(options, [options.data, options.model])
    model = None if options.model is None else SavedModel(options.model)
    file, table, data = read_labelled(options, model)
    if model is None:
        if not data.features:
            raise ValueError(f"{options.data} has no column left to attack, beside its labels.")
        # The file goes out with its utility columns, so they are attacked beside the others.
        X = file.cells([*data.features, *options.utility])
        remarks = {
            name: "looks like an identifier, and is attacked too (--drop leaves it out)"
            if is_identifier(table[name])
            else "attacked as it is written"
            for name in data.features
        }
        say_columns(list(table), data.remarks, remarks)
        report = run_audit(None, X, data, options)
        unread = dict.fromkeys(file.beside_the_table(), "not part of the table")
        hand_over(report, options, left_out_of(X, data.remarks) | unread)
    else:
        X = model.input(table)
        remarks = {
            name: "read by the model" if name in X else "not read by the model"
            for name in data.features
        }
        say_columns(list(table), data.remarks, remarks)
        with model.explaining_versions():
            report = run_audit(model.transformer, X, data, options)
        hand_over(report, options, left_out_of(X, remarks, data.remarks), output=options.model)
    if report.allows_release:
        return 0
    if report.outcome == "inconclusive" and options.max_leakage is None:
        raise ValueError("There are too few rows to tell whether the table leaks. Audit more rows.")
    return LEAK
