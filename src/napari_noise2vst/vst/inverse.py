"""The bias of the algebraic inverse, measured so that mean intensities come back right."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.vst import pixels
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.transform import Floats

_MOST_NODES = 10
_CELLS = 512
_STIFFNESS = 300  # A node needs about this many pixels to depart from its neighbours.
_MOST_ROUNDS = 12


def hats(points: Floats, nodes: Floats) -> Floats:
    """The weight of each node at each point, held constant beyond the outer nodes."""
    return np.stack([np.interp(points, nodes, row) for row in np.eye(len(nodes))], 1)


def measure_bias(
    raw: Tensor, denoised: Tensor, usable: Tensor, knots: Tensor, values: Tensor
) -> Floats:
    """What to add to the algebraic inverse at each knot, so that `denoised` averages to `raw`."""
    darkest, brightest = pixels.local_range(raw, ~usable)
    chosen = (usable & (darkest < brightest)).numpy()
    if not chosen.any():
        return np.zeros(len(values))
    algebraic = interpolate(denoised, values, knots)
    # The bias is the transform's curvature at work. The part of raw minus result that is linear in
    # the removed noise also rises with the result, but adding it back would only add contrast.
    slope = 2 * (
        interpolate(denoised + 0.25, values, knots) - interpolate(denoised - 0.25, values, knots)
    )
    removed = interpolate(raw, knots, values) - denoised
    removed -= (slope * removed)[chosen].sum() / slope[chosen].sum()
    unbiased = raw - slope * removed
    smoothed = F.avg_pool2d(denoised, 5, 1, 2, count_include_pad=False)
    around, own, floor, ceiling, result, target = (
        image.numpy()[chosen]
        for image in (smoothed, denoised, darkest, brightest, algebraic, unbiased)
    )
    low, high = np.quantile(around[::7], [0.002, 0.9995]).astype(float)
    high = max(high, low + 0.1)
    # Bias changes over about a noise deviation, and fastest at the dark end.
    count = int(np.clip((high - low) / 0.5, 1, _MOST_NODES))
    bulk = np.quantile(around[::7], 0.97)
    power = 1.5 if bulk - low > 0.2 * (high - low) else 3
    nodes = low + (high - low) * np.linspace(0, 1, count) ** power

    def cell(points: NDArray[np.float32]) -> NDArray[np.intp]:
        share = (points.clip(low, high) - low) / (high - low)
        return np.asarray(np.rint(share * (_CELLS - 1)), np.intp)

    weights = hats(np.linspace(low, high, _CELLS), nodes)
    group, own_cell = cell(around), cell(own)
    joint = np.bincount(group * _CELLS + own_cell, minlength=_CELLS**2).reshape(_CELLS, _CELLS)
    system = weights.T @ (joint @ weights)
    # The penalty on differences between nodes sums to zero, so the overall mean is still exact.
    differences, support = np.diff(np.eye(count), axis=0), system.sum(1)
    stiffness = _STIFFNESS + 0.05 * np.minimum(support[1:], support[:-1])
    penalty = differences.T @ (stiffness[:, None] * differences)
    bias = np.zeros(count)
    # Results are later kept within their local range, which moves the mean of sparse counts.
    for _ in range(_MOST_ROUNDS):
        shifted = result + (weights @ bias).astype(np.float32)[own_cell]
        shortfall = np.bincount(group, target - shifted.clip(floor, ceiling), _CELLS)
        change = np.linalg.solve(system + penalty, weights.T @ shortfall - penalty @ bias)
        bias += change
        if np.abs(change) @ support < 3e-4 * np.abs(target).sum():
            break
    return np.asarray(np.interp(values.numpy(), nodes, bias))


def affine_correction(denoised: Tensor, shortfall: Tensor, usable: Tensor) -> Tensor:
    """The paper's alpha * u + beta at `denoised`, by least squares rather than by descent."""
    with torch.no_grad():
        weight = usable / usable.sum().clamp(min=1)
        centre = (weight * denoised).sum()
        spread = denoised - centre
        alpha = (weight * spread * shortfall).sum() / ((weight * spread**2).sum() + 0.1)
        beta = (weight * shortfall).sum()
    return alpha * (denoised - centre) + beta
