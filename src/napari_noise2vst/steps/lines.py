"""Giving back what is plain along whole rows and columns, such as the events of a line scan."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import ramp, run_sums
from napari_noise2vst.networks.table import GRID

_LENGTH, _GOES_ON = 31, 8  # Cells: those that are tested together, and those beyond them.
HALO = GRID * (_LENGTH // 2 + _GOES_ON + 1)
_PLAIN = (4.2, 5.2)  # The z of the raw line, or of what was removed along it.
_DIMINISHED = (0.2, 1.0)  # That of the removed, once the raw line is plain.
_AROUND, _MANY, _AMONG_MANY = 128, (1.5, 2.0), 2.5  # Lines; their mean square z; what that adds.
_MOST_IN_A_CELL = 2.0  # Deviations.


@lru_cache(maxsize=16)
def _band(size: int, device: torch.device) -> Tensor:
    """The matrix that sums the cells which are tested together."""
    return torch.ones(size, size, device=device).triu_(-(_LENGTH // 2)).tril_(_LENGTH // 2)


def _rates(
    raw: Tensor, removed: Tensor, deviation: Tensor, variance: float
) -> tuple[tuple[Tensor, ...], Tensor] | None:
    """The plain lines and what each unit of their deviation gets, if there are any.

    From the (N, lines, cells) sums, and their `variance`.
    """
    padded, count = F.pad(raw, (0, 0, 2, 2), mode="replicate"), raw.shape[1]
    beside = sum(padded[:, at : at + count] for at in (0, 1, 3, 4))
    # A line shows in all its cells, and a fibre that runs along it for a while in a few.
    own = ((raw - beside / 4) / (1.25 * variance) ** 0.5).clamp_(-_MOST_IN_A_CELL, _MOST_IN_A_CELL)
    cells = torch.cat([own * deviation, removed * deviation, deviation.square()])
    own, taken, weights = (cells @ _band(cells.shape[2], cells.device)).chunk(3)
    chance = weights.clamp_(min=1e-30).sqrt()
    own, z = own / chance, taken / (chance * variance**0.5)
    # Among many plain lines, a doubtful one is likely to be real too.
    sums = F.pad(own.square(), (0, 0, _AROUND + 1, _AROUND)).cumsum(1)
    line = torch.arange(count, device=raw.device)[:, None]
    others = line.clamp(max=_AROUND) + line.flip(0).clamp(max=_AROUND)
    usual = (sums[:, -count:] - sums[:, :count]).div_(1 + others)
    plainest = own.abs().maximum(z.abs()).add_(ramp(usual, _MANY), alpha=_AMONG_MANY)
    if not len((lines := (plainest.amax(2) > _PLAIN[0]).nonzero(as_tuple=True))[0]):
        return None
    own, z, plainest = own[lines], z[lines], plainest[lines]
    diminished = ramp(z * own.sign(), _DIMINISHED).maximum(ramp(z.abs(), _PLAIN))
    share = F.max_pool1d(ramp(plainest, _PLAIN) * diminished, 2 * _GOES_ON + 1, 1, _GOES_ON)
    return lines, share * taken[lines] / weights[lines]


def give_back(
    denoised: Tensor, noisy: Tensor, removed: Tensor, deviation: Tensor, correlation: Correlation
) -> None:
    """To (N, H, W) `denoised`, which is in noise deviations, in place.

    Pixels count by their noise's `deviation`, which keeps a line's light where it is bright.
    """
    for axis, lags in ((2, correlation.x), (1, correlation.y)):
        raw, taken, weights = (
            run_sums(one, axis, GRID).transpose(axis, 2).contiguous()
            for one in (noisy, removed, deviation)
        )
        if found := _rates(raw, taken, weights, GRID * max(1, 1 + 2 * sum(lags))):
            lines, rates = found
            rates = rates.repeat_interleave(GRID, 1)[:, : noisy.shape[axis]]
            denoised.transpose(axis, 2)[lines] += rates * deviation.transpose(axis, 2)[lines]
