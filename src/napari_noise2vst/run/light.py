"""Keeping the light where it was.

A least-squares denoiser shrinks whatever it is unsure of, so dim things come out dimmer. What it
removed is therefore given back: within a few pixels wherever the network is unsure, which is where
something may be, and more widely everywhere. Each pixel's share follows its noise, so that the
noise of a bead does not land on the background.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

REACH = 96
_CELL = 4
T = {"near": 5.5, "far": 20.0, "around": 7.0, "lo": 0.0055, "hi": 0.011, "p": 0.25}


def _cells(images: Tensor) -> Tensor:
    height, width = images.shape[1:]
    if height % _CELL or width % _CELL:
        images = F.pad(images, (0, -width % _CELL, 0, -height % _CELL))
    return images.unflatten(1, (-1, _CELL)).sum(2).unflatten(2, (-1, _CELL)).sum(3)


@lru_cache(maxsize=16)
def _blur(size: int, width: float, device: torch.device) -> Tensor:
    """A Gaussian as a matrix, cut off at 2.4 widths."""
    apart = (torch.arange(size)[:, None] - torch.arange(size)).abs() * (_CELL / width)
    return (torch.exp(-0.5 * apart**2) * (apart <= 2.4)).to(device)


def _blurred(cells: Tensor, width: float) -> Tensor:
    down, across = (_blur(size, width, cells.device) for size in cells.shape[1:])
    return down @ cells @ across


def _rate(light: Tensor, shares: Tensor, width: float) -> Tensor:
    """What each share receives when every cell's `light` is spread over those around it."""
    return _blurred(light / _blurred(shares, width).clamp_(min=1e-25), width)


def returned_light(
    removed: Tensor, variance: Tensor, error: Tensor, helped: Tensor | None, coarse_deviation: float
) -> Tensor:
    """What to add to (N, H, W) results from which `removed` was taken.

    `error` is the expected squared error over the noise's `variance`, and `helped` how many planes
    were averaged.
    """
    doubt = error if helped is None else error * helped ** T["p"]
    left, shares, doubt, pixels = map(
        _cells, (removed, variance, doubt.log(), torch.ones_like(error[:1]))
    )
    doubt = _blurred(doubt, T["around"]) / _blurred(pixels, T["around"])
    low, high = (math.log(T[end] * coarse_deviation**2) for end in ("lo", "hi"))
    width = T["near"]
    # The second pass flattens the blur's top: more of a cell's light for the same noise.
    near = _rate(left, shares, width)
    near += _rate(left - shares * near, shares, width)
    near *= ((doubt - low) / (high - low)).clamp_(0, 1)
    rate = near + _rate(left - shares * near, shares, T["far"])
    enlarged = F.interpolate(rate[None], scale_factor=float(_CELL), mode="bilinear")[0]
    return enlarged[:, : removed.shape[1], : removed.shape[2]] * variance
