"""Checking an exported file against ``transform``, on made-up rows that are hard to convert.

A file that desensitizes otherwise than the audited model must not be shipped. Conversions go wrong
on gaps, unknown categories, values at a threshold and values of extreme size, so those are what the
rows hold.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd

from privsub._compose.columns import InputColumn
from privsub._compose.steps import Steps
from privsub._input.containers import kind_of, native, to_host, to_numeric_array
from privsub._input.types import Array, Data
from privsub.base import BaseDesensitizer
from privsub.export._borrowed import quiet, run
from privsub.export._graph import TEXT
from privsub.export._inputs import Inputs
from privsub.export._models import thresholds

# --------------------------------------------------------------------------------------------------
# Made-up rows of the kinds on which a conversion goes wrong.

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


# The check is for a wrong conversion, so it lies far above any rounding.
_TOLERANCE = 1e-3
# A network rounds a value by less than this share of its distance from the typical one.
_ROUNDING = 1e-4
_N_NUDGES = 16
# Each refusal takes a call of its own to confirm.
_MOST_REFUSALS = 24
# Far from the data a cosine's phase is lost in rounding, and its value is noise in both.
_SHARE_OF_NOISE = 0.02


def check_agreement(exported: onnx.ModelProto, steps: Steps, inputs: Inputs) -> None:
    """Raise unless the file gives what ``transform`` gives on awkward rows, or NaN if it raises."""
    probes = make_probes(inputs)

    def answer(rows: Array) -> Array | None:
        try:
            return _transformed(steps, inputs.for_python(rows)).reshape(len(rows), -1)
        except (ValueError, TypeError):
            return None

    with quiet():
        found = run(exported, inputs.for_onnx(probes.rows))[0].reshape(len(probes.rows), -1)
        has_cosines = any(node.op_type == "Cos" for node in exported.graph.node)
        allowed = int(_SHARE_OF_NOISE * len(found)) if has_cosines else 0
        eps = np.array([np.finfo(float if one == TEXT else one).eps for one in inputs.dtypes])
        for row, is_rounding in _disagreements(probes, found, answer, eps):
            allowed -= 1
            if allowed >= 0 and is_rounding and probes.notes[row].startswith("values"):
                continue
            raise ValueError(
                f"The ONNX model of {steps.describe()} does not give what transform gives for "
                f"{probes.notes[row]}, so it was not exported. skl2onnx converts some steps "
                "wrongly or only in float32: replace such a step, or scale its input."
            )


def _transformed(steps: Steps, rows: Data) -> Array:
    result = steps.transform(rows)
    dense = native(result).toarray() if kind_of(result) == "sparse" else to_numeric_array(result)
    return np.asarray(to_host(dense), dtype=float)


def _disagreements(
    probes: Probes, found: Array, answer: Callable[[Array], Array | None], eps: Array
) -> Iterator[tuple[int, bool]]:
    """Each row that differs, and whether both sides at least gave it numbers."""
    is_blank = np.isnan(found).all(axis=1)
    for row in np.random.default_rng(0).permutation(np.flatnonzero(is_blank))[:_MOST_REFUSALS]:
        expected = answer(probes.rows[[row]])
        if expected is not None and np.isfinite(expected).any():
            yield row, False
    rows = np.flatnonzero(~is_blank)
    expected = answer(probes.rows[rows])
    if expected is None or expected.shape != found[rows].shape:
        yield next((row for row in rows.tolist() if answer(probes.rows[[row]]) is None), 0), False
        return
    excess = _distance(found[rows], expected) - _tolerance(expected, eps.min())
    for position in np.flatnonzero((excess > 0).any(axis=1)):
        # A row on the edge of a cell may fall either way, and so may those within rounding of it.
        near = answer(_nudged(probes, rows[position], eps))
        spread = 0 if near is None else _distance(near, expected[position]).max(axis=0)
        if (excess[position] > 2 * spread).any():
            yield rows[position], True


def _tolerance(expected: Array, eps: float) -> Array:
    """For each value: a share of its size, or if that is less, of how far it is from the others."""
    values = np.where(np.isfinite(expected), expected, 0)
    sizes = np.minimum(np.abs(values), np.abs(values - np.median(values, axis=0)))
    largest = np.abs(values).max(axis=1, keepdims=True)
    return _TOLERANCE * (sizes + np.minimum(largest, 1)) + 100 * eps * largest


def _distance(found: Array, expected: Array) -> Array:
    """An overflow is an overflow, whether it ends as an infinity or as NaN."""
    distance = np.nan_to_num(np.abs(found - expected), nan=np.inf, posinf=np.inf)
    return np.where(np.isfinite(found) | np.isfinite(expected), distance, 0)


def _nudged(probes: Probes, row: int, eps: Array) -> Array:
    values = probes.rows[row]
    size = np.abs(values)
    reach = _ROUNDING * (np.abs(values - probes.centre) + np.minimum(size, 1) / 10) + 4 * eps * size
    # No sign changes, or a logarithm would refuse the row.
    reach = np.where(probes.is_quantity & np.isfinite(values), np.minimum(reach, size / 2), 0)
    return values + reach * np.random.default_rng(0).uniform(-1, 1, (_N_NUDGES, len(values)))
