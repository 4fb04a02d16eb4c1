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
from napari_noise2vst.networks.layers import add_blocks, binomial, ramp
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.steps import contrast

_REACH, _WIDTHS = 7, (0.8, 1.3, 2.0)  # Of a spot's window and its Gaussian, in pixels.
_SPOT = (3.9, 4.9)  # The z from which a spot is given back in part, and whole.
_ROUGH = (0.08, 0.16)  # The ground's deviation over the spot's height, up to which it is one.
_WAVE_SIDE, _PEAK, _OVER_OTHERS = 32, 15.0, 12.0  # A peak's power over the noise's, and others'.
_FEWEST_CYCLES, _LOST, _MEAN_OVER_GEOMETRIC = 2.5, 5.0, 1.78
_LINE_CELLS, _LINE = 31, (4.2, 5.2)  # The z of the raw line, or of what was removed along it.
_DIMINISHED = (0.2, 1.0)  # That of the removed, once the raw line is plain.
_AROUND, _MANY, _AMONG_MANY = 128, (1.3, 1.7), 2.5  # Lines; their mean square z; what that adds.
_MOST_IN_A_CELL = 2.0  # Deviations.
_ALONE = (1.0, 3.0)
_GOES_ON = 8  # Cells, beyond those in which a line is plain.
HALO = max(GRID * (_LINE_CELLS // 2 + _GOES_ON + 1), _WAVE_SIDE + contrast.HALO)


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
    ground = (fine[:, :-8, 4:-4] + fine[:, 8:, 4:-4]).maximum(
        fine[:, 4:-4, :-8] + fine[:, 4:-4, 8:]
    )
    bumps = fine[:, 4:-4, 4:-4].sub(ground, alpha=0.5)
    plane, y, x = (bumps > _SPOT[0] * errors[1] / 3.2).nonzero(as_tuple=True)
    around = fine.unfold(1, 5, 1).unfold(2, 5, 1)[plane, y + 2, x + 2]
    is_top = around[:, 2, 2] >= around.amax((1, 2))
    plane, y, x = plane[is_top], y[is_top], x[is_top]
    own, kept = (one.unfold(1, side, 1).unfold(2, side, 1)[plane, y, x] for one in (raw, smooth))
    level = (kept * ring).sum((1, 2), keepdim=True)
    own, kept = own - level, kept - level
    heights, shown = (torch.einsum("nij,wij->nw", one, fits) for one in (own, kept))
    z, best = (heights / errors).max(1, keepdim=True)
    height, shown = (one.gather(1, best)[:, 0] for one in (heights, shown))
    roughness = (kept.square() * ring).sum((1, 2)).sqrt() / height.clamp(min=1e-6)
    missing = (height - shown).clamp_(min=0) * ramp(z[:, 0], _SPOT) * (1 - ramp(roughness, _ROUGH))
    total, steps = torch.zeros_like(raw), torch.arange(side, device=noisy.device)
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


def _power(spectra: Tensor) -> Tensor:
    return spectra.real.square().addcmul_(spectra.imag, spectra.imag)


def waves(noisy: Tensor, denoised: Tensor, correlation: Correlation) -> Tensor:
    """Narrow peaks in the raw spectrum, as striations give."""
    window, near, far, noise, weights = _wave_tables(correlation, noisy.device)
    side, (height, width) = _WAVE_SIDE, noisy.shape[1:]
    step = side // 2
    padding = (step, step + -width % step, step, step + -height % step)
    raw, removed = F.pad(noisy, padding, mode="replicate"), F.pad(noisy - denoised, padding)
    total = torch.zeros_like(raw)
    raw, removed = (one.unfold(1, side, step).unfold(2, side, step) for one in (raw, removed))
    # Only a wave that was diminished matters, which spares most blocks a closer look.
    lost = _power(torch.fft.rfft2(removed * window)).mul_(weights[:, : step + 1])
    chosen = (lost.amax((3, 4)) > _LOST).nonzero(as_tuple=True)
    if len(chosen[0]):
        own = raw[chosen]
        power = _power(torch.fft.fft2((own - own.mean((1, 2), keepdim=True)) * window))
        others = (far @ (power / noise).add_(1e-6).log_() @ far).exp_() * _MEAN_OVER_GEOMETRIC
        peaks = power.mul_(weights) > others.mul_(_OVER_OTHERS).clamp_(min=_PEAK)
        spectra = torch.fft.fft2(removed[chosen] * window) * (near @ peaks.float() @ near > 0)
        add_blocks(total, chosen, torch.fft.ifft2(spectra).real * window)
    return total[:, step : step + height, step : step + width]


def lines(noisy: Tensor, denoised: Tensor, deviation: Tensor, correlation: Correlation) -> Tensor:
    """Along rows and columns, such as the events of a line scan.

    Pixels count by their noise's `deviation`, which keeps a line's light where it is bright.
    """
    total, removed = torch.zeros_like(noisy), (noisy - denoised).mul_(deviation)
    for axis, lags in ((2, correlation.x), (1, correlation.y)):
        across, length, shared = 3 - axis, noisy.shape[axis], max(1, 1 + 2 * sum(lags))
        padded = F.pad(noisy, (0, 0, 2, 2) if axis == 2 else (2, 2, 0, 0), mode="replicate")
        beside = sum(padded.narrow(across, at, noisy.shape[across]) for at in (0, 1, 3, 4))
        parts = torch.cat([(noisy - beside / 4).mul_(deviation), removed, deviation.square()])
        cells = F.pad(parts.transpose(axis, 2), (0, -length % GRID)).unflatten(2, (-1, GRID)).sum(3)
        own, _, weights = cells.chunk(3)
        # A line shows in all its cells, and a fibre that runs along it for a while in a few.
        most = _MOST_IN_A_CELL * (weights * shared).sqrt()
        own.clamp_(-most, most)
        sums = F.avg_pool1d(cells, _LINE_CELLS, 1, _LINE_CELLS // 2) * _LINE_CELLS
        raw, taken, weights = sums.chunk(3)
        chance = (weights.clamp_(min=1e-30) * shared).sqrt()
        raw, z = raw / chance / 1.25**0.5, taken / chance
        # Among many plain lines, a doubtful one is likely to be real too.
        usual = F.avg_pool1d(raw.square().mT, 2 * _AROUND + 1, 1, _AROUND, False, False).mT
        plainest = raw.abs().maximum(z.abs()).add_(ramp(usual, _MANY), alpha=_AMONG_MANY)
        share = ramp(plainest, _LINE) * ramp(z * raw.sign(), _DIMINISHED).maximum(
            ramp(z.abs(), _LINE)
        )
        share = F.max_pool1d(share, 2 * _GOES_ON + 1, 1, _GOES_ON)
        rates = (taken / weights * share).repeat_interleave(GRID, 2)[..., :length]
        total.addcmul_(rates.transpose(axis, 2), deviation)
    return total


def give_back(
    noisy: Tensor,
    denoised: Tensor,
    variance: Tensor,
    weight: Tensor,
    deviation: Tensor,
    correlation: Correlation,
) -> None:
    """Change `denoised` and its predicted `variance` in place.

    Where neighbours had much `weight`, a spot or wave that lasts is known better than one plane
    could tell, and one that does not is a change.
    """
    alone, before = 1 - ramp(weight, _ALONE), denoised.clone()
    if alone.any():
        denoised.addcmul_(
            spots(noisy, before, correlation) + waves(noisy, before, correlation), alone
        )
        coarse = correlation.coarse_deviation
        denoised.addcmul_(contrast.missing(noisy, denoised, variance, coarse), alone)
    denoised += lines(noisy, before, deviation, correlation)
    variance.add_(before.sub_(denoised).square_()).clamp_(max=1)
