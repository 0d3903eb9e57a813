"""The skorch net that trains a ``DisPModule``.

skorch gives the loop over epochs and the callbacks. This subclass changes what that needs: the
private label travels in each batch, Ctrl-C stops the fit, and results are read from the device once
an epoch.
"""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self, cast

import numpy as np
import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, EpochTimer, PassthroughScoring
from torch import Tensor

from privsub._input.containers import to_numeric_array
from privsub._input.types import Column, Data
from privsub.deep._batches import (
    Batch,
    DeviceBatches,
    LabelledRows,
    Rows,
    SkorchRows,
    batch_loader,
    fits_on,
)
from privsub.deep._devices import seed_generators
from privsub.deep._kernel_penalty import exaggerate

# skorch's own records, to which callbacks add what they like.
Epoch = dict[str, Any]
Step = dict[str, Any]

# It begins the names of the callbacks that DisPNet adds to the user's.
OWN_PREFIX = "privsub_"
# In epochs. Under a schedule that stops by itself, max_epochs may be a mere backstop.
_LONGEST_RAMP = 30


class _Finished(Exception):
    """Ends the loop over epochs."""


def _needs_a_closure(optimizer: torch.optim.Optimizer) -> bool:
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


class DisPNeuralNet(NeuralNetClassifier):
    """Trains on ``LabelledRows``, a batch at a time, and records the penalty for each epoch.

    ``max_epochs`` counts the epochs of a history that a callback has loaded, too. A callback ends
    training after the current epoch by setting ``net.finished = True``.
    """

    def __init__(
        self,
        *args: object,
        seed: int = 0,
        augment: Callable[[Tensor], Tensor] | None = None,
        half_dtype: torch.dtype | None = None,
        num_workers: int = 0,
        **kwargs: object,
    ) -> None:
        self.seed = seed
        self.augment = augment
        self.half_dtype = half_dtype
        self.num_workers = num_workers
        self.finished = False
        super().__init__(*args, **kwargs)

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [
            ("epoch_timer", EpochTimer()),
            ("train_loss", PassthroughScoring("train_loss", on_train=True)),
            ("valid_loss", PassthroughScoring("valid_loss")),
        ]

    def initialize_optimizer(self, *args: object, **kwargs: object) -> Self:
        self.optimizer_ = self.optimizer(self.module_.parameters(), lr=self.lr)
        # float16 needs a gradient scaler, which takes no closure; LBFGS cannot step without one.
        if self.half_dtype == torch.float16 and _needs_a_closure(self.optimizer_):
            self.half_dtype = None
        scaled = self.half_dtype == torch.float16
        self.scaler_ = torch.amp.GradScaler(torch.device(self.device).type, enabled=scaled)
        self.first_rates_ = [group["lr"] for group in self.optimizer_.param_groups]
        return self

    def hiding_at(self, epochs_done: float) -> float:
        """The share of the kernel penalty that counts: it comes in between 15% and 55% of training.

        A network that meets it before it has learnt the task finds that a constant hides best.
        Until it is whole, no epoch may be kept as the best, or be taken for the end of training.
        """
        if not self.criterion_.gamma_hide:
            return 1.0
        progress = epochs_done / min(self.max_epochs, _LONGEST_RAMP)
        return min(max((progress - 0.15) / 0.4, 0.0), 1.0)

    def check_data(self, X: Data, y: Column = None) -> None:
        """DisPNet has checked the data."""

    def get_dataset(
        self, X: Data | dict[str, Tensor] | LabelledRows | SkorchRows, y: Column = None
    ) -> LabelledRows | SkorchRows:
        if isinstance(X, LabelledRows | SkorchRows):
            return X
        # BatchScoring passes on the inputs of a batch.
        given = cast(dict[str, Tensor], X)["X"] if isinstance(X, dict) else X
        rows = cast(Rows, to_numeric_array(given))
        return LabelledRows(rows, dtype=np.result_type(rows.dtype, np.float32))

    def get_iterator(
        self, dataset: LabelledRows | SkorchRows, training: bool = False
    ) -> Iterable[Batch]:
        device = torch.device(self.device)
        if isinstance(dataset, SkorchRows) and fits_on(device, dataset.rows):
            return DeviceBatches(dataset.rows, self.batch_size, shuffle=training, device=device)
        return batch_loader(
            dataset.rows if isinstance(dataset, SkorchRows) else dataset,
            self.batch_size,
            shuffle=training,
            device=device,
            num_workers=self.num_workers,
        )

    def partial_fit(
        self, X: SkorchRows, y: Column = None, classes: Column = None, **fit_params: object
    ) -> Self:
        """Train as skorch does, but let Ctrl-C through. Its routing needs ``classes`` to exist."""
        self.notify("on_train_begin", X=X, y=y)
        if not self.finished:
            with suppress(_Finished):
                self.fit_loop(X, y, epochs=self.max_epochs - len(self.history))
        self.notify("on_train_end", X=X, y=y)
        return self

    def notify(self, method_name: str, **kwargs: object) -> None:
        getattr(self, method_name)(self, **kwargs)
        too_early = method_name == "on_epoch_end" and self.hiding_at(len(self.history)) < 1
        for _, callback in self.callbacks_:
            if too_early and isinstance(callback, EarlyStopping):
                continue
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                # This is how skorch's EarlyStopping speaks; from anywhere else, it is the user.
                if not isinstance(callback, EarlyStopping):
                    raise
                self.finished = True
        if self.finished and method_name == "on_epoch_end":
            raise _Finished

    def on_epoch_begin(self, net: NeuralNetClassifier, *args: object, **kwargs: object) -> None:
        super().on_epoch_begin(net, *args, **kwargs)
        # An epoch's randomness follows from its number, so a resumed run repeats an unbroken one.
        seed = np.random.SeedSequence([self.seed, len(self.history)]).generate_state(1)[0]
        seed_generators(int(seed), torch.device(self.device))
        self.history.record("lr", float(self.optimizer_.param_groups[0]["lr"]))

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[..., Step],
        **fit_params: object,
    ) -> None:
        if iterator is None:
            return
        # A GPU would have to wait each time that a result is read, so they are read at the end.
        # Only a user's callback that runs after each batch may need that batch's loss.
        at_once = any(
            type(callback).on_batch_end is not Callback.on_batch_end
            for name, callback in self.callbacks_
            if not name.startswith(OWN_PREFIX)
        )
        results = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch, **fit_params)
            predicted = step["y_pred"][0].argmax(dim=1)
            results.append((predicted, step["loss"].detach(), *step.pop("measures")))
            self.history.record_batch(f"{prefix}_batch_size", len(predicted))
            if at_once:
                self.history.record_batch(f"{prefix}_loss", step["loss"].item())
            self.notify("on_batch_end", batch=batch, training=training, **step)
        self._record_epoch(prefix, results)

    def _record_epoch(self, prefix: str, results: list[tuple[Tensor, ...]]) -> None:
        """Each batch's predictions, loss, targets and penalties go into the history."""
        predicted, losses, targets, *penalties = zip(*results, strict=True)
        sizes = [len(target) for target in targets]
        accuracy = (torch.cat(predicted) == torch.cat(targets)).sum().item() / sum(sizes)
        by_batch = torch.column_stack([torch.stack(part) for part in (losses, *penalties)]).tolist()
        for record, row in zip(self.history[-1]["batches"][-len(results) :], by_batch, strict=True):
            record[f"{prefix}_loss"] = row[0]
        _, *r = np.average(by_batch, axis=0, weights=sizes).tolist()
        figures = {"batch_count": len(results), "accuracy": accuracy}
        figures |= dict(zip(("r_mem", "r_batch", "r_hide"), r, strict=False)) | {"r": r[0] + r[1]}
        for name, value in figures.items():
            self.history.record(f"{prefix}_{name}", value)

    def train_step(self, batch: Batch, **fit_params: object) -> Step:
        if not self.scaler_.is_enabled():
            return super().train_step(batch)
        # A gradient scaler cannot take the closure that skorch hands to the optimiser.
        self.optimizer_.zero_grad()
        step = self.train_step_single(batch)
        self.scaler_.unscale_(self.optimizer_)
        parameters = list(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
        self.scaler_.step(self.optimizer_)
        self.scaler_.update()
        return step

    def train_step_single(self, batch: Batch, **fit_params: object) -> Step:
        step = self._forward_step(batch, training=True)
        self.scaler_.scale(step["loss"]).backward()
        return step

    @torch.no_grad()
    def validation_step(self, batch: Batch, **fit_params: object) -> Step:
        return self._forward_step(batch, training=False)

    def infer(self, x: dict[str, Tensor], **fit_params: object) -> tuple[Tensor, Tensor]:
        return self.module_(x["X"].to(self.device, non_blocking=True))

    def _forward_step(self, batch: Batch, training: bool) -> Step:
        if self.module_.training != training or self.criterion_.training != training:
            self.module_.train(training)
            self.criterion_.train(training)
        inputs, target = batch
        X, private, target = (
            tensor.to(self.device, non_blocking=True)
            for tensor in (inputs["X"], inputs["private"], target)
        )
        if training and self.augment is not None:
            X = self.augment(X)
        if training and self.criterion_.gamma_hide and self.module_.reads_a_table:
            X = exaggerate(X, target)
        if self.half_dtype is None:
            logits, v_hat = self.module_.unlimited(X)
        else:
            with torch.autocast(X.device.type, self.half_dtype):
                logits, v_hat = self.module_.unlimited(X)
            # Inside another autocast block, even a disabled one, PyTorch would keep its
            # half-precision copies of the weights from this step to the next.
            torch.clear_autocast_cache()
        loss, r = self.criterion_(logits, v_hat, target, private)
        # Scoring callbacks keep every batch's output, which must not keep its graph alive.
        return {"loss": loss, "y_pred": (logits.detach(), v_hat.detach()), "measures": (target, *r)}
