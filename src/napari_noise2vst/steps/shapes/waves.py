"""Waves in blocks: the narrow peaks that striations give in the raw spectrum."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import CELL, add_blocks, power_of, widened
from napari_noise2vst.steps.shapes.kind import Seen, Shapes

_SIDE, _STEP = 32, 16
_PLAIN = (5.3, 5.6)  # A wave's z is the root of twice its power over the noise's.
_LOST = 5.0  # The power that was removed from it, to be worth a closer look.
_OTHERS = 0.8 * 1.78  # Of the geometric mean of the waves near it, which counts as noise.
_FEWEST_CYCLES = 2.5  # At lower frequencies any specimen has a peak.


@lru_cache(maxsize=16)
def _tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """The window, the mean over near frequencies, one over the noise's power, and where to look."""
    taper = np.sin(np.pi * (np.arange(_SIDE) + 0.5) / _SIDE)
    cycles = np.fft.fftfreq(_SIDE, 1 / _SIDE)
    near = sum(np.roll(np.eye(_SIDE), by, 0) for by in range(-3, 4)) / 7
    noise = correlation.power(_SIDE) * (taper**2).sum() ** 2
    is_fine = np.hypot(cycles[:, None], cycles) > _FEWEST_CYCLES
    parts = (np.outer(taper, taper), near, 1 / noise, is_fine)
    return tuple(torch.tensor(one, dtype=torch.float32, device=device) for one in parts)


def _padded(images: Tensor, mode: str = "constant") -> Tensor:
    height, width = images.shape[1:]
    return F.pad(images, (_STEP, _STEP + -width % _STEP, _STEP, _STEP + -height % _STEP), mode)


def _blocks(padded: Tensor) -> Tensor:
    return padded.unfold(1, _SIDE, _STEP).unfold(2, _SIDE, _STEP)


def waves(seen: Seen) -> Iterator[Shapes]:
    window, near, weights, is_fine = _tables(seen.correlation, seen.noisy.device)
    raw, (height, width) = _blocks(_padded(seen.noisy, "replicate")), seen.noisy.shape[1:]

    def windowed(blocks: Tensor) -> Tensor:
        return (blocks - blocks.mean((-2, -1), keepdim=True)).mul_(window)

    # Only a plain wave that was diminished matters, and it goes on for more than a block. So a
    # quarter of the blocks tell which are worth a closer look.
    plain, lost = (
        power_of(torch.fft.rfft2(one)).mul_((weights * is_fine)[:, : _STEP + 1])
        for one in (
            windowed(raw[:, 1::2, 1::2].contiguous()),
            _blocks(_padded(seen.noisy - seen.denoised))[:, 1::2, 1::2] * window,
        )
    )
    scores = raw.new_zeros(raw.shape[:3])
    scores[:, 1::2, 1::2] = plain.mul_(2 / _PLAIN[1] ** 2).clamp_(max=lost.div_(_LOST)).amax((3, 4))
    chosen = (widened(scores) > 1).nonzero(as_tuple=True)
    if not len(chosen[0]):
        return
    power = power_of(torch.fft.fft2(windowed(raw[chosen]))).mul_(weights)
    others = (near @ (power + 1e-6).log_() @ near).exp_().mul_(_OTHERS).clamp_(min=1)

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        # The window spreads a peak over the frequencies beside it.
        share = widened(F.pad(share, (1, 1, 1, 1), "circular"))[:, 1:-1, 1:-1]
        spectra = torch.fft.fft2(_blocks(total := _padded(removed))[chosen] * window) * share
        add_blocks(total.zero_(), chosen, torch.fft.ifft2(spectra).real * window)
        return total[:, _STEP : _STEP + height, _STEP : _STEP + width]

    plane, *centre = chosen
    alone = seen.alone[plane, *map(_cell_at, centre, seen.alone.shape[1:])][:, None, None]
    yield Shapes(power.mul_(2).div_(others).sqrt_().mul_(is_fine), _PLAIN, alone, fit)


def _cell_at(block: Tensor, cells: int) -> Tensor:
    return (block * (_STEP // CELL)).clamp_(max=cells - 1)
