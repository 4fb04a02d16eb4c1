"""Changes that are plain over an area or a stretch of time, and too faint to be a component."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.layers import ramp

_CELL = 4
_BLUR = (2.0, 0.8, 0.8)  # In frames and cells.
_SIGNIFICANT = (2.0, 4.0)  # Standard errors of a place's power, over all frames.


def _blurred(cells: Tensor) -> Tensor:
    return torch.from_numpy(gaussian_filter(cells.numpy(), _BLUR, mode="constant"))


@dataclass(frozen=True)
class WideChanges:
    """Of frames in units of their noise."""

    maps: Tensor  # (2, H, W): what a change of the whole field's offset and brightness does.
    amounts: Tensor  # (frames, 2)
    slow: Tensor  # (frames, rows, columns) of cells.

    @classmethod
    def of(cls, frames: Tensor, maps: Tensor, coarse_deviation: float) -> "WideChanges":
        maps = torch.linalg.qr(maps.flatten(1).T)[0].T.reshape(maps.shape)
        amounts = frames.flatten(1) @ maps.flatten(1).T
        cells = F.avg_pool2d(frames, _CELL) - torch.tensordot(amounts, F.avg_pool2d(maps, _CELL), 1)
        slow, passed = _blurred(cells), 1 / (2 * math.sqrt(math.pi) * np.array(_BLUR))
        power = slow.square().mean(0) / (passed.prod() * (coarse_deviation / _CELL) ** 2)
        # The components have taken some of the noise with them.
        z = (power / power.median().clamp(0.6, 1) - 1) / math.sqrt(
            2 / (len(frames) * passed[0] * math.sqrt(2))
        )
        slow += _blurred(cells - slow)  # A second pass restores most of what the blur flattened.
        return cls(maps, amounts, slow * F.max_pool2d(ramp(z, _SIGNIFICANT)[None], 3, 1, 1))

    def frames(self, which: slice) -> Tensor:
        slow: Tensor = F.interpolate(self.slow[None, which], scale_factor=_CELL, mode="bilinear")[0]
        return slow.add_(torch.tensordot(self.amounts[which], self.maps, 1))
