"""The one contract: remove noise of unit deviation from a batch of images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from napari_noise2vst.denoisers.correlation import Correlation
from napari_noise2vst.denoisers.grid import GRID


def pad_to_grid(images: Tensor) -> Tensor:
    """Mirror the bottom and right edges, however small the images are."""
    for axis in (-2, -1):
        while missing := -images.shape[axis] % GRID:
            count = min(missing, images.shape[axis])
            images = torch.cat([images, images.narrow(axis, -count, count).flip(axis)], axis)
    return images


@lru_cache(maxsize=64)
def _lags(correlation: Correlation, device: torch.device) -> Tensor:
    # Cached because a copy to the GPU waits for all the work before it.
    with torch.inference_mode(False):
        return torch.tensor([[*correlation.y, *correlation.x]], device=device)


@dataclass(frozen=True)
class Denoiser(ABC):
    """A frozen network. No result depends on input more than `reach` pixels away."""

    network: torch.nn.Module
    device: torch.device
    reach: int

    def __call__(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        """Denoise (N, H, W) `images` whose values mostly lie between the two of `span`."""
        height, width = images.shape[-2:]
        return self._run(pad_to_grid(images)[:, None], correlation, span)[:, 0, :height, :width]

    @abstractmethod
    def _run(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor: ...


class BuiltinDenoiser(Denoiser):
    """Trained in units of the noise, at any offset, and told the correlation."""

    def _run(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        result: Tensor = self.network(images, _lags(correlation, self.device))
        return result


@dataclass(frozen=True)
class PublishedDenoiser(Denoiser):
    """Trained on independent noise up to `largest_sigma` in images from 0 to 1."""

    largest_sigma: float

    def _run(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        sigma = correlation.coarse_deviation
        width = (span[1] - span[0]).clamp(min=sigma / self.largest_sigma)
        low = (span[0] + span[1] - width) / 2
        result: Tensor = self.network((images - low) / width, sigma / width)
        return result * width + low
