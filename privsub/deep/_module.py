"""The network and its objective, as plain PyTorch modules.

``DisPModule`` maps a row to unit-length features, and those to logits. ``DisPObjective`` is the
cross-entropy plus the penalties: DisP's two terms on the features (``_loss``), and the kernel
penalty on whatever is released (``_kernel_penalty``). Each is built from a saved layout of plain
values, so that a pickle names no private class.
"""

from typing import Literal, TypedDict, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from privsub.deep._encoders import Activation, ends_in_tanh
from privsub.deep._kernel_penalty import KernelPenalty
from privsub.deep._loss import DisPLoss, TanhNormalize, at_least_float32

Output = Literal["bottleneck", "log_odds"]


class ModuleLayout(TypedDict):
    """The saved sizes from which a ``DisPModule`` is built."""

    n_features: int
    n_targets: int
    logit_scale: float
    n_standardized: int
    n_ids: int  # how many token ids the encoder takes, or 0 if it takes numbers
    output: Output
    most_log_odds: float | None


class ObjectiveLayout(TypedDict):
    """The saved sizes and weights from which a ``DisPObjective`` is built."""

    n_features: int
    n_targets: int
    n_private: list[int]
    n_priors: int
    beta: float
    eta: float
    gamma_mem: float
    gamma_batch: float
    gamma_hide: float
    output: Output


class Layout(TypedDict):
    """All that builds a net's modules again.

    ``encoder`` is None for the user's own module, and ``criterion`` once it has been dropped.
    """

    encoder: str | None
    activation: Activation
    module: ModuleLayout
    criterion: ObjectiveLayout | None


def released(output: Output, logits: Tensor, v_hat: Tensor) -> Tensor:
    """What ``transform`` gives. The logits' common level says nothing of the class, so it goes."""
    return v_hat if output == "bottleneck" else logits[:, 1:] - logits[:, :1]


class Standardize(nn.Module):
    """Centre and scale in float64, where a large offset costs no precision."""

    mean: Tensor
    scale: Tensor

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_columns, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(n_columns, dtype=torch.float64))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean).div_(self.scale)


class UnitLength(nn.Module):
    """What is left of ``TanhNormalize`` for an encoder that has applied the tanh itself."""

    def forward(self, v: Tensor) -> Tensor:
        return normalize(at_least_float32(v), dim=-1)


class DisPModule(nn.Module):
    """Encoder, normalisation and a linear head. It returns ``(logits, v_hat)``."""

    def __init__(self, encoder: nn.Module, layout: ModuleLayout) -> None:
        super().__init__()
        n_standardized = layout["n_standardized"]
        self.standardize = Standardize(n_standardized) if n_standardized else nn.Identity()
        self.reads_a_table = n_standardized > 0
        self.encoder, self.n_ids = encoder, layout["n_ids"]
        self.normalize = UnitLength() if ends_in_tanh(encoder) else TanhNormalize()
        self.head = nn.Linear(layout["n_features"], layout["n_targets"])
        self.logit_scale = layout["logit_scale"]
        self.most_log_odds = layout["most_log_odds"]

    def forward(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """How sure the network is of a clear row is personal, so all such rows come out alike."""
        logits, v_hat = self.unlimited(X)
        if self.most_log_odds is not None:
            logits = (logits - logits.amax(dim=1, keepdim=True)).clamp_min(-self.most_log_odds)
        return logits, v_hat

    def unlimited(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """What the loss is computed from, since a limited logit has no gradient."""
        if self.n_ids:
            # An exported file cannot raise, so a row with a bad id gives NaN.
            ids = X.clamp(0, self.n_ids - 1).long().clamp(0, self.n_ids - 1)
            is_valid = (ids == X).flatten(1).all(dim=1, keepdim=True)
            v = torch.where(is_valid, self.encoder(ids).flatten(1), torch.nan)
        else:
            v = self.encoder(self.standardize(X).to(self.head.weight.dtype))
        v_hat = self.normalize(v.flatten(1))
        return self.head(v_hat).to(v_hat.dtype) * self.logit_scale, v_hat


class DisPObjective(nn.Module):
    """The loss, and beside it R_mem, R_batch and, where it has a weight, the kernel penalty.

    ``private`` has a column for each private label, whose penalties are averaged. With a prior,
    one more column follows: the row of ``log_prior`` that training adds to the logits.
    """

    log_prior: Tensor
    gammas: Tensor
    # Masking unknown rows takes operations, so it is done only where there are some.
    some_unknown = False
    # The share of gamma_hide that training has reached. Validation always counts it whole.
    hiding = 1.0

    def __init__(self, layout: ObjectiveLayout) -> None:
        super().__init__()
        self.penalties = nn.ModuleList(
            DisPLoss(layout["n_targets"], n_classes, layout["n_features"], beta=layout["beta"])
            for n_classes in layout["n_private"]
        )
        self.register_buffer("log_prior", torch.zeros(layout["n_priors"], layout["n_targets"]))
        self.eta = layout["eta"]
        gammas = torch.tensor([layout["gamma_mem"], layout["gamma_batch"]])
        self.register_buffer("gammas", gammas, persistent=False)
        self.gamma_hide = layout["gamma_hide"]
        self.kernel_penalty = KernelPenalty()
        self.output = layout["output"]

    def forward(
        self, logits: Tensor, v_hat: Tensor, target: Tensor, private: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        labels = private[:, : len(self.penalties)].unbind(dim=1)
        terms = [
            cast(DisPLoss, penalty)._terms(v_hat, target, c, c >= 0 if self.some_unknown else None)
            for penalty, c in zip(self.penalties, labels, strict=True)
        ]
        r = _mean(terms)
        hidden = released(self.output, logits, v_hat) if self.gamma_hide else None
        if self.training and len(self.log_prior):
            logits = logits + self.log_prior[private[:, -1]]
        loss = (self.gammas @ r).add(cross_entropy(logits, target), alpha=self.eta)
        if hidden is None:
            return loss, [r.detach()]
        r_hide = _mean([self.kernel_penalty(hidden, target, label) for label in labels])
        weight = self.gamma_hide * (self.hiding if self.training else 1)
        return loss.add(r_hide, alpha=weight), [r.detach(), r_hide.detach()]


def _mean(terms: list[Tensor]) -> Tensor:
    return terms[0] if len(terms) == 1 else torch.stack(terms).mean(dim=0)
