"""Whole rows and columns, such as the events of a line scan."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import ramp, run_sums
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.steps.shapes.kind import Seen, Shapes

_LENGTH, _GOES_ON = 31, 8  # Cells: those that are tested together, and those beyond them.
_PLAIN = (4.2, 5.2)  # The z of the raw line, or of what was removed along it.
_DIMINISHED = (0.2, 1.0)  # That of the removed, once the raw line is plain.
_AROUND, _MANY, _AMONG_MANY = 128, (1.5, 2.0), 2.5  # Lines; their mean square z; what that adds.
_MOST_IN_A_CELL = 2.0  # Deviations.


@lru_cache(maxsize=16)
def _band(size: int, device: torch.device) -> Tensor:
    """The matrix that sums the cells which are tested together."""
    return torch.ones(size, size, device=device).triu_(-(_LENGTH // 2)).tril_(_LENGTH // 2)


def _along(seen: Seen, removed: Tensor, axis: int, variance: float) -> Shapes:
    """Pixels count by their noise's deviation, which keeps a line's light where it is bright."""

    def in_cells(images: Tensor) -> Tensor:
        return run_sums(images, axis, GRID).transpose(axis, 2).contiguous()

    raw, deviation = in_cells(seen.noisy), in_cells(seen.deviation)
    padded, count = F.pad(raw, (0, 0, 2, 2), mode="replicate"), raw.shape[1]
    beside = sum(padded[:, at : at + count] for at in (0, 1, 3, 4))
    # A line shows in all its cells, and a fibre that runs along it for a while in a few.
    own = ((raw - beside / 4) / (1.25 * variance) ** 0.5).clamp_(-_MOST_IN_A_CELL, _MOST_IN_A_CELL)
    cells = torch.cat([own * deviation, in_cells(removed) * deviation, deviation.square()])
    own, taken, weights = (cells @ _band(cells.shape[2], cells.device)).chunk(3)
    chance = weights.clamp_(min=1e-30).sqrt()
    own, lost = own / chance, taken / (chance * variance**0.5)
    # Among many plain lines, a doubtful one is likely to be real too.
    sums = F.pad(own.square(), (0, 0, _AROUND + 1, _AROUND)).cumsum(1)
    line = torch.arange(count, device=raw.device)[:, None]
    others = line.clamp(max=_AROUND) + line.flip(0).clamp(max=_AROUND)
    usual = (sums[:, -count:] - sums[:, :count]).div_(1 + others)
    z = own.abs().maximum(lost.abs()).add_(ramp(usual, _MANY), alpha=_AMONG_MANY)
    lines = (z.amax(2) > _PLAIN[0]).nonzero(as_tuple=True)
    own, lost = own[lines], lost[lines]

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        share = F.max_pool1d(share, 2 * _GOES_ON + 1, 1, _GOES_ON)
        left = run_sums(removed.transpose(axis, 2)[lines], -1, GRID) * deviation[lines]
        rates = share * (left @ _band(left.shape[1], left.device)) / weights[lines]
        rates, found = rates.repeat_interleave(GRID, 1), torch.zeros_like(removed)
        noise = seen.deviation.transpose(axis, 2)[lines]
        found.transpose(axis, 2)[lines] = rates[:, : removed.shape[axis]] * noise
        return found

    diminished = ramp(lost * own.sign(), _DIMINISHED).maximum(ramp(lost.abs(), _PLAIN))
    return Shapes(z[lines], _PLAIN, diminished, fit)


def lines(seen: Seen) -> Iterator[Shapes]:
    removed = seen.noisy - seen.denoised
    for axis, lags in ((2, seen.correlation.x), (1, seen.correlation.y)):
        yield _along(seen, removed, axis, GRID * max(1, 1 + 2 * sum(lags)))
