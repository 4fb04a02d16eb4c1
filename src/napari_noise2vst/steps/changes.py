"""Giving back the motion and flicker that a plane's neighbours averaged away.

A shift is small in each pixel and plain over an object. So in small windows, each neighbour is
projected on three shapes: the result's two gradients, which a shift adds, and its detail, which a
change of brightness scales. Where a projection varies between frames more than noise can, and
faster than the neighbours' mean could follow, the plane gets its own raw value of it back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.networks.layers import CELL, cell_sums, halved, ramp
from napari_noise2vst.steps.neighbours import Neighbour, Rectangle, less

HALO = 32
_SIGNIFICANT = (2.8, 3.8)  # In deviations, of a projection's variance.
# How many frames each way a smooth course is fitted to, and the neighbours' weight from which
# their mean cannot follow what that course leaves.
_TIME_SCALES = ((3, 1.6), (12, 4.5))
_FAINTEST = 3.0  # A shape's energy in noise variances. With less, no change in it could be plain.


def _windows(cells: Tensor) -> Tensor:
    """The sum of each 2 x 2 cells, one more along each axis than there are cells."""
    padded = F.pad(cells, (1, 1, 1, 1))
    rows = padded[..., 1:, :] + padded[..., :-1, :]
    return rows[..., 1:] + rows[..., :-1]


def _over_pixels(windows: Tensor) -> Tensor:
    cells = F.avg_pool2d(windows, 2, 1)[None]
    return F.interpolate(cells, scale_factor=float(CELL), mode="bilinear")[0]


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
    """The shapes of one plane, and in which windows they change."""

    shapes: Tensor
    share: Tensor  # Over their energy.

    def missing(self, removed: Tensor) -> Tensor:
        """The part of what was `removed`, in noise deviations, that is such a change."""
        left = pad_to_grid(removed).clone()
        for shape, own in [*zip(self.shapes, self.share, strict=True)] * 2:
            left -= shape * _over_pixels(own[None] * _windows(cell_sums(shape * left)))[0]
        return removed - left[: removed.shape[0], : removed.shape[1]]

    def variance(self, like: Tensor) -> Tensor:
        """Of the white noise that comes back with it."""
        return (self.shapes.square() * _over_pixels(self.share)).sum(0)[*map(slice, like.shape)]


def find(
    noisy: Tensor,
    denoised: Tensor,
    weight: Tensor,
    neighbours: Sequence[Neighbour],
    place: Rectangle,
    deviation: float,
) -> Plain | None:
    """In one plane, if there are any.

    It is the rectangle at `place` of its `neighbours`, which had that `weight` in all.
    `deviation` is the noise's on coarse scales.
    """
    result = pad_to_grid(denoised)
    detail = result - coarse_part(result[None, None])[0, 0]
    shapes = torch.stack([*torch.gradient(detail), detail])
    energy = _windows(cell_sums(shapes.square())).add_(1e-6)
    weight = F.avg_pool2d(
        halved(halved(pad_to_grid(weight)))[None], 2, 1, 1, count_include_pad=False
    )
    matters = ramp(energy, (_FAINTEST / 2, _FAINTEST))
    if not neighbours or not ((matters > 0) & (weight > _TIME_SCALES[0][1] / 2)).any():
        return None

    def projected(difference: Tensor) -> Tensor:
        return cell_sums(shapes * pad_to_grid(difference))

    cells = [
        projected(noisy - denoised),
        *(projected(less(one, denoised, place)) for one in neighbours),
    ]
    scores = _windows(torch.stack(cells)).div_(energy.sqrt() * deviation).flatten(1)
    plain = torch.zeros_like(energy)
    for frames, needed in _TIME_SCALES:
        leaves, freedom = _detrending((0, *(one.distance for one in neighbours)), frames)
        power = (leaves.to(scores) @ scores).square_().sum(0).view_as(energy)
        # A mean square's cube root is nearly Gaussian (Wilson and Hilferty).
        z = (power.pow_(1 / 3) - 1 + 2 / (9 * freedom)) * (4.5 * freedom) ** 0.5
        plain = plain.maximum(ramp(z, _SIGNIFICANT) * ramp(weight, (0.7 * needed, 1.3 * needed)))
    if not (plain := plain * matters).any():
        return None
    return Plain(shapes, F.max_pool2d(plain, 3, 1, 1) * matters / energy)
