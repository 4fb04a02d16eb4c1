"""The published FFDNet as a teacher: it has seen real edges and textures, which no scene has."""

import torch
from torch import Tensor

from napari_noise2vst.networks import weights
from napari_noise2vst.networks.devices import placed
from napari_noise2vst.networks.table import NETWORKS
from napari_noise2vst.support.progress import finish

_SHARE = 0.7
_WHITE = 0.12  # It knows only independent noise,
_NARROWEST, _WIDEST = 4.9, 60.0  # in images that span so many deviations.


class Teacher:
    def __init__(self, device: torch.device) -> None:
        row = NETWORKS["ffdnet"]
        self.network = placed(weights.build(row, finish(weights.locate(row, None))), device)

    @torch.no_grad()
    def __call__(self, noisy: Tensor, clean: Tensor, correlation: Tensor) -> Tensor:
        """`clean`, moved towards the teacher's result: a mean of the two priors beats either."""
        low, high = clean.amin((1, 2, 3), keepdim=True), clean.amax((1, 2, 3), keepdim=True)
        width = (1.15 * (high - low)).clamp(min=_NARROWEST)
        low = (low + high - width) / 2
        is_known = (correlation.abs().amax(1) < _WHITE).view_as(width) & (width < _WIDEST)
        result = self.network((noisy - low) / width, 1 / width) * width + low
        return clean.lerp(result, _SHARE).where(is_known, clean)
