"""Opening the table that a command is given."""

import argparse
from collections.abc import Sequence

import pandas as pd

from privsub._io.tables.source import SourceTable
from privsub.cli._labels import Labelled, named_columns, split_roles
from privsub.cli._model import Kinds, Model


def open_table(
    options: argparse.Namespace, columns: Sequence[str], model: Model | None = None
) -> SourceTable:
    """Without ``--missing``, a gap is marked as it was in the file that fitted ``model``."""
    fitted_marks = model.encoder.missing if model and model.encoder else None
    return SourceTable(
        options.data,
        [*columns, *(model.columns if model else ())],
        separator=options.separator,
        encoding=options.encoding,
        decimal=options.decimal,
        day_first=options.day_first,
        missing=options.missing or fitted_marks,
        sheet=options.sheet,
    )


def read_labelled(
    options: argparse.Namespace, model: Model | None = None
) -> tuple[SourceTable, pd.DataFrame, Labelled]:
    """The table and its labels. Only they, and the columns of ``model``, are parsed."""
    others = [*options.classes, *getattr(options, "use", ()), *getattr(options, "keep", ())]
    file = open_table(options, [*named_columns(options), *others], model)
    kinds = model.kinds if model else Kinds(fitted={}, numbers=[], text=[])
    numbers = [*options.continuous, *filter(None, [options.weights])]
    parsed = {*options.private, *options.utility, *numbers, *(model.columns if model else ())}
    verbatim = model.columns if model and model.repairs else []
    table = file.read_as(
        kinds["fitted"],
        verbatim=[name for name in file.columns if name not in parsed or name in verbatim],
        numbers=[*kinds["numbers"], *numbers],
        text=[*kinds["text"], *(name for name in options.classes if name in parsed)],
    )
    return file, table, split_roles(table, options)
