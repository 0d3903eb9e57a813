"""The kernel penalty within each utility class, which makes private classes look alike."""

import torch
from torch import Tensor, nn

from privsub._state.naming import public
from privsub.deep._kernel_penalty import dependence, output_kernel, whiten
from privsub.deep._loss import at_least_float32, check_codes, without_autocast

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
