"""The means of the planes before and after a plane, each moved and brightened to match it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_noise2vst.networks.gate import RINGS
from napari_noise2vst.run.matching import Match


@dataclass(frozen=True)
class Neighbour:
    distance: int
    match: Match
    noisy: Tensor  # Stabilised, over the whole window.
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.


def _overlap(wanted: slice, shift: int, size: int) -> tuple[slice, slice]:
    """The part of `wanted` whose shifted pixels exist: from its start, and where they are."""
    first = max(wanted.start + shift, 0)
    last = max(first, min(wanted.stop + shift, size))
    return slice(first - shift - wanted.start, last - shift - wanted.start), slice(first, last)


def add_means(
    neighbours: Sequence[Neighbour], place: tuple[slice, slice], means: Tensor, counts: Tensor
) -> None:
    """Fill the zeros of (rings, H, W) `means` and `counts`, for the rectangle at `place`."""
    for (first, last), total, count in zip(RINGS, means, counts, strict=True):
        everywhere = offset_everywhere = 0.0
        for one in (one for one in neighbours if first <= one.distance <= last):
            match = one.match
            weight = min(1.0, match.factor**-2)  # Brightening a plane brightens its noise.
            shifts = (match.down, match.right)
            to, source = zip(*map(_overlap, place, shifts, one.noisy.shape), strict=True)
            if one.present is None:
                total[to].add_(one.noisy[source], alpha=weight * match.factor)
                if total[to].shape == total.shape:
                    everywhere += weight
                    offset_everywhere += weight * match.offset
                else:
                    total[to].add_(weight * match.offset)
                    count[to].add_(weight)
            else:
                matched = (one.noisy[source] * match.factor).add_(match.offset)
                total[to].addcmul_(matched, one.present[source], value=weight)
                count[to].add_(one.present[source], alpha=weight)
        count.add_(everywhere)
        total.add_(offset_everywhere).div_(torch.clamp(count, min=1e-6))
