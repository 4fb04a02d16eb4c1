"""Making one grey image of a stabilised mosaic, so that its four phases help each other."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.mosaics import PHASES
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.vst.transform import Transform

HALO = 32  # Beyond that of the masks: filling a phase looks twice as far, and the colour 19 more.
# In noise variances, above which a finer and the finest band hold colour: 2 and 3.5 times noise's.
_COLOURED = (0.07, 0.14)


def _smoothed(images: Tensor) -> Tensor:
    """It leaves nothing of a slope that alternates in sign."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="reflect"), 2, 1), 2, 1)


def without_colour(noisy: Tensor, missing: Tensor) -> Tensor:
    """(N, H, W) mosaics, filled in, less the differences between their phases.

    Those are followed slowly, and quickly only where they stand above the noise.
    """
    height, width = noisy.shape[1:]
    if min(height, width) < 2:
        return bad_pixels.filled(noisy, missing)
    for phase in PHASES:
        noisy[phase] = bad_pixels.filled(noisy[phase], missing[phase])
    down, across = (1.0 - 2 * (torch.arange(n, device=noisy.device) % 2) for n in (height, width))
    waves = torch.stack(torch.broadcast_tensors(across, down[:, None], down[:, None] * across))
    finest = pad_to_grid(_smoothed(noisy[:, None] * waves))
    finer, colour = _smoothed(_smoothed(finest)), coarse_part(finest)
    for band, least in zip((finer - colour, finest - finer), _COLOURED, strict=True):
        energy = coarse_part(band.square().mean(1, keepdim=True))
        colour = colour + band * (1 - least / energy.clamp_(min=least))
    return noisy - (colour[..., :height, :width] * waves).sum(1)


class MosaicStabiliser(Stabiliser):
    def __init__(self, transform: Transform, device: torch.device) -> None:
        super().__init__(transform, device)
        self._phases = list(zip(PHASES, map(self._curves, transform.phases), strict=True))

    def forward(self, working: Tensor) -> Tensor:
        noisy = torch.empty_like(working)
        for phase, (curve, _) in self._phases:
            noisy[phase] = curve(working[phase])
        return noisy

    def filled(self, noisy: Tensor, missing: Tensor) -> Tensor:
        return without_colour(bad_pixels.overwritten(noisy, missing, self.span[0]), missing)

    def inverse(self, denoised: Tensor, planes: Stabilised) -> tuple[Tensor, Tensor]:
        coloured = denoised - planes.noisy + self.forward(planes.working)
        expected, deviation = torch.empty_like(denoised), torch.empty_like(denoised)
        for phase, (_, way_back) in self._phases:
            expected[phase], deviation[phase] = way_back.with_slope(coloured[phase])
        return expected, deviation
