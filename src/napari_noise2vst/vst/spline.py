"""The piecewise-linear spline, differentiable in its knots and values."""

from functools import cache

import torch
from torch import Tensor

_WORTH_A_LOOKUP = 2**17  # Points.


def _pick(table: Tensor, index: Tensor) -> Tensor:
    # On each kind of device, the lookup whose gradient adds up in a fixed order.
    if table.is_cpu:
        return table.index_select(0, index.flatten()).view(index.shape)
    return table[index]


def _searched(points: Tensor, knots: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    segment = torch.bucketize(points.detach().contiguous(), knots.detach()[1:-1])
    slopes = values.diff() / knots.diff()
    intercepts, slope = values[:-1] - slopes * knots[:-1], _pick(slopes, segment)
    return torch.addcmul(_pick(intercepts, segment), slope, points), slope


@cache
def _cells() -> tuple[Tensor, Tensor]:
    """For each value of a float32's upper 16 bits, the two ends of the numbers that have it."""
    with torch.inference_mode(False):
        bits = torch.arange(2**16, dtype=torch.int32, device="cpu") << 16
        first, last = (one.view(torch.float32).nan_to_num(0, 0, 0) for one in (bits, bits + 2**16))
        return first, last


def _cell_of(points: Tensor) -> Tensor:
    return (points.contiguous().view(torch.int32) >> 16).bitwise_and_(0xFFFF)


class Lookup:
    """The spline as a table of chords, each under 1% wide. Three times faster than a search."""

    def __init__(self, knots: Tensor, values: Tensor) -> None:
        first, last = (ends.to(knots.device) for ends in _cells())
        slopes = values.diff() / knots.diff()
        intercepts = values[:-1] - slopes * knots[:-1]
        segment = torch.bucketize(first, knots[1:-1], out_int32=True)
        self._slopes, self._intercepts = _pick(slopes, segment), _pick(intercepts, segment)
        bent = _cell_of(knots[1:-1])
        bent = torch.cat([bent, (bent - 1).clamp(min=0)])
        start, end = (_searched(ends[bent], knots, values)[0] for ends in (first, last))
        width = last[bent] - first[bent]
        slope = torch.where(width.abs() > 1e-7, (end - start) / width, self._slopes[bent])
        self._slopes[bent], self._intercepts[bent] = slope, start - slope * first[bent]

    def slope(self, points: Tensor) -> Tensor:
        return _pick(self._slopes, _cell_of(points))

    def with_slope(self, points: Tensor) -> tuple[Tensor, Tensor]:
        slope = _pick(self._slopes, cell := _cell_of(points))
        return _pick(self._intercepts, cell).addcmul_(slope, points), slope

    def __call__(self, points: Tensor) -> Tensor:
        return self.with_slope(points)[0]


def interpolate_with_slope(points: Tensor, knots: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    is_learning = points.requires_grad or knots.requires_grad or values.requires_grad
    if is_learning or points.numel() < _WORTH_A_LOOKUP:
        return _searched(points, knots, values)
    return Lookup(knots, values).with_slope(points)


def interpolate(points: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """The spline through (`knots`, `values`) at `points`, continued straight past its ends."""
    return interpolate_with_slope(points, knots, values)[0]


def from_rises(first: Tensor, log_rises: Tensor) -> Tensor:
    """Increasing values, whatever the parameters are."""
    rises = log_rises.exp()
    # A product with a triangle of ones, because CUDA's cumsum adds in no fixed order.
    earlier = torch.ones(len(rises) + 1, len(rises), device=rises.device).tril(-1)
    return first + (earlier * rises).sum(1)
