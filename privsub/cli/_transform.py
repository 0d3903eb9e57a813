"""``privsub transform``."""

import argparse
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from privsub.cli._model_file import Model, load_model
from privsub.cli._output import check_outputs, write_table
from privsub.cli._shared import open_table


def transform(options: argparse.Namespace) -> int:
    """Desensitize a table of any size, and write only what may be released."""
    check_outputs([options.output], [options.data, options.model])
    model = load_model(options.model)
    read = model.encoding.columns
    keep = list(dict.fromkeys(options.keep))
    _check_kept(keep, model)
    file = open_table(options, [*keep, *read])
    n_rows = 0
    unseen: Counter[str] = Counter()

    def released() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        chunks = file.chunks(
            [*keep, *read],
            verbatim=keep,
            text=model.encoding.categories,
            numbers=model.encoding.numbers,
            progress=True,
        )
        for chunk in chunks:
            X = model.input(chunk)
            for name, known in model.encoding.categories.items():
                unseen[name] += int((~X[name].isin(known)).sum())
            Z = np.asarray(model.transformer.transform(X))
            yield chunk[keep].join(pd.DataFrame(Z).add_prefix("released"))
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


def _check_kept(keep: Sequence[str], model: Model) -> None:
    """Names are compared by their letters alone, as a file's columns are matched."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))

    for name in keep:
        if re.fullmatch(r"released\d+", name):
            raise ValueError(f"--keep {name} has the name of an output column. Rename it.")
        if letters(name) in map(letters, model.private):
            raise ValueError(f"--keep {name} would write out a private column. Leave it out.")
        if letters(name) in map(letters, model.encoding.columns):
            raise ValueError(
                f"--keep {name} would write out, as it is, a column that the model desensitizes. "
                "Keep only columns such as an id."
            )
