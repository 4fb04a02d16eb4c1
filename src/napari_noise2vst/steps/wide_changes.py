"""Changes that are plain over an area or a stretch of time, and too faint for components."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_noise2vst.networks.filters import (
    CELL,
    as_enlarged,
    cell_sums,
    enlarged,
    gaussian_matrix,
    ramp,
    widened,
)
from napari_noise2vst.steps.plain import AT_ONCE

Widths = tuple[float, float, float]  # Of a Gaussian, in frames and cells.
_BLUR, _WINDOW = (2.0, 0.8, 0.8), (8.0, 1.8, 1.8)
_SIGNIFICANT = (2.0, 4.0)  # Standard errors of a place's power, over all frames.
_PLAIN, _UNDIMMED = (5.0, 6.2), (10.0, 16.0)  # The z from which it is plain; and needs no help.
_MOST = 0.8  # Of a change, to be added to it.


def _sums(cells: Tensor, widths: Widths) -> Tensor:
    """Under a Gaussian of height 1."""
    in_time, down, across = (
        gaussian_matrix(n, w, 4, cells.device) for n, w in zip(cells.shape, widths, strict=True)
    )
    return torch.mm(in_time, (down @ (cells @ across)).flatten(1)).view_as(cells)


def _blurred(cells: Tensor) -> Tensor:
    return _sums(cells, _BLUR).div_((2 * math.pi) ** 1.5 * math.prod(_BLUR))


def in_cells(frames: Tensor) -> Tensor:
    """With as much noise as a pixel has."""
    return torch.cat([cell_sums(part) for part in frames.split(AT_ONCE)]).div_(CELL)


def _lost_contrast(shown: Tensor, left: Tensor, deviation: float) -> Tensor:
    """Of the changes that are `shown`, what is `left` of each one that is plain."""
    energy, lost = _sums(shown.square(), _WINDOW).add_(1e-6), _sums(shown * left, _WINDOW)
    z = (energy + lost).div_(energy.sqrt().mul_(deviation))
    share = ramp(z, _PLAIN).mul_(1 - ramp(z, _UNDIMMED))
    return lost.div_(energy).clamp_(0, _MOST).mul_(share).mul_(shown)


@dataclass(frozen=True)
class WideChanges:
    """Of frames in units of their noise."""

    maps: Tensor  # (2, H, W): what a change of the whole field's offset and brightness does.
    amounts: Tensor  # (frames, 2)
    slow: Tensor  # (frames, rows, columns) of cells.

    @classmethod
    def of(cls, frames: Tensor, before: Tensor, maps: Tensor, deviation: float) -> "WideChanges":
        """`before` are the frames in cells, as they were with their components.

        `deviation` is the noise's on coarse scales.
        """
        maps = torch.linalg.qr(maps.flatten(1).T)[0].T.reshape(maps.shape)
        amounts, cells = frames.flatten(1) @ maps.flatten(1).T, in_cells(frames)
        shown = before - cells
        slow = _blurred(cells.sub_(torch.tensordot(amounts, in_cells(maps), 1)))
        passed = [1 / (2 * math.sqrt(math.pi) * width) for width in _BLUR]
        power = slow.square().mean(0) / (math.prod(passed) * deviation**2)
        # The components have taken some of the noise with them.
        z = (power / power.median().clamp(0.6, 1) - 1) / math.sqrt(
            2 / (len(frames) * passed[0] * math.sqrt(2))
        )
        slow += _blurred(cells - as_enlarged(slow))  # Again, for what the blur flattened.
        slow *= widened(ramp(z, _SIGNIFICANT))
        slow += _lost_contrast(shown.add_(slow), cells.sub_(as_enlarged(slow)), deviation)
        return cls(maps, amounts, slow.div_(CELL))

    def frames(self, which: slice) -> Tensor:
        return enlarged(self.slow[which], CELL).add_(
            torch.tensordot(self.amounts[which], self.maps, 1)
        )
