"""Running a fitted module over rows."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import nn

from privsub._input.types import Array
from privsub._utils.progress import progress_bar
from privsub.deep._batches import Batch, LabelledRows, Rows, batch_loader
from privsub.deep._devices import full_precision, inference_device, torch_defaults
from privsub.deep._inputs import output_dtype
from privsub.deep._own_modules import copied

_TABLE_BATCH_SIZE = 512


def run_module(
    module: nn.Module,
    X: Rows,
    pick: Callable[..., torch.Tensor],
    *,
    device: str,
    batch_size: int,
    num_workers: int,
    standardizes: bool = False,
    verbose: bool = False,
) -> Array:
    """Stack what ``pick`` takes from the module's output for each batch of checked rows.

    A module that ``standardizes`` is small, and reads a float64 table in float64 throughout, so
    that a row's output does not depend on the batch that it came in.
    """
    where, dtype = inference_device(device), output_dtype(X)
    if standardizes and X.ndim == 2:
        batch_size = max(batch_size, _TABLE_BATCH_SIZE)
    rows = LabelledRows(X, dtype=dtype if standardizes else np.float32)
    batches: Iterable[Batch] = batch_loader(
        rows, batch_size, shuffle=False, device=where, num_workers=num_workers
    )
    if verbose:
        batches = progress_bar(batches, unit="batch")
    with torch_defaults(where), full_precision(), torch.no_grad():
        module = module.to(where).eval()
        if rows.dtype == np.float64:
            module = copied(module).double()
        parts = [pick(module(x["X"].to(where, non_blocking=True))).cpu() for x, _ in batches]
    output = torch.cat(parts).numpy().astype(dtype, copy=False)
    if (bad := np.flatnonzero(~np.isfinite(output).all(axis=1))).size:
        raise ValueError(
            f"The network gave NaN or infinity for {len(bad)} rows of X, first at positions "
            f"{bad[:5].tolist()}. Scale them as the training rows were scaled."
        )
    return output
