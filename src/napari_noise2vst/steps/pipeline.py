"""A pixel's way from raw to result."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.steps import blending, changes, flux, levelling, shapes, significance
from napari_noise2vst.steps.estimating import Neighbourhood, Tile, estimate, within
from napari_noise2vst.steps.neighbours import Rectangle
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser
from napari_noise2vst.vst.transform import Transform

# In noise variances. With less unseen, real images have under 88% of their errors within twice
# the uncertainty.
_UNSEEN, _UNSEEN_IN_A_SERIES, _SURELY_SOMETHING = 0.0265, 0.0223, 0.0006


def _with_unseen_detail(variance: Tensor, is_in_a_series: bool) -> Tensor:
    """Real specimens have texture too faint to be seen, except where there is surely nothing."""
    unseen = _UNSEEN_IN_A_SERIES if is_in_a_series else _UNSEEN
    return variance.maximum((variance / _SURELY_SOMETHING).pow_(3).clamp_(max=1).mul_(unseen))


class Pipeline:
    """For planes of one transform. Under the paper's recipe nothing is masked or given back."""

    def __init__(self, transform: Transform, device: torch.device) -> None:
        self.transform, self.stabiliser = transform, Stabiliser(transform, device)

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
        masked = missing | bad_pixels.plateaus(raw, transform.masks.plateau)
        return Stabilised(raw, working, noisy, missing, masked, undo)

    def alone(self, plane: NDArray[Any], denoiser: Denoiser) -> tuple[Floats, Floats]:
        """One small plane denoised, and its predicted error."""
        whole = slice(0, plane.shape[0]), slice(0, plane.shape[1])
        near, tiles = Neighbourhood([], [[]], 0), [Tile(whole, whole, whole)]
        planes, names = self.stabilise(plane[None]), ("result", "predicted error")
        result, error = self.denoise(planes, denoiser, near, whole, tiles, 1, names).values()
        # What float32 could not hold of the plane is kept.
        return plane - (planes.raw - result)[0].cpu().numpy(), error[0].double().cpu().numpy()

    def denoise(
        self,
        planes: Stabilised,
        denoiser: Denoiser,
        near: Neighbourhood,
        region: Rectangle,
        tiles: Sequence[Tile],
        strength: float,
        outputs: Sequence[str],
        recording: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The named `outputs` in the image's units, over the `region` that `tiles` cover.

        `recording` is what a whole one expects of that region, as `Shared.frame` gives it.
        """
        stabiliser, correlation = self.stabiliser, self.transform.correlation
        whole, planes, coarse = planes.noisy, planes[:, *region], correlation.coarse_deviation
        denoised, variance, weight = estimates = whole.new_empty(3, *planes.noisy.shape)
        for tile in tiles:
            found = estimate(denoiser, whole, correlation, stabiliser.span, near, tile)
            for target, part in zip(estimates, found, strict=True):
                target[:, *within(tile.core, region)] = part
        changing: list[tuple[int, changes.Plain]] = []
        if self.transform.is_guarded:
            for n, others in (one for along in near.axes for one in enumerate(along)):
                noisy, own = planes.noisy[n], denoised[n]
                if plain := changes.find(noisy, own, weight[n], others, region, coarse):
                    own += plain.missing(noisy - own)
                    variance[n].add_(plain.variance(own), alpha=coarse**2).clamp_(max=1)
                    changing += [(n, plain)] * (recording is not None)
            significance.give_back(planes.noisy, denoised, variance, correlation)
            noise = stabiliser.inverse(denoised, planes)[1].abs_()
            shapes.give_back(planes.noisy, denoised, variance, weight, noise, correlation)
        result, deviation = expected, _ = stabiliser.inverse(denoised, planes)
        if self.transform.is_guarded:
            # A colour network is chosen for the paper's figures, which colour noise would spoil.
            share = denoiser.row.samples == 1 and flux.near_share(variance, bool(near.axes), coarse)
            result = flux.kept(planes, expected, deviation, share, bool(self.transform.noise.bayer))
        if recording is not None:
            variance = (result - expected).square_().addcmul_(variance, deviation.square())
            by_neighbours = result
            result, variance = blending.blended(result, variance, recording)
            variance = (variance / deviation.square()).nan_to_num_(1, 1)
            for n, plain in changing:  # The whole damps them too.
                lost = ((by_neighbours[n] - result[n]) / deviation[n]).nan_to_num_(0, 0, 0)
                result[n].addcmul_(plain.missing(lost), deviation[n])
                variance[n].clamp_(min=plain.variance(lost) * coarse**2)
            expected = result
        removed = bad_pixels.overwritten(planes.working - result, planes.masked, 0).mul_(
            stabiliser.unit
        )
        # Taken from the raw pixel, so that what was not changed comes back to the last bit.
        made = {"result": planes.raw.sub(removed, alpha=strength)}
        for name in set(outputs) - {"result"}:
            # Whatever moves a pixel from its expected value adds to its expected error.
            squared = variance + ((result - expected) / deviation).nan_to_num_(0, 0, 0).square_()
            if name == "uncertainty":
                squared = _with_unseen_detail(squared, bool(near.axes))
            sigma = squared.sqrt_().mul_(deviation * stabiliser.unit)
            sigma = sigma.where(~planes.masked, stabiliser.noise_at(planes.working))
            sigma.hypot_((1 - strength) * removed)
            made[name] = sigma.masked_fill_(~planes.raw.isfinite(), torch.nan)
        return {name: made[name] for name in outputs}
