"""The blind spot: pixels hidden from the denoiser, so that it cannot copy their noise."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class BlindSpots:
    """A grid of holes, each reaching `radius` pixels along Y and X from a scored pixel."""

    period: tuple[int, int]
    radius: tuple[int, int] = (0, 0)

    def hide(self, images: Tensor, offset: tuple[int, int]) -> Tensor:
        """Fill the holes in (N, H, W) `images` from the pixels above, below and beside them."""
        rows, columns = (
            (torch.arange(size, device=images.device) - start + radius) % period <= 2 * radius
            for size, start, period, radius in zip(
                images.shape[1:], offset, self.period, self.radius, strict=True
            )
        )
        holes = rows[:, None] & columns
        visible = (~holes).to(images.dtype)
        count = self._cross_sum(visible).clamp(min=1)
        return torch.where(holes, self._cross_sum(images * visible) / count, images)

    def scored(self, images: Tensor, offset: tuple[int, int]) -> Tensor:
        """The pixels at the holes' centres."""
        return images[:, offset[0] :: self.period[0], offset[1] :: self.period[1]]

    def _cross_sum(self, images: Tensor) -> Tensor:
        arm_y, arm_x = self.radius[0] + 1, self.radius[1] + 1
        height, width = images.shape[-2:]
        padded = F.pad(images, (arm_x, arm_x, arm_y, arm_y))
        shifts = [(arm_y + step, arm_x) for step in range(-arm_y, arm_y + 1) if step]
        shifts += [(arm_y, arm_x + step) for step in range(-arm_x, arm_x + 1) if step]
        return torch.stack([padded[..., y : y + height, x : x + width] for y, x in shifts]).sum(0)


def blind_spot_loss(predicted: Tensor, noisy: Tensor, usable: Tensor) -> Tensor:
    """The mean squared difference over `usable` pixels: the true error plus a constant."""
    return ((predicted - noisy).square() * usable).sum() / usable.sum().clamp(min=1)
