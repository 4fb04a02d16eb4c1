"""The bias of the algebraic inverse, measured so that mean intensities come back right."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.vst.transform import Floats

_NODES = 10
_HISTOGRAM = 256


def _hats(points: Floats, nodes: Floats) -> Floats:
    """The weight of each node at each point, held constant beyond the outer nodes."""
    return np.stack([np.interp(points, nodes, row) for row in np.eye(len(nodes))], 1)


def measure_bias(denoised: Tensor, shortfall: Tensor, usable: Tensor, values: Floats) -> Floats:
    """What to add at each of `values` so that `shortfall`, raw minus result, averages zero.

    Pixels are grouped by their neighbourhood's brightness. Grouped by their own, the noise that
    the denoiser left in them would be mistaken for bias.
    """
    around = F.avg_pool2d(denoised, 5, 1, 2, count_include_pad=False)[usable].numpy()
    own, lack = denoised[usable].numpy(), shortfall[usable].double().numpy()
    low, high = np.quantile(around[::7], [0.002, 0.9995])
    # Bias changes over about a noise deviation, and fastest at the dark end.
    count = int(np.clip((high - low) / 0.5, 1, _NODES))
    if count < 3:
        return np.full_like(values, lack.mean())
    nodes = low + (high - low) * np.linspace(0, 1, count) ** 1.5

    def cell(points: np.ndarray) -> np.ndarray:
        return np.rint((points.clip(low, high) - low) / (high - low) * (_HISTOGRAM - 1)).astype(int)

    hats = _hats(np.linspace(low, high, _HISTOGRAM), nodes)
    group = cell(around)
    joint = np.bincount(group * _HISTOGRAM + cell(own), minlength=_HISTOGRAM**2)
    system = hats.T @ (joint.reshape(_HISTOGRAM, _HISTOGRAM) @ hats)
    totals = hats.T @ np.bincount(group, lack, _HISTOGRAM)
    # Nodes with few pixels follow their neighbours. The penalty sums to zero, so the mean holds.
    differences = np.diff(np.eye(count), axis=0)
    stiffness = STIFF + 0.05 * np.minimum(system.sum(1)[1:], system.sum(1)[:-1])
    bias = np.linalg.solve(system + differences.T @ (stiffness[:, None] * differences), totals)
    return np.asarray(np.interp(values, nodes, bias))


STIFF = 300


def affine_correction(denoised: Tensor, shortfall: Tensor, usable: Tensor) -> Tensor:
    """The paper's alpha * u + beta at `denoised`, by least squares rather than by descent."""
    with torch.no_grad():
        weight = usable / usable.sum().clamp(min=1)
        centre = (weight * denoised).sum()
        spread = denoised - centre
        alpha = (weight * spread * shortfall).sum() / ((weight * spread**2).sum() + 0.1)
        beta = (weight * shortfall).sum()
    return alpha * (denoised - centre) + beta
