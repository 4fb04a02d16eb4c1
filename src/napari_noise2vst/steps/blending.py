"""Choosing, place by place, between what a whole recording and the neighbours make of a frame."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import CELL, cell_sums, over_pixels, ramp
from napari_noise2vst.steps.leftovers import DOUBTED, SUFFICES

_REACH = 3  # Cells.
HALO = CELL * (_REACH + 1)
_NO_BETTER = (0.03, 0.2)  # The whole's squared error over the neighbours', where doubt sets in.
# The two results' squared difference over the neighbours' squared error. A whole that is right
# gives about 0.6, and one that is wrong far more.
_APART = (0.9, 2.5)


def sufficiency(whole: Tensor) -> Tensor:
    """1 where (..., 3, H, W) of `Shared.frame` stands as it is, and 0 where it is blended."""
    return (whole[..., 2, :, :] / SUFFICES).clamp_(0, 1)


def blended(near: Tensor, near_variance: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
    """(N, H, W) results and their squared errors, given (N, 3, H, W) of `Shared.frame`.

    The whole counts the less, the further it is from the neighbours' result.
    """
    expected, error, verdict = whole.unbind(1)
    variance, apart = error.square(), (expected - near).square_()
    cells = torch.stack(
        [cell_sums(one.nan_to_num(0, 0, 0)) for one in (near_variance, apart, variance)], 1
    )
    cells[:, 0] += 1e-30
    around = F.avg_pool2d(cells, 2 * _REACH + 1, 1, _REACH)
    differing, own = (around[:, 1:] / around[:, :1]).unbind(1)
    cells = torch.stack([1 - 1 / (1 + own), ramp(own, _NO_BETTER), 1 - ramp(differing, _APART)])
    by_errors, doubt, agreed = over_pixels(cells, near)
    share = (1 - by_errors * verdict.clamp(max=DOUBTED).maximum(doubt)).mul_(agreed)
    share = share.mul_(1 - (verdict - DOUBTED).clamp_(0, 1)).lerp_(
        torch.ones_like(share), sufficiency(whole)
    )
    return near.lerp(expected, share), near_variance.lerp(variance, share)
