"""The means of the planes before and after a plane, each moved and brightened to match it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.filters import CELL, binomial, cell_sums, in_blocks
from napari_noise2vst.networks.gate import RINGS, as_candidates
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.steps.parts import Rectangle
from napari_noise2vst.steps.sparse import Windows
from napari_noise2vst.survey.registration import Registration


def _overlap(wanted: slice, shift: int, size: int) -> tuple[slice, slice]:
    """The part of `wanted` whose shifted pixels exist: from its start, and where they are."""
    first = max(wanted.start + shift, 0)
    last = max(first, min(wanted.stop + shift, size))
    return slice(first - shift - wanted.start, last - shift - wanted.start), slice(first, last)


@dataclass(frozen=True)
class Helping:
    """A stabilised plane over a whole window, ready to help others."""

    noisy: Tensor
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.
    cells: Tensor  # The sums of those that are whole.

    @classmethod
    def of(cls, noisy: Tensor, present: Tensor | None) -> "Helping":
        height, width = (size // CELL for size in noisy.shape)
        return cls(noisy, present, cell_sums(noisy)[:height, :width])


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

    def less(self, pixels: Tensor, windows: Windows, corner: tuple[int, int]) -> Tensor:
        """Itself less these of a plane, from `corner` on, with at most unit noise; else 0."""
        by, noisy, present = self.registration, self.plane.noisy, self.plane.present
        corner = corner[0] + by.down, corner[1] + by.right
        difference = windows.take(noisy, *corner).mul_(by.factor).add_(by.offset).sub_(pixels)
        if present is not None:
            difference *= windows.take(present, *corner)
        elif (inside := windows.inside(noisy, *corner)) is not None:
            difference *= inside
        return difference if by.factor <= 1 else difference.div_(by.factor)

    def less_in_cells(self, own: Tensor, place: Rectangle) -> Tensor:
        """The same for sums over the cells of a plane's rectangle, which are `own` in the plane."""
        by, cells = self.registration, tuple(slice(p.start // CELL, p.stop // CELL) for p in place)
        if self.is_in_step:
            sums = self.plane.cells[cells]
        else:
            to, pixels, present = self.over(place)
            moved = own.new_full([part.stop - part.start for part in place], torch.nan)
            moved[to] = pixels / present
            sums = cell_sums(moved)[
                : cells[0].stop - cells[0].start, : cells[1].stop - cells[1].start
            ]
        found, (height, width) = torch.zeros_like(own), sums.shape
        whole = found[:height, :width].sub_(own[:height, :width]).add_(sums, alpha=by.factor)
        whole.add_(by.offset * CELL**2).div_(max(1, by.factor)).nan_to_num_(0, 0, 0)
        return found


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
