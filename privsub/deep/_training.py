"""From DisPNet's parameters and checked rows to a trained skorch net.

``train`` builds the modules, chooses the callbacks and runs the net. It then lets go of the rows,
since a fitted model gets shipped.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from skorch.callbacks import Callback, LRScheduler
from skorch.helper import predefined_split
from torch import nn
from tqdm import tqdm

from privsub._input.types import Array, Index
from privsub._utils.progress import progress_bar
from privsub.deep._batches import LabelledRows, SkorchRows, batch_starts
from privsub.deep._callbacks import (
    DecayOnPlateau,
    KeepBest,
    OneCycle,
    Progress,
    RampUpHiding,
    RefuseNonFinite,
    TrackWeights,
    late_cut,
    working_copies,
)
from privsub.deep._checkpoint import Resume, find_checkpoint
from privsub.deep._devices import autocast_dtype, making_tensors_on, seeded, training_device
from privsub.deep._encoders import Activation, count_ids, fresh_encoder, output_width
from privsub.deep._inputs import check_ids, hold_out, joint_private, mean_and_scale, output_dtype
from privsub.deep._module import DisPModule, DisPObjective, Layout, ObjectiveLayout
from privsub.deep._net import OWN_PREFIX, DisPNeuralNet
from privsub.deep._own_modules import copied
from privsub.deep._params import (
    DisPParams,
    batch_size_for,
    hiding_for,
    optimizer_factory,
    output_for,
)

# --------------------------------------------------------------------------------------------------
# Undoing a correlation between the two labels: a prior for the logits, and oversampling.


def cell_counts(
    target: Index, private: Index, n_targets: int, weights: Array | None
) -> NDArray[np.float64]:
    """The number of rows in each cell, of shape ``(n_private, n_targets)``."""
    counts = np.zeros((private.max() + 1, n_targets))
    np.add.at(counts, (private, target), 1 if weights is None else weights / weights.mean())
    return counts


def draw_weights(
    counts: NDArray[np.float64], target: Index, private: Index, power: float
) -> NDArray[np.float64]:
    """Weights under which a cell of ``n`` rows is drawn in proportion to ``n ** (1 - power)``."""
    return counts[private, target] ** -power


def log_prior(counts: NDArray[np.float64], power: float) -> NDArray[np.float64]:
    """``log P(target | private class)`` among the rows as drawn, with a row added to each cell."""
    drawn = (counts + 1) ** (1 - power)
    return np.log(drawn / drawn.sum(axis=1, keepdims=True))


_MAX_MEMORY_BYTES = 2**31
_MOST_LOG_ODDS = float(np.log(100))
# The mean feature of fewer rows than this is nearly one person's.
_LEAST_ROWS_IN_MEMORY = 5


def train(
    params: DisPParams, rows: LabelledRows, valid: LabelledRows | None, groups: Index | None
) -> tuple[DisPNeuralNet, Layout, int]:
    """Return the net, the arguments that build its modules again, and the epoch that it kept."""
    device = training_device(params.device)
    seed = int(check_random_state(params.random_state).randint(2**31 - 1))
    best, track = KeepBest(), TrackWeights()
    resume = None
    activation = params.activation
    if params.checkpoint is not None:
        path, saved = find_checkpoint(params, [rows, valid], groups, device)
        if saved:
            seed, activation = saved["seed"], saved["activation"]
        resume = Resume(path, saved, activation, best, track)
    if valid is None and params.validation_fraction is not None:
        rows, valid = hold_out(rows, params.validation_fraction, groups, seed)

    on_device = making_tensors_on(device)  # made here, where the caller's default still shows
    with seeded(seed, device), ExitStack() as stack:
        module, criterion, layout = _build_modules(params, rows, valid, activation, device)
        rows = _rebalance(params, rows, criterion, layout)
        if params.encoder == "mlp":
            rows.dtype = output_dtype(rows.X)
            valid = valid and replace(valid, dtype=output_dtype(valid.X))
        bar = stack.enter_context(progress_bar(unit="batch")) if params.verbose else None
        augment = copied(params.augment)
        batch_size = batch_size_for(params.batch_size, len(rows), hiding=hiding_for(params) > 0)
        n_batches = len(batch_starts(len(rows), batch_size))
        net = DisPNeuralNet(
            module,
            criterion=criterion,
            classes=np.arange(layout["module"]["n_targets"]),
            optimizer=optimizer_factory(
                params.optimizer, momentum=params.momentum, weight_decay=params.weight_decay
            ),
            lr=float(params.lr),
            max_epochs=int(params.max_epochs),
            batch_size=batch_size,
            train_split=valid and predefined_split(SkorchRows(valid)),
            callbacks=_callbacks(params, n_batches, best, track, resume, bar),
            predict_nonlinearity=_softmax,
            verbose=int(bool(params.verbose)),
            device=str(device),
            seed=seed,
            augment=augment.to(device).train() if isinstance(augment, nn.Module) else augment,
            half_dtype=autocast_dtype(params.mixed_precision, device),
            num_workers=int(params.num_workers),
        )
        net.initialize()
        if resume is not None:
            resume.load(net)
        with on_device:
            net.partial_fit(SkorchRows(rows))

    if best.restored_:
        kept = best.best_["epoch"]
    else:
        # skorch's Checkpoint cuts the history back to what it loads, even from an earlier call.
        kept = track.epoch_of(net.module_) or len(net.history)
    _forget_small_cells(criterion, rows)
    _release(net)
    return net, layout, kept


def inference_net(module: DisPModule, criterion: nn.Module, batch_size: int) -> DisPNeuralNet:
    """A net around loaded modules, for inference."""
    net = DisPNeuralNet(
        module,
        criterion=criterion,
        classes=np.arange(module.head.out_features),
        batch_size=batch_size,
        train_split=None,
        predict_nonlinearity=_softmax,
        verbose=0,
    )
    return net.initialize()


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    return logits.softmax(dim=-1)


def _build_modules(
    params: DisPParams,
    rows: LabelledRows,
    valid: LabelledRows | None,
    activation: Activation,
    device: torch.device,
) -> tuple[DisPModule, DisPObjective, Layout]:
    input_shape = rows.X.shape[1:]
    encoder = fresh_encoder(params.encoder, input_shape, params.weights, activation)
    n_ids = count_ids(encoder, input_shape, device)
    n_features = output_width(encoder, input_shape, device, of_ids=n_ids > 0)
    for part in filter(None, (rows, valid)):
        check_ids(part.X, n_ids)
    n_targets = int(rows.target.max()) + 1
    private = rows.private if valid is None else np.vstack([rows.private, valid.private])
    n_private = (private.max(axis=0) + 1).tolist()
    _check_memory_fits(sum(n_private), n_targets, n_features)
    statistics = mean_and_scale(rows) if params.encoder == "mlp" else ()
    objective: ObjectiveLayout = {
        "n_features": n_features,
        "n_targets": n_targets,
        "n_private": n_private,
        "n_priors": int(joint_private(rows.private).max()) + 1 if params.balance else 0,
        "beta": float(params.beta),
        "eta": float(params.eta),
        "gamma_mem": float(params.gamma if params.gamma_mem is None else params.gamma_mem),
        "gamma_batch": float(params.gamma if params.gamma_batch is None else params.gamma_batch),
        "gamma_hide": hiding_for(params),
        "output": output_for(params),
    }
    hides_scores = objective["gamma_hide"] > 0 and objective["output"] == "log_odds"
    layout: Layout = {
        "encoder": params.encoder if isinstance(params.encoder, str) else None,
        "activation": activation,
        "module": {
            "n_features": n_features,
            "n_targets": n_targets,
            "logit_scale": float(params.logit_scale),
            "n_standardized": len(statistics[0]) if statistics else 0,
            "n_ids": n_ids,
            "output": output_for(params),
            "most_log_odds": _MOST_LOG_ODDS if hides_scores else None,
        },
        "criterion": objective,
    }
    module = DisPModule(encoder, layout["module"]).train()
    for buffer, values in zip(module.standardize.buffers(), statistics, strict=True):
        buffer.copy_(torch.from_numpy(values))
    criterion = DisPObjective(objective)
    criterion.some_unknown = bool((private < 0).any())
    return module, criterion, layout


def _check_memory_fits(n_private: int, n_targets: int, n_features: int) -> None:
    if (size := 4 * n_targets * n_private * n_features) > _MAX_MEMORY_BYTES:
        raise ValueError(
            f"DisP's memory would take {size / 2**30:.1f} GiB, all rewritten at each step: "
            f"{n_targets:,} utility classes x {n_private:,} private classes x {n_features:,} "
            "features. Merge classes, or end the encoder with pooling or a narrower layer."
        )


def _rebalance(
    params: DisPParams, rows: LabelledRows, criterion: DisPObjective, layout: Layout
) -> LabelledRows:
    joint = joint_private(rows.private)
    counts = cell_counts(rows.target, joint, layout["module"]["n_targets"], rows.draw_weights)
    if params.oversample:
        weights = draw_weights(counts, rows.target, joint, params.oversample)
        given = 1 if rows.draw_weights is None else rows.draw_weights
        rows = replace(rows, draw_weights=weights * given)
    if params.balance:
        criterion.log_prior.copy_(torch.from_numpy(log_prior(counts, params.oversample)))
        rows = replace(rows, private=np.column_stack([rows.private, joint]))
    return rows


def _callbacks(
    params: DisPParams,
    n_batches: int,
    best: KeepBest,
    track: TrackWeights,
    resume: Resume | None,
    bar: tqdm | None,
) -> list[tuple[str, Callback]]:
    theirs = working_copies(params.callbacks)
    has_scheduler = any(isinstance(callback, LRScheduler) for _, callback in theirs)
    own: dict[str, Callback | None] = {
        "schedule": _schedule(params, n_batches, has_scheduler),
        "hiding": RampUpHiding() if hiding_for(params) else None,
        "best": best if params.restore_best else None,
        "track": track if theirs else None,
        "progress": None if bar is None else Progress(bar),
        "checkpoint": resume,
    }
    return [
        (OWN_PREFIX + "finite", RefuseNonFinite()),
        *theirs,
        *((OWN_PREFIX + name, callback) for name, callback in own.items() if callback is not None),
    ]


def _schedule(params: DisPParams, n_batches: int, has_scheduler: bool) -> Callback | None:
    match params.schedule:
        # It sets the rate outright. The other two multiply it, and so leave a scheduler its effect.
        case "one_cycle" if not has_scheduler:
            return OneCycle(float(params.lr), n_batches * int(params.max_epochs))
        case "plateau":
            return DecayOnPlateau(int(params.patience), params.min_lr)
        case "step":
            return late_cut(int(params.max_epochs))
    return None


def _forget_small_cells(criterion: DisPObjective, rows: LabelledRows) -> None:
    for memory, private in zip(criterion.penalties.buffers(), rows.private.T, strict=False):
        counts = np.zeros(memory.shape[:2])
        np.add.at(counts, (rows.target, private), private >= 0)
        kept = torch.from_numpy(counts >= _LEAST_ROWS_IN_MEMORY).to(memory.device)
        memory.mul_(kept[:, :, None])


def _release(net: DisPNeuralNet) -> None:
    """Let go of the rows, and of all that only training needed."""
    net.train_split = net.callbacks = net.augment = None
    net.callbacks_ = [item for item in net.callbacks_ if not item[0].startswith(OWN_PREFIX)]
    net.optimizer_.zero_grad()
    net.optimizer_.state.clear()
    net.module_.eval()
    net.criterion_.eval()
    for epoch in net.history:
        epoch["batches"] = []
