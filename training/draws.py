"""Random numbers and fields with one draw per image of a batch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Draws:
    """Draws for `count` square images of side `size`, on torch's default device."""

    count: int
    size: int

    def uniform(self, low: float, high: float, each: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.count, each, 1)

    def log_uniform(self, low: float, high: float, each: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), each).exp()

    def normal(self, each: int = 1) -> Tensor:
        return torch.randn(self.count, each, 1)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def white(self) -> Tensor:
        return torch.randn(self.count, self.size, self.size)

    def grid(self) -> tuple[Tensor, Tensor]:
        line = torch.arange(self.size, dtype=torch.float32)
        return line[None, :, None], line[None, None, :]

    def frequencies(self) -> tuple[Tensor, Tensor]:
        """Radians per pixel along Y and X, laid out as `rfft2` returns them."""
        along_y, along_x = torch.fft.fftfreq(self.size), torch.fft.rfftfreq(self.size)
        return 2 * math.pi * along_y[None, :, None], 2 * math.pi * along_x[None, None, :]

    def filtered(self, images: Tensor, transfer: Tensor) -> Tensor:
        result: Tensor = torch.fft.irfft2(torch.fft.rfft2(images) * transfer, s=images.shape[-2:])
        return result

    def blurred(self, images: Tensor, sigma: Tensor) -> Tensor:
        fy, fx = self.frequencies()
        return self.filtered(images, torch.exp(-0.5 * sigma**2 * (fy**2 + fx**2)))

    def smooth(self, low: float, high: float) -> Tensor:
        """A unit Gaussian field whose grain is between `low` and `high` pixels."""
        return standardised(self.blurred(self.white(), self.log_uniform(low, high)))

    def fractal(self) -> Tensor:
        """A unit Gaussian field with detail at every scale."""
        fy, fx = self.frequencies()
        power = fy**2 + fx**2 + self.log_uniform(0.02, 0.5) ** 2
        return standardised(self.filtered(self.white(), power ** -self.uniform(0.4, 1.1)))

    def dots(self, y: Tensor, x: Tensor, width: Tensor, height: Tensor) -> Tensor:
        """The sum of Gaussians, each given as (count, dots, 1) and sampled at pixels' centres."""
        line = self.grid()[1]
        rows, columns = (
            torch.exp(-0.5 * ((line - at) / width).square().clamp(max=60)) for at in (y, x)
        )
        return (rows * height).mT @ columns

    def warped_grid(self, strength: float) -> tuple[Tensor, Tensor]:
        y, x = self.grid()
        amount = self.uniform(0, strength)
        return y + amount * self.smooth(8, 30), x + amount * self.smooth(8, 30)


def between(low: float, high: float) -> float:
    return low + (high - low) * torch.rand(()).item()


def log_between(low: float, high: float) -> float:
    return math.exp(between(math.log(low), math.log(high)))


def index(count: int) -> int:
    return int(torch.randint(count, ()))


def happens(probability: float) -> bool:
    return between(0, 1) < probability


def standardised(images: Tensor) -> Tensor:
    centred = images - images.mean((1, 2), keepdim=True)
    return centred / (centred.std((1, 2), keepdim=True) + 1e-12)
