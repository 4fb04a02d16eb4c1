"""Evening out noise that differs at one brightness: across the field, or in a colour mosaic."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.estimator import STRIDE
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import NoiseModel
from napari_noise2vst.noise.mosaics import PHASES
from napari_noise2vst.noise.readings import read_locally

HALO = 64  # Beyond that of the masks.
# In noise variances, above which a finer and the finest band hold colour: 2 and 3.5 times noise's.
_COLOURED = (0.07, 0.14)


def _smoothed(images: Tensor) -> Tensor:
    """It leaves nothing of a slope that alternates in sign."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="reflect"), 2, 1), 2, 1)


def without_colour(noisy: Tensor, missing: Tensor, noise: NoiseModel) -> tuple[Tensor, Tensor]:
    """(N, H, W) mosaics as grey images of unit noise, and what each pixel was divided by.

    The phases' differences are followed slowly, and quickly where they stand above the noise.
    """
    scale, (height, width) = torch.empty_like(noisy), noisy.shape[1:]
    noisy = noisy.clone()
    for phase, deviation in zip(PHASES, noise.bayer, strict=True):
        noisy[phase] = bad_pixels.filled(noisy[phase], missing[phase]) / deviation
        scale[phase] = deviation
    if min(height, width) < 2:
        return noisy, scale
    down, across = (1.0 - 2 * (torch.arange(n, device=noisy.device) % 2) for n in (height, width))
    waves = torch.stack(torch.broadcast_tensors(across, down[:, None], down[:, None] * across))
    finest = pad_to_grid(_smoothed(noisy[:, None] * waves))
    finer, colour = _smoothed(_smoothed(finest)), coarse_part(finest)
    for band, least in zip((finer - colour, finest - finer), _COLOURED, strict=True):
        energy = coarse_part(band.square().mean(1, keepdim=True))
        colour = colour + band * (1 - least / energy.clamp_(min=least))
    return noisy - (colour[..., :height, :width] * waves).sum(1), scale


def across_the_field(noisy: Tensor, missing: Tensor, noise: NoiseModel) -> tuple[Tensor, Tensor]:
    """(N, H, W) planes with unit noise everywhere, and what their detail was divided by."""
    height, width = noisy.shape[1:]
    if min(height, width) <= STRIDE:
        return noisy, torch.ones_like(noisy)
    padded, logs = pad_to_grid(noisy), []
    for plane, present in zip(padded.cpu(), pad_to_grid(~missing).cpu(), strict=True):
        readings = read_locally(plane[None], present[None], 1, noise.correlation)
        logs.append(readings.log_ratios(np.ones(1))[0])
    cells = F.pad(torch.from_numpy(np.array(logs, np.float32)), (1, 1, 1, 1), mode="replicate")
    cells = F.avg_pool2d(cells.to(noisy.device), 2, 1).mul_(0.5).exp_()
    scale = F.interpolate(cells, scale_factor=STRIDE, mode="bilinear")[:, 0, :height, :width]
    mean = coarse_part(coarse_part(padded[:, None]))[:, 0, :height, :width]
    return mean + (noisy - mean) / scale, scale
