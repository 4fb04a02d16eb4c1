"""Giving back what is plain along whole rows and columns, such as the events of a line scan."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.layers import ramp, run_sums
from napari_noise2vst.networks.table import GRID

_LENGTH, _GOES_ON = 31, 8  # Cells: those that are tested together, and those beyond them.
HALO = GRID * (_LENGTH // 2 + _GOES_ON + 1)
_PLAIN = (4.2, 5.2)  # The z of the raw line, or of what was removed along it.
_DIMINISHED = (0.2, 1.0)  # That of the removed, once the raw line is plain.
_AROUND, _MANY, _AMONG_MANY = 128, (1.5, 2.0), 2.5  # Lines; their mean square z; what that adds.
_MOST_IN_A_CELL = 2.0  # Deviations.


def _rates(raw: Tensor, removed: Tensor, deviation: Tensor, variance: float) -> Tensor | None:
    """What each unit of deviation gets, from the (N, lines, cells) sums and their `variance`."""
    padded, count = F.pad(raw, (0, 0, 2, 2), mode="replicate"), raw.shape[1]
    beside = sum(padded[:, at : at + count] for at in (0, 1, 3, 4))
    # A line shows in all its cells, and a fibre that runs along it for a while in a few.
    own = ((raw - beside / 4) / (1.25 * variance) ** 0.5).clamp_(-_MOST_IN_A_CELL, _MOST_IN_A_CELL)
    cells = torch.cat([own * deviation, removed * deviation, deviation.square()])
    own, taken, weights = (F.avg_pool1d(cells, _LENGTH, 1, _LENGTH // 2) * _LENGTH).chunk(3)
    chance = weights.clamp_(min=1e-30).sqrt()
    own, z = own / chance, taken / (chance * variance**0.5)
    # Among many plain lines, a doubtful one is likely to be real too.
    sums = F.pad(torch.stack([own.square(), 1 + 0 * own]), (0, 0, _AROUND + 1, _AROUND)).cumsum(2)
    usual = torch.div(*(sums[:, :, -count:] - sums[:, :, :count]))
    plainest = own.abs().maximum(z.abs()).add_(ramp(usual, _MANY), alpha=_AMONG_MANY)
    if not (plainest > _PLAIN[0]).any():
        return None
    diminished = ramp(z * own.sign(), _DIMINISHED).maximum(ramp(z.abs(), _PLAIN))
    share: Tensor = F.max_pool1d(ramp(plainest, _PLAIN) * diminished, 2 * _GOES_ON + 1, 1, _GOES_ON)
    return share * taken / weights


def missing(noisy: Tensor, denoised: Tensor, deviation: Tensor, correlation: Correlation) -> Tensor:
    """What is to be added to (N, H, W) `denoised`, which is in noise deviations.

    Pixels count by their noise's `deviation`, which keeps a line's light where it is bright.
    """
    total, parts = torch.zeros_like(noisy), (noisy, noisy - denoised, deviation)
    for axis, lags in ((2, correlation.x), (1, correlation.y)):
        raw, removed, weights = (run_sums(one, axis, GRID).transpose(axis, 2) for one in parts)
        rates = _rates(raw, removed, weights, GRID * max(1, 1 + 2 * sum(lags)))
        if rates is not None:
            rates = rates.repeat_interleave(GRID, 2)[..., : noisy.shape[axis]]
            total.addcmul_(rates.transpose(axis, 2), deviation)
    return total
