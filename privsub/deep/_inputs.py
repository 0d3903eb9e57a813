"""Checking ``X`` and the labels, and turning them into the rows that a network trains on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupShuffleSplit
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d, validate_data

from privsub._input.containers import (
    kind_of,
    off_device,
    shape_of,
)
from privsub._input.label import Label, intersect
from privsub._input.labels import read_groups, read_labels, read_private, read_utility
from privsub._input.tables import read_numbers
from privsub._input.types import Array, Column, Data, Index, LabelKind
from privsub._io.images.array import ImageArray
from privsub._utils.statistics import (
    band_edges,
)
from privsub.deep._batches import LabelledRows, Rows, read_batch

N_BINS = 5
_SAMPLE_VALUES = 4_000_000


def check_X(estimator: BaseEstimator, X: Data, *, reset: bool) -> Rows:
    """Validate a table or images, leaving an ``ImageArray`` unread."""
    if isinstance(X, torch.utils.data.Dataset | torch.utils.data.DataLoader):
        raise TypeError(
            f"X is a PyTorch {type(X).__name__}, which scikit-learn cannot split without loading "
            "it. Pass an array, or wrap the images in privsub.datasets.ImageArray."
        )
    if isinstance(X, ImageArray):
        if not len(X):
            raise ValueError("X is an ImageArray with 0 samples; pass at least one image.")
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    rows = X if isinstance(X, ImageArray) else _checked_array(estimator, X, reset)
    if reset:
        estimator.input_shape_ = tuple(rows.shape[1:])
    elif tuple(rows.shape[1:]) != estimator.input_shape_:
        raise ValueError(
            f"X has rows of shape {tuple(rows.shape[1:])}, but {type(estimator).__name__} was "
            f"fitted on rows of shape {estimator.input_shape_}. Resize or reshape them to match."
        )
    return rows


def _checked_array(estimator: BaseEstimator, X: Data, reset: bool) -> Array:
    rows = read_numbers(estimator, X, reset=reset, allow_nd=True)
    # A frame's values come column by column, which makes gathering rows slow.
    return np.ascontiguousarray(rows) if rows.ndim == 2 else rows


def check_ids(X: Rows, n_ids: int) -> None:
    """For an encoder that takes so many token ids, if any."""
    if not n_ids or not isinstance(X, np.ndarray):
        return
    ids = X.astype(np.float32)  # as the network gets them
    if not ((ids % 1 == 0) & (ids >= 0) & (ids < n_ids)).all():
        raise ValueError(
            f"The encoder takes token ids, so X must hold whole numbers from 0 to {n_ids - 1}."
        )


def output_dtype(X: Rows) -> type[np.float32] | type[np.float64]:
    """float32 for images and float32 tables, and float64 for other tables."""
    return np.float32 if X.ndim > 2 or X.dtype == np.float32 else np.float64


def declare_inputs(tags: Tags) -> Tags:
    """Add to scikit-learn's tags what ``check_X`` takes and ``output_dtype`` keeps."""
    tags.input_tags.three_d_array = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags


def read_target(y: Column, X: Data, argument: str = "y") -> Label:
    """Read the utility label, which must be one column of classes."""
    if y is None:
        raise ValueError(
            "DisPNet requires y to be passed, but the target y is None. Its penalty compares "
            "utility classes; RDCADesensitizer works without them."
        )
    target, *others = read_labels(y, X, argument=argument)
    if others:
        raise ValueError(
            f"{argument} should be a 1d array of classes; got {1 + len(others)} columns. Fit "
            "one DisPNet for each column, or join the columns into one label."
        )
    if len(shape_of(np.asarray(off_device(y)) if kind_of(y) == "list" else y)) == 2:
        column_or_1d(target.values[:, None], warn=True)
    if target.continuous or (
        argument == "y" and target.guessed and read_utility(y, X)[0].continuous
    ):
        raise ValueError(
            f"Unknown label type: {argument} is continuous, and DisPNet is a classifier. Cut it "
            "into classes, or use UtilityDesensitizer. Numbers that are classes can be passed as "
            "text."
        )
    return target


def training_rows(
    estimator: BaseEstimator,
    X: Data,
    y: Column,
    sensitive_features: Column,
    groups: Column,
    sample_weight: Column,
    valid: Sequence[Column],
) -> tuple[LabelledRows, LabelledRows | None, Array, Index | None]:
    """Read the arguments of ``fit``: all rows, any validation rows, the classes and the groups."""
    data = check_X(estimator, X, reset=True)
    target = read_target(y, X)
    if target.n_classes < 2:
        raise ValueError(
            f"y holds one class in {len(data)} sample{'s' * (len(data) != 1)}. DisPNet is a "
            "classifier, so give it rows from at least two utility classes."
        )
    private = read_private(
        sensitive_features, X, sensitive_type=estimator.sensitive_type, sample_weight=sample_weight
    )
    rows = LabelledRows(data, target.values, np.column_stack([_codes(p, p) for p in private]))
    group_codes = read_groups(groups, X)
    if (weights := private[0].weights) is not None:
        counted = np.flatnonzero(weights)
        rows = replace(rows, draw_weights=weights).take(counted)
        if group_codes is not None:
            group_codes = np.unique(group_codes[counted], return_inverse=True)[1]
        if len(np.unique(rows.target)) < target.n_classes:
            raise ValueError(
                "sample_weight is zero for every row of a class of y. Drop those rows."
            )
    valid_rows = None
    if any(part is not None for part in valid):
        valid_rows = _validation_rows(estimator, valid, target, private)
    return rows, valid_rows, np.asarray(target.classes), group_codes


def _validation_rows(
    estimator: BaseEstimator, valid: Sequence[Column], target: Label, private: list[Label]
) -> LabelledRows:
    X, y, sensitive_features = valid
    if X is None or y is None or sensitive_features is None:
        raise ValueError(
            "A validation set needs all of X_val, y_val and sensitive_features_val. Pass the "
            "three, or set validation_fraction to hold out some training rows."
        )
    data = check_X(estimator, X, reset=False)
    own_target = read_target(y, X, "y_val")
    targets = _codes(own_target, target)
    if (unseen := targets >= target.n_classes).any():
        names = np.asarray(own_target.classes)[np.unique(own_target.values[unseen])]
        raise ValueError(
            f"y_val has classes that y lacks: {names[:5].tolist()}. Drop those rows, or move "
            "some of them to the training set."
        )
    argument = "sensitive_features_val"
    if len(
        read_labels(
            sensitive_features, X, argument=argument, label_type="categorical", allow_unknown=True
        )
    ) != len(private):
        raise ValueError(f"{argument} must have the {len(private)} column(s) of the training one.")
    types: list[LabelKind] = [
        "continuous" if label.continuous else "categorical" for label in private
    ]
    own_private = read_labels(
        sensitive_features, X, argument=argument, label_type=types, allow_unknown=True
    )
    expected, found = [p.name for p in private], [p.name for p in own_private]
    if found != expected and sorted(found) == sorted(expected):
        raise ValueError(f"{argument} must have its columns in the order {expected}.")
    columns = [_codes(*pair) for pair in zip(own_private, private, strict=True)]
    return LabelledRows(data, targets, np.column_stack(columns))


def _codes(label: Label, training: Label) -> Index:
    """Number ``label`` as the training label is numbered; classes that it lacks come after."""
    if training.continuous:
        edges = band_edges(training.values[training.usable], np.arange(1, N_BINS) / N_BINS)
        return np.where(label.known, np.searchsorted(edges, label.values), -1)
    codes = pd.Index(training.classes).get_indexer(pd.Index(label.classes))
    codes[codes < 0] = training.n_classes + np.arange((codes < 0).sum())
    return np.append(codes, -1)[label.values]  # An unknown row's -1 picks the last.


def joint_private(private: Index) -> Index:
    """One code for each combination of the private columns, in which "unknown" is a class."""
    columns = np.where(private < 0, private.max(axis=0) + 1, private).T
    return intersect([Label("", codes, np.arange(codes.max() + 1)) for codes in columns]).values


def hold_out(
    rows: LabelledRows, fraction: float, groups: Index | None, seed: int
) -> tuple[LabelledRows, LabelledRows]:
    """Split off whole groups, or else about the same share of each (utility, private) cell."""
    positions = np.arange(len(rows))
    held = np.zeros(len(rows), dtype=bool)
    if groups is None:
        # Every so many rows in the order of their cells: a cell of one row is no obstacle.
        random = np.random.default_rng(seed)
        order = np.lexsort((random.random(len(rows)), *rows.private.T, rows.target))
        n_held = int(np.ceil(fraction * len(rows)))
        held[order[((np.arange(n_held) + random.random()) * len(rows) / n_held).astype(int)]] = True
        # A utility class with no training row could never be predicted.
        held &= np.isin(rows.target, rows.target[~held])
    elif np.ceil(fraction * (groups.max() + 1)) <= groups.max():
        splitter = GroupShuffleSplit(1, test_size=fraction, random_state=seed)
        held[next(splitter.split(positions, groups=groups))[1]] = True
    if not held.any() or len(np.unique(rows.target[~held])) <= rows.target.max():
        raise ValueError(
            f"validation_fraction={fraction} leaves no validation row, or a utility class with "
            f"no training row, among these {len(rows)} samples. Give more rows or groups, change "
            "the fraction, or pass X_val."
        )
    return rows.take(positions[~held]), rows.take(positions[held])


def mean_and_scale(rows: LabelledRows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What standardises each column of a table, or all the pixels of images alike."""
    scaler = StandardScaler()
    step = max(1, _SAMPLE_VALUES // int(np.prod(rows.X.shape[1:])))
    if rows.X.ndim == 2:
        for start in range(0, len(rows), step):
            scaler.partial_fit(read_batch(rows.X, rows.positions[start : start + step], np.float64))
    else:
        sample = rows.positions[:: -(-len(rows) // step)]
        scaler.fit(read_batch(rows.X, sample, np.float64).reshape(-1, 1))
    return scaler.mean_, scaler.scale_
