"""Keeping the flux where it was.

A least-squares denoiser shrinks whatever it is unsure of, so dim things come out dimmer. What it
removed is therefore given back: within a few pixels wherever the network is unsure, which is where
something may be, and more widely everywhere. Each pixel's share follows its noise, so that the
noise of a bead does not land on the background.
"""

import math

import torch
from torch import Tensor

from napari_noise2vst.networks.filters import blurred_cells, cell_areas, cell_sums, over_pixels
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.mosaics import PHASES
from napari_noise2vst.steps.stabilising import Stabilised

HALO = 96
_NEAR, _FAR = 6.1, 18.0  # Widths in pixels. Narrower costs the noisiest images over 0.7 dB.
_FLATTENING = 1.2  # Of a second pass: more of a small cell's light for the same noise.
_AROUND, _POWER = 7.0, 4  # The variance is a mean over this width, in which one spot tells.
# Predicted variances: that on an empty background, and that on a barely visible nucleus.
_SURE, _UNSURE = 0.003, 0.012
_BLOTCHY = 4.5  # They grow with this power of the noise's coarse deviation.
_ROOM = 0.05  # Deviations to the nearest limit. Where there is no light, none can be taken.


def _rate(flux: Tensor, shares: Tensor, width: float) -> Tensor:
    """What each share receives when every cell's `flux` is spread over those around it."""
    return blurred_cells(flux / blurred_cells(shares, width).clamp_(min=1e-25), width)


def near_share(variance: Tensor, alone: Tensor, coarse_deviation: float) -> Tensor | None:
    """From 0 to 1 for each cell, given the predicted `variance` over the noise's; None if all 0.

    The light of one plane is noisy, so it counts only as far as the plane was `alone`.
    """
    if not alone.any():
        return None
    pixels = cell_areas(variance)
    mean = cell_sums(variance) / pixels
    mean = blurred_cells(mean**_POWER * pixels, _AROUND) / blurred_cells(pixels, _AROUND)
    above = mean.log_() / _POWER - math.log(_SURE * coarse_deviation**_BLOTCHY)
    return above.div_(math.log(_UNSURE / _SURE)).clamp_(0, 1).mul_(alone)


def with_its_flux(
    raw: Tensor,
    denoised: Tensor,
    deviation: Tensor,
    limits: tuple[Tensor, Tensor],
    near: Tensor | None,
) -> Tensor:
    """(N, H, W) `denoised`, with the light of `raw`. A pixel of no `deviation` gets none."""
    room = (denoised - limits[0]).minimum(limits[1] - denoised)
    deviation = deviation * (limits[1] - limits[0]).sign_()
    shares = (
        room.div_(deviation.abs().mul_(_ROOM).add_(1e-20)).clamp_(0.01, 1).mul_(deviation.square())
    )
    claims = cell_sums(shares)

    def plus(result: Tensor, rate: Tensor) -> Tensor:
        return result.addcmul(over_pixels(rate, raw), shares).clamp_(*limits)

    if near is not None:
        rate = _rate(left := cell_sums(raw - denoised), claims, _NEAR)
        rate += _FLATTENING * _rate(left - claims * rate, claims, _NEAR)
        denoised = plus(denoised, rate * near)
    return plus(denoised, _rate(cell_sums(raw - denoised), claims, _FAR))


def kept(
    planes: Stabilised,
    denoised: Tensor,
    limits: tuple[Tensor, Tensor],
    deviation: Tensor,
    near: Tensor | None,
    is_mosaic: bool,
) -> Tensor:
    """`denoised`, which is brought within the `limits` in place, with the flux of `planes`."""
    raw, denoised = planes.working, denoised.clamp_(*limits)
    if bad_pixels.has_any(planes.masked):
        raw, deviation = denoised.where(planes.masked, raw), deviation * ~planes.masked
    if not is_mosaic:
        return with_its_flux(raw, denoised, deviation, limits, near)
    for phase in PHASES:  # Colours must not lend each other light.
        own, noise = denoised.clone(), torch.zeros_like(deviation)
        own[phase], noise[phase] = raw[phase], deviation[phase]
        denoised = with_its_flux(own, denoised, noise, limits, near)
    return denoised
