"""``privsub transform``."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._io.output import check_outputs, write_table
from privsub.cli._kept import check_kept_cells, check_kept_names, letters
from privsub.cli._model import Model
from privsub.cli._reading import open_table


def transform(options: argparse.Namespace) -> int:
    """Desensitize a table of any size, and write only what may be released."""
    check_outputs([options.output], [options.data, options.model])
    model = Model(options.model)
    keep = list(dict.fromkeys(options.keep))
    private = [*model.private, *options.private]
    check_kept_names(keep, private, model.columns)
    file = open_table(options, keep, model)
    hidden = set(map(letters, private)) - set(map(letters, model.columns)) if keep else set()
    labels = [name for name in file.columns if letters(name) in hidden]
    n_rows = 0
    unseen: Counter[str] = Counter()

    def released() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        copied = [*keep, *labels]
        columns = [*copied, *model.columns]
        for chunk in file.stream(columns, verbatim=copied, progress=True, **model.kinds):
            if not n_rows:
                check_kept_cells(chunk[keep], chunk[labels] if private else None)
            X = model.input(chunk)
            unseen.update(model.count_unseen(X))
            with model.explaining_versions():
                Z = model.transformer.transform(X)
            Z = Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
            yield chunk[keep].join(pd.DataFrame(Z, chunk.index).add_prefix("released"))
            n_rows += len(chunk)

    write_table(released(), options.output)
    for name, count in (+unseen).items():
        warnings.warn(
            f"{count:,} of {n_rows:,} rows have a value of {name!r} that the model has no "
            "indicator for.",
            stacklevel=1,
        )
    print(f"Wrote {n_rows:,} rows to {options.output}.")
    return 0
