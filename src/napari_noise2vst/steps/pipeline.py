"""A pixel's way from raw to result: the paper's steps, and those that the fast recipe adds."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.steps import flux, steep
from napari_noise2vst.steps.estimating import Neighbourhood, Tile, estimate, within
from napari_noise2vst.steps.mosaics import MosaicStabiliser
from napari_noise2vst.steps.neighbours import Rectangle
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.steps.uncertainty import with_unseen_detail
from napari_noise2vst.vst.transform import Transform

_LARGEST_CHANGE = 12.0  # In noise deviations: more than this was not noise.
_SPOT_IN_A_PATTERN = 4.5  # There a sharp spot is known only by how much would be taken from it.


class Pipeline:
    """For planes of one transform, as the paper has it: all finite pixels are alike."""

    def __init__(self, stabiliser: Stabiliser) -> None:
        self.stabiliser, self.transform = stabiliser, stabiliser.transform
        self.correlation = self.transform.correlation

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        """The first step. Its result is kept, since a plane is also the neighbour of others."""
        raw, working, missing = self.stabiliser.upload(planes)
        noisy = self.stabiliser.filled(self.stabiliser.forward(working), missing)
        return Stabilised(raw, working, noisy, missing, missing)

    def denoise(
        self,
        planes: Stabilised,
        denoiser: Denoiser,
        near: Neighbourhood,
        region: Rectangle,
        tiles: Sequence[Tile],
        strength: float,
        outputs: Sequence[str],
    ) -> dict[str, Tensor]:
        """The named `outputs` in the image's units, over the `region` that `tiles` cover."""
        stabiliser, noisy, planes = self.stabiliser, planes.noisy, planes[:, *region]
        denoised, variance = noisy.new_empty(2, *planes.noisy.shape)
        for tile in tiles:
            place = within(tile.core, region)
            denoised[:, *place], variance[:, *place] = estimate(
                denoiser, noisy, self.correlation, stabiliser.span, near, tile
            )
        denoised = self._give_back(planes, denoised, variance)
        expected, deviation = stabiliser.inverse(denoised, planes)
        # A colour network is chosen for the paper's figures, which colour noise would spoil.
        near_share = denoiser.row.samples == 1 and flux.near_share(
            variance, bool(near.axes), self.correlation.coarse_deviation
        )
        result = self._keep_flux(planes, expected, deviation, near_share)
        removed = bad_pixels.overwritten(planes.working - result, planes.masked, 0)
        # Taken from the raw pixel, so that what was not changed comes back to the last bit.
        found = {"result": planes.raw.sub(removed.mul_(stabiliser.unit), alpha=strength)}
        if not found.keys() >= set(outputs):
            # Whatever moves a pixel from its expected value adds to its expected error.
            variance = variance + ((result - expected) / deviation).nan_to_num_(0, 0, 0).square_()
            for name, squared in (
                ("predicted error", variance),
                ("uncertainty", with_unseen_detail(variance, bool(near.axes))),
            ):
                sigma = (
                    squared.masked_fill(planes.masked, 1).sqrt_().mul_(deviation * stabiliser.unit)
                )
                sigma.hypot_((1 - strength) * removed)
                found[name] = sigma.masked_fill_(~planes.raw.isfinite(), torch.nan)
        return {name: found[name] for name in outputs}

    def _give_back(self, planes: Stabilised, denoised: Tensor, variance: Tensor) -> Tensor:
        return denoised

    def _keep_flux(
        self, planes: Stabilised, expected: Tensor, deviation: Tensor, near_share: Tensor | float
    ) -> Tensor:
        return expected


class GuardedPipeline(Pipeline):
    """Sets bad pixels aside, and gives back what the network should not have taken."""

    _with_its_flux = staticmethod(flux.with_its_flux)

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        stabiliser, darkest = self.stabiliser, self.stabiliser.span[0]
        raw, working, missing = stabiliser.upload(planes)
        noisy = stabiliser.forward(working)
        if not self.transform.patterned:
            missing = missing | bad_pixels.spikes(noisy, darkest, missing)
        masked = missing | bad_pixels.plateaus(raw, self.transform.masks.plateau)
        noisy = stabiliser.filled(noisy, missing)
        if not self.transform.patterned:
            noisy = bad_pixels.without_pits(noisy, darkest)
        return Stabilised(raw, working, noisy, missing, masked)

    def _give_back(self, planes: Stabilised, denoised: Tensor, variance: Tensor) -> Tensor:
        steep.mend(planes.noisy, denoised, variance, self.correlation)
        change = (denoised - planes.noisy).clamp_(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        if self.transform.patterned:
            change.masked_fill_(change.abs() > _SPOT_IN_A_PATTERN, 0)
        return change.add_(planes.noisy)

    def _keep_flux(
        self, planes: Stabilised, expected: Tensor, deviation: Tensor, near_share: Tensor | float
    ) -> Tensor:
        limits, raw = bad_pixels.local_range(planes.working, planes.missing), planes.working
        expected.clamp_(*limits)
        if bad_pixels.has_any(planes.masked):
            raw, deviation = expected.where(planes.masked, raw), deviation * ~planes.masked
        return self._with_its_flux(raw, expected, deviation, limits, near_share)


class _MosaicPipeline(GuardedPipeline):
    _with_its_flux = staticmethod(flux.with_each_phases_flux)


def pipeline_for(transform: Transform, device: torch.device) -> Pipeline:
    if transform.phases:
        return _MosaicPipeline(MosaicStabiliser(transform, device))
    kind = GuardedPipeline if transform.is_guarded else Pipeline
    return kind(Stabiliser(transform, device))
