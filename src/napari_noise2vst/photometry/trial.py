"""Test on my image: spots are planted in an excerpt, denoised, and measured again."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.noise.model import Floats, NoiseModel
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.plan import FEWEST_FRAMES
from napari_noise2vst.support.progress import Progress

HEIGHTS = (1, 1.5, 2, 3, 4, 6, 9)  # In deviations of the noise where a spot lands.
_SIDE, _FRAMES, _SPOTS_OF_A_HEIGHT, _MOST_ROUNDS = 256, 25, 60, 6
_FOUND, _KEPT = 0.9, 0.8  # The share of spots, and of their height, from which they are trusted.
_WIDTHS_IN_FWHM = 2.355


@dataclass(frozen=True)
class Curve:
    """A spot is found if at least half of its height shows."""

    found: Floats
    kept: Floats
    heights: tuple[float, ...] = HEIGHTS

    @property
    def limit(self) -> float | None:
        """The faintest height from which on all can be trusted."""
        failing = np.flatnonzero((self.found < _FOUND) | (self.kept < _KEPT))
        first = failing[-1] + 1 if len(failing) else 0
        return HEIGHTS[first] if first < len(HEIGHTS) else None


@dataclass(frozen=True)
class Trial:
    channel_name: str
    size: float  # The spots' full width at half maximum, in pixels.
    deviation: float  # The noise's typical one, in the image's units.
    curves: dict[str, Curve]  # "spots", and in a series "events", which last one plane.

    @property
    def sentence(self) -> str:
        def peak(curve: Curve) -> str:
            if (limit := curve.limit) is None:
                return f"over {HEIGHTS[-1]} times the noise"
            return f"{limit:g} times the noise (about {limit * self.deviation:.2g} intensity units)"

        events = self.curves.get("events")
        return (
            f"In {self.channel_name}, planted spots {self.size:g} pixels wide needed a peak of "
            f"{peak(self.curves['spots'])} for nine in ten to be found after denoising, at four "
            "fifths of their height or more"
            + (f"; those in a single plane needed {peak(events)}." if events else ".")
        )


def _excerpt(job: Job, channel: int) -> tuple[Floats, str]:
    """Where the specimen is, in the middle of the longest series."""
    stack, axis = job.stack, next(iter(job.plan.series), "T")
    middle = {a: stack.size(a) // 2 for a in stack.plane_axes} | stack.along_channels(channel)
    count = (
        min(FEWEST_FRAMES if job.uses_whole(channel) else _FRAMES, stack.size(axis))
        if job.plan.series
        else 1
    )
    first = middle.get(axis, 0) - count // 2
    place = [
        slice(
            start := max(p.start, (p.start + p.stop - _SIDE) // 4 * 2), min(start + _SIDE, p.stop)
        )
        for p in job.survey.place(channel)
    ]
    positions = (middle | {axis: at} for at in range(first, first + count))
    planes = [stack.read(tuple(one[a] for a in stack.plane_axes), *place) for one in positions]
    return np.array(planes, float), axis


def _with_its_noise(
    light: Floats, under: Floats, noise: NoiseModel, random: np.random.Generator
) -> Floats:
    """Extra `light` as the detector would have recorded it."""
    if noise.gain and noise.correlation.extent == (0, 0):
        return np.asarray(noise.gain * random.poisson(light / noise.gain), float)
    powers = (
        1 + 2 * np.cos(2 * np.pi * np.outer(np.fft.fftfreq(size), (1, 2))) @ lags
        for size, lags in zip(
            light.shape[1:], (noise.correlation.y, noise.correlation.x), strict=True
        )
    )
    spectrum = np.sqrt(np.outer(*(power.clip(0) for power in powers)))
    unit = np.fft.ifft2(np.fft.fft2(random.normal(size=light.shape)) * spectrum).real
    extra = (noise.variance(under + light) - noise.variance(under)).clip(0)
    return np.asarray(light + np.sqrt(extra) * unit)


def _denoised(job: Job, channel: int, pixels: Floats, axis: str) -> Floats:
    own = Job(Stack(pixels.astype(np.float32), f"{axis}YX"), job.settings)
    own.transforms[0], result = job.transforms[channel], np.empty(pixels.shape)
    for produced in own.produce():
        produced.piece.place(own.stack, result)
    return result


def run_trial(job: Job, channel: int, size: float) -> Generator[Progress, None, Trial]:
    """With the settings of a `job` that is fitted, and spots of that `size`."""
    transform, random = job.transforms[channel], np.random.default_rng(job.settings.seed)
    (raw, axis), width = _excerpt(job, channel), size / _WIDTHS_IN_FWHM
    pitch, noise = max(24, round(14 * width)), transform.noise
    if transform.noiseless or min(raw.shape[1:]) < 2 * pitch:
        raise InputError(
            f"The test needs a noisy image of at least {2 * pitch} pixels a side for spots of that "
            "size. Choose another channel, or smaller spots."
        )
    base, room = _denoised(job, channel, raw, axis), pitch / 2 - 3 * width
    deviation = np.sqrt(noise.stabilised_variance(base))
    is_measured = np.isfinite(raw) & (raw != transform.masks.padding)
    corners = pitch * np.argwhere(np.ones(np.floor_divide(raw.shape[1:], pitch)))
    kinds, curves = ("spots", "events")[: 1 + (len(raw) > 1)], dict[str, Curve]()
    rounds = len(HEIGHTS) * min(_MOST_ROUNDS, -(-_SPOTS_OF_A_HEIGHT // len(corners)))
    for kind in kinds:
        shares: list[list[float]] = [[] for _ in HEIGHTS]
        for done in range(rounds):
            yield Progress("Testing", len(curves) * rounds + done, len(kinds) * rounds)
            # One height at a time, and no lattice: either would make faint spots easier to see.
            light, planted, level = np.zeros_like(raw), [], done % len(HEIGHTS)
            for top, left in corners:
                frame = random.integers(len(raw))
                frames = slice(frame, frame + 1) if kind == "events" else slice(None)
                place = np.s_[frames, top : top + pitch, left : left + pitch]
                if is_measured[place].all():
                    y, x = np.arange(pitch) - pitch / 2 + random.uniform(-room, room, (2, 1))
                    shape = np.exp(-(y[:, None] ** 2 + x**2) / (2 * width**2))
                    typical = np.average(deviation[place].mean(0), weights=shape)
                    light[place] = HEIGHTS[level] * typical * shape
                    planted.append(place)
            extra = np.where(
                is_measured, _with_its_noise(light, np.nan_to_num(base), noise, random), 0
            )
            shown = _denoised(job, channel, raw + extra, axis) - base
            for place in planted:
                shares[level].append(
                    np.sum(shown[place] * light[place]) / np.sum(light[place] ** 2)
                )
        if not all(shares):
            raise InputError("Too much of this image is masked to plant spots in. Crop it first.")
        found = np.array([np.mean(np.array(own) > 0.5) for own in shares])
        curves[kind] = Curve(found, np.array(list(map(np.mean, shares))))
    name = job.stack.channel_name(channel) if job.stack.channel_count > 1 else "this image"
    return Trial(name, size, float(np.nanmedian(deviation)), curves)
