"""Finding the pixels that are not noisy measurements, and hiding them from the network."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.filters import repeated, widened
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.noise.model import Masks

HALO = 32  # No answer here, nor a chain of them, looks farther than this.
MORE_THAN_HOT = 0.004  # Of the pixels; cameras have under 0.002 that are this hot.
_RUN = 16
_FILL_RADII = (1, 3, 12)
_PIT = 2.5  # Deviations below all four neighbours: about one ordinary pixel in 500.
_SPIKE_HEIGHT = 12.0  # In noise deviations above the neighbours.


def has_any(mask: Tensor) -> bool:
    """Most masks are empty, and torch is slow on masks. Bytes are searched ten times faster."""
    return bool(mask.numpy().any()) if mask.is_cpu else bool(mask.any())


def overwritten(images: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """`images` with `value` under `mask`; the same tensor if that is empty."""
    return images.masked_fill(mask, value) if has_any(mask) else images


def _where(images: Tensor, compare: Any, level: float) -> Tensor:
    """NumPy compares several times faster."""
    found: Tensor = (
        torch.from_numpy(compare(images.numpy(), level))
        if images.is_cpu
        else compare(images, level)
    )
    return found


def _spread(mask: Tensor, axis: int, length: int, *, erode: bool) -> Tensor:
    """AND over each window of `length` along `axis`, or the OR that undoes it."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        kept = mask.shape[axis] - step
        if erode:
            mask = mask.narrow(axis, 0, kept) & mask.narrow(axis, step, kept)
        else:
            gap = torch.zeros_like(mask.narrow(axis, 0, 1)).repeat_interleave(step, axis)
            mask = torch.cat([mask, gap], axis) | torch.cat([gap, mask], axis)
        covered += step
    return mask


def long_runs(mask: Tensor) -> Tensor:
    """The parts of (N, H, W) `mask` that lie in a long unbroken row or column of it."""
    runs = torch.zeros_like(mask)
    for axis in (1, 2):
        if mask.shape[axis] >= _RUN and has_any(starts := _spread(mask, axis, _RUN, erode=True)):
            runs |= _spread(starts, axis, _RUN, erode=False)
    return runs


def absent(raw: Tensor, masks: Masks) -> Tensor:
    """Pixels that hold no measurement: not finite, or part of a border or mask."""
    missing = ~_where(raw.abs(), operator.lt, torch.inf)
    if masks.padding is None:
        return missing
    is_padding = _where(raw, operator.eq, masks.padding)
    return missing | (is_padding if masks.is_ragged else long_runs(is_padding))


def holes(missing: Tensor) -> Tensor:
    """The `missing` pixels that have no measured one beside them."""
    inner = _spread(F.pad(missing, (1, 1, 1, 1), value=True), 1, 3, erode=True)
    return _spread(inner, 2, 3, erode=True)


def plateaus(images: Tensor, level: float) -> Tensor:
    """Pixels in a 3 x 3 patch of one value of at least `level`."""
    bright = _where(images, operator.ge, level)
    if min(images.shape[1:]) < 3 or not has_any(
        _spread(_spread(bright, 1, 3, erode=True), 2, 3, erode=True)
    ):
        return torch.zeros_like(bright)
    middle = images[:, :, 1:-1]
    rows = (middle >= level) & (middle == images[:, :, :-2]) & (middle == images[:, :, 2:])
    centre = middle[:, 1:-1]
    flat = _spread(rows, 1, 3, erode=True) & (centre == middle[:, :-2]) & (centre == middle[:, 2:])
    return _spread(_spread(flat, 1, 3, erode=False), 2, 3, erode=False)


def _at(padded: Tensor, y: int, x: int) -> Tensor:
    return padded[:, 2 + y : padded.shape[1] - 2 + y, 2 + x : padded.shape[2] - 2 + x]


def _beside(images: Tensor) -> tuple[Tensor, Tensor]:
    """Of the four lines through each pixel, the lowest higher side; and the padded images."""
    padded = F.pad(images, (2, 2, 2, 2), mode="reflect")
    lowest, side = _at(padded, 0, 1).maximum(_at(padded, 0, -1)), torch.empty_like(images)
    for x in (-1, 0, 1):
        lowest.clamp_(max=torch.maximum(_at(padded, 1, x), _at(padded, -1, -x), out=side))
    return lowest, padded


def surroundings(images: Tensor) -> Tensor:
    """The highest that each pixel can be if it is part of something that the optics blurred.

    A dot or a thin streak through the pixel does not raise it; the flanks of a real spot do.
    """
    if min(images.shape[1:]) < 3:
        return images
    beside, padded = _beside(images)
    foot = reduce(torch.minimum, (_at(padded, y, x) for y in (-2, 2) for x in (-2, 2)))
    return beside.add((beside - foot).clamp_(min=0), alpha=1.5)


def _falls_below(images: Tensor, level: Tensor | float) -> bool:
    return bool((images.amin() < level - _SPIKE_HEIGHT).any())


def spikes(stabilised: Tensor, darkest: Tensor, missing: Tensor) -> Tensor:
    """Hot pixels and cosmic rays, and dead pixels far below the image's `darkest` level."""

    def stand_out(images: Tensor) -> Tensor:
        # A missing neighbour might have had any value, so no pixel stands above it.
        around = overwritten(images, missing, 1e15)
        # Most planes have none even over the pixels beside them, which is quicker to tell.
        if min(images.shape[1:]) < 3 or not _falls_below(_beside(around)[0].sub_(images), 0):
            return torch.zeros_like(missing)
        return _where(images - surroundings(around), operator.gt, _SPIKE_HEIGHT)

    found = stand_out(stabilised)
    if _falls_below(stabilised, darkest):
        found |= (stabilised < darkest - _SPIKE_HEIGHT) & stand_out(-stabilised)
    return found


def form_a_pattern(found: Tensor) -> bool:
    """Whether spikes are many and side by side, as on the ridges of structured light."""
    if not has_any(found):
        return False
    return bool((found & (_box_mean(found.float(), 2) > 1.5 / 25)).float().mean() > MORE_THAN_HOT)


def without_pits(stabilised: Tensor, darkest: Tensor) -> Tensor:
    """An sCMOS camera's noisiest pixels fall far below the background, which upsets the network."""
    padded = F.pad(stabilised, (1, 1, 1, 1), value=-torch.inf)
    lowest = padded[:, :-2, 1:-1].minimum(padded[:, 2:, 1:-1])
    lowest.clamp_(max=padded[:, 1:-1, :-2]).clamp_(max=padded[:, 1:-1, 2:])
    return lowest.sub_(_PIT).clamp_(max=darkest + _PIT).clamp_(min=stabilised)


def _box_mean(images: Tensor, radius: int) -> Tensor:
    side = 2 * radius + 1
    padded = F.pad(images, (radius,) * 4)
    return F.avg_pool2d(F.avg_pool2d(padded, (side, 1), 1), (1, side), 1)


def filled(images: Tensor, missing: Tensor) -> Tensor:
    """`missing` pixels replaced by the mean of the nearest others; far ones stay."""
    return filled_without_looking(images, missing) if has_any(missing) else images


def filled_without_looking(images: Tensor, missing: Tensor) -> Tensor:
    """As `filled`, and never waiting for a GPU."""
    present = (~missing).float()
    known = images.masked_fill(missing, 0)
    for radius in _FILL_RADII:
        share = _box_mean(present, radius)
        reached = missing & (share > 0)
        images = torch.where(reached, _box_mean(known, radius) / share, images)
        missing = missing & ~reached
        if missing.is_cpu and not has_any(missing):
            break
    return images


def local_range(raw: Tensor, missing: Tensor) -> tuple[Tensor, Tensor]:
    """The darkest and the brightest value within 8 to 15 pixels of each pixel.

    Keeping a result between them leaves blank areas exactly as they are, and allows no negative
    photon counts and nothing above saturation.
    """

    def nearby(sign: int, extreme: Callable[[Tensor, int], Tensor]) -> Tensor:
        images = pad_to_grid(overwritten(raw, missing, -sign * torch.inf))
        cells = extreme(extreme(images.unflatten(1, (-1, GRID)), 2).unflatten(2, (-1, GRID)), 3)
        cells = sign * widened(sign * cells).nan_to_num_(neginf=0)
        return repeated(cells, GRID)[:, : raw.shape[1], : raw.shape[2]]

    return nearby(-1, torch.amin), nearby(1, torch.amax)
