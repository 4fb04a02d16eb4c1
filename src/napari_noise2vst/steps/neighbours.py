"""The means of the planes before and after a plane, each moved and brightened to match it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.gate import RINGS, as_candidates
from napari_noise2vst.networks.layers import CELL, cell_sums, in_blocks
from napari_noise2vst.networks.table import GRID
from napari_noise2vst.steps.parts import Rectangle
from napari_noise2vst.steps.sparse import Windows
from napari_noise2vst.survey.registration import Registration


@dataclass(frozen=True)
class Neighbour:
    distance: int
    registration: Registration
    noisy: Tensor  # Stabilised, over the whole window.
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.

    def less(self, pixels: Tensor, windows: Windows, corner: tuple[int, int]) -> Tensor:
        """Itself less these of a plane, from `corner` on, with at most unit noise; else 0."""
        by = self.registration
        corner = corner[0] + by.down, corner[1] + by.right
        difference = windows.take(self.noisy, *corner).mul_(by.factor).add_(by.offset).sub_(pixels)
        if self.present is not None:
            difference *= windows.take(self.present, *corner)
        elif (inside := windows.inside(self.noisy, *corner)) is not None:
            difference *= inside
        return difference if by.factor <= 1 else difference.mul_(_weight(by) ** 0.5)

    def in_cells(self, own: Tensor, place: Rectangle) -> Tensor:
        """Its sums over the cells of a plane's rectangle; the plane's `own` where it lacks any."""
        by = self.registration
        if by.down == by.right == 0 and self.present is None and _is_in_cells(place):
            return cell_sums(self.noisy[place]).mul_(by.factor).add_(by.offset * CELL**2)
        to, matched, present = _matched(self, place)
        pixels = own.new_full([CELL * size for size in own.shape], torch.nan)
        pixels[to] = matched.div_(present)
        sums = cell_sums(pixels)
        return sums.where(sums.isfinite(), own)


def _is_in_cells(place: Rectangle) -> bool:
    return not any((part.stop - part.start) % CELL for part in place)


def _overlap(wanted: slice, shift: int, size: int) -> tuple[slice, slice]:
    """The part of `wanted` whose shifted pixels exist: from its start, and where they are."""
    first = max(wanted.start + shift, 0)
    last = max(first, min(wanted.stop + shift, size))
    return slice(first - shift - wanted.start, last - shift - wanted.start), slice(first, last)


def _weight(registration: Registration) -> float:
    return min(1.0, registration.factor**-2)  # Brightening a plane brightens its noise.


def _matched(one: Neighbour, place: Rectangle) -> tuple[Rectangle, Tensor, Tensor | int]:
    """The part of the rectangle that a neighbour covers, its pixels there, and which it has."""
    by = one.registration
    (rows, source_rows), (columns, source_columns) = map(
        _overlap, place, (by.down, by.right), one.noisy.shape
    )
    pixels = (one.noisy[source_rows, source_columns] * by.factor).add_(by.offset)
    present = 1 if one.present is None else one.present[source_rows, source_columns]
    return (rows, columns), pixels, present


def _in_step(image: Tensor, ring: Sequence[Neighbour], place: Rectangle) -> tuple[Tensor, float]:
    """The mean of planes that cover the rectangle less `image`, and how many they count for."""
    count = sum(_weight(one.registration) for one in ring)
    difference = (
        sum(_weight(one.registration) * one.registration.offset for one in ring) / count - image
    )
    for one in ring:
        difference.add_(
            one.noisy[place], alpha=_weight(one.registration) * one.registration.factor / count
        )
    return difference, count


def _anyhow(image: Tensor, ring: Sequence[Neighbour], place: Rectangle) -> tuple[Tensor, Tensor]:
    """The same for planes that have moved, or lack pixels."""
    total, count = image.new_zeros(2, *image.shape)
    for one in ring:
        (to, matched, present), weight = _matched(one, place), _weight(one.registration)
        total[to].add_(matched.mul_(present), alpha=weight)
        count[to].add_(present, alpha=weight)
    return total.div_(count.clamp(min=1e-6)).sub_(image), count


def of_neighbours(
    images: Tensor, neighbours: Sequence[Sequence[Neighbour]], place: Rectangle
) -> tuple[Tensor, Tensor]:
    """The gate's candidates for (N, H, W) `images`, which are the rectangle at `place`."""
    height, width = (-(-size // GRID) * GRID // CELL for size in images.shape[1:])
    differences = images.new_empty(len(images), len(RINGS), CELL**2, height, width)
    counts = images.new_empty(len(images), len(RINGS), height, width)
    for at in np.ndindex(len(images), len(RINGS)):
        image, (first, last) = images[at[0]], RINGS[at[1]]
        ring = [one for one in neighbours[at[0]] if first <= one.distance <= last]
        if not ring:
            differences[at] = counts[at] = 0
            continue
        is_in_step = all(one.registration.down == one.registration.right == 0 for one in ring)
        masks = [one.present[place] for one in ring if one.present is not None]
        if is_in_step and not masks:
            difference, counts[at] = _in_step(image, ring, place)
            differences[at].unflatten(0, (CELL, CELL)).copy_(in_blocks(pad_to_grid(difference)))
            continue
        whole = _anyhow(image, ring, place)
        if is_in_step:  # To the last bit what a tile without the holes gets.
            is_full = torch.stack(masks).amin(0) > 0
            difference, count = _in_step(image, ring, place)
            whole = (
                torch.where(is_full, difference, whole[0]),
                torch.where(is_full, count, whole[1]),
            )
        candidates = as_candidates(*(pad_to_grid(part)[None, None] for part in whole))
        differences[at], counts[at] = (part[0, 0] for part in candidates)
    return differences, counts
