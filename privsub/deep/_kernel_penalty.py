"""The kernel penalty, which makes the private classes' outputs alike in distribution.

DisP's own penalty only lowers the similarity within a private class, and a non-linear attacker
can still tell the classes apart. This one compares their whole distributions.

It is the Hilbert-Schmidt independence criterion (HSIC), which for classes is the squared maximum
mean discrepancy (MMD) between each class and the whole batch. There are three steps: ``whiten``
the outputs, take a kernel of the outputs and one of the labels, and measure their ``dependence``.
A row of weight zero is left out, which is how an unknown label is skipped.

Nothing here reads a value back or has a shape that depends on one, so a GPU never has to wait.
"""

import torch
from torch import Tensor, nn

from privsub._persistence.versions import public
from privsub.deep._loss import check_codes, without_autocast

# Beyond this exponent a kernel is nothing, and subnormal numbers would slow a CPU many times over.
_FARTHEST = 30.0
# As a share of the total variance. It keeps a direction of no variance from being blown up.
_WHITENING_RIDGE = 1e-5
_TINY = 1e-12


def whiten(outputs: Tensor, weights: Tensor) -> Tensor:
    """Give the batch zero mean and unit covariance, inside the graph.

    Without this a network keeps the label in directions of little variance, where a kernel does
    not see it and an attacker who rescales does.
    """
    rows, shares = _exact(outputs), _exact(weights / weights.sum())
    centred = rows - shares @ rows
    return _decorrelate(centred, shares).to(outputs.dtype)


def _exact(tensor: Tensor) -> Tensor:
    """Double precision, in which a product is never rounded to TF32.

    TF32's error is far larger than the ridge, so it could leave a covariance with no Cholesky
    factor. Apple's GPUs have neither TF32 nor double precision.
    """
    return tensor.to(torch.float32 if tensor.is_mps else torch.float64)


def _decorrelate(centred: Tensor, shares: Tensor) -> Tensor:
    """Centred rows with unit covariance, or NaN if the covariance cannot be factored."""
    covariance = (centred.T * shares) @ centred
    ridge = _WHITENING_RIDGE * covariance.detach().trace() + _TINY
    # The plain cholesky would wait for a GPU, to look for an error. NaN stops the training too.
    factor, failed = torch.linalg.cholesky_ex(covariance + ridge.expand(len(covariance)).diag())
    factor = factor.masked_fill(failed != 0, torch.nan)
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
    """How near each pair of whitened rows is, from 0 to 1.

    It is the mean of RBF kernels ``exp(-sharpness * squared distance / columns)`` with a sharpness
    of 1/2, 2 and 8, which see the whole cloud and its clumps. ``wide`` is for dozens of columns,
    where all pairs are about equally far apart and only the middle kernel sees anything.
    """
    products = whitened @ whitened.T
    lengths = products.diagonal()
    distances = torch.sub(lengths[:, None] + lengths, products, alpha=2)
    powers = (1, 1, 1) if wide else (-1, 3, 3)  # the first, the last and their number
    sharpness = torch.logspace(*powers, base=2, dtype=whitened.dtype, device=whitened.device)
    exponents = (sharpness / -whitened.shape[1])[:, None, None] * distances
    return exponents.clamp_min(-_FARTHEST).exp().mean(dim=0)


def dependence(outputs: Tensor, labels: Tensor) -> Tensor:
    """The root of the HSIC between an ``output_kernel`` and a ``label_kernel``.

    By chance alone a batch scores ``chance * (1 - outputs.mean())``, which is less the more its
    rows clump together. Under a large weight the plain estimate therefore collapses the outputs.
    So that term is replaced by a constant, ``0.7 * chance``, which with the floor also keeps the
    root's slope finite once the classes look alike.
    """
    chance = labels.trace()
    hsic = outputs.flatten() @ labels.add(chance, alpha=1 / labels.numel()).flatten()
    return hsic.sub(chance, alpha=1 - 0.7).clamp_min(0.1 * chance + _TINY).sqrt()


# With this factor a weight of 1 beside a cross-entropy serves from 2 to 20 private classes.
_SCALE = 2.4
# A utility class whose rows vary less than this is not blown up to the size of the others.
_LEAST_VARIANCE = 1e-4
# As a share of the distance between the two rows.
_FARTHEST_PUSH = 0.5


@public("privsub.deep")
class KernelPenalty(nn.Module):
    """A penalty that makes the private classes look alike, for your own training loop.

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
            rows, known = _exact(features), private >= 0
            same_target = (target[:, None] == target) & known & known[:, None]
            class_mean = _averaging(same_target, rows.dtype)
            cell_mean = _averaging(same_target & (private[:, None] == private), rows.dtype)
            shares = _averaging(known, rows.dtype)

            # Each utility class is brought to one place and size, so that the kernel's widths
            # suit them all, and the gaps between them do not fill the whitening.
            residuals = (known.to(rows.dtype).diag() - class_mean) @ rows
            variances = class_mean @ residuals.square().sum(dim=1)
            scaled = residuals * (variances + _LEAST_VARIANCE).rsqrt()[:, None]

            dtype = torch.promote_types(features.dtype, torch.float32)
            kernel = output_kernel(_decorrelate(scaled, shares).to(dtype))
            return _SCALE * dependence(kernel, ((cell_mean - class_mean) * shares).to(dtype))


def exaggerate(X: Tensor, target: Tensor) -> Tensor:
    """Push each row of a table away from a random row of its utility class.

    A network matches the private classes on the rows that it trains on. Widening the very
    directions in which they differ makes that hold on new rows, at less cost in accuracy.
    """
    chances = torch.rand(len(X), len(X), device=X.device) * (target[:, None] == target)
    steps = torch.rand(len(X), *[1] * (X.ndim - 1), device=X.device)
    return X.addcmul(steps, X - X[chances.argmax(dim=1)], value=_FARTHEST_PUSH)


def _averaging(together: Tensor, dtype: torch.dtype) -> Tensor:
    """Weights that average what is true in each row of ``together``."""
    return together / together.sum(dim=-1, keepdim=True, dtype=dtype).clamp_min(1)
