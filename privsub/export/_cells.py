"""From the output of the model inside a ``CertifiedDesensitizer`` to a row's cell, by rounding."""

import math
from typing import NamedTuple

import numpy as np

from privsub._input.features.reduction import MOST_COLUMNS
from privsub.desensitizers._certified.cells import Cells
from privsub.desensitizers._certified.readout import Readout
from privsub.export._graph import Tensor, side_by_side
from privsub.export._maps import centre, fourier


class Prediction(NamedTuple):
    """A column of class numbers and a column of scores. None stands for a column of zeros."""

    kinds: Tensor | None
    scores: Tensor | None


def read_out(z: Tensor, readout: Readout) -> Prediction:
    """As ``readout.read_out``."""
    features = centre(z, readout["mean"]) / readout["scale"]
    if (frequencies := readout["frequencies"]) is not None:
        origin = np.zeros(len(frequencies))
        features = fourier(features, {"centre": origin, "frequencies": frequencies, "reach": None})
    scores = features @ readout["weights"] + readout["bias"]
    if readout["classes"] is None or len(readout["classes"]) == 1:
        return Prediction(None, scores)
    if scores.shape == (1,):  # two classes
        scores = side_by_side([scores * 0.0, scores])
    best = scores.largest(2)
    kinds = scores.row_argmax().pick(readout["classes"].astype(np.int64))
    return Prediction(kinds, best.columns([0]) - best.columns([1]))


def assign_cells(cells: Cells, prediction: Prediction) -> Tensor:
    """As ``cells.assign_cells``."""
    kinds, scores = prediction
    if kinds is None:
        assert scores is not None
        kinds = scores.row_argmax()  # of one column, so zeros
    edges = cells["edges"]
    group_of = cells["group_of"]
    counts = np.array([len(own) for own in edges], dtype=np.int64)
    first_cells = np.cumsum(counts + 1) - (counts + 1)
    kinds = kinds.reshape()
    numbers = kinds.pick(first_cells[group_of])
    if scores is not None and counts.any():
        # No score is above infinity, so it pads the groups to one length.
        padded = np.full((len(edges), counts.max()), np.inf, dtype=scores.dtype)
        for row, own in zip(padded, edges, strict=True):
            row[: len(own)] = own
        passed = scores.apply("Greater", kinds.pick(padded[group_of]))
        numbers = numbers + passed.astype(np.int64).row_sum().reshape()
    return numbers


def averaged_down(images: Tensor) -> Tensor:
    """As ``reduction.averaged_down``, with a matrix product along each of the two longest axes."""
    side = math.ceil(math.sqrt(math.prod(images.shape) / MOST_COLUMNS))
    last = len(images.shape)
    for axis in np.argsort(images.shape)[-2:] + 1:
        swap = list(range(last + 1))
        swap[axis], swap[last] = last, int(axis)
        squares = np.arange(images.shape[axis - 1]) // side
        means = np.eye(squares[-1] + 1)[squares] / side
        images = (images.apply("Transpose", perm=swap) @ means).apply("Transpose", perm=swap)
    return images.reshape(math.prod(images.shape))
