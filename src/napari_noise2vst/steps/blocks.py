"""Square blocks that overlap by half, for work on local spectra."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import add_blocks


@lru_cache(maxsize=32)
def tables(
    side: int, reach: int, correlation: Correlation, device: torch.device
) -> tuple[Tensor, ...]:
    """The window, the mean over frequencies within `reach`, and the windowed noise's power."""
    taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
    near = np.mean([np.roll(np.eye(side), by, 0) for by in range(-reach, reach + 1)], 0)
    parts = np.outer(taper, taper), near, correlation.power(side) * (taper**2).sum() ** 2
    return tuple(torch.tensor(one, dtype=torch.float32, device=device) for one in parts)


def padded(images: Tensor, side: int, mode: str = "constant") -> Tensor:
    """So that four blocks hold each pixel of (N, H, W) `images`."""
    step, (height, width) = side // 2, images.shape[1:]
    return F.pad(images, (step, step + -width % step, step, step + -height % step), mode)


def cut(images: Tensor, side: int, mode: str = "constant") -> Tensor:
    """(N, rows, columns, side, side)"""
    return padded(images, side, mode).unfold(1, side, side // 2).unfold(2, side, side // 2)


def joined(blocks: Tensor, places: tuple[Tensor, ...], like: Tensor) -> Tensor:
    """The images that hold these `blocks`, which were cut from those `places`, and else 0."""
    step, (height, width) = blocks.shape[-1] // 2, like.shape[1:]
    add_blocks(total := padded(torch.zeros_like(like), 2 * step), places, blocks)
    return total[:, step : step + height, step : step + width]
