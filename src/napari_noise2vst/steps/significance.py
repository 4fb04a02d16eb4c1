"""Giving back what stands significantly above the noise in the spectrum of what was removed.

A network's own error grows with the signal, so where that is far steeper than the noise it is
examined in any case. Where the network expects to be of no use, the filter takes its place.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import (
    CELL,
    add_blocks,
    cell_sums,
    halved,
    of_two_by_two,
    power_of,
    ramp,
)

_SIDE, _STEP = 16, 8
HALO = _SIDE
# In noise deviations across a block: from where it is examined, and from where it is left raw.
_STEEP, _TOO_STEEP = (30.0, 70.0), (100.0, 220.0)
_OF_NO_USE = (0.3, 0.55)  # A block's expected squared error; the filter alone leaves about 0.4.
_ABOVE_THE_NOISE = 1.2
_SIGNIFICANT = (5.0, 6.5)  # The highest power in a block; noise reaches it in one of thousands.
_SUSPECT = 2.3  # The mean square removed from 4 x 4 pixels, for their blocks to be examined.
_UNSURE = (0.5, 1.0)  # A steep pixel's predicted variance: too little to gain to risk a change.


@lru_cache(maxsize=16)
def _tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """The window, the mean over neighbouring frequencies, and the windowed noise's energy."""
    taper = np.sin(np.pi * (np.arange(_SIDE) + 0.5) / _SIDE)
    near = sum(np.roll(np.eye(_SIDE), by, 0) for by in (-1, 0, 1)) / 3
    energy = correlation.power(_SIDE) * (taper**2).sum() ** 2
    return tuple(
        torch.tensor(one, dtype=torch.float32, device=device)
        for one in (np.outer(taper, taper), near, energy)
    )


def _in_steps(images: Tensor) -> Tensor:
    return images.view(len(images), -1, _STEP, images.shape[2] // _STEP, _STEP)


def _blocks(images: Tensor) -> Tensor:
    return images.unfold(1, _SIDE, _STEP).unfold(2, _SIDE, _STEP)


def give_back(noisy: Tensor, denoised: Tensor, variance: Tensor, correlation: Correlation) -> None:
    """Change `denoised` and its predicted `variance` in place."""
    height, width = noisy.shape[1:]
    padding = (_STEP, _STEP + -width % _STEP, _STEP, _STEP + -height % _STEP)
    padded, predicted = (F.pad(images, padding, mode="replicate") for images in (noisy, variance))
    removed = F.pad(noisy - denoised, padding)
    highest = of_two_by_two(_in_steps(padded).amax(2).amax(3), torch.maximum)
    spread = highest - of_two_by_two(_in_steps(padded).amin(2).amin(3), torch.minimum)
    distrust = ramp(of_two_by_two(halved(cell_sums(predicted))) / (4 * CELL**2), _OF_NO_USE)
    most = of_two_by_two(cell_sums(removed.square()), torch.maximum)[:, ::2, ::2] / CELL**2
    steep, most = ramp(spread, _STEEP), of_two_by_two(most, torch.maximum)
    examined = (steep + distrust > 0) | (most > _SUSPECT)
    if not examined.any():
        return
    window, near, noise = _tables(correlation, noisy.device)
    chosen = examined.nonzero(as_tuple=True)
    raw, taken, before = (_blocks(images)[chosen] for images in (padded, removed, predicted))
    steep, distrust, least = (
        part[chosen][:, None, None] for part in (steep, distrust, ramp(spread, _TOO_STEEP))
    )

    def filtered(blocks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What stands above the noise, the share of the noise that it brings, and the peak."""
        spectrum = torch.fft.fft2(blocks * window)
        energy = near @ (power_of(spectrum) / noise) @ near
        gain = (1 - _ABOVE_THE_NOISE / energy.clamp_(min=_ABOVE_THE_NOISE)).maximum(least)
        passed, peak = gain.mean((1, 2), keepdim=True), energy.amax((1, 2), keepdim=True)
        return torch.fft.ifft2(spectrum * gain).real, passed, peak

    change, passed, peak = filtered(taken)
    weight = ramp(peak, _SIGNIFICANT).maximum(steep)
    change, added = change * weight, passed * (1 - before) * weight
    if distrust.any():
        alone, passed, _ = filtered(centred := raw - raw.mean((1, 2), keepdim=True))
        change = change.lerp(alone + (taken - centred) * window, distrust)
        added = added.lerp(passed - before, distrust)
    change = change.lerp(taken * window, steep * ramp(before, _UNSURE)) * window
    added = added * window.square()
    for target, blocks in ((denoised, change), (variance, added)):
        total = torch.zeros_like(padded)
        add_blocks(total, chosen, blocks)
        target += total[:, _STEP : _STEP + height, _STEP : _STEP + width]
    variance.clamp_(1e-6, 1)
