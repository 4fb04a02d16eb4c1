"""Giving back, at their raw size, the spots, waves and lines that are plain in one plane.

Each is small in every pixel, so a network that weighs odds shrinks it. All images are in noise
deviations, and each function returns what is to be added to the result.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import (
    add_blocks,
    binomial,
    over_pixels,
    places_of,
    power_of,
    ramp,
    widened,
)
from napari_noise2vst.steps import contrast, lines

_REACH, _WIDTHS = 7, (0.8, 1.3, 2.0)  # Of a spot's window and its Gaussian, in pixels.
_SPOT = (4.2, 5.2)  # The z from which a spot is given back in part, and whole.
_ROUGH = (0.08, 0.16)  # The ground's deviation over the spot's height, up to which it is one.
_WAVE_SIDE, _PEAK, _OVER_OTHERS = 32, 15.0, 12.0  # A peak's power over the noise's, and others'.
_FEWEST_CYCLES, _LOST, _MEAN_OVER_GEOMETRIC = 2.5, 5.0, 1.78
HALO = max(lines.HALO, 2 * _WAVE_SIDE + contrast.HALO)


@lru_cache(maxsize=16)
def _spot_tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """Gaussians, the weights that fit their heights over a flat ground, and those fits' errors."""
    apart = np.arange(-_REACH, _REACH + 1)
    squares = np.add.outer(apart**2, apart**2)
    shapes = np.array([np.exp(-squares / (2 * width**2)) for width in _WIDTHS])
    centred = shapes - shapes.mean((1, 2), keepdims=True)
    fits = centred / (centred**2).sum((1, 2), keepdims=True)
    power = np.abs(np.fft.fft2(fits)) ** 2 * correlation.power(len(apart))
    ring = (squares > 4.4**2) & (squares < 7.1**2)
    parts = (shapes, fits, np.sqrt(power.mean((1, 2))), ring / ring.sum())
    return tuple(torch.tensor(one, dtype=torch.float32, device=device) for one in parts)


def spots(noisy: Tensor, denoised: Tensor, correlation: Correlation) -> Tensor:
    """Those that stand on smooth ground; in a texture, a bump is no object of its own."""
    shapes, fits, errors, ring = _spot_tables(correlation, noisy.device)
    side, margin = 2 * _REACH + 1, (_REACH,) * 4
    raw, smooth = (F.pad(one, margin, mode="replicate") for one in (noisy, denoised))
    fine = binomial(raw, 3)
    ground = (fine[:, :-8, 4:-4] + fine[:, 8:, 4:-4]).clamp_(
        min=fine[:, 4:-4, :-8] + fine[:, 4:-4, 8:]
    )
    middle = fine[:, 4:-4, 4:-4]
    bumps = ground.mul_(-0.5).add_(middle).sub_(_SPOT[0] * errors[1] / 3.2)
    highest = widened(widened(fine))[:, 4:-4, 4:-4]
    plane, y, x = places_of(bumps.clamp_(max=highest.neg_().add_(middle)), least=0)
    own, kept = (one.unfold(1, side, 1).unfold(2, side, 1)[plane, y, x] for one in (raw, smooth))
    level = (kept * ring).sum((1, 2), keepdim=True)
    own, kept = own - level, kept - level
    heights, shown = (torch.einsum("nij,wij->nw", one, fits) for one in (own, kept))
    z, best = (heights / errors).max(1, keepdim=True)
    height, shown = (one.gather(1, best)[:, 0] for one in (heights, shown))
    roughness = (kept.square() * ring).sum((1, 2)).sqrt() / height.clamp(min=1e-6)
    missing = (height - shown).clamp_(min=0) * ramp(z[:, 0], _SPOT) * (1 - ramp(roughness, _ROUGH))
    (some,), steps = missing.nonzero(as_tuple=True), torch.arange(side, device=noisy.device)
    total, (plane, y, x, missing, best) = (
        torch.zeros_like(raw),
        (one[some] for one in (plane, y, x, missing, best)),
    )
    place = plane[:, None, None], (y[:, None] + steps)[..., None], (x[:, None] + steps)[:, None]
    total.index_put_(place, missing[:, None, None] * shapes[best[:, 0]], accumulate=True)
    return total[:, _REACH:-_REACH, _REACH:-_REACH]


@lru_cache(maxsize=16)
def _wave_tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """The window, the means over near and far frequencies, and the noise's power, and its inverse.

    That is 0 at the lowest frequencies, where any specimen has a peak.
    """
    side = _WAVE_SIDE
    taper, cycles = np.sin(np.pi * (np.arange(side) + 0.5) / side), np.fft.fftfreq(side, 1 / side)
    near, far = (
        sum(np.roll(np.eye(side), by, 0) for by in range(-reach, reach + 1)) / (2 * reach + 1)
        for reach in (1, 3)
    )
    noise = correlation.power(side) * (taper**2).sum() ** 2
    is_fine = np.hypot(cycles[:, None], cycles) > _FEWEST_CYCLES
    parts = (np.outer(taper, taper), near, far, noise, is_fine / noise)
    return tuple(torch.tensor(one, dtype=torch.float32, device=device) for one in parts)


def waves(noisy: Tensor, denoised: Tensor, correlation: Correlation) -> Tensor:
    """Narrow peaks in the raw spectrum, as striations give."""
    window, near, far, noise, weights = _wave_tables(correlation, noisy.device)
    side, (height, width) = _WAVE_SIDE, noisy.shape[1:]
    step = side // 2
    padding = (step, step + -width % step, step, step + -height % step)
    raw, removed = F.pad(noisy, padding, mode="replicate"), F.pad(noisy - denoised, padding)
    total = torch.zeros_like(raw)
    raw, removed = (one.unfold(1, side, step).unfold(2, side, step) for one in (raw, removed))
    # Only a plain wave that was diminished matters, and it goes on for more than a block. So a
    # quarter of the blocks tell which are worth a closer look.
    own = raw[:, 1::2, 1::2].contiguous()
    plain, lost = (
        power_of(torch.fft.rfft2(one)).mul_(weights[:, : step + 1])
        for one in (
            own.sub_(own.mean((3, 4), keepdim=True)).mul_(window),
            removed[:, 1::2, 1::2] * window,
        )
    )
    scores = raw.new_zeros(raw.shape[:3])
    scores[:, 1::2, 1::2] = plain.div_(_PEAK).clamp_(max=lost.div_(_LOST)).amax((3, 4))
    chosen = (widened(scores) > 1).nonzero(as_tuple=True)
    if len(chosen[0]):
        own = raw[chosen]
        power = power_of(torch.fft.fft2((own - own.mean((1, 2), keepdim=True)) * window))
        others = (far @ (power / noise).add_(1e-6).log_() @ far).exp_() * _MEAN_OVER_GEOMETRIC
        peaks = power.mul_(weights) > others.mul_(_OVER_OTHERS).clamp_(min=_PEAK)
        spectra = torch.fft.fft2(removed[chosen] * window) * (near @ peaks.float() @ near > 0)
        add_blocks(total, chosen, torch.fft.ifft2(spectra).real * window)
    return total[:, step : step + height, step : step + width]


def give_back(
    noisy: Tensor,
    denoised: Tensor,
    variance: Tensor,
    alone: Tensor | None,
    deviation: Tensor,
    correlation: Correlation,
) -> None:
    """Change `denoised` and its predicted `variance` in place.

    Where a plane was not `alone`, a spot or wave that lasts is known better than one plane
    could tell, and one that does not is a change.
    """
    before = denoised.clone()
    if alone is None or alone.amax().any():
        alone = denoised.new_ones(()) if alone is None else over_pixels(alone, denoised)
        coarse = correlation.coarse_deviation
        denoised.addcmul_(contrast.missing(noisy, before, variance, coarse), alone)
        for missing in (spots, waves):
            denoised.addcmul_(missing(noisy, denoised, correlation), alone)
    lines.give_back(denoised, noisy, noisy - before, deviation, correlation)
    variance.add_(before.sub_(denoised).square_()).clamp_(max=1)
