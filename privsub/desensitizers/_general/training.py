"""Training the encoder of ``GeneralDesensitizer``. Arrays come in, and arrays go out.

The loss is the kernel penalty on a whitened code, less the variance of the targets that the code
explains. This is the only module of the method that needs torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from privsub._input.types import Array, Index
from privsub._utils.progress import progress_bar
from privsub.deep._devices import training_device
from privsub.deep._kernel_penalty import dependence, label_kernel, output_kernel, whiten
from privsub.desensitizers._general.maps import EncoderWeights

_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.01
_WARM_UP = 0.1  # the share of the steps over which the rate rises


@dataclass(frozen=True)
class Penalty:
    """One private column: its codes or standardised values, where it is known, and its weight."""

    values: Array
    known: Array
    weight: float


@dataclass(frozen=True)
class TrainingData:
    """What the encoder is to learn: from ``inputs``, a code that explains ``targets``."""

    inputs: Array
    targets: Array
    penalties: Sequence[Penalty]
    noise: float
    wide: bool
    # Gives the rows of the next batch, and their weights.
    next_batch: Callable[[], tuple[Index, Array]]


def train_encoder(
    start: EncoderWeights,
    data: TrainingData,
    *,
    n_steps: int,
    seed: int,
    device: str,
    progress: bool | None,
) -> EncoderWeights:
    """Improve ``start`` by AdamW. None of PyTorch's global generators is read or changed."""
    where = training_device(device)
    # The caller may have switched gradients off, or half precision on.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(where.type, enabled=False),
    ):
        objective = _Objective(data, seed, where)
        layers = {
            name: _tensor(np.asarray(layer), where).requires_grad_()
            for name, layer in start.items()
        }
        optimizer = torch.optim.AdamW(layers.values(), weight_decay=_WEIGHT_DECAY, fused=True)
        with progress_bar(
            range(n_steps),
            desc="Training",
            unit="step",
            leave=False,
            disable=None if progress is None else not progress,
        ) as steps:
            for step in steps:
                optimizer.param_groups[0]["lr"] = _learning_rate((step + 0.5) / n_steps)
                optimizer.zero_grad()
                objective(layers).backward()
                optimizer.step()
    found = {name: layer.detach().cpu().numpy().astype(float) for name, layer in layers.items()}
    if not all(np.isfinite(layer).all() for layer in found.values()):
        raise ValueError("The loss turned NaN in training. Lower strength or n_components.")
    return cast(EncoderWeights, found)


class _Objective:
    """The loss on the next batch: the penalties, less the variance of the targets explained."""

    def __init__(self, data: TrainingData, seed: int, device: torch.device) -> None:
        self.data = data
        self.device = device
        self.inputs = _tensor(data.inputs, device)
        self.targets = _tensor(data.targets, device)
        self.private = [_tensor(penalty.values, device) for penalty in data.penalties]
        self.known = [_tensor(penalty.known, device) for penalty in data.penalties]
        self.generator = torch.Generator(device).manual_seed(seed)

    def __call__(self, layers: dict[str, Tensor]) -> Tensor:
        rows, weights = (_tensor(part, self.device) for part in self.data.next_batch())
        # Without noise the encoder would match the classes on its fitting rows only.
        inputs = self.inputs.index_select(0, rows)
        inputs += torch.empty_like(inputs).normal_(0, self.data.noise, generator=self.generator)
        hidden = torch.addmm(layers["hidden_bias"], inputs, layers["hidden"]).relu()
        code = whiten(inputs @ layers["linear"] + hidden @ layers["output"], weights)

        # For a white code the best linear decoder is this covariance, so none has to be trained.
        weighted = code * (weights / weights.sum())[:, None]
        loss = -(weighted.T @ self.targets.index_select(0, rows)).square().sum()

        nearness = output_kernel(code, wide=self.data.wide)
        for penalty, values, known in zip(
            self.data.penalties, self.private, self.known, strict=True
        ):
            alike = label_kernel(values[rows], weights * known[rows])
            loss = loss + penalty.weight * dependence(nearness, alike)
        return loss


def _learning_rate(done: float) -> float:
    """A straight rise, and then half a cosine down to zero."""
    if done < _WARM_UP:
        return _LEARNING_RATE * done / _WARM_UP
    return _LEARNING_RATE * float(np.cos(np.pi / 2 * (done - _WARM_UP) / (1 - _WARM_UP))) ** 2


def _tensor(values: Array, device: torch.device) -> Tensor:
    dtype = torch.int64 if values.dtype.kind in "iu" else torch.float32
    return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=device)
