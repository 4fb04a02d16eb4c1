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
from napari_noise2vst.networks.filters import enlarged, widened
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats, Masks
from napari_noise2vst.steps import leftovers
from napari_noise2vst.steps.low_rank import SIDE, STEP, Components, components_of
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.steps.plain import AT_ONCE, CELL
from napari_noise2vst.steps.shifting import shifted
from napari_noise2vst.steps.wide_changes import WideChanges, in_cells
from napari_noise2vst.support.progress import stop_if_signalled
from napari_noise2vst.vst.transform import Transform

_LEAST_PHOTONS = 0.03  # So that a lone photon on black is no component.
_STEADY = 0.06  # Frames whose noise differs by less are taken to have the same.
_TOO_SPARSE = 0.3  # The share of a cell's pixels that a frame lacks.
_ALONE_FROM = 100  # Frames: so many more than the neighbours that those can add nothing.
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
    for part in frames.split(AT_ONCE):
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
    error: Tensor  # The expected one, over the noise's deviation.
    limits: tuple[Tensor, Tensor]
    verdicts: Tensor
    shifts: Floats

    def frame(self, number: int) -> Tensor:
        """(3, H, W), where the raw frame is: the expectation, its error, and the verdict on it."""
        which = slice(number, number + 1)
        self.components.add_to(varying := self.wide.frames(which), which)
        noise, shift = self.deviation * self.scales[number], -self.shifts[number]
        expected = shifted(self.mean.addcmul(varying[0], noise), shift).clamp_(*self.limits)
        # The highest verdict nearby, fading over a cell.
        verdicts = widened(self.verdicts[number]).float()
        is_even = verdicts.amin() == verdicts.amax()
        verdicts = verdicts[0, 0].expand_as(noise) if is_even else enlarged(verdicts, CELL)
        found = torch.stack([expected, noise.mul_(self.error), verdicts])
        if shift.any():
            found[1:] = shifted(found[1:], shift.round(), leftovers.REFUTED)
        return found


def _aligned(
    pixels: Iterable[NDArray[Any]], shifts: Floats, pipeline: Pipeline
) -> tuple[Tensor, tuple[Tensor, Tensor], Tensor]:
    """The frames in whole patches, NaN where nothing was measured; each pixel's limits; and
    whether it lies in the tile at all."""
    frames = ends = None
    for number, plane in enumerate(pixels):
        stop_if_signalled()
        raw, working, missing = pipeline.stabiliser.upload(plane[None])
        missing |= bad_pixels.plateaus(raw, pipeline.transform.masks.plateau)
        own = bad_pixels.overwritten(working, missing, torch.nan)[0]
        if frames is None or ends is None:
            shape = [max(SIDE, -(-size // STEP) * STEP) for size in own.shape]
            frames, ends = own.new_full((len(shifts), *shape), torch.nan), own.repeat(2, 1, 1)
        for end, extreme in zip(ends.numpy(), (np.fmin, np.fmax), strict=True):
            extreme(end, own.numpy(), out=end)
        frames[number, : own.shape[0], : own.shape[1]] = shifted(
            own, shifts[number].round(), torch.nan
        )
    assert frames is not None and ends is not None
    margin = (0, frames.shape[2] - ends.shape[2], 0, frames.shape[1] - ends.shape[1])
    inside, ends = F.pad(torch.ones_like(ends[0]), margin), F.pad(ends, margin, value=torch.nan)
    low, high = bad_pixels.local_range(ends.nan_to_num(), ends.isnan())
    return frames, (low[0], high[1]), inside


def _mean(frames: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Over the frames that measured each pixel, and the sum of their weights."""
    sums = torch.tensordot(weights, frames, 1)
    counts = weights.sum().repeat(sums.shape)
    for y, x in zip(*(at.split(2**12) for at in sums.isnan().nonzero(as_tuple=True)), strict=True):
        own = frames[:, y, x]
        sums[y, x], counts[y, x] = weights @ own.nan_to_num(), weights @ (~own.isnan()).float()
    return sums / counts, counts


def shared_part(
    pixels: Iterable[NDArray[Any]], shifts: Floats, transform: Transform, denoiser: Denoiser
) -> Shared:
    """`pixels` yields the tile's raw frames, which lie `shifts` from where they are aligned."""
    pipeline, noise = Pipeline(transform, torch.device("cpu")), transform.noise
    origin, unit = pipeline.stabiliser.origin, pipeline.stabiliser.unit
    frames, limits, inside = _aligned(pixels, shifts, pipeline)

    def deviation_at(levels: Tensor) -> Tensor:
        variance = noise.variance(levels.double().numpy() * unit + origin)
        floor = _LEAST_PHOTONS * noise.slope**2 + 0.3 * noise.variances.min()
        return torch.from_numpy(np.sqrt(np.maximum(variance, floor)) / unit).float()

    mean, _ = _mean(frames, torch.ones(len(frames)))
    rough = mean.nan_to_num(float(mean.nanmean().nan_to_num()))[None]
    rough = F.avg_pool2d(rough, 3, 1, 1, count_include_pad=False)[0]
    scales = _noise_of_frames(frames, mean, deviation_at(rough), transform)
    for frame, fraction in (
        zip(frames, shifts - shifts.round(), strict=True) if shifts.any() else ()
    ):
        frame.copy_(shifted(frame, fraction))  # Only now, since it dulls the finest noise.
    mean, counts = _mean(frames, scales**-2)
    of_the_mean = Pipeline(_of_a_mean(transform, float(counts.max().clamp(min=1))), denoiser.device)
    image, its_error = of_the_mean.alone(mean.double().numpy() * unit + origin, denoiser)
    clean, error = torch.from_numpy(np.nan_to_num([image - origin, its_error]) / unit).float()
    deviation, coarse = deviation_at(clean), transform.correlation.coarse_deviation
    frames.sub_(mean).div_(deviation).div_(scales[:, None, None])
    absent, is_present = (
        leftovers.cell_means((counts == 0) * inside).expand(len(frames), -1, -1),
        1.0 * (counts > 0),
    )
    if ((counts > 0) & (counts < 0.9999 * counts.max())).any():
        is_present = torch.cat([~part.isnan() for part in frames.split(AT_ONCE)])
        absent = torch.cat(
            [leftovers.cell_means(~part * inside) for part in is_present.split(AT_ONCE)]
        )

    def take_away(explained: Callable[[slice], Tensor]) -> None:
        for first in range(0, len(frames), AT_ONCE):
            which = slice(first, first + AT_ONCE)
            frames[which].addcmul_(explained(which), is_present.expand_as(frames)[which], value=-1)

    def by_components(which: slice) -> Tensor:
        components.add_to(explained := torch.zeros_like(frames[which]), which)
        return explained

    cells = in_cells(frames.nan_to_num_())
    components = components_of(frames, cells, denoiser, transform.correlation)
    if len(components.maps):
        take_away(by_components)
    # What is left of a shift adds the mean's slope.
    maps = torch.stack([1 + 0 * clean, clean, *(torch.gradient(clean) if shifts.any() else ())])
    wide = WideChanges.of(frames, cells, maps / deviation * inside, coarse)
    take_away(wide.frames)
    variance = components.variance + (error / deviation) ** 2
    is_weak = (
        leftovers.cell_means(variance * inside) > _FAIR * scales[:, None, None].clamp(max=1) ** 2
    )
    stabilised = pipeline.stabiliser.forward(clean)
    verdicts = leftovers.verdicts(
        frames, stabilised, max(noise.slope, 0) / unit / deviation, coarse
    )
    verdicts.clamp_(min=is_weak.char() * leftovers.DOUBTED)
    verdicts.masked_fill_(absent > _TOO_SPARSE, leftovers.REFUTED)
    if len(frames) >= _ALONE_FROM and components.are_slow:
        verdicts[verdicts.amax((1, 2)) == 0] = leftovers.SUFFICES
    error = variance.sqrt()
    return Shared(clean, deviation, scales, components, wide, error, limits, verdicts, shifts)
