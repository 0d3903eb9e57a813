"""Serving whole batches to a network, since collating them row by row costs more than it does.

Rows come from the host through ``batch_loader``. An array that fits on the GPU is copied there
once, and ``DeviceBatches`` serves it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import skorch.dataset
import torch
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import gen_batches
from torch.utils.data import DataLoader, Dataset, Sampler

from privsub._input.containers import (
    take_rows,
)
from privsub._input.types import Array, Index
from privsub._io.images.array import ImageArray
from privsub._io.mapped import mapped_at, place_of
from privsub._persistence.versions import State
from privsub.deep._devices import HOST, free_bytes, making_tensors_on

Rows: TypeAlias = Array | ImageArray
Batch = tuple[dict[str, torch.Tensor], torch.Tensor]

_NO_LABEL = np.empty(0, dtype=np.intp)
# The rest is left for the network, and for the validation rows.
_SHARE_OF_FREE_MEMORY = 0.25
_BLOCK_VALUES = 2**22


def read_batch(X: Rows, positions: Index, dtype: DTypeLike) -> Array:
    """Copy some rows of an array, or read them from an ``ImageArray``."""
    batch = np.asarray(X[positions], dtype=dtype)
    # Arrays were checked whole; lazy images can only be checked as they are read.
    if isinstance(X, ImageArray) and not np.isfinite(batch).all():
        bad = positions[~np.isfinite(batch).all(axis=(1, 2, 3))]
        raise ValueError(
            f"Input X contains NaN or infinity, in the images at positions {bad[:5].tolist()}. "
            "Repair or drop them."
        )
    return batch


@dataclass(eq=False, repr=False)
class LabelledRows(Dataset[Batch]):
    """Some rows of ``X`` with their labels, indexed by a whole batch at a time.

    A batch is ``({"X": ..., "private": ...}, target)``: skorch slices nothing but the data set,
    so the private label travels beside ``X``; its code is -1 where it is unknown. Rows are drawn
    in proportion to ``draw_weights``.
    """

    X: Rows
    target: Index = field(default_factory=_NO_LABEL.copy)
    private: Index = field(default_factory=_NO_LABEL.copy)
    positions: Index = field(default_factory=_NO_LABEL.copy)
    dtype: DTypeLike = np.float32
    draw_weights: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        if not len(self.positions):
            self.positions = np.arange(len(self.X))

    def take(self, rows: Index) -> "LabelledRows":
        """A subset that shares ``X``."""
        return LabelledRows(
            self.X,
            self.target[rows],
            self.private[rows],
            self.positions[rows],
            self.dtype,
            take_rows(self.draw_weights, rows),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getstate__(self) -> State:
        # Each spawned worker gets a pickle, which must not hold a copy of a mapped file.
        return {**vars(self), "X": place_of(self.X) or self.X}

    def __setstate__(self, state: State) -> None:
        X = state["X"]
        vars(self).update(state, X=mapped_at(state["X"]) if isinstance(X, dict) else X)

    def __getitem__(self, rows: Index) -> Batch:
        inputs = {"X": torch.from_numpy(read_batch(self.X, self.positions[rows], self.dtype))}
        if not len(self.target):
            return inputs, torch.empty(0, device=HOST)
        inputs["private"] = torch.from_numpy(self.private[rows])
        return inputs, torch.from_numpy(self.target[rows])


def batch_starts(n_rows: int, batch_size: int) -> range:
    """Where batches begin. A lone last row, which batch norm refuses, joins the batch before."""
    return range(0, max(n_rows - 1, 1), batch_size)


class _BatchOrder(Sampler[Index]):
    def __init__(self, rows: LabelledRows, batch_size: int, shuffle: bool) -> None:
        self.rows, self.shuffle = rows, shuffle
        self.starts = batch_starts(len(rows), batch_size)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Index]:
        order = np.arange(len(self.rows))
        weights = self.rows.draw_weights
        random = None
        if self.shuffle:
            random = np.random.default_rng(int(torch.randint(2**62, (), device=HOST)))
        if weights is not None:
            # Systematic sampling draws each row within one of its expected number of times.
            points = (order + (0.5 if random is None else random.random())) * weights.mean()
            order = np.searchsorted(np.cumsum(weights)[:-1], points)
        if random is not None:
            random.shuffle(order)
        yield from np.split(order, self.starts[1:])


class SkorchRows(skorch.dataset.Dataset):
    """``rows`` as callbacks expect a data set: with ``X``, ``y`` and an item for each row.

    Weighted rows repeat as in a pass without shuffling, so that ``y`` matches ``net.predict``.
    """

    def __init__(self, rows: LabelledRows) -> None:
        self.rows = rows
        self.order = np.concatenate(list(_BatchOrder(rows, len(rows), shuffle=False)))
        self.y = rows.target[self.order]

    @cached_property
    def X(self) -> Rows:
        """A copy, which is made only for a callback that asks. An ``ImageArray`` stays lazy."""
        return self.rows.X[self.rows.positions[self.order]]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> tuple[Array, int]:
        position = self.rows.positions[self.order[[row]]]
        return read_batch(self.rows.X, position, self.rows.dtype)[0], self.y[row]


class _HostLoader(DataLoader[Batch]):
    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        # PyTorch would draw the workers' seed on its default device, from our host generator.
        with making_tensors_on(HOST):
            return super().__iter__()


def _as_it_is(batch: object) -> object:
    return batch


def batch_loader(
    rows: LabelledRows,
    batch_size: int,
    *,
    shuffle: bool,
    device: torch.device,
    num_workers: int = 0,
) -> DataLoader[Batch]:
    """Iterate over ``rows``, from pinned memory if the batches are bound for a GPU."""
    return _HostLoader(
        rows,
        batch_size=None,
        sampler=_BatchOrder(rows, batch_size, shuffle),
        collate_fn=_as_it_is,
        num_workers=num_workers,
        pin_memory=device.type == "cuda",
        # Without a generator of its own, even an unshuffled pass draws from the global one.
        generator=torch.Generator(HOST).manual_seed(0),
    )


def fits_on(device: torch.device, rows: LabelledRows) -> bool:
    """Whether to keep ``rows`` on the device. Lazy images stay lazy."""
    if device == HOST or not isinstance(rows.X, np.ndarray):
        return False
    n_bytes = len(rows) * rows.X[0].size * np.dtype(rows.dtype).itemsize
    return n_bytes <= _SHARE_OF_FREE_MEMORY * free_bytes(device)


class DeviceBatches:
    """The batches that ``batch_loader`` would give, cut from one copy of the rows on the device."""

    def __init__(
        self, rows: LabelledRows, batch_size: int, *, shuffle: bool, device: torch.device
    ) -> None:
        self.order = _BatchOrder(rows, batch_size, shuffle)
        self.target = torch.from_numpy(rows.target).to(device)
        self.private = torch.from_numpy(rows.private).to(device)
        dtype = getattr(torch, np.dtype(rows.dtype).name)
        self.X = torch.empty(len(rows), *rows.X.shape[1:], dtype=dtype, device=device)
        # In blocks, so that the host never holds a second copy.
        for block in gen_batches(len(rows), max(_BLOCK_VALUES // rows.X[0].size, 1)):
            values = read_batch(rows.X, rows.positions[block], rows.dtype)
            self.X[block].copy_(torch.from_numpy(values))

    def __len__(self) -> int:
        return len(self.order)

    def __iter__(self) -> Iterator[Batch]:
        batches = list(self.order)
        order = torch.from_numpy(np.concatenate(batches)).to(self.X.device)
        parts = (order, self.private[order], self.target[order])
        sizes = [len(batch) for batch in batches]
        for rows, private, target in zip(*(part.split(sizes) for part in parts), strict=True):
            yield {"X": self.X[rows], "private": private}, target
