"""A pixel's way from raw to result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.filters import blurred_cells, cell_sums, ramp
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.steps import blending, changes, events, flux, levelling, shapes, significance
from napari_noise2vst.steps.estimating import Neighbourhood, Tile, estimate
from napari_noise2vst.steps.parts import Rectangle, in_parts, within
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.vst.transform import Transform

_ALONE = (1.0, 3.0)  # The neighbours' weight, up to which a plane is on its own.
_AREA = 10.0  # Pixels, over which that weight is averaged.
# In noise variances. With less unseen, real images have under 88% of their errors within twice
# the uncertainty.
_UNSEEN, _UNSEEN_IN_A_SERIES, _SURELY_SOMETHING = 0.0265, 0.0223, 0.0006


def _alone(weight: Tensor) -> Tensor:
    """From 0 to 1 for each cell: how little the neighbours helped over an area around it."""
    cells = torch.cat([cell_sums(weight), cell_sums(torch.ones_like(weight[:1]))])
    around = blurred_cells(cells, _AREA)
    return 1 - ramp(around[:-1] / around[-1:], _ALONE)


def _with_unseen_detail(squared: Tensor, noise: Tensor, is_in_a_series: bool) -> Tensor:
    """Real specimens have texture too faint to be seen, except where there is surely nothing."""
    unseen = _UNSEEN_IN_A_SERIES if is_in_a_series else _UNSEEN
    something = (squared / (_SURELY_SOMETHING * noise)).nan_to_num_(1, 1).clamp_(max=1).pow_(3)
    return squared.maximum(something.mul_(noise).mul_(unseen))


@dataclass(frozen=True)
class Finished:
    """(N, H, W) planes, in working coordinates."""

    result: Tensor
    squared_error: Tensor | None = None
    deviation: Tensor | None = None  # Of the noise, if it is not just what the model says.


class Pipeline:
    """For planes of one transform. Under the paper's recipe nothing is masked or given back."""

    def __init__(self, transform: Transform, device: torch.device) -> None:
        self.transform, self.stabiliser = transform, Stabiliser(transform, device)

    @cached_property
    def _on_the_cpu(self) -> "Pipeline":
        return Pipeline(self.transform, torch.device("cpu"))

    @property
    def on_the_host(self) -> "Pipeline":
        return self if self.stabiliser.device.type == "cpu" else self._on_the_cpu

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        """The first step. Its result is kept, since a plane is also the neighbour of others."""
        stabiliser, transform = self.stabiliser, self.transform
        raw, working, missing = stabiliser.upload(planes)
        noisy = stabiliser.filled(stabiliser.forward(working), missing)
        undo = noisy.new_empty(*noisy.shape, 0)
        if not transform.is_guarded:
            return Stabilised(raw, working, noisy, missing, missing, undo)
        noise, darkest = transform.noise, stabiliser.span[0]
        if noise.bayer or noise.varies_across_field:
            level = levelling.without_colour if noise.bayer else levelling.across_the_field
            levelled, scale = level(noisy, missing, noise)
            noisy, undo = levelled, torch.stack([scale, noisy - scale * levelled], 3)
        if transform.masks.spikes:
            if bad_pixels.has_any(spikes := bad_pixels.spikes(noisy, darkest, missing)):
                noisy = stabiliser.filled(noisy, missing := missing | spikes)
            if not noise.varies_across_field:
                noisy = bad_pixels.without_pits(noisy, darkest)
        saturated = bad_pixels.plateaus(raw, transform.masks.plateau)
        masked = missing | saturated if bad_pixels.has_any(saturated) else missing
        return Stabilised(raw, working, noisy, missing, masked, undo)

    def alone(self, plane: NDArray[Any], denoiser: Denoiser) -> tuple[Floats, Floats]:
        """One small plane denoised, and its predicted error."""
        whole = slice(0, plane.shape[0]), slice(0, plane.shape[1])
        near, tiles = Neighbourhood([], [[]], 0), [Tile(whole, whole, whole)]
        planes, names = self.stabilise(plane[None]), ("result", "predicted error")
        finished = self.denoise(planes, denoiser, near, whole, tiles, True)
        result, error = self.outputs(planes, finished, False, 1, names).values()
        # What float32 could not hold of the plane is kept.
        return plane - (planes.raw - result)[0].cpu().numpy(), error[0].double().cpu().numpy()

    def _estimated(
        self,
        whole: Stabilised,
        denoiser: Denoiser,
        near: Neighbourhood,
        region: Rectangle,
        tiles: Sequence[Tile],
    ) -> list[Tensor]:
        """As `estimate`, over the `region`."""
        correlation, span = self.transform.correlation, self.stabiliser.span
        estimates = [torch.empty_like(whole.noisy[:, *region]) for _ in range(2 + bool(near.axes))]
        for tile in tiles:
            found = estimate(denoiser, whole.noisy, whole.missing, correlation, span, near, tile)
            for target, part in zip(estimates, found, strict=True):
                target[:, *within(tile.core, region)] = part
        return estimates

    def _with_changes(
        self, noisy: Tensor, estimates: list[Tensor], near: Neighbourhood, region: Rectangle
    ) -> list[tuple[int, changes.Changes]]:
        """Give the `estimates` back what the neighbours averaged away. Returns that, by plane."""
        coarse, found = self.transform.correlation.coarse_deviation, []
        for along in near.axes if self.transform.is_guarded else ():
            for n, others in enumerate(along):
                own, variance, weight = (one[n] for one in estimates)
                if plain := changes.find(noisy[n], own, weight, others, region, coarse):
                    own += plain.missing(noisy[n] - own)
                    variance.add_(plain.variance(own), alpha=coarse**2)
                    found.append((n, plain))
                events.give_back(noisy[n], own, variance, others, region, coarse)
        return found

    def _finished(
        self, planes: Stabilised, estimates: list[Tensor], keeps_near_light: bool, needs_error: bool
    ) -> list[Tensor]:
        """The fields of `Finished`, once all that is plain in each plane is given back."""
        stabiliser, transform = self.stabiliser, self.transform
        denoised, variance, *weight = estimates
        if not transform.is_guarded:
            result, deviation = expected, _ = stabiliser.inverse(denoised, planes)
        else:
            correlation, alone = transform.correlation, _alone(weight[0]) if weight else None
            significance.give_back(planes.noisy, denoised, variance, correlation)
            noise = stabiliser.inverse(denoised, planes)[1].abs_()
            shapes.give_back(planes.noisy, denoised, variance, alone, noise, correlation)
            expected, deviation = stabiliser.inverse(denoised, planes, variance)
            coarse = correlation.coarse_deviation
            share = keeps_near_light and flux.near_share(variance, alone, coarse)
            result = flux.kept(planes, expected, deviation, share, bool(transform.noise.bayer))
        if not needs_error:
            return [result]
        # Whatever moves a pixel from its expected value adds to its expected error.
        return [
            result,
            (result - expected).square_().addcmul_(variance, deviation.square()),
            deviation,
        ]

    def denoise(
        self,
        planes: Stabilised,
        denoiser: Denoiser,
        near: Neighbourhood,
        region: Rectangle,
        tiles: Sequence[Tile],
        needs_error: bool,
        recording: Tensor | None = None,
    ) -> Finished:
        """Over the `region` that `tiles` cover.

        `recording` is what a whole one expects of that region, as `Shared.frame` gives it.
        """
        estimates = self._estimated(planes, denoiser, near, region, tiles)
        planes, coarse = planes[:, *region], self.transform.correlation.coarse_deviation
        changing = self._with_changes(planes.noisy, estimates, near, region)
        # A colour network is chosen for the paper's figures, which colour noise would spoil.
        keeps_near_light = denoiser.row.samples == 1
        needs_error = needs_error or recording is not None

        def finished(part: Rectangle) -> list[Tensor]:
            own = [one[:, *part] for one in estimates]
            if own[0].shape != estimates[0].shape:  # Other parts overlap it.
                own = [one.clone() for one in own]
            return self._finished(planes[:, *part], own, keeps_near_light, needs_error)

        result, *errors = in_parts(
            finished, planes.noisy, flux.HALO + shapes.HALO + significance.HALO
        )
        if recording is None:
            return Finished(result, *errors)
        squared, deviation = errors
        by_neighbours, blend = result, 1 - blending.sufficiency(recording)
        result, squared = blending.blended(result, squared, recording)
        for n, plain in changing:  # The whole damps them too.
            lost = ((by_neighbours[n] - result[n]) / deviation[n]).nan_to_num_(0, 0, 0)
            result[n].addcmul_(plain.missing(lost), own := deviation[n] * blend[n])
            squared[n].clamp_(min=plain.variance(lost) * (own * coarse) ** 2)
        return Finished(result, squared)

    def outputs(
        self,
        planes: Stabilised,
        finished: Finished,
        is_in_a_series: bool,
        strength: float,
        names: Sequence[str],
    ) -> dict[str, Tensor]:
        """Those with these `names`, in the image's units."""
        stabiliser, result = self.stabiliser, finished.result
        removed = bad_pixels.overwritten(planes.working - result, planes.masked, 0)
        # Taken from the raw pixel, so that what was not changed comes back to the last bit.
        made = {"result": planes.raw.sub(removed.mul_(stabiliser.unit), alpha=strength)}
        for name in set(names) - {"result"}:
            squared = finished.squared_error
            assert squared is not None
            if name == "uncertainty":
                noise = finished.deviation
                noise = stabiliser.noise_at(result) / stabiliser.unit if noise is None else noise
                squared = _with_unseen_detail(squared, noise.square(), is_in_a_series)
            sigma = squared.sqrt().mul_(stabiliser.unit)
            sigma = sigma.where(~planes.masked, stabiliser.noise_at(planes.working))
            sigma.hypot_((1 - strength) * removed)
            made[name] = sigma.masked_fill_(~planes.raw.isfinite(), torch.nan)
        return {name: made[name] for name in names}
