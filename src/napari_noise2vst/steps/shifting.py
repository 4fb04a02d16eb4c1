"""Moving images by a fraction of a pixel, with a kernel that leaves noise nearly white."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.noise.model import Floats

LOBES = 4  # Of Lanczos's kernel.


def shifted(images: Tensor, shift: Floats, outside: float | None = None) -> Tensor:
    """(..., H, W) `images` read at each pixel plus `shift`. Beyond the edge lies `outside`.

    A NaN stays one pixel, and does not spread.
    """
    if not shift.any():
        return images
    holes = images.isnan()
    if has_holes := bool(holes.any()):
        images = torch.where(holes, images.nanmean(), images)
    for axis, by in zip((-2, -1), shift.tolist(), strict=True):
        whole, size = round(by), images.shape[axis]
        taps = np.arange(-LOBES, LOBES + 1) * (by != whole)
        weights = np.sinc(apart := np.unique(taps) - (by - whole)) * np.sinc(apart / (LOBES + 0.5))
        reach = len(weights) // 2
        places = torch.arange(whole - reach, whole + size + reach)
        padded = images.index_select(axis, places.clamp(0, size - 1))
        images = torch.zeros_like(images)
        for tap, weight in enumerate((weights / weights.sum()).tolist()):
            images.add_(padded.narrow(axis, tap, size), alpha=weight)
    down, right = shift.round().astype(int).tolist()
    if has_holes:
        images.masked_fill_(F.pad(holes, (-right, right, -down, down)), torch.nan)
    if outside is not None:
        images.masked_fill_(
            F.pad(torch.zeros_like(holes), (-right, right, -down, down), value=True), outside
        )
    return images
