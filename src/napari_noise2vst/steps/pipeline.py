"""A pixel's way from raw to result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.steps import levelling
from napari_noise2vst.steps.estimating import Estimates, Neighbourhood, Tile, estimate
from napari_noise2vst.steps.finishing import Finishing, halo_of
from napari_noise2vst.steps.parts import in_parts, moved_into, within
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.vst.transform import Transform

# In noise variances. With less unseen, real images have under 88% of their errors within twice
# the uncertainty.
_UNSEEN, _UNSEEN_IN_A_SERIES, _SURELY_SOMETHING = 0.0265, 0.0223, 0.0006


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
        planes: Stabilised,
        denoiser: Denoiser,
        near: Neighbourhood,
        region: Rectangle,
        tiles: Sequence[Tile],
    ) -> Estimates:
        correlation, span = self.transform.correlation, self.stabiliser.span
        of_a_tile = partial(
            estimate, denoiser, planes.noisy, planes.missing, correlation, span, near
        )
        if len(tiles) == 1:
            return of_a_tile(tiles[0])
        estimates = Estimates.like(planes.noisy[:, *region])
        for tile in tiles:
            estimates[within(tile.core, region)] = of_a_tile(tile)
        return estimates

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
        if not self.transform.is_guarded:
            result, deviation = self.stabiliser.inverse(estimates.denoised, planes[:, *region])
            return Finished(result, estimates.variance * deviation.square(), deviation)
        # A colour network is chosen for the paper's figures, which colour noise would spoil.
        finishing = Finishing(self.stabiliser, near.axes, denoiser.row.samples == 1, needs_error)

        def finished(part: Rectangle) -> list[Tensor]:
            place, whole = (
                moved_into(part, region),
                None if recording is None else recording[..., *part],
            )
            return finishing(planes[:, *place], estimates[part], place, whole)

        return Finished(*in_parts(finished, estimates.denoised, halo_of(recording is not None)))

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
