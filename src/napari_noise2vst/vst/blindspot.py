"""Training crops and their blind spot: pixels whose noise the denoiser cannot copy."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class BlindSpots:
    """A grid of hidden pixels."""

    period: tuple[int, int]

    def scored(self, images: Tensor, offset: tuple[int, int]) -> Tensor:
        """The hidden pixels of (N, H, W) `images`."""
        return images[:, offset[0] :: self.period[0], offset[1] :: self.period[1]]

    def hide(self, images: Tensor, offset: tuple[int, int]) -> Tensor:
        """Replace them by the mean of the pixels above, below and beside them."""

        def around(whole: Tensor) -> Tensor:
            padded = F.pad(whole, (1, 1, 1, 1))
            sides = (
                padded[:, :-2, 1:-1],
                padded[:, 2:, 1:-1],
                padded[:, 1:-1, :-2],
                padded[:, 1:-1, 2:],
            )
            return torch.stack([self.scored(side, offset) for side in sides]).sum(0)

        hidden = images.clone()
        self.scored(hidden, offset)[:] = around(images) / around(torch.ones_like(images[:1]))
        return hidden


def blind_spot_loss(errors: Tensor, usable: Tensor) -> Tensor:
    """The mean square over `usable` pixels: the true error plus a constant."""
    return (errors.square() * usable).sum() / usable.sum().clamp(min=1)


def cut_crops(patches: Tensor, corners: Tensor, shape: tuple[int, int]) -> Tensor:
    """Crops of (N, H, W) `patches`; each row of `corners` is a patch, a top and a left."""
    rows = corners[:, 1, None] + torch.arange(shape[0], device=patches.device)
    columns = corners[:, 2, None] + torch.arange(shape[1], device=patches.device)
    return patches[corners[:, 0, None, None], rows[:, :, None], columns[:, None, :]]
