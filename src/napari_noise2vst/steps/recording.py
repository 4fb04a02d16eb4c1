"""A tile of a long recording, used whole: what it expects of each frame, and where it is wrong."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.layers import halved
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats, Masks
from napari_noise2vst.steps import leftovers
from napari_noise2vst.steps.low_rank import SIDE, STEP, Components, components_of
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.steps.shifting import shifted
from napari_noise2vst.steps.wide_changes import WideChanges
from napari_noise2vst.support.progress import stop_if_signalled
from napari_noise2vst.vst.transform import Transform

_LEAST_PHOTONS = 0.03  # So that a lone photon on black is no component.
_AT_ONCE = 16  # Frames.
_STEADY = 0.06  # Frames whose noise differs by less are taken to have the same.
_TOO_SPARSE = 0.3  # The share of a cell's pixels that a frame lacks.
_FAIR = 0.03  # Of the noise's variance: with a larger error, the neighbours may do better.


def _of_a_mean(transform: Transform, count: float) -> Transform:
    """For the mean of `count` frames."""
    noise, knots = transform.noise, transform.knots
    noise = replace(noise, variances=noise.variances / count, slope=noise.slope / count, fine=None)
    rises = np.diff(knots) / np.sqrt(noise.stabilised_variance((knots[1:] + knots[:-1]) / 2))
    values = np.append(0, np.cumsum(rises))
    masks = Masks(spikes=transform.masks.spikes)
    return replace(
        transform, values=values, start=values, bias=0 * values, noise=noise, masks=masks
    )


def _noise_of_frames(
    frames: Tensor, mean: Tensor, deviation: Tensor, transform: Transform
) -> Tensor:
    """Each one's over the model's, by its finest detail: bleaching lowers it."""
    (along_y, _), (along_x, _) = transform.correlation.y, transform.correlation.x
    found = []
    for part in frames.split(_AT_ONCE):
        steps = (part - mean).div_(deviation).diff(dim=1)[:, ::2].diff(dim=2)[..., ::2]
        found.append(steps.square_().clamp_(max=200).nanmean((1, 2)))
    ratios = torch.cat(found) / (4 * (1 - along_y) * (1 - along_x))
    usual = ratios[ratios > 0].median().nan_to_num(1)
    is_usual = ((ratios / usual).log().abs() < 2 * _STEADY) | ~(ratios > 0)
    # Correlated noise has little fine detail, so there the model is the better witness.
    level = usual.clamp(0.5, 1.25) if transform.correlation.extent == (0, 0) else 1
    return (torch.where(is_usual, 1, ratios / usual).clamp(min=0.01) * level).sqrt()


@dataclass(frozen=True)
class Shared:
    """In the coordinates of the aligned frames, and the transform's working units."""

    mean: Tensor
    deviation: Tensor  # Of a pixel of a typical frame.
    scales: Tensor  # Each frame's noise over that.
    components: Components
    wide: WideChanges
    variance: Tensor  # The expected squared error, over that of the noise.
    limits: tuple[Tensor, Tensor]
    verdicts: Tensor
    shifts: Floats

    def frame(self, number: int) -> Tensor:
        """(3, H, W), where the raw frame is: the expectation, its error, and the verdict on it."""
        which = slice(number, number + 1)
        varying = (self.components.frames(which) + self.wide.frames(which))[0]
        noise, shift = self.deviation * self.scales[number], -self.shifts[number]
        expected = shifted(self.mean.addcmul(varying, noise), shift).clamp_(*self.limits)
        others = torch.stack([noise * self.variance.sqrt(), _widened(self.verdicts[number])])
        return torch.cat([expected[None], shifted(others, shift.round(), leftovers.REFUTED)])


def _widened(verdicts: Tensor) -> Tensor:
    """The highest verdict nearby, fading over a cell."""
    highest = F.max_pool2d(verdicts[None, None].float(), 3, 1, 1)
    return F.interpolate(highest, scale_factor=float(leftovers.CELL), mode="bilinear")[0, 0]


def _aligned(
    pixels: Iterable[NDArray[Any]], shifts: Floats, pipeline: Pipeline
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """The frames in whole patches, NaN where nothing was measured; and each pixel's limits."""
    frames = ends = None
    for number, plane in enumerate(pixels):
        stop_if_signalled()
        raw, working, missing = pipeline.stabiliser.upload(plane[None])
        missing |= bad_pixels.plateaus(raw, pipeline.transform.masks.plateau)
        own = bad_pixels.overwritten(working, missing, torch.nan)[0]
        if frames is None or ends is None:
            shape = [max(SIDE, -(-size // STEP) * STEP) for size in own.shape]
            frames, ends = own.new_full((len(shifts), *shape), torch.nan), own.repeat(2, 1, 1)
        ends = torch.stack([ends[0].fmin(own), ends[1].fmax(own)])
        frames[number, : own.shape[0], : own.shape[1]] = shifted(
            own, shifts[number].round(), torch.nan
        )
    assert frames is not None and ends is not None
    ends = F.pad(
        ends,
        (0, frames.shape[2] - ends.shape[2], 0, frames.shape[1] - ends.shape[1]),
        value=torch.nan,
    )
    low, high = bad_pixels.local_range(ends.nan_to_num(), ends.isnan())
    return frames, (low[0], high[1])


def _mean(frames: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Over the frames that measured each pixel, and the sum of their weights."""
    sums, counts = torch.zeros(2, *frames.shape[1:])
    for part, own in zip(frames.split(_AT_ONCE), weights.split(_AT_ONCE), strict=True):
        sums += torch.tensordot(own, part.nan_to_num(), 1)
        counts += torch.tensordot(own, (~part.isnan()).float(), 1)
    return sums / counts, counts


def _in_cells(images: Tensor) -> Tensor:
    return halved(halved(halved(images)))


def shared_part(
    pixels: Iterable[NDArray[Any]], shifts: Floats, transform: Transform, denoiser: Denoiser
) -> Shared:
    """`pixels` yields the tile's raw frames, which lie `shifts` from where they are aligned."""
    pipeline, noise = Pipeline(transform, torch.device("cpu")), transform.noise
    origin, unit = pipeline.stabiliser.origin, pipeline.stabiliser.unit
    frames, limits = _aligned(pixels, shifts, pipeline)

    def deviation_at(levels: Tensor) -> Tensor:
        variance = noise.variance(levels.double().numpy() * unit + origin)
        floor = _LEAST_PHOTONS * noise.slope**2 + 0.3 * noise.variances.min()
        return torch.from_numpy(np.sqrt(np.maximum(variance, floor)) / unit).float()

    mean, _ = _mean(frames, torch.ones(len(frames)))
    rough = mean.nan_to_num(float(mean.nanmean().nan_to_num()))[None]
    rough = F.avg_pool2d(rough, 3, 1, 1, count_include_pad=False)[0]
    scales = _noise_of_frames(frames, mean, deviation_at(rough), transform)
    for frame, fraction in zip(frames, shifts - shifts.round(), strict=True):
        frame.copy_(shifted(frame, fraction))  # Only now, since it dulls the finest noise.
    mean, counts = _mean(frames, scales**-2)
    of_the_mean = Pipeline(_of_a_mean(transform, float(counts.max().clamp(min=1))), denoiser.device)
    image, its_error = of_the_mean.alone(mean.double().numpy() * unit + origin, denoiser)
    clean, error = torch.from_numpy(np.nan_to_num([image - origin, its_error]) / unit).float()
    deviation, coarse = deviation_at(clean), transform.correlation.coarse_deviation
    frames.sub_(mean).div_(deviation).div_(scales[:, None, None])
    absent = torch.cat([_in_cells(part.isnan().float()) for part in frames.split(_AT_ONCE)])
    is_present = None if counts.min() == counts.max() else ~frames.isnan()

    def take_away(explained: Callable[[slice], Tensor]) -> None:
        for first in range(0, len(frames), _AT_ONCE):
            which = slice(first, first + _AT_ONCE)
            frames[which] -= explained(which) * (1 if is_present is None else is_present[which])

    components = components_of(frames.nan_to_num_(), denoiser, transform.correlation)
    take_away(components.frames)
    wide = WideChanges.of(frames, torch.stack([1 / deviation, clean / deviation]), coarse)
    take_away(wide.frames)
    variance = components.variance + (error / deviation) ** 2
    is_weak = _in_cells(variance) > _FAIR * scales[:, None, None].clamp(max=1) ** 2
    verdicts = leftovers.verdicts(frames, coarse).maximum(is_weak.byte() * leftovers.DOUBTED)
    verdicts.masked_fill_(absent > _TOO_SPARSE, leftovers.REFUTED)
    return Shared(clean, deviation, scales, components, wide, variance, limits, verdicts, shifts)
