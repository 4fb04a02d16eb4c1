"""Cutting training crops on the device, at places drawn before the loop starts."""

import torch
from torch import Tensor


def cut(patches: Tensor, corners: Tensor, shape: tuple[int, int]) -> Tensor:
    """Crops of (N, H, W) `patches`; each row of `corners` is a patch, a top and a left."""
    rows = corners[:, 1, None] + torch.arange(shape[0], device=patches.device)
    columns = corners[:, 2, None] + torch.arange(shape[1], device=patches.device)
    return patches[corners[:, 0, None, None], rows[:, :, None], columns[:, None, :]]
