"""Making one grey image of a stabilised mosaic, so that its four sites help each other."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.noise import awkward
from napari_noise2vst.noise.mosaics import SITES

REACH = 32  # Beyond that of the guards: filling a site looks twice as far, and the colour 19 more.
# In noise variances, above which a finer and the finest band hold colour: 2 and 3.5 times noise's.
_COLOURED = (0.07, 0.14)


def _smoothed(images: Tensor) -> Tensor:
    """It leaves nothing of a slope that alternates in sign."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="reflect"), 2, 1), 2, 1)


def without_colour(noisy: Tensor, missing: Tensor) -> Tensor:
    """(N, H, W) mosaics, filled in, less the differences between their sites.

    Those are followed slowly, and quickly only where they stand above the noise.
    """
    height, width = noisy.shape[1:]
    if min(height, width) < 2:
        return awkward.filled(noisy, missing)
    for site in SITES:
        noisy[site] = awkward.filled(noisy[site], missing[site])
    down, across = (1.0 - 2 * (torch.arange(n, device=noisy.device) % 2) for n in (height, width))
    waves = torch.stack(torch.broadcast_tensors(across, down[:, None], down[:, None] * across))
    finest = pad_to_grid(_smoothed(noisy[:, None] * waves))
    finer, colour = _smoothed(_smoothed(finest)), coarse_part(finest)
    for band, least in zip((finer - colour, finest - finer), _COLOURED, strict=True):
        energy = coarse_part(band.square().mean(1, keepdim=True))
        colour = colour + band * (1 - least / energy.clamp_(min=least))
    return noisy - (colour[..., :height, :width] * waves).sum(1)
