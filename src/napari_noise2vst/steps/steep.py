"""Mending the network's result where the signal is far steeper than the noise.

A network's own error grows with the signal, and beside a bright bead or in a strong pattern it
passes the noise. There, whatever stands above the noise in the spectrum of what was removed is
given back. Where the network expects to be of no use at all, that filter takes its place.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation

_SIDE, _STEP = 16, 8
HALO = _SIDE
# In noise deviations across a block: from where it is examined, and from where it is left raw.
_STEEP, _TOO_STEEP = (30.0, 70.0), (100.0, 220.0)
_OF_NO_USE = (0.3, 0.55)  # A block's expected squared error; the filter alone leaves about 0.4.
_ABOVE_THE_NOISE = 1.2


@lru_cache(maxsize=16)
def _tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """The window, the mean over neighbouring frequencies, and the windowed noise's energy."""
    taper, frequency = np.sin(np.pi * (np.arange(_SIDE) + 0.5) / _SIDE), np.fft.fftfreq(_SIDE)
    near = sum(np.roll(np.eye(_SIDE), by, 0) for by in (-1, 0, 1)) / 3
    along = (
        1 + 2 * np.cos(2 * np.pi * np.outer(frequency, (1, 2))) @ lags
        for lags in (correlation.y, correlation.x)
    )
    energy = np.outer(*along).clip(0.02) * (taper**2).sum() ** 2
    return tuple(
        torch.tensor(one, dtype=torch.float32, device=device)
        for one in (np.outer(taper, taper), near, energy)
    )


def _ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp_(0, 1)


def _in_steps(images: Tensor) -> Tensor:
    return images.view(len(images), -1, _STEP, images.shape[2] // _STEP, _STEP)


def _blocks(images: Tensor) -> Tensor:
    return images.unfold(1, _SIDE, _STEP).unfold(2, _SIDE, _STEP)


def mend(noisy: Tensor, denoised: Tensor, variance: Tensor, correlation: Correlation) -> None:
    """Change `denoised` and its predicted `variance` in place."""
    height, width = noisy.shape[1:]
    padding = (_STEP, _STEP + -width % _STEP, _STEP, _STEP + -height % _STEP)
    padded, predicted = (F.pad(images, padding, mode="replicate") for images in (noisy, variance))
    highest = F.max_pool2d(_in_steps(padded).amax(2).amax(3), 2, 1)
    spread = highest + F.max_pool2d(-_in_steps(padded).amin(2).amin(3), 2, 1)
    distrust = _ramp(F.avg_pool2d(_in_steps(predicted).mean(2).mean(3), 2, 1), _OF_NO_USE)
    weights = _ramp(spread, _STEEP).maximum(distrust)
    if not weights.any():
        return
    window, near, noise = _tables(correlation, noisy.device)
    chosen = weights.nonzero(as_tuple=True)
    raw, ours = (
        _blocks(images)[chosen] for images in (padded, F.pad(denoised, padding, mode="replicate"))
    )
    weight, distrust, least = (
        part[chosen][:, None, None] for part in (weights, distrust, _ramp(spread, _TOO_STEEP))
    )
    guess = ours.lerp(raw.mean((1, 2), keepdim=True), distrust)
    spectrum = torch.fft.fft2((raw - guess) * window)
    energy = near @ (torch.view_as_real(spectrum).square().sum(3) / noise) @ near
    gain = (1 - _ABOVE_THE_NOISE / energy.clamp_(min=_ABOVE_THE_NOISE)).maximum(least)
    change = (torch.fft.ifft2(spectrum * gain).real + (guess - ours) * window) * window
    # What passes the filter brings its noise along.
    passed, kept = gain.mean((1, 2), keepdim=True), _blocks(predicted)[chosen] * (1 - distrust)
    added = (passed + (1 - passed) * kept - _blocks(predicted)[chosen]) * window.square()
    for target, blocks in ((denoised, change), (variance, added)):
        total = torch.zeros_like(padded)
        for down, right in np.ndindex(2, 2):
            quarter = (blocks * weight)[:, down * _STEP :, right * _STEP :][:, :_STEP, :_STEP]
            _in_steps(total)[chosen[0], chosen[1] + down, :, chosen[2] + right] += quarter
        target += total[:, _STEP : _STEP + height, _STEP : _STEP + width]
    variance.clamp_(1e-6, 1)
