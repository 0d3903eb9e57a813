"""A file that desensitizes otherwise than the audited model must not be shipped."""

from collections.abc import Callable, Iterator

import numpy as np
import onnx

from privsub._compose.steps import Steps
from privsub._input.containers import kind_of, native, to_host, to_numeric_array
from privsub._input.types import Array, Data
from privsub.export._graph import TEXT
from privsub.export._inputs import Inputs
from privsub.export._probes import Probes, make_probes
from privsub.export._runtime import quiet, run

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
