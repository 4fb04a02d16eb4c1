"""Measuring an image's noise to compare it with a fit, or with itself once stabilised."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.noise import blocks, spectrum
from napari_noise2vst.noise.curve import has_noise
from napari_noise2vst.noise.estimate import estimate_spectrum
from napari_noise2vst.noise.records import Floats, NoiseProfile
from napari_noise2vst.noise.sample import Sample, prepare
from napari_noise2vst.noise.variance import finest_profile, measure, profile_of
from napari_noise2vst.vst.transform import Transform

_FEWEST_TO_COMPARE = 100
# How far the noise may differ at brightnesses that the fit saw, and at those it did not.
_TOLERANCE_SEEN, _TOLERANCE_UNSEEN = 1.35, 2.0
_CORRELATION_TOLERANCE = 0.2


def _deviation(transform: Transform, levels: Floats) -> Floats:
    half = 0.01 * (transform.span[1] - transform.span[0])
    return 2 * half / (transform.forward(levels + half) - transform.forward(levels - half))


def _measurable(patches: NDArray[Any]) -> tuple[Sample, blocks.Blocks] | None:
    sample = prepare(patches)
    if sample is None or len((split := blocks.split(sample)).means) < _FEWEST_TO_COMPARE:
        return None
    return sample, split


def suits(transform: Transform, patches: NDArray[Any]) -> bool:
    """Whether `patches` show the noise that `transform` was fitted to."""
    measurable = _measurable(patches)
    return measurable is not None and _difference(transform, *measurable) is None


def mismatch(transform: Transform, patches: NDArray[Any]) -> str | None:
    """How `patches` show other noise than that; blank or tiny ones show neither."""
    measurable = _measurable(patches)
    return None if measurable is None else _difference(transform, *measurable)


def _difference(transform: Transform, sample: Sample, split: blocks.Blocks) -> str | None:
    found, noise = finest_profile(sample, split), estimate_spectrum(split, sample.step)
    if transform.noiseless:
        is_noisy = noise and has_noise(measure(split, noise))
        return "it has noise, and the fit was made on a channel without" if is_noisy else None
    if (known := transform.profile) is None:
        return None
    nearest = found.levels.clip(known.levels[0], known.levels[-1])
    expected = np.interp(nearest, known.levels, known.deviations)
    if transform.recipe != "paper":
        expected *= _deviation(transform, found.levels) / _deviation(transform, nearest)
    ratios = np.maximum(found.deviations, 1e-6 * expected) / np.maximum(expected, 1e-300)
    tolerance = np.where(nearest == found.levels, _TOLERANCE_SEEN, _TOLERANCE_UNSEEN)
    excess = np.abs(np.log(ratios + 1e-300)) / np.log(tolerance)
    if excess[typical := np.argsort(excess)[len(excess) // 2]] > 1:
        return (
            f"at intensity {found.levels[typical]:.4g} its noise is {ratios[typical]:.2g} times "
            "what the fit expects"
        )
    if transform.recipe != "paper" and noise is not None:
        seen, fitted = noise.correlation, transform.correlation
        for axis, here, there in (("Y", seen.y[0], fitted.y[0]), ("X", seen.x[0], fitted.x[0])):
            if abs(here - there) > _CORRELATION_TOLERANCE:
                return f"its noise's correlation along {axis} is {here:.2f}, the fit's {there:.2f}"
    return None


def before_and_after(
    transform: Transform, patches: NDArray[Any]
) -> tuple[NoiseProfile, NoiseProfile] | None:
    """The noise against the image's intensity, raw and stabilised; None if there is none."""
    if transform.noiseless or (sample := prepare(patches)) is None:
        return None
    split = blocks.split(sample)
    noise = estimate_spectrum(split, sample.step) or spectrum.independent(split)
    stabilised = transform.forward(sample.to_image_units(sample.patches.double().numpy()))
    after = replace(sample, patches=torch.from_numpy(stabilised).float(), origin=0.0, unit=1.0)
    profile = profile_of(after, blocks.split(after), noise)
    evened = NoiseProfile(transform.inverse(profile.levels), profile.deviations)
    return profile_of(sample, split, noise), evened
