"""The bias of the algebraic inverse, measured so that mean intensities come back right."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.vst.spline import interpolate

_MOST_NODES = 24
_CELLS = 512
_STIFFNESS = 300  # A node needs about this many pixels to depart from its neighbours.
_STIFFNESS_PER_PIXEL = 0.05
_MOST_ROUNDS = 12
_SETTLED = 3e-4  # Of the mean.
_NODE_SPACING = 0.5  # In noise deviations: bias changes over about one.
_WITHOUT_CURVATURE = 0.05  # In noise deviations: what clipping and rounding add to the bias.
_MOSTLY_DARK = 0.2  # If 97% of the pixels lie in this share of the range, nodes crowd there.


def hats(points: Floats, nodes: Floats) -> Floats:
    """The weight of each node at each point, held constant beyond the outer nodes."""
    return np.stack([np.interp(points, nodes, row) for row in np.eye(len(nodes))], 1)


def _curvature_target(raw: Tensor, denoised: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """`raw` without the part of the removed noise that the transform passes linearly.

    That part also rises with the result, but following it would only add contrast. It is given
    back where it was taken, when the light is kept.
    """
    slope = 2 * (
        interpolate(denoised + 0.25, values, knots) - interpolate(denoised - 0.25, values, knots)
    )
    removed = interpolate(raw, knots, values) - denoised
    return raw - slope * removed


def _nodes(levels: NDArray[np.float32]) -> tuple[Floats, float, float]:
    """Where the bias is measured, densest at the dark end; and the range of `levels`."""
    low, bulk, high = np.quantile(levels[::7], [0.002, 0.97, 0.9995]).astype(float)
    high = max(high, low + 0.1)
    count = int(np.clip((high - low) / _NODE_SPACING, 1, _MOST_NODES))
    power = 1.5 if bulk - low > _MOSTLY_DARK * (high - low) else 3
    return low + (high - low) * np.linspace(0, 1, count) ** power, low, high


def _smoothing(support: Floats) -> Floats:
    """A penalty on differences between nodes. It sums to zero, so the overall mean stays exact."""
    differences = np.diff(np.eye(len(support)), axis=0)
    stiffness = _STIFFNESS + _STIFFNESS_PER_PIXEL * np.minimum(support[1:], support[:-1])
    return np.asarray(differences.T @ (stiffness[:, None] * differences))


def largest_bias(knots: Floats, values: Floats) -> Floats:
    """What curvature can explain at each knot. More is the network's own error, in steep parts."""
    moved = np.interp(np.add.outer([-3, -1.5, -0.5, 0.5, 1.5, 3], values), values, knots)
    curvature = np.abs(moved[:2] + moved[:3:-1] - 2 * knots).max(0) / 3
    return np.asarray(curvature + _WITHOUT_CURVATURE * (moved[3] - moved[2]))


def measure_bias(
    raw: Tensor, denoised: Tensor, usable: Tensor, knots: Tensor, values: Tensor
) -> Floats:
    """What to add to the algebraic inverse at each knot, so that `denoised` averages to `raw`."""
    darkest, brightest = bad_pixels.local_range(raw, ~usable)
    chosen = (usable & (darkest < brightest)).numpy()
    if not chosen.any():
        return np.zeros(len(values))
    algebraic = interpolate(denoised, values, knots)
    unbiased = _curvature_target(raw, denoised, knots, values)
    smoothed = F.avg_pool2d(denoised, 5, 1, 2, count_include_pad=False)
    around, own, floor, ceiling, result, target = (
        image.numpy()[chosen]
        for image in (smoothed, denoised, darkest, brightest, algebraic, unbiased)
    )
    nodes, low, high = _nodes(around)
    group, own_cell = (
        np.rint((points.clip(low, high) - low) / (high - low) * (_CELLS - 1)).astype(np.intp)
        for points in (around, own)
    )
    weights = hats(np.linspace(low, high, _CELLS), nodes)
    joint = np.bincount(group * _CELLS + own_cell, minlength=_CELLS**2).reshape(_CELLS, _CELLS)
    # NumPy would start threads of its own for this, which then spin beside torch's.
    spread = torch.from_numpy(joint).double() @ torch.from_numpy(weights)
    system = np.einsum("ci,cj->ij", weights, spread.numpy())
    support, bias = system.sum(1), np.zeros(len(nodes))
    penalty = _smoothing(support)
    # Results are later kept within their local range, which moves the mean of sparse counts.
    for _ in range(_MOST_ROUNDS):
        shifted = result + (weights * bias).sum(1).astype(np.float32)[own_cell]
        shortfall = np.bincount(group, target - shifted.clip(floor, ceiling), _CELLS)
        change = np.linalg.solve(system + penalty, (weights.T * shortfall).sum(1) - penalty @ bias)
        bias += change
        if np.abs(change) @ support < _SETTLED * np.abs(target).sum():
            break
    limit = largest_bias(knots.double().numpy(), values.double().numpy())
    return np.asarray(np.interp(values.numpy(), nodes, bias).clip(-limit, limit))


def affine_correction(denoised: Tensor, shortfall: Tensor, usable: Tensor) -> Tensor:
    """The paper's alpha * u + beta at `denoised`, by least squares rather than by descent."""
    with torch.no_grad():
        weight = usable / usable.sum().clamp(min=1)
        centre = (weight * denoised).sum()
        spread = denoised - centre
        alpha = (weight * spread * shortfall).sum() / ((weight * spread**2).sum() + 0.1)
        beta = (weight * shortfall).sum()
    return alpha * (denoised - centre) + beta
