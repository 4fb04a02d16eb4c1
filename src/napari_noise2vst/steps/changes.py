"""Giving back the motion and flicker that a plane's neighbours averaged away.

A shift is small in each pixel and plain over an object. So in small windows, each neighbour is
projected on three shapes: the result's two gradients, which a shift adds, and its detail, which a
change of brightness scales. Where a projection varies between frames more than noise can, and
faster than the neighbours' mean could follow, the plane gets its own raw value of it back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.filters import CELL, cell_sums, of_two_by_two, ramp, widened
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.steps.neighbours import Neighbour
from napari_noise2vst.steps.parts import Rectangle, parts_of, within
from napari_noise2vst.steps.sparse import Windows

HALO = 32
_SIGNIFICANT = (2.8, 3.8)  # In deviations, of a projection's variance.
# How many frames each way a smooth course is fitted to, and the neighbours' weight from which
# their mean cannot follow what that course leaves.
_TIME_SCALES = ((3, (1.7, 3.4)), (12, (7.0, 11.0)))
# Each shape's energy in noise variances, with less than which no change could be plain. The detail
# of a spot is faintest just when it goes dark.
_FAINTEST = ((5.0, 10.0), (5.0, 10.0), (1.5, 3.0))


@lru_cache(maxsize=128)
def _detrending(times: tuple[int, ...], width: int) -> tuple[Tensor, float]:
    """What a moving parabola leaves, as a matrix that keeps unit noise so; and its freedom."""
    at, left = np.array(times), np.eye(len(times))
    for row, time in zip(left, times, strict=True):
        near = np.abs(at - time) <= width
        row[near] -= np.linalg.pinv(np.vander(at[near] - time, min(3, near.sum() - 1) or 1))[-1]
    covariance = left @ left.T
    total = covariance.trace()
    return torch.from_numpy(left / total**0.5).float(), float(total**2 / np.sum(covariance**2))


@dataclass(frozen=True)
class Plain:
    """The windows of one part in which something changes, and its shapes there."""

    windows: Windows
    shapes: Tensor
    share: Tensor  # Over their energy.

    def missing(self, removed: Tensor) -> Tensor:
        left = taken = self.windows.take(removed)
        for shape, own in [*zip(self.shapes, self.share, strict=True)] * 2:
            amounts = own * self.windows.sums((shape * left).sum(0))
            left = left.addcmul(shape, self.windows.over_pixels(amounts), value=-1)
        return self.windows.image(taken - left)

    def variance(self) -> Tensor:
        shares = self.windows.over_pixels(self.share)
        return self.windows.image((self.shapes.square() * shares).sum(0))


def _in_windows(images: Tensor) -> Tensor:
    return of_two_by_two(F.pad(cell_sums(images), (1, 1, 1, 1)))


def _shapes(denoised: Tensor) -> Tensor:
    result = pad_to_grid(denoised)
    detail = result - coarse_part(result[None, None])[0, 0]
    padded, shapes = (
        F.pad(detail[None], (1, 1, 1, 1), "replicate")[0],
        result.new_empty(3, *detail.shape),
    )
    torch.sub(padded[2:, 1:-1], padded[:-2, 1:-1], out=shapes[0]).mul_(0.5)
    torch.sub(padded[1:-1, 2:], padded[1:-1, :-2], out=shapes[1]).mul_(0.5)
    shapes[2] = detail
    return shapes[:, : denoised.shape[0], : denoised.shape[1]]


def _in_a_part(
    noisy: Tensor,
    denoised: Tensor,
    weight: Tensor,
    neighbours: Sequence[Neighbour],
    corner: tuple[int, int],
    deviation: float,
) -> Plain | None:
    shapes = _shapes(denoised)
    energy = torch.stack([_in_windows(shape.square()) for shape in shapes]).add_(1e-6)
    weight, matters = (
        _in_windows(weight) / (2 * CELL) ** 2,
        torch.stack(list(map(ramp, energy, _FAINTEST))),
    )
    is_examined = (matters.amax(0) > 0) & (weight > _TIME_SCALES[0][1][0])
    if not neighbours or not is_examined.any():
        return None
    windows = Windows(is_examined, denoised.shape)
    own, result = windows.take(shapes), windows.take(denoised)
    cells = own.new_empty(1 + len(neighbours), *own[:, 0].shape)
    torch.sum(own * (windows.take(noisy) - result), 1, out=cells[0])
    for projections, one in zip(cells[1:], neighbours, strict=True):
        torch.sum(own * one.less(result, windows, corner), 1, out=projections)
    scores = windows.sums(cells).div_(windows.chosen(energy).sqrt() * deviation)
    found = torch.zeros_like(scores[0])
    for frames, needed in _TIME_SCALES:
        leaves, freedom = _detrending((0, *(one.distance for one in neighbours)), frames)
        power = (leaves.to(scores) @ scores.flatten(1)).square_().sum(0).view_as(found)
        # A mean square's cube root is nearly Gaussian (Wilson and Hilferty).
        z = (power.pow_(1 / 3) - 1 + 2 / (9 * freedom)) * (4.5 * freedom) ** 0.5
        found.clamp_(min=ramp(z, _SIGNIFICANT) * ramp(windows.chosen(weight), needed))
    plain = torch.zeros_like(energy)
    plain[:, is_examined] = found
    share = widened(plain * matters) * matters / energy
    if not (is_changing := share.amax(0) > 0).any():
        return None
    windows = Windows(is_changing, denoised.shape)
    return Plain(windows, windows.take(shapes), windows.chosen(share))


@dataclass(frozen=True)
class Changes:
    """Those of one plane, which is examined in parts so that memory stays small."""

    parts: Sequence[tuple[Rectangle, Rectangle, Plain]]  # A core, and that with its halo.

    def _put_together(self, like: Tensor, of_a_part: Callable[[Plain, Tensor], Tensor]) -> Tensor:
        whole = torch.zeros_like(like)
        for core, wide, plain in self.parts:
            whole[core] = of_a_part(plain, like[wide])[within(core, wide)]
        return whole

    def missing(self, removed: Tensor) -> Tensor:
        """The part of what was `removed`, in noise deviations, that is such a change."""
        return self._put_together(removed, Plain.missing)

    def variance(self, like: Tensor) -> Tensor:
        """Of the white noise that comes back with it."""
        return self._put_together(like, lambda plain, _: plain.variance())


def find(
    noisy: Tensor,
    denoised: Tensor,
    weight: Tensor,
    neighbours: Sequence[Neighbour],
    place: Rectangle,
    deviation: float,
) -> Changes | None:
    """In one plane, if there are any.

    It is the rectangle at `place` of its `neighbours`, which had that `weight` in all.
    `deviation` is the noise's on coarse scales.
    """
    parts = []
    for core, wide in parts_of(denoised, HALO):
        corner = place[0].start + wide[0].start, place[1].start + wide[1].start
        if plain := _in_a_part(
            noisy[wide], denoised[wide], weight[wide], neighbours, corner, deviation
        ):
            parts.append((core, wide, plain))
    return Changes(parts) if parts else None
