"""Where the network expects to be of no use, a filter of each block's spectrum takes its place.

That is among bright, undersampled detail, where a network's own error grows with the signal.
"""

import torch
from torch import Tensor

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import cell_sums, of_two_by_two, power_of, ramp
from napari_noise2vst.steps import blocks

HALO = _SIDE = 16
_OF_NO_USE = (0.15, 0.45)  # A block's expected squared error; the filter alone leaves about 0.4.
_TOO_STEEP = (100.0, 220.0)  # In noise deviations across a block, from where it is left raw.
_ABOVE_THE_NOISE = 1.2


def filtered(
    noisy: Tensor, denoised: Tensor, variance: Tensor, correlation: Correlation
) -> tuple[Tensor, Tensor]:
    """`denoised` and its predicted `variance`."""
    quarters = cell_sums(blocks.padded(variance, _SIDE, "replicate"), _SIDE // 2)
    distrust = ramp(of_two_by_two(quarters) / _SIDE**2, _OF_NO_USE)
    if not len((chosen := distrust.nonzero(as_tuple=True))[0]):
        return denoised, variance
    window, near, noise = blocks.tables(_SIDE, 1, correlation, noisy.device)
    raw, before = (blocks.cut(one, _SIDE, "replicate")[chosen] for one in (noisy, variance))
    removed, share = blocks.cut(noisy - denoised, _SIDE)[chosen], distrust[chosen][:, None, None]
    spread = raw.amax((1, 2), keepdim=True) - raw.amin((1, 2), keepdim=True)
    spectrum = torch.fft.fft2((raw - raw.mean((1, 2), keepdim=True)) * window)
    energy = (near @ (power_of(spectrum) / noise) @ near).clamp_(min=_ABOVE_THE_NOISE)
    stopped = (_ABOVE_THE_NOISE / energy).minimum(1 - ramp(spread, _TOO_STEEP))
    changes = (
        removed * window - torch.fft.ifft2(spectrum * stopped).real,
        (1 - stopped.mean((1, 2), keepdim=True) - before) * window,
    )
    moved, added = (blocks.joined(one * share * window, chosen, noisy) for one in changes)
    return denoised + moved, (variance + added).clamp_(1e-6, 1)
