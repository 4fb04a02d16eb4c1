"""Giving back the contrast of faint cells and fibres, whose shape the network kept and dimmed.

In small windows, the raw plane is projected on the result's own detail. Where that projection is
plain, the detail is scaled until the result has it too. All images are in noise deviations.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import binomial, blurred_cells, cell_sums, over_pixels, ramp

HALO = 104
_GROUND, _WINDOW = 20.0, 14.0  # Widths in pixels.
_PLAIN, _UNDIMMED = (3.5, 5.0), (8.0, 14.0)  # The z from which it is plain; and needs no help.
_OWN_NOISE = 0.2  # The result follows the noise by its predicted variance; this share is detail.
_LEAST, _MOST = -0.3, 0.8  # Of the detail, to be added.


def missing(noisy: Tensor, denoised: Tensor, variance: Tensor, deviation: float) -> Tensor:
    """What is to be added to (N, H, W) `denoised`. `deviation` is the noise's on coarse scales."""
    pixels = cell_sums(torch.ones_like(denoised[:1]))
    ground = blurred_cells(cell_sums(denoised), _GROUND) / blurred_cells(pixels, _GROUND)
    detail = binomial(F.pad(denoised, (2, 2, 2, 2), mode="replicate"), 2)
    detail -= over_pixels(ground, detail)
    energy, removed, followed = (
        blurred_cells(cell_sums(one), _WINDOW)
        for one in (detail.square(), detail * (noisy - denoised), variance)
    )
    z = (energy + removed) / energy.add_(1e-6).sqrt() / deviation
    lost = removed - _OWN_NOISE * deviation**2 * followed
    factor = (lost / energy).clamp_(_LEAST, _MOST) * ramp(z, _PLAIN) * (1 - ramp(z, _UNDIMMED))
    return detail.mul_(over_pixels(factor, detail))
