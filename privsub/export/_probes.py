"""Made-up rows of the kinds on which a conversion goes wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from privsub._compose.columns import InputColumn
from privsub._input.types import Array
from privsub.base import BaseDesensitizer
from privsub.export._inputs import Inputs
from privsub.export._models import thresholds

SIZES = (1e-9, 1e-6, 1e-3, 0.1, 1, 10, 100, 1e4, 1e6, 1e9)
_IMAGE_SIZES = (1e-3, 1, 255)
_ROWS_A_SIZE = 8
_WIDE = 2000
_MOST_COLUMNS = 24
_MOST_VALUES = 200
_EDGES_A_COLUMN = 8
# pandas holds the dates within about 290 years of 1970.
_LAST_DAY = 100_000


class Probes(NamedTuple):
    """``rows`` are in the form that ``Inputs`` describes, and ``notes`` say what each one tries.

    ``centre`` is an ordinary row. ``is_quantity`` marks the columns that hold no categories.
    """

    rows: Array
    notes: list[str]
    centre: Array
    is_quantity: Array


def without_landmark(inputs: Inputs) -> list[str]:
    """The columns of numbers whose real values could lie anywhere, for all that the model shows.

    Where they lie does not matter if a desensitizer, which centres them, is the first to read them.
    """
    return [
        column.name
        for column in inputs.columns
        if column.kind == "number" and not column.categories
        if column.typical is None and not len(_edges(column))
        if column.readers and not isinstance(column.readers[-1][0], BaseDesensitizer)
    ]


def ordinary_row(inputs: Inputs) -> Array:
    """What the model knows to be typical, and otherwise what the example has."""
    n_columns = inputs.example.shape[1]
    row = pd.DataFrame(inputs.example).bfill().to_numpy()[:1].sum(axis=0)
    row = np.where(np.isfinite(row) & bool(len(inputs.example)), row, np.ones(n_columns))
    for j, column in enumerate(inputs.columns):
        if len(known := _categories(inputs, j)):
            row[j] = known[np.isnan(known).argmin()]
        elif j in inputs.texts:
            row[j] = 0
        elif column.typical is not None:
            row[j] = round(column.typical) if column.kind == "boolean" else column.typical
        elif len(edges := _edges(column)):
            row[j] = edges.mean()
    return row


def make_probes(inputs: Inputs) -> Probes:
    """The same rows on every call."""
    rng = np.random.default_rng(0)
    centre = ordinary_row(inputs)
    is_quantity = np.ones(len(centre), dtype=bool)
    for j, column in enumerate(inputs.columns):
        is_quantity[j] = column.kind not in ("text", "boolean") and not column.categories
    families = [
        ("a row of X", inputs.example),
        ("an ordinary row", centre[None]),
        ("a row of gaps", np.full((1, len(centre)), np.nan)),
        *_column_by_column(inputs, centre, is_quantity, rng),
        *_clouds(inputs, centre, is_quantity, rng),
    ]
    rows = np.concatenate([rows for _, rows in families])
    for j, column in enumerate(inputs.columns):
        if column.kind == "date":
            rows[:, j] = rows[:, j].clip(-_LAST_DAY, _LAST_DAY)
    return Probes(rows, [note for note, some in families for _ in some], centre, is_quantity)


def _column_by_column(
    inputs: Inputs, centre: Array, is_quantity: Array, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    def varied(j: int, values: Array | list[float]) -> Array:
        rows = np.tile(centre, (len(values), 1))
        rows[:, j] = values
        return rows

    if not inputs.columns:
        yield "an image with a gap", varied(0, [np.nan])
        return
    names = [repr(column.name) for column in inputs.columns]
    for j in rng.permutation(np.flatnonzero(~is_quantity))[:_MOST_VALUES]:
        known = _categories(inputs, j)
        known = rng.permutation(known if len(known) or j in inputs.texts else [0.0, 1.0])
        yield f"a category of {names[j]}", varied(j, known[:_MOST_VALUES])
        yield f"a gap in {names[j]}", varied(j, [np.nan])
        if j in inputs.texts:
            new = [len(inputs.texts[j]) - 2.0, len(inputs.texts[j]) - 1.0]
        else:
            new = [np.nanmax(known, initial=0) + step for step in (0.5, 1)]
        if inputs.columns[j].kind != "boolean":
            yield f"an unknown category in {names[j]}", varied(j, new)
    for j in rng.permutation(np.flatnonzero(is_quantity))[:_MOST_COLUMNS]:
        yield f"a gap in {names[j]}", varied(j, [np.nan])
        yield f"an infinity in {names[j]}", varied(j, [np.inf])
        yield f"a zero or a negative value in {names[j]}", varied(j, [0, -1])
        edges = rng.permutation(_edges(inputs.columns[j]))
        if len(edges):
            step = 1e-3 * np.ptp(edges) or 1e-3
            near = np.add.outer(edges[:_EDGES_A_COLUMN], [-step, 0, step]).ravel()
            yield f"a value at a threshold of {names[j]}", varied(j, near)


def _clouds(
    inputs: Inputs, centre: Array, is_quantity: Array, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Nothing says how far the real rows spread, so these spread by every order of magnitude."""
    n_rows = _ROWS_A_SIZE if inputs.columns and len(centre) <= _WIDE else 1
    choices = {j: _categories(inputs, j) for j in np.flatnonzero(~is_quantity).tolist()}
    for size in SIZES if inputs.columns else _IMAGE_SIZES:
        noise = size * rng.normal(size=(n_rows, len(centre)))
        for note, cloud in [("off the typical ones by", centre + noise), ("of", np.abs(noise))]:
            rows = np.where(is_quantity, cloud, centre)
            for j, known in choices.items():
                rows[:, j] = rng.choice(known, n_rows) if len(known) else centre[j]
            yield f"values {note} about {size:g}", rows


def _categories(inputs: Inputs, j: int) -> Array:
    categories = inputs.columns[j].categories
    if j in inputs.texts:  # They follow the texts of the example.
        return len(inputs.example) + np.arange(len(categories), dtype=float)
    return pd.to_numeric(pd.Series(categories, dtype=object), errors="coerce").to_numpy(float)


def _edges(column: InputColumn) -> Array:
    found = [thresholds(step, position) for step, position in column.readers]
    edges = np.unique(np.concatenate([[], *found]))
    return edges[np.isfinite(edges)]
