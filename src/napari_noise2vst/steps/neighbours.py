"""The means of the planes before and after a plane, each moved and brightened to match it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.filters import CELL, binomial, halved, in_blocks
from napari_noise2vst.networks.gate import RINGS, as_candidates
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.steps.parts import in_cells
from napari_noise2vst.steps.shapes.kind import Series
from napari_noise2vst.survey.registration import Registration

_WORTH_KEEPING = 2**21  # Pixels. The quarters of a larger plane are made again for each use.


def _overlap(wanted: slice, shift: int, size: int) -> tuple[slice, slice]:
    """The part of `wanted` whose shifted pixels exist: from its start, and where they are."""
    first = max(wanted.start + shift, 0)
    last = max(first, min(wanted.stop + shift, size))
    return slice(first - shift - wanted.start, last - shift - wanted.start), slice(first, last)


def _in_quarters(image: Tensor) -> Tensor:
    """(4, rows, columns): the means of each cell's 2 x 2 blocks, NaN beyond the image."""
    height, width = image.shape
    if height % CELL or width % CELL:
        image = F.pad(image, (0, -width % CELL, 0, -height % CELL), value=torch.nan)
    return in_blocks(halved(image), 2).flatten(0, 1)


@dataclass(frozen=True)
class Helping:
    """A stabilised plane over a whole window, ready to help others."""

    noisy: Tensor
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.

    @cached_property
    def quarters(self) -> Tensor:
        return _in_quarters(self.noisy)


@dataclass(frozen=True)
class Neighbour:
    distance: int
    registration: Registration
    plane: Helping

    @property
    def is_in_step(self) -> bool:
        """Whether it has each pixel of the plane, in the same place."""
        return self.registration.down == self.registration.right == 0 and self.plane.present is None

    def over(self, place: Rectangle) -> tuple[Rectangle, Tensor, Tensor | float]:
        """The part of a plane's rectangle that it covers, its pixels there, and which it has."""
        by, noisy, present = self.registration, self.plane.noisy, self.plane.present
        to, source = zip(*map(_overlap, place, (by.down, by.right), noisy.shape), strict=True)
        return (to[0], to[1]), noisy[source], 1.0 if present is None else present[source]

    def quarters(self, place: Rectangle) -> Tensor:
        """Over a plane's rectangle; NaN where it lacks a pixel."""
        if self.is_in_step and self.plane.noisy.numel() <= _WORTH_KEEPING:
            return self.plane.quarters[:, *in_cells(place)]
        (to, pixels, present), shape = self.over(place), [one.stop - one.start for one in place]
        pixels = pixels / present if isinstance(present, Tensor) else pixels
        margin = to[1].start, shape[1] - to[1].stop, to[0].start, shape[0] - to[0].stop
        return _in_quarters(F.pad(pixels, margin, value=torch.nan) if any(margin) else pixels)


def series_of(
    noisy: Tensor, denoised: Tensor, neighbours: Sequence[Neighbour], place: Rectangle
) -> Series:
    """Of a plane, which is the rectangle at `place`. None has over unit noise in a pixel."""
    less = _in_quarters(denoised).neg()
    frames = less.new_empty(1 + len(neighbours), *less.shape)
    torch.add(less, _in_quarters(noisy), out=frames[0])
    for frame, one in zip(frames[1:], neighbours, strict=True):
        by = one.registration
        torch.add(less, one.quarters(place), alpha=by.factor, out=frame).add_(by.offset)
        if by.factor > 1:
            frame /= by.factor
    return Series((0, *(one.distance for one in neighbours)), frames.nan_to_num_(0, 0, 0))


def _blurred(image: Tensor) -> Tensor:
    return binomial(F.pad(image[None], (1, 1, 1, 1), mode="replicate"), 1)[0]


def _mean(image: Tensor, ring: Sequence[Neighbour], place: Rectangle) -> tuple[Tensor, Tensor]:
    """Of a ring's planes, less `image`; and how many there are, at each pixel or (1, 1) at all.

    The gate judges a plane's finest detail by that of its neighbours, so their noise must not be
    brightened with them. Only their coarser part is.
    """
    is_even = all(one.is_in_step for one in ring)
    total = torch.zeros_like(image)
    count, offsets = image.new_zeros(2, *((1, 1) if is_even else image.shape))
    brighter = total.clone() if any(one.registration.factor != 1 for one in ring) else None
    for one in ring:
        (to, pixels, present), by = one.over(place), one.registration
        pixels = pixels * present if isinstance(present, Tensor) else pixels
        total[to].add_(pixels)
        count[to].add_(present)
        offsets[to].add_(present * by.offset)
        if brighter is not None:
            brighter[to].add_(pixels * (by.factor - 1))
    some = count.clamp(min=1)
    added = (
        offsets / some
        if brighter is None
        else _blurred(brighter.add_(offsets)) / _blurred(count).clamp_(min=1e-3)
    )
    return total.div_(some).add_(added).sub_(image), count


def of_neighbours(
    images: Tensor, neighbours: Sequence[Sequence[Neighbour]], place: Rectangle
) -> tuple[Tensor, Tensor]:
    """The gate's candidates for (N, H, W) `images`, which are the rectangle at `place`."""
    height, width = (-(-size // GRID) * GRID // CELL for size in images.shape[1:])
    differences = images.new_empty(len(images), len(RINGS), CELL**2, height, width)
    counts = images.new_empty(len(images), len(RINGS), height, width)
    for at in np.ndindex(len(images), len(RINGS)):
        image, (first, last) = images[at[0]], RINGS[at[1]]
        if not (ring := [one for one in neighbours[at[0]] if first <= one.distance <= last]):
            differences[at] = counts[at] = 0
            continue
        difference, count = _mean(image, ring, place)
        if count.numel() == 1:
            differences[at].unflatten(0, (CELL, CELL)).copy_(in_blocks(pad_to_grid(difference)))
            counts[at] = count
        else:
            found = as_candidates(*(pad_to_grid(one)[None, None] for one in (difference, count)))
            differences[at], counts[at] = (part[0, 0] for part in found)
    return differences, counts
