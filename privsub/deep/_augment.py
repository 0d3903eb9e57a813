"""A change of shape and position that differs for each image of a batch."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from privsub._persistence.versions import public


@public("privsub.deep")
class RandomWarp(nn.Module):
    """Rotate, stretch, shear and shift each image by its own random amounts.

    torchvision's ``RandomAffine`` draws once for a whole batch and fills the corners with a
    constant. This draws for each image and extends its border, so it adds no new colour.
    After ``eval()`` it changes nothing.

    Parameters
    ----------
    degrees : float, default=15
        The largest rotation, either way.
    stretch : float, default=0.15
        The largest relative change of width and, separately, of height.
    shear : float, default=0.2
        The largest horizontal slant, as a slope.
    shift : float, default=0.075
        The largest move, as a share of the width or height.

    Examples
    --------
    >>> import torch
    >>> from privsub.deep import RandomWarp
    >>> RandomWarp(degrees=10)(torch.rand(8, 3, 28, 28)).shape
    torch.Size([8, 3, 28, 28])
    """

    def __init__(
        self,
        *,
        degrees: float = 15.0,
        stretch: float = 0.15,
        shear: float = 0.2,
        shift: float = 0.075,
    ) -> None:
        super().__init__()
        self.degrees, self.stretch, self.shear, self.shift = degrees, stretch, shear, shift

    def forward(self, images: Tensor) -> Tensor:
        """Warp a batch of shape ``(n, channels, height, width)`` or ``(n, height, width)``."""
        if images.ndim == 3:
            return self.forward(images[:, None])[:, 0]
        if images.ndim != 4:
            raise ValueError(
                "RandomWarp takes images, of shape (n_rows, n_channels, height, width); "
                f"got {tuple(images.shape)}. Reshape X, or leave augment out."
            )
        if not self.training:
            return images
        draws = torch.rand(6, len(images), device=images.device, dtype=images.dtype) * 2 - 1
        angle = draws[0] * math.radians(self.degrees)
        wide, high = 1 + draws[1:3] * self.stretch
        slant = draws[3] * self.shear
        # The grid runs from -1 to 1 along both sides, whatever their lengths.
        across, down = draws[4:] * 2 * self.shift
        aspect = images.shape[2] / images.shape[3]
        top = [wide * angle.cos(), (slant - wide * angle.sin()) * aspect, across]
        bottom = [high * angle.sin() / aspect, high * angle.cos(), down]
        maps = torch.stack(top + bottom, dim=1).view(-1, 2, 3)
        grid = affine_grid(maps, list(images.shape), align_corners=False)
        return grid_sample(images, grid, "nearest", "border", align_corners=False)

    def extra_repr(self) -> str:
        """The arguments, for ``print(module)``."""
        names = ("degrees", "stretch", "shear", "shift")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
