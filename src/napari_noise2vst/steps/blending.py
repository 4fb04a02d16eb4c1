"""Choosing, place by place, between what a whole recording and the neighbours make of a frame."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.layers import CELL, cell_sums, ramp
from napari_noise2vst.steps.leftovers import DOUBTED

_REACH = 3  # Cells.
HALO = CELL * (_REACH + 1)
_NO_BETTER = (0.15, 0.45)  # The whole's squared error over the neighbours', where doubt sets in.
_OF_THE_NEIGHBOURS = 0.5  # Of their squared error: the part that the two results do not share.


def blended(near: Tensor, near_variance: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
    """(N, H, W) results and their squared errors, given (N, 3, H, W) of `Shared.frame`.

    Where the whole is in doubt, it counts the less the further it is from the neighbours' result.
    """
    expected, error, verdict = whole.unbind(1)
    variance, apart = error.square(), (expected - near).square_()
    cells = torch.stack(
        [cell_sums(one.nan_to_num(0, 0, 0)) for one in (apart, near_variance, variance)], 1
    )
    differing, theirs, own = F.avg_pool2d(cells, 2 * _REACH + 1, 1, _REACH).unbind(1)
    doubt = ramp(own / (theirs + 1e-30), _NO_BETTER)
    own = own.maximum(differing - _OF_THE_NEIGHBOURS * theirs)
    cells = torch.stack([own / (own + theirs + 1e-30), doubt])
    enlarged = F.interpolate(cells, scale_factor=CELL, mode="bilinear")
    share, doubt = enlarged[..., : near.shape[1], : near.shape[2]]
    share = share * verdict.clamp(max=DOUBTED).maximum(doubt)
    share = share.lerp_(torch.ones_like(share), (verdict - DOUBTED).clamp_(0, 1))
    return expected.lerp(near, share), variance.lerp(near_variance, share)
