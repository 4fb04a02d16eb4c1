"""The published FFDNet as a teacher: it has seen real edges and textures, which no scene has."""

import torch
from torch import Tensor

from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.support.progress import finish

_SHARE = 0.6
_WHITE = 0.12  # It knows only independent noise,
_NARROWEST, _WIDEST = 4.9, 60.0  # in images that span so many deviations.


@torch.no_grad()
def taught(noisy: Tensor, clean: Tensor, correlation: Tensor, bfloat16: bool) -> Tensor:
    """`clean`, moved towards the teacher's result: a mean of the two priors beats either."""
    network = finish(load_denoiser("ffdnet", str(noisy.device))).network
    low, high = clean.amin((1, 2, 3), keepdim=True), clean.amax((1, 2, 3), keepdim=True)
    width = (1.15 * (high - low)).clamp(min=_NARROWEST)
    low = (low + high - width) / 2
    chosen = (correlation.abs().amax(1) < _WHITE) & (width.flatten() < _WIDEST)
    if not chosen.any():
        return clean
    with torch.autocast("cpu", enabled=bfloat16):
        result = network(((noisy - low) / width)[chosen], 1 / width[chosen])
    target = clean.clone()
    target[chosen] = clean[chosen].lerp(result.float() * width[chosen] + low[chosen], _SHARE)
    return target
