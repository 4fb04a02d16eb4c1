"""Events in a whole recording, as (frames, rows, columns) of cells less their mean.

All frames are at hand, so each is fitted whole, and brings back the noise of one number.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import gaussian_matrix, ramp, under_gaussians, widened
from napari_noise2vst.steps.shapes.kind import Shapes
from napari_noise2vst.steps.shapes.windows import loneliness

_WINDOW = (8.0, 1.8, 1.8)  # In frames and cells.
_SHOWN, _UNDIMMED = (5.0, 6.2), (10.0, 16.0)  # The z from which it is plain; and needs no help.
_MOST = 0.8  # Of a change, to be added to it.

_WIDTHS, _DECAYS = (2.0, 1.0), (12.0, 4.0)  # In cells, and in frames.
_PLAIN = (3.7, 4.2)
_ONSETS_IN_A_DECAY = 4


def dimmed(raw: Tensor, shown: Tensor, deviation: float) -> Iterator[Shapes]:
    """The changes that the result has `shown`, in windows."""
    energy = under_gaussians(shown.square(), _WINDOW).add_(1e-6)
    z = under_gaussians(shown * raw, _WINDOW).div_(energy.sqrt().mul_(deviation))

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        lost = under_gaussians(shown * removed, _WINDOW)
        return lost.div_(energy).clamp_(0, _MOST).mul_(share).mul_(shown)

    yield Shapes(z, _SHOWN, 1 - ramp(z, _UNDIMMED), fit)


def _courses(count: int, decay: float) -> Tensor:
    """(onsets, frames), of no mean and unit length."""
    age = torch.arange(count) - torch.arange(0, count, round(decay / _ONSETS_IN_A_DECAY))[:, None]
    courses = (age >= 0) * torch.exp(-age.clamp(0, 30 * decay) / decay)
    return F.normalize(courses - courses.mean(1, keepdim=True))


def _along(axes: list[Tensor], cells: Tensor) -> Tensor:
    return torch.matmul(axes[1] @ torch.tensordot(axes[0], cells, 1), axes[2].T)


def _fit(axes: list[Tensor], removed: Tensor, share: Tensor) -> Tensor:
    return _along([one.T for one in axes], _along(axes, removed).mul_(share))


def onsets(raw: Tensor, deviation: float) -> Iterator[Shapes]:
    """A Gaussian, times an onset that decays. Of those that overlap, the plainest counts."""
    for width, decay in product(_WIDTHS, _DECAYS):
        across = (F.normalize(gaussian_matrix(n, width, 4, raw.device)) for n in raw.shape[1:])
        highest = z = _along(axes := [_courses(len(raw), decay), *across], raw).abs_() / deviation
        for axes_widened in [(-1, -2)] * round(2 * width) + [(0,)] * _ONSETS_IN_A_DECAY:
            highest = widened(highest, axes_widened)
        yield Shapes(
            z, _PLAIN, (z == highest) * loneliness(z.square().mean(0)[None]), partial(_fit, axes)
        )
