"""A penalty that is low when a batch of outputs is distributed alike in every private class.

It is the Hilbert-Schmidt independence criterion (HSIC), which for classes is the squared maximum
mean discrepancy (MMD) between each class and the whole batch. Rows carry weights throughout. A
weight of zero leaves a row out, which is how an unknown label or another utility class is skipped.
"""

import torch
from torch import Tensor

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
