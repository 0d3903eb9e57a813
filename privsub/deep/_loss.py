"""The DisP penalty and the normalisation that it acts on.

DisP is from "Disentangling private classes through regularization" (Tartaglione, Gennari and
Grangetto). The encoder's features are scaled to length 1, so the product of two rows says how alike
they are. The penalty is that product for rows of the same private class and different utility
classes. To lower it, the network must drop what such rows have in common, which is their private
class.

The penalty sees only products of pairs of rows. A non-linear attacker can often still read the
label, which is what ``_kernel_penalty`` is for.
"""

from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real

import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn
from torch.nn.functional import normalize

from privsub._persistence.versions import public


def at_least_float32(tensor: Tensor) -> Tensor:
    """Widen half precision, and leave single and double precision alone."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """A block that computes in the precision of its tensors."""
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def check_codes(batch_name: str, n_rows: int, **labels: Tensor) -> None:
    """Refuse a label that is not one integer for each row of a batch."""
    for name, codes in labels.items():
        if codes.shape != (n_rows,) or codes.is_floating_point():
            raise ValueError(
                f"{name} must hold one integer class for each of the {n_rows} rows of "
                f"{batch_name}; got {codes.dtype} of shape {tuple(codes.shape)}."
            )


@public("privsub.deep")
class TanhNormalize(nn.Module):
    """Apply a tanh, and scale each row to length 1, as :class:`DisPLoss` expects.

    That is ``tanh(v) / max(||tanh(v)||, eps)``. Half-precision input gives float32 output, since
    ``eps`` would round to zero.

    Parameters
    ----------
    eps : float, default=1e-12
        The smallest norm that is divided by, so that a row of zeros stays zero.

    Examples
    --------
    >>> import torch
    >>> from privsub.deep import TanhNormalize
    >>> TanhNormalize()(torch.tensor([[50.0, -50.0], [0.0, 0.0]]))
    tensor([[ 0.7071, -0.7071],
            [ 0.0000,  0.0000]])
    """

    def __init__(self, eps: float = 1e-12) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, v: Tensor) -> Tensor:
        """Map ``v``, of shape ``(n_rows, n_features)``, to the unit sphere."""
        return normalize(at_least_float32(v).tanh(), dim=-1, eps=self.eps)


@public("privsub.deep")
class DisPLoss(nn.Module):
    """The DisP paper's penalty, for your own training loop (Tartaglione and others, 2022).

    Both of its terms measure how far features of the same private class and another target are from
    being orthogonal. ``r_mem`` compares each row with running means of earlier batches, and
    ``r_batch`` with the other rows of its batch. Add them, weighted, to the task's loss.

    A call in training mode updates the running means before it uses them; after ``eval()`` it
    only reads them. The terms are computed in at least float32, also under autocast.

    Parameters
    ----------
    n_targets : int
        The number of utility classes.
    n_private : int
        The number of private classes.
    n_features : int
        The width of the bottleneck.
    beta : float, default=0.1
        The weight of the newest batch in the running means, in (0, 1].

    Attributes
    ----------
    memory : Tensor of shape (n_targets, n_private, n_features)
        The running mean of each pair of a target and a private class. It is a buffer: it starts at
        zero, carries no gradient, follows ``to(device)`` and is part of ``state_dict()``.

    Examples
    --------
    >>> import torch
    >>> from privsub.deep import DisPLoss
    >>> penalty = DisPLoss(n_targets=2, n_private=2, n_features=2)
    >>> target, private = torch.tensor([0, 1]), torch.tensor([1, 1])
    >>> penalty(torch.tensor([[1.0, 0.0], [1.0, 0.0]]), target, private)
    (tensor(0.1000), tensor(1.))
    """

    memory: Tensor
    beta: float

    def __init__(
        self, n_targets: int, n_private: int, n_features: int, *, beta: float = 0.1
    ) -> None:
        super().__init__()
        self.n_targets = int(check_scalar(n_targets, "n_targets", Integral, min_val=1))
        self.n_private = int(check_scalar(n_private, "n_private", Integral, min_val=1))
        self.n_features = int(check_scalar(n_features, "n_features", Integral, min_val=1))
        if not (isinstance(beta, Real) and 0 < beta <= 1):
            raise ValueError(f"beta must be a number in (0, 1]; got {beta!r}.")
        self.beta = float(beta)
        self.register_buffer("memory", torch.zeros(self.n_targets, self.n_private, self.n_features))

    def forward(self, v_hat: Tensor, target: Tensor, private: Tensor) -> tuple[Tensor, Tensor]:
        """Compute both terms for a batch.

        Parameters
        ----------
        v_hat : Tensor of shape (n_rows, n_features)
            The output of :class:`TanhNormalize`.
        target : Tensor of shape (n_rows,)
            Utility classes, as integers from 0 to ``n_targets - 1``.
        private : Tensor of shape (n_rows,)
            Private classes, as integers from 0 to ``n_private - 1``.

        Returns
        -------
        r_mem, r_batch : Tensor
            Two scalars between 0 and 1.
        """
        self._check(v_hat, target, private)
        r_mem, r_batch = self._terms(v_hat, target.long(), private.long())
        return r_mem, r_batch

    def _terms(
        self, v_hat: Tensor, target: Tensor, private: Tensor, known: Tensor | None = None
    ) -> Tensor:
        """Both terms as one tensor, over the rows that are ``known``.

        Other rows are masked and not taken out, since a GPU would have to wait to count them.
        """
        with without_autocast(v_hat.device):
            v_hat, cell = at_least_float32(v_hat), private.add(target, alpha=self.n_private)
            if known is not None:
                v_hat, cell = v_hat * known[:, None], cell.where(known, -1)
            if self.training:
                self._remember(v_hat, cell)

            # A row's product with the mean of each target in its private class, but for its own.
            means = self.memory.index_select(1, private if known is None else private * known)
            with_means = (means.to(v_hat.dtype) * v_hat).sum(dim=2).scatter(0, target[None], 0)
            r_mem = with_means.abs().sum() / max(self.n_targets - 1, 1)

            partners = (private[:, None] == private) & (target[:, None] != target)
            n_partners = partners.sum(dim=1, keepdim=True, dtype=v_hat.dtype).clamp_min(1)
            r_batch = ((v_hat @ v_hat.T).abs() * (partners / n_partners)).sum()
            n_rows = len(v_hat) if known is None else known.sum().clamp_min(1)
            return torch.stack([r_mem, r_batch]) / n_rows

    def extra_repr(self) -> str:
        """The arguments, for ``print(module)``."""
        return f"{self.n_targets}, {self.n_private}, {self.n_features}, beta={self.beta}"

    @torch.no_grad()
    def _remember(self, v_hat: Tensor, cell: Tensor) -> None:
        cells = torch.arange(self.n_targets * self.n_private, device=cell.device)
        in_cell = (cells[:, None] == cell).to(v_hat.dtype)
        means = (in_cell @ v_hat) / in_cell.sum(dim=1, keepdim=True)
        means = means.view_as(self.memory).to(self.memory.dtype)
        # A cell with no row in this batch has the mean 0 / 0 and keeps its memory. So does every
        # cell after an overflow in half precision, a step that the optimiser skips too.
        self.memory.lerp_(torch.where(means.isnan(), self.memory, means), self.beta)

    def _check(self, v_hat: Tensor, target: Tensor, private: Tensor) -> None:
        if v_hat.ndim != 2 or v_hat.shape[1] != self.n_features or not v_hat.shape[0]:
            raise ValueError(
                f"v_hat must have the shape (n_rows, {self.n_features}), with at least one row; "
                f"got {tuple(v_hat.shape)}. Flatten it, and set n_features to its width."
            )
        check_codes("v_hat", len(v_hat), target=target, private=private)
        counts = {"target": (target, self.n_targets), "private": (private, self.n_private)}
        for name, (codes, n_classes) in counts.items():
            # A GPU would have to wait for this, and checks its own indices.
            can_read = codes.is_cpu and not torch.compiler.is_compiling()
            if can_read and not 0 <= int(codes.min()) <= int(codes.max()) < n_classes:
                raise ValueError(f"{name} must hold classes from 0 to {n_classes - 1}.")
