"""The one contract: images with noise of unit deviation in; an estimate and its variance out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.devices import reduced_precision
from napari_noise2vst.networks.gate import Evidence
from napari_noise2vst.networks.table import GRID, Network

_OVERSHOOT = 0.03
_MOST_WIDENINGS = 4  # Beyond that the noise is too small a share of the signal to matter.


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
class InColour:
    """The RGB image that a plane is one `sample` of."""

    planes: Tensor
    span: Tensor
    sample: int


@dataclass(frozen=True)
class Denoiser:
    """A frozen network on its device, which works at any offset and is told the correlation."""

    gated: BuiltinNetwork
    device: torch.device
    row: Network

    def __call__(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        """Denoise (N, H, W) `images` whose values mostly lie between the two of `span`.

        A colour network takes each three in a row for one image's samples.
        """
        height, width = images.shape[-2:]
        batch = pad_to_grid(images).unflatten(0, (-1, self.row.samples))
        return self._run(batch, correlation, span).flatten(0, 1)[:, :height, :width]

    def _run(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        return self._with_variance(images, correlation)[0]

    def _code(self, correlation: Correlation) -> Tensor:
        return self.gated.encode(_lags(correlation, self.device))

    def _with_variance(
        self, images: Tensor, correlation: Correlation, *told: Evidence | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        with reduced_precision(self.device):
            outputs: tuple[Tensor, Tensor] = self.gated(images, self._code(correlation), *told)
        return outputs

    def weigh(
        self, images: Tensor, differences: Tensor, counts: Tensor, correlation: Correlation
    ) -> Evidence:
        """What candidates say of the (N, H, W) `images`; two are an RGB image's other samples."""
        gate = self.gated.gate_for(counts.shape[1])
        with reduced_precision(self.device):
            evidence: Evidence = gate(
                pad_to_grid(images)[:, None], differences, counts, self._code(correlation)
            )
        return evidence

    def estimate(
        self,
        images: Tensor,
        correlation: Correlation,
        span: Tensor,
        evidence: Evidence | None = None,
        in_colour: Sequence[InColour] = (),
        missing: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The denoised (N, H, W) `images`, and each pixel's predicted variance.

        Values may lie far outside `span`. A colour network needs each image `in_colour`.
        `missing` pixels were filled in.
        """
        height, width = images.shape[-2:]
        holes = None if missing is None else pad_to_grid(missing.float())[:, None]
        outputs = self._with_variance(pad_to_grid(images)[:, None], correlation, evidence, holes)
        result, log_variance = (output[:, 0, :height, :width] for output in outputs)
        # No estimate is less sure than the raw pixel.
        return result, log_variance.clamp(max=0).exp_()


@dataclass(frozen=True)
class PublishedDenoiser(Denoiser):
    """Trained on independent noise up to `largest_sigma` in images from 0 to 1.

    It predicts no variance, so it takes the gated network's and adds their disagreement.
    """

    largest_sigma: float
    network: torch.nn.Module

    def estimate(
        self,
        images: Tensor,
        correlation: Correlation,
        span: Tensor,
        evidence: Evidence | None = None,
        in_colour: Sequence[InColour] = (),
        missing: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        other, variance = super().estimate(images, correlation, span, evidence, (), missing)
        if self.row.samples == 1:
            own = self._covering(images, correlation, span)
        else:
            own = torch.stack(
                [self._covering(one.planes, correlation, one.span)[one.sample] for one in in_colour]
            )
        return own, variance.add_((own - other).square_()).clamp_(max=1)

    def _range(self, correlation: Correlation, span: Tensor) -> tuple[Tensor, Tensor]:
        """The value that the network sees as 0, and the width that it sees as 1."""
        width = (span[1] - span[0]).clamp(min=correlation.coarse_deviation / self.largest_sigma)
        return (span[0] + span[1] - width) / 2, width

    def _run(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        low, width = self._range(correlation, span)
        scaled, sigma = (images - low) / width, correlation.coarse_deviation / width
        # Far outside the range that they were trained on, these networks return nonsense.
        inside = scaled.clamp(-_OVERSHOOT - 4 * sigma.detach(), 1 + _OVERSHOOT + 4 * sigma.detach())
        result: Tensor = self.network(inside, sigma) + (scaled - inside)
        return result * width + low

    def _covering(self, images: Tensor, correlation: Correlation, span: Tensor) -> Tensor:
        # Each pixel takes the narrowest range that holds its surroundings, whatever its tile holds.
        local = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        highest, lowest = F.max_pool2d(local, 11, 1, 5), -F.max_pool2d(-local, 11, 1, 5)
        result, waiting = images, torch.ones_like(images, dtype=torch.bool)
        for _ in range(_MOST_WIDENINGS):
            low, width = self._range(correlation, span)
            held = (lowest >= low - _OVERSHOOT * width) & (
                highest <= low + (1 + _OVERSHOOT) * width
            )
            if (waiting & held).any():
                result = torch.where(waiting & held, self(images, correlation, span), result)
            waiting &= ~held
            span = torch.stack([low - 0.5 * width, low + 3.5 * width])
        return result
