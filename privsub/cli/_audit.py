"""``privsub audit``."""

import argparse

from privsub.cli._columns import Encoding, is_identifier
from privsub.cli._model_file import load_model
from privsub.cli._shared import LEAK, audit_rows, check_reports, read_labelled, say_columns


def audit(options: argparse.Namespace) -> int:
    """Measure what a table, or a model's output on it, gives away.

    The exit status is 0 if nothing is found beyond what the utility label reveals or, with
    --max-leakage, if that limit is met. It is 1 for a leak or a limit not met, and 2 for an error.
    """
    check_reports(options, [options.data, options.model])
    model = None if options.model is None else load_model(options.model)
    encoding = Encoding() if model is None else model.encoding
    table, data = read_labelled(options, encoding, strict=False)
    if model is None:
        X = data.features
        remarks = dict.fromkeys(X, "attacked as it is")
        remarks |= {
            name: "looks like an identifier, and is attacked too (--drop leaves it out)"
            for name in X
            if is_identifier(X[name])
        }
        if X.columns.empty:
            raise ValueError(f"{options.data} has no column left to attack, beside its labels.")
    else:
        X = model.input(table.loc[data.features.index])
        remarks = {
            name: "read by the model" if name in X else "not read by the model"
            for name in data.features
        }
    say_columns(list(table), remarks | data.remarks)
    if model is not None:
        print("If these rows fitted the model, new rows may leak more than this shows.\n")
    report = audit_rows(model and model.transformer, X, data, slice(None), options)
    if report.passed is not None:
        return 0 if report.passed else LEAK
    labels = report.tables["labels"]
    # Attacks that fail even on the raw columns have found nothing, however many rows they had.
    if report.outcome == "inconclusive" and any(
        x["outcome"] == "inconclusive" and x["leaked_before"] is not False for x in labels
    ):
        raise ValueError("There are too few rows to tell whether the table leaks. Audit more rows.")
    return LEAK if report.outcome == "leaks" else 0
