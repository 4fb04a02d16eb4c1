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
    ramp,
    under_gaussians,
    widened,
)
from napari_noise2vst.steps.plain import AT_ONCE
from napari_noise2vst.steps.shapes import giving_back

_BLUR = (2.0, 0.8, 0.8)  # In frames and cells.
_SIGNIFICANT = (2.0, 4.0)  # Standard errors of a place's power, over all frames.


def _blurred(cells: Tensor) -> Tensor:
    return under_gaussians(cells, _BLUR).div_((2 * math.pi) ** 1.5 * math.prod(_BLUR))


def in_cells(frames: Tensor) -> Tensor:
    """With as much noise as a pixel has."""
    return torch.cat([cell_sums(part) for part in frames.split(AT_ONCE)]).div_(CELL)


@dataclass(frozen=True)
class WideChanges:
    """Of frames in units of their noise."""

    maps: Tensor  # (maps, H, W): what a change of the field's offset, brightness or place does.
    amounts: Tensor  # (frames, maps)
    slow: Tensor  # (frames, rows, columns) of cells.

    @classmethod
    def of(cls, frames: Tensor, before: Tensor, maps: Tensor, deviation: float) -> "WideChanges":
        """`before` are the frames in cells, as they were with their components.

        `deviation` is the noise's on coarse scales.
        """
        maps = torch.linalg.qr(maps.flatten(1).T)[0].T.reshape(maps.shape)
        amounts, cells = frames.flatten(1) @ maps.flatten(1).T, in_cells(frames)
        shown, whole = before - cells, torch.tensordot(amounts, in_cells(maps), 1)
        slow = _blurred(cells.sub_(whole))
        passed = [1 / (2 * math.sqrt(math.pi) * width) for width in _BLUR]
        power = slow.square().mean(0) / (math.prod(passed) * deviation**2)
        # The components have taken some of the noise with them.
        z = (power / power.median().clamp(0.6, 1) - 1) / math.sqrt(
            2 / (len(frames) * passed[0] * math.sqrt(2))
        )
        slow += _blurred(cells - as_enlarged(slow))  # Again, for what the blur flattened.
        slow *= widened(ramp(z, _SIGNIFICANT))
        plain = giving_back.in_a_recording(before - whole, shown.add_(slow), deviation)
        slow += giving_back.plain_part(cells.sub_(as_enlarged(slow)), plain)
        return cls(maps, amounts, slow.div_(CELL))

    def frames(self, which: slice) -> Tensor:
        return enlarged(self.slow[which], CELL).add_(
            torch.tensordot(self.amounts[which], self.maps, 1)
        )
