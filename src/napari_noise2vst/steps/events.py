"""Giving back the faint events of a series: a patch that lights up or is bleached, and recovers.

Such a patch is plain over some frames and in none of them. Each place is tested for onsets of a
few sizes and durations, against the noise and against how much the places around it change. Among
many changes the network expects one more, and needs no help. Images are in noise deviations.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import (
    CELL,
    as_enlarged,
    binomial,
    blurred_cells,
    cell_sums,
    enlarged,
    halved,
    over_pixels,
    ramp,
    repeated,
    widened,
)
from napari_noise2vst.steps.neighbours import Neighbour
from napari_noise2vst.steps.parts import Rectangle

HALO = 128
_DECAYS = {1.5: 1, 6.0: 2}  # In frames, with the step from one onset that is tried to the next.
_AHEAD = 4  # An event leaks into so many frames before it,
_LASTS = 2.4  # and matters for so many decay times.
_PLAIN = (3.6, 4.2)  # The z from which it is given back in part, and whole.
_FLANK = (0.3, 0.7)  # Of the highest z nearby: how far the patch extends.
_AROUND = 14.0  # Pixels to the places that it is compared with,
_BY_CHANCE = 1.2  # whose mean square z may be this for noise alone.
_ROUNDS = 4
_BLUR_KEEPS = 70 / 256  # Of the noise's deviation.


def _blurred(cells: Tensor) -> Tensor:
    return binomial(F.pad(cells, (2, 2, 2, 2)), 2)


@lru_cache(maxsize=256)
def _onsets(times: tuple[int, ...], device: torch.device) -> Tensor:
    """(events, frames) courses, of no mean and unit length, that are under way at time 0."""
    courses = []
    for decay, step in _DECAYS.items():
        for start in range(_AHEAD, -round(_LASTS * decay) - 1, -step):
            age = np.array(times) - start
            courses.append((age >= 0) * np.exp(-age.clip(0) / decay))
    left = np.array(courses) - np.mean(courses, 1, keepdims=True)
    with torch.inference_mode(False):
        return F.normalize(torch.tensor(left, dtype=torch.float32), eps=1e-3).to(device)


def _share(z: Tensor) -> Tensor:
    """(1, rows, columns) from 0 to 1, given each cell's own z for each of the events."""
    squares = _blurred(z).square_().div_(_BLUR_KEEPS**2)
    both = torch.stack([squares.mean(0), torch.ones_like(squares[0])])
    power, count = blurred_cells(both, _AROUND) - blurred_cells(both, _AROUND / 2)
    highest = squares.amax(0, keepdim=True).sqrt_()
    peak = widened(widened(highest))
    # How much more than noise the places in a ring around it change.
    unrest = (power / (_BY_CHANCE * count + 1e-3)).clamp_(min=1)
    return ramp(peak / unrest, _PLAIN).mul_(ramp(highest / (peak + 1e-3), _FLANK))


def _fitted(share: Tensor, removed: Tensor) -> Tensor:
    """What was `removed` from the patches, blurred within them."""
    weights, fitted = share / _blurred(share.square()).add_(0.02), torch.zeros_like(share)
    for _ in range(_ROUNDS):  # Again, for what the blur flattened.
        fitted.addcmul_(weights, _blurred(share * (removed - as_enlarged(fitted))))
    return fitted


def give_back(
    noisy: Tensor,
    denoised: Tensor,
    variance: Tensor,
    neighbours: Sequence[Neighbour],
    place: Rectangle,
    deviation: float,
) -> None:
    """Change a `denoised` plane and its predicted `variance` in place.

    It is the rectangle at `place` of its `neighbours`. `deviation` is the noise's on coarse scales.
    """
    own, removed = cell_sums(denoised), cell_sums(noisy - denoised)
    cells = torch.stack([removed, *(one.less_in_cells(own, place) for one in neighbours)])
    courses = _onsets((0, *(one.distance for one in neighbours)), noisy.device)
    z, (height, width) = torch.tensordot(courses / (CELL * deviation), cells, 1), own.shape
    removed, even = removed[None] / CELL**2, (0, width % 2, 0, height % 2)
    wide = _fitted(_share(2 * halved(F.pad(z, even))), halved(F.pad(removed, even)))
    wide, share = enlarged(wide, 2)[:, :height, :width], _share(z)
    denoised += over_pixels(_fitted(share, removed - wide).add_(wide)[0], denoised)
    its_noise = repeated(share[0] * (deviation * _BLUR_KEEPS / CELL) ** 2)
    variance.add_(its_noise[: len(variance), : variance.shape[1]]).clamp_(max=1)
