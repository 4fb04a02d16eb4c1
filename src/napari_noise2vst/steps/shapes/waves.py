"""Waves in blocks: the narrow peaks that striations give in the raw spectrum."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import CELL, power_of, widened
from napari_noise2vst.steps import blocks
from napari_noise2vst.steps.shapes.kind import Seen, Shapes

_SIDE, _STEP = 32, 16
_PLAIN = (5.3, 5.6)  # A wave's z is the root of twice its power over the noise's.
_LOST = 5.0  # The power that was removed from it, to be worth a closer look.
_OTHERS = 0.8 * 1.78  # Of the geometric mean of the waves near it, which counts as noise.
_FEWEST_CYCLES = 2.5  # At lower frequencies any specimen has a peak.


@cache
def _is_fine(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        cycles = torch.fft.fftfreq(_SIDE, 1 / _SIDE, device=device)
        return torch.hypot(cycles[:, None], cycles) > _FEWEST_CYCLES


def waves(seen: Seen) -> Iterator[Shapes]:
    window, near, noise = blocks.tables(_SIDE, 3, seen.correlation, seen.noisy.device)
    raw, is_fine = blocks.cut(seen.noisy, _SIDE, "replicate"), _is_fine(noise.device)

    def windowed(pixels: Tensor) -> Tensor:
        return (pixels - pixels.mean((-2, -1), keepdim=True)).mul_(window)

    # Only a plain wave that was diminished matters, and it goes on for more than a block. So a
    # quarter of the blocks tell which are worth a closer look.
    plain, lost = (
        power_of(torch.fft.rfft2(one)).mul_((is_fine / noise)[:, : _STEP + 1])
        for one in (
            windowed(raw[:, 1::2, 1::2].contiguous()),
            blocks.cut(seen.noisy - seen.denoised, _SIDE)[:, 1::2, 1::2] * window,
        )
    )
    scores = raw.new_zeros(raw.shape[:3])
    scores[:, 1::2, 1::2] = plain.mul_(2 / _PLAIN[1] ** 2).clamp_(max=lost.div_(_LOST)).amax((3, 4))
    chosen = (widened(scores) > 1).nonzero(as_tuple=True)
    if not len(chosen[0]):
        return
    power = power_of(torch.fft.fft2(windowed(raw[chosen]))).div_(noise)
    others = (near @ (power + 1e-6).log_() @ near).exp_().mul_(_OTHERS).clamp_(min=1)

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        # The window spreads a peak over the frequencies beside it.
        share = widened(F.pad(share, (1, 1, 1, 1), "circular"))[:, 1:-1, 1:-1]
        spectra = torch.fft.fft2(blocks.cut(removed, _SIDE)[chosen] * window) * share
        return blocks.joined(torch.fft.ifft2(spectra).real * window, chosen, removed)

    plane, *centre = chosen
    alone = seen.alone[plane, *map(_cell_at, centre, seen.alone.shape[1:])][:, None, None]
    yield Shapes(power.mul_(2).div_(others).sqrt_().mul_(is_fine), _PLAIN, alone, fit)


def _cell_at(block: Tensor, cells: int) -> Tensor:
    return (block * (_STEP // CELL)).clamp_(max=cells - 1)
