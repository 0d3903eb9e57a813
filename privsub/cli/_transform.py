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
    file = open_table(options, [*keep, *(model.private if model.repairs else ())], model)
    hidden = set(map(letters, private)) - set(map(letters, model.columns)) if keep else set()
    labels = [name for name in file.columns if letters(name) in hidden]
    verbatim = [*keep, *labels]
    if model.repairs:
        verbatim = [name for name in (*verbatim, *model.columns) if name not in model.private]
    columns = list(dict.fromkeys([*verbatim, *model.columns, *model.private * model.repairs]))
    n_rows = 0
    unseen: Counter[str] = Counter()

    def released() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        for chunk in file.stream(columns, verbatim=verbatim, progress=True, **model.kinds):
            chunk.index += n_rows
            if not n_rows:
                check_kept_cells(chunk[keep], chunk[labels] if private else None)
            X = model.input(chunk)
            unseen.update(model.count_unseen(X))
            with model.explaining_versions():
                output = chunk[keep].join(_output(model, X, chunk))
            yield (
                output[[name for name in file.columns if name in output]]
                if model.repairs
                else output
            )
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


def _output(model: Model, X: pd.DataFrame, chunk: pd.DataFrame) -> pd.DataFrame:
    if model.repairs:
        return model.transformer.transform(X, sensitive_features=chunk[model.private])
    Z = model.transformer.transform(X)
    values = Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
    return pd.DataFrame(values, X.index).add_prefix("released")
