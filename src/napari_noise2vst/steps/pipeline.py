"""A pixel's way from raw to result: the paper's steps, and those that the fast recipe adds."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.steps import changes, flux, levelling, significance
from napari_noise2vst.steps.estimating import Neighbourhood, Tile, estimate, within
from napari_noise2vst.steps.neighbours import Rectangle
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.steps.uncertainty import with_unseen_detail
from napari_noise2vst.vst.transform import Transform


class Pipeline:
    """For planes of one transform, as the paper has it: all finite pixels are alike."""

    def __init__(self, stabiliser: Stabiliser) -> None:
        self.stabiliser, self.transform = stabiliser, stabiliser.transform
        self.correlation = self.transform.correlation

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        """The first step. Its result is kept, since a plane is also the neighbour of others."""
        raw, working, missing = self.stabiliser.upload(planes)
        noisy = self.stabiliser.filled(self.stabiliser.forward(working), missing)
        return Stabilised(raw, working, noisy, missing, missing, noisy.new_empty(*noisy.shape, 0))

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
        denoised, variance, weight = noisy.new_empty(3, *planes.noisy.shape)
        for tile in tiles:
            place = within(tile.core, region)
            denoised[:, *place], variance[:, *place], weight[:, *place] = estimate(
                denoiser, noisy, self.correlation, stabiliser.span, near, tile
            )
        self._give_back(planes.noisy, denoised, variance, weight, near, region)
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
                sigma = squared.sqrt().mul_(deviation * stabiliser.unit)
                if bad_pixels.has_any(planes.masked):
                    sigma = sigma.where(~planes.masked, stabiliser.noise_at(planes.working))
                sigma.hypot_((1 - strength) * removed)
                found[name] = sigma.masked_fill_(~planes.raw.isfinite(), torch.nan)
        return {name: found[name] for name in outputs}

    def _give_back(
        self,
        noisy: Tensor,
        denoised: Tensor,
        variance: Tensor,
        weight: Tensor,
        near: Neighbourhood,
        region: Rectangle,
    ) -> None:
        """Change `denoised` and its `variance` in place; the neighbours had that `weight`."""

    def _keep_flux(
        self, planes: Stabilised, expected: Tensor, deviation: Tensor, near_share: Tensor | float
    ) -> Tensor:
        return expected


class GuardedPipeline(Pipeline):
    """Sets bad pixels aside, and gives back what the network should not have taken."""

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        stabiliser, noise, masks = self.stabiliser, self.transform.noise, self.transform.masks
        raw, working, noisy, missing, _, undo = vars(super().stabilise(planes)).values()
        if noise.bayer or noise.varies_across_field:
            level = levelling.without_colour if noise.bayer else levelling.across_the_field
            levelled, scale = level(noisy, missing, noise)
            noisy, undo = levelled, torch.stack([scale, noisy - scale * levelled], 3)
        if masks.spikes:
            spikes = bad_pixels.spikes(noisy, stabiliser.span[0], missing)
            if bad_pixels.has_any(spikes):
                noisy = stabiliser.filled(noisy, missing := missing | spikes)
            if not noise.varies_across_field:
                noisy = bad_pixels.without_pits(noisy, stabiliser.span[0])
        masked = missing | bad_pixels.plateaus(raw, masks.plateau)
        return Stabilised(raw, working, noisy, missing, masked, undo)

    def _give_back(
        self,
        noisy: Tensor,
        denoised: Tensor,
        variance: Tensor,
        weight: Tensor,
        near: Neighbourhood,
        region: Rectangle,
    ) -> None:
        for along in near.axes:
            for *plane, neighbours in zip(noisy, denoised, variance, weight, along, strict=True):
                changes.give_back(*plane, neighbours, region, self.correlation.coarse_deviation)
        significance.give_back(noisy, denoised, variance, self.correlation)

    def _keep_flux(
        self, planes: Stabilised, expected: Tensor, deviation: Tensor, near_share: Tensor | float
    ) -> Tensor:
        limits, raw = bad_pixels.local_range(planes.working, planes.missing), planes.working
        expected.clamp_(*limits)
        if bad_pixels.has_any(planes.masked):
            raw, deviation = expected.where(planes.masked, raw), deviation * ~planes.masked
        keep = flux.with_each_phases_flux if self.transform.noise.bayer else flux.with_its_flux
        return keep(raw, expected, deviation, limits, near_share)


def pipeline_for(transform: Transform, device: torch.device) -> Pipeline:
    kind = GuardedPipeline if transform.is_guarded else Pipeline
    return kind(Stabiliser(transform, device))
