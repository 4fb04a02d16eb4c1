"""The piecewise-linear spline, differentiable in its knots and values."""

import torch
from torch import Tensor


def _pick(table: Tensor, index: Tensor) -> Tensor:
    # On each kind of device, the lookup whose gradient adds up in a fixed order.
    if table.is_cpu:
        return table.index_select(0, index.flatten()).view(index.shape)
    return table[index]


def interpolate_with_slope(points: Tensor, knots: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    segment = torch.bucketize(points.detach().contiguous(), knots.detach()[1:-1])
    slopes = values.diff() / knots.diff()
    intercepts, slope = values[:-1] - slopes * knots[:-1], _pick(slopes, segment)
    return torch.addcmul(_pick(intercepts, segment), slope, points), slope


def interpolate(points: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """The spline through (`knots`, `values`) at `points`, continued straight past its ends."""
    return interpolate_with_slope(points, knots, values)[0]


def from_rises(first: Tensor, log_rises: Tensor) -> Tensor:
    """Increasing values, whatever the parameters are."""
    rises = log_rises.exp()
    # A product with a triangle of ones, because CUDA's cumsum adds in no fixed order.
    earlier = torch.ones(len(rises) + 1, len(rises), device=rises.device).tril(-1)
    return first + (earlier * rises).sum(1)
