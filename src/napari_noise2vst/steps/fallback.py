"""Where the network expects to be of no use, a filter of each block's spectrum takes its place.

That is among bright, undersampled detail, where a network's own error grows with the signal.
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
_OF_NO_USE = (0.15, 0.45)  # A block's expected squared error; the filter alone leaves about 0.4.
_TOO_STEEP = (100.0, 220.0)  # In noise deviations across a block, from where it is left raw.
_ABOVE_THE_NOISE = 1.2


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


def _blocks(images: Tensor) -> Tensor:
    return images.unfold(1, _SIDE, _STEP).unfold(2, _SIDE, _STEP)


def filtered(
    noisy: Tensor, denoised: Tensor, variance: Tensor, correlation: Correlation
) -> tuple[Tensor, Tensor]:
    """`denoised` and its predicted `variance`."""
    height, width = noisy.shape[1:]
    padding = (_STEP, _STEP + -width % _STEP, _STEP, _STEP + -height % _STEP)
    predicted = F.pad(variance, padding, mode="replicate")
    distrust = ramp(of_two_by_two(halved(cell_sums(predicted))) / (4 * CELL**2), _OF_NO_USE)
    if not len((chosen := distrust.nonzero(as_tuple=True))[0]):
        return denoised, variance
    window, near, noise = _tables(correlation, noisy.device)
    raw = _blocks(F.pad(noisy, padding, mode="replicate"))[chosen]
    removed = _blocks(F.pad(noisy - denoised, padding))[chosen]
    spread = raw.amax((1, 2), keepdim=True) - raw.amin((1, 2), keepdim=True)
    spectrum = torch.fft.fft2((raw - raw.mean((1, 2), keepdim=True)) * window)
    energy = (near @ (power_of(spectrum) / noise) @ near).clamp_(min=_ABOVE_THE_NOISE)
    stopped = (_ABOVE_THE_NOISE / energy).minimum(1 - ramp(spread, _TOO_STEEP))
    before, share = _blocks(predicted)[chosen], distrust[chosen][:, None, None]
    change = (removed * window - torch.fft.ifft2(spectrum * stopped).real) * share
    added = (1 - stopped.mean((1, 2), keepdim=True) - before) * window * share

    def with_blocks(images: Tensor, blocks: Tensor) -> Tensor:
        total = torch.zeros_like(predicted)
        add_blocks(total, chosen, blocks * window)
        return images + total[:, _STEP : _STEP + height, _STEP : _STEP + width]

    return with_blocks(denoised, change), with_blocks(variance, added).clamp_(1e-6, 1)
