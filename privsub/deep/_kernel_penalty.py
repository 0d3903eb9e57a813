"""The kernel penalty, which makes the private classes' outputs alike in distribution.

DisP's own penalty only lowers the similarity within a private class, and a non-linear attacker
can still tell the classes apart. This one compares their whole distributions.
"""

import torch
from torch import Tensor, nn

from privsub._persistence.versions import public
from privsub.deep._loss import at_least_float32, check_codes, without_autocast

# --------------------------------------------------------------------------------------------------
# A penalty that is low when a batch of outputs is distributed alike in every private class.
#
# It is the Hilbert-Schmidt independence criterion (HSIC), which for classes is the squared maximum
# mean discrepancy (MMD) between each class and the whole batch. Rows carry weights throughout. A
# weight of zero leaves a row out, which is how an unknown label or another utility class is
# skipped.

# RBF kernels exp(-sharpness * squared distance / columns), from the whole cloud to its clumps.
_SHARPNESS = (0.5, 2.0, 8.0)
# In many dimensions all pairs are about equally far apart. The blunt kernel then sees little but
# means, the sharp one sees nothing, and either would only dilute this one.
_WIDE_SHARPNESS = (2.0,)
# Beyond this exponent a kernel is nothing, and subnormal numbers would slow a CPU many times over.
_FARTHEST = 30.0
_TINY = 1e-12


def whiten(outputs: Tensor, weights: Tensor) -> Tensor:
    """Give the batch zero mean and unit covariance, inside the graph.

    Without this a network keeps the label in directions of little variance, where a kernel does
    not see it and an attacker who rescales does.
    """
    shares = (weights / weights.sum())[:, None]
    centred = outputs - (shares * outputs).sum(dim=0)
    covariance = centred.T @ (shares * centred)
    identity = torch.eye(len(covariance), dtype=outputs.dtype, device=outputs.device)
    ridge = 1e-5 * covariance.diagonal().sum() + _TINY
    # The plain cholesky would wait for a GPU at every step, to look for an error.
    factor, _ = torch.linalg.cholesky_ex(covariance + ridge * identity)
    return torch.linalg.solve_triangular(factor, centred.T, upper=False).T


def label_kernel(private: Tensor, weights: Tensor) -> Tensor:
    """How alike the private labels of each pair of rows are, centred and times their weights.

    Integers are classes, and floats a quantity of about unit variance. The scale does not depend
    on the number of classes, and the result is zero where the batch holds only one.
    """
    shares = weights / weights.sum().clamp_min(_TINY)
    if private.is_floating_point():
        alike = torch.exp(-(private[:, None] - private).square().clamp_max(_FARTHEST))
    else:
        # Dividing by a class's share makes a rare class count as much as a common one.
        alike = (private[:, None] == private).to(shares.dtype)
        alike = alike / (alike @ shares).clamp_min(_TINY)
    means = alike @ shares
    centred = alike - means[:, None] - means + shares @ means
    spread = shares @ centred.diagonal()
    scale = (spread > 1e-4) / spread.clamp_min(1e-4)
    return centred * (scale * shares)[:, None] * shares


def output_kernel(whitened: Tensor, *, wide: bool = False) -> Tensor:
    """How near each pair of whitened rows is, from 0 to 1. ``wide`` suits dozens of columns."""
    sharpness = _WIDE_SHARPNESS if wide else _SHARPNESS
    scaled = whitened / whitened.shape[1] ** 0.5
    lengths = scaled.square().sum(dim=1)
    distances = torch.addmm(lengths[:, None] + lengths, scaled, scaled.T, alpha=-2)
    kernels = [torch.exp((-sharp * distances).clamp_min(-_FARTHEST)) for sharp in sharpness]
    return sum(kernels[1:], kernels[0]) / len(kernels)


def dependence(outputs: Tensor, labels: Tensor, *, debias: bool = True) -> Tensor:
    """The root of the HSIC between an ``output_kernel`` and a ``label_kernel``.

    By chance alone a batch scores above zero, and less so the more its rows clump together.
    Under a large weight the plain estimate therefore collapses the outputs; ``debias`` puts a
    constant in the place of that chance term.
    """
    hsic = (outputs * labels).sum()
    if debias:
        chance = labels.diagonal().sum()
        # The constant keeps the root's slope finite once the classes look alike.
        hsic = hsic - chance * (1 - outputs.mean()) + 0.7 * chance
        hsic = torch.maximum(hsic, 0.1 * chance)
    return hsic.clamp_min(_TINY).sqrt()


# --------------------------------------------------------------------------------------------------
# The kernel penalty within each utility class, which makes private classes look alike.

# With this factor a weight of 1 beside a cross-entropy serves from 2 to 20 private classes.
_SCALE = 2.4
# A utility class whose rows vary less than this is not blown up to the size of the others.
_LEAST_VARIANCE = 1e-4
# As a share of the distance between the two rows.
_FARTHEST_PUSH = 0.5


@public("privsub.deep")
class KernelPenalty(nn.Module):
    """How differently a batch of features is distributed in each private class, given the target.

    It is the root of the mean squared maximum mean discrepancy (MMD) between each private class
    and its utility class, on whitened features. Add it to the task's loss with a weight near 1,
    raised from 0 once the task is learnt. It never falls to 0: it has a floor that depends on
    the batch's labels alone.

    It compares rows of one batch, so most pairs of a utility and a private class need two or more
    rows there. It works far better on a few columns than on dozens. It keeps no state, and is
    computed in at least float32, also under autocast.

    Examples
    --------
    >>> import torch
    >>> from privsub.deep import KernelPenalty
    >>> target, private = torch.arange(200) % 2, torch.arange(200) // 100
    >>> alike = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    >>> apart = alike + 5 * private[:, None]
    >>> penalty = KernelPenalty()
    >>> bool(penalty(apart, target, private) > 2 * penalty(alike, target, private))
    True
    """

    def forward(self, features: Tensor, target: Tensor, private: Tensor) -> Tensor:
        """Compute the penalty for a batch.

        Parameters
        ----------
        features : Tensor of shape (n_rows, n_features)
            What will be released.
        target : Tensor of shape (n_rows,)
            Utility classes, as integers. Pass zeros to compare all rows with each other.
        private : Tensor of shape (n_rows,)
            Private classes, as integers. A negative one is unknown, and its row is left out.

        Returns
        -------
        Tensor
            A scalar.
        """
        if features.ndim != 2 or not features.numel():
            raise ValueError(
                "features must have the shape (n_rows, n_features), with at least one of each; "
                f"got {tuple(features.shape)}."
            )
        check_codes("features", len(features), target=target, private=private)
        with without_autocast(features.device):
            features, known = at_least_float32(features), private >= 0
            same_target = (target[:, None] == target) & known & known[:, None]
            class_mean = _averaging(same_target, features.dtype)
            cell_mean = _averaging(same_target & (private[:, None] == private), features.dtype)
            weights = known.to(features.dtype)

            # Each utility class is brought to one place and size, so that the kernel's widths
            # suit them all, and the gaps between them do not fill the whitening.
            residuals = (features - class_mean @ features) * weights[:, None]
            variances = class_mean @ residuals.square().sum(dim=1, keepdim=True)
            scaled = residuals * (variances + _LEAST_VARIANCE).rsqrt()
            # The small weight keeps a batch with no known row from dividing by zero.
            kernel = output_kernel(whiten(scaled, weights + 1e-12))
            contrast = (cell_mean - class_mean) / weights.sum().clamp_min(1)
            return _SCALE * dependence(kernel, contrast)


def exaggerate(X: Tensor, target: Tensor) -> Tensor:
    """Push each row of a table away from a random row of its utility class.

    A network matches the private classes on the rows that it trains on. Widening the very
    directions in which they differ makes that hold on new rows, at less cost in accuracy.
    """
    chances = torch.rand(len(X), len(X), device=X.device) * (target[:, None] == target)
    steps = _FARTHEST_PUSH * torch.rand(len(X), *[1] * (X.ndim - 1), device=X.device)
    return X + steps * (X - X[chances.argmax(dim=1)])


def _averaging(together: Tensor, dtype: torch.dtype) -> Tensor:
    """The matrix that replaces each row by the mean of the rows that it is together with."""
    return together.to(dtype) / together.sum(dim=1, keepdim=True).clamp_min(1)
