"""The network and its objective, as plain PyTorch modules."""

from typing import TypedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from privsub.deep._loss import DisPLoss, TanhNormalize


class ModuleLayout(TypedDict):
    """The saved sizes from which a ``DisPModule`` is built."""

    n_features: int
    n_targets: int
    logit_scale: float
    n_standardized: int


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


class Layout(TypedDict):
    """All that builds a net's modules again.

    ``encoder`` is None for the user's own module, and ``criterion`` once it has been dropped.
    """

    encoder: str | None
    module: ModuleLayout
    criterion: ObjectiveLayout | None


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


class DisPModule(nn.Module):
    """Encoder, normalisation and a linear head. It returns ``(logits, v_hat)``."""

    def __init__(self, encoder: nn.Module, layout: ModuleLayout) -> None:
        super().__init__()
        n_standardized = layout["n_standardized"]
        self.standardize = Standardize(n_standardized) if n_standardized else nn.Identity()
        self.encoder = encoder
        self.normalize = TanhNormalize()
        self.head = nn.Linear(layout["n_features"], layout["n_targets"])
        self.logit_scale = layout["logit_scale"]

    def forward(self, X: Tensor) -> tuple[Tensor, Tensor]:
        v = self.encoder(self.standardize(X).to(self.head.weight.dtype))
        v_hat = self.normalize(v.flatten(1))
        return self.head(v_hat).to(v_hat.dtype) * self.logit_scale, v_hat


class DisPObjective(nn.Module):
    """``eta * L + gamma_mem * R_mem + gamma_batch * R_batch``, and each R beside it.

    ``private`` has a column for each private label, whose penalties are averaged. With a prior,
    one more column follows: the row of ``log_prior`` that training adds to the logits.
    """

    log_prior: Tensor
    # Looking for unknown rows makes a GPU wait, so it is done only where there are some.
    some_unknown = False

    def __init__(self, layout: ObjectiveLayout) -> None:
        super().__init__()
        self.penalties = nn.ModuleList(
            DisPLoss(layout["n_targets"], n_classes, layout["n_features"], beta=layout["beta"])
            for n_classes in layout["n_private"]
        )
        self.register_buffer("log_prior", torch.zeros(layout["n_priors"], layout["n_targets"]))
        self.eta = layout["eta"]
        self.gamma_mem = layout["gamma_mem"]
        self.gamma_batch = layout["gamma_batch"]

    def forward(
        self, logits: Tensor, v_hat: Tensor, target: Tensor, private: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.training and len(self.log_prior):
            logits = logits + self.log_prior[private[:, -1]]
        terms = [
            self._penalise(penalty, v_hat, target, private[:, column])
            for column, penalty in enumerate(self.penalties)
        ]
        r = terms[0] if len(terms) == 1 else torch.stack(terms).mean(dim=0)
        r_mem, r_batch = r.unbind()
        penalty = self.gamma_mem * r_mem + self.gamma_batch * r_batch
        return self.eta * cross_entropy(logits, target) + penalty, r.detach()

    def _penalise(
        self, penalty: nn.Module, v_hat: Tensor, target: Tensor, private: Tensor
    ) -> Tensor:
        if self.some_unknown:
            known = private >= 0
            if not known.any():
                return v_hat.new_zeros(2)
            v_hat, target, private = v_hat[known], target[known], private[known]
        return torch.stack(penalty(v_hat, target, private))
