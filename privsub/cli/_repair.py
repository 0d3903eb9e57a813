"""``privsub fit --method table``, whose release is the table itself."""

import argparse

import pandas as pd

from privsub import TableDesensitizer
from privsub._io.models import write_model
from privsub._io.output import TABLES, write_table
from privsub._io.tables.source import SourceTable
from privsub.cli._kept import check_kept_names
from privsub.cli._labels import Labelled
from privsub.cli._reporting import not_written, run_audit, say_columns


def repair(
    hide: TableDesensitizer, file: SourceTable, data: Labelled, options: argparse.Namespace
) -> int:
    """Fit on every row and audit the very cells that are written: those are what is released."""
    check_kept_names(options.keep, options.private, [])
    if options.weights:
        raise ValueError("--method table takes no weights. Name that column with --keep or --drop.")
    shown = [name for name in file.columns if name in (*data.features, *options.utility)]
    cells = file.read(verbatim=file.columns)[shown]
    X = cells[data.features]
    hide.set_params(keep=[name for name in options.keep if name in X])
    repaired = pd.DataFrame(hide.fit_transform(X, data.utility, sensitive_features=data.private))
    remarks = {
        name: "kept as it is" if name in options.keep else f"{share:.0%} of its cells are changed"
        for name, share in hide.summary()["changed"].items()
    }
    say_columns(file.columns, data.remarks, remarks)
    report = run_audit(repaired, X, data, options, remarks=remarks, fitted_on_rows=True)
    if not report.allows_release:
        print("\nDrop the columns that still leak, and do not --keep them.")
        return not_written(options)
    if options.output.suffix.lower() in TABLES:
        write_table([repaired.join(cells[options.utility])[shown]], options.output)
        print(f"\nWrote {len(cells):,} rows to {options.output}.")
    else:
        write_model(hide, options.output, secret=True)
        print(
            f"\nWrote {options.output}. It can undo the repair, so share only the tables it makes."
        )
    return 0
