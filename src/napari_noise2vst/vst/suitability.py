"""Measuring an image's noise to compare it with a fit, or with itself once stabilised."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.noise import blocks
from napari_noise2vst.noise.curve import fit_curve, has_noise
from napari_noise2vst.noise.estimate import noise_of
from napari_noise2vst.noise.mosaics import phases_apart
from napari_noise2vst.noise.patches import Patches, glimpse, prepare
from napari_noise2vst.noise.records import Floats, NoiseProfile
from napari_noise2vst.noise.variance import Measured, finest_profile, profile_of
from napari_noise2vst.vst.transform import Transform

_FEWEST_TO_COMPARE = 100  # Blocks.
_GLIMPSED = 1024  # Blocks: enough to know a plane's noise within a few percent.
# How far the noise may differ at brightnesses that the fit saw, and at those it did not.
_TOLERANCE_SEEN, _TOLERANCE_UNSEEN = 1.35, 2.0
_GLANCE = 96  # Pixels.
_OWN_LEVEL = 0.8  # Of the tolerance. Beyond it a plane gains more from a transform of its own.
_UNLIKE_NOISE = 1.25  # Between planes. Registered series are far beyond it, and raw ones within.
_UNLIKE_BRIGHTNESS = 2.0
_CORRELATION_TOLERANCE = 0.2


@dataclass(frozen=True)
class Level:
    """One plane's noise over what the fit expects, from its darkest parts to its brightest."""

    intensities: Floats
    ratios: Floats
    tolerances: Floats

    def _excess(self, known: tuple[float, float] = (1, 1)) -> Floats:
        """Beyond 1, a ratio is too far outside the `known` ones."""
        return np.asarray(np.log(self.ratios / self.ratios.clip(*known)) / np.log(self.tolerances))

    @property
    def typical(self) -> float:
        return float(np.median(self.ratios))

    @property
    def is_its_own(self) -> bool:
        # A change of gain may spare the read noise of the background.
        halves = np.array_split(self._excess(), min(2, len(self.ratios)))
        return any(abs(np.median(half)) > _OWN_LEVEL for half in halves)

    def mismatch(self, known: tuple[float, float]) -> str | None:
        excess = self._excess(known)
        if abs(excess[typical := np.argsort(np.abs(excess))[(len(excess) - 1) // 2]]) <= 1:
            return None
        return (
            f"at intensity {self.intensities[typical]:.4g} its noise is "
            f"{self.ratios[typical]:.2g} times what the fit expects"
        )


def _deviation(transform: Transform, levels: Floats) -> Floats:
    half = 0.01 * (transform.span[1] - transform.span[0])
    return 2 * half / (transform.forward(levels + half) - transform.forward(levels - half))


def _as_fitted(transform: Transform, patches: NDArray[Any]) -> NDArray[Any]:
    return phases_apart(patches) if transform.phases else patches


def _prepared(transform: Transform, patches: NDArray[Any]) -> Patches | None:
    return prepare(_as_fitted(transform, patches), is_raw=bool(transform.phases))


def level_of(transform: Transform, probes: NDArray[Any]) -> Level | None:
    """None for a plane that is blank or tiny."""
    if min((probes := _as_fitted(transform, probes)).shape[1:]) < 2:
        return None
    sample = glimpse(probes, transform.masks, transform.span)
    split = blocks.split(sample, _GLIMPSED)
    if transform.profile is None or len(split.means) < _FEWEST_TO_COMPARE:
        return None
    known, found = transform.profile, finest_profile(sample, split)
    levels, deviations = (part[found.deviations > 0] for part in (found.levels, found.deviations))
    nearest = levels.clip(known.levels[0], known.levels[-1])
    expected = np.interp(nearest, known.levels, known.deviations)
    if transform.is_guarded:
        expected *= _deviation(transform, levels) / _deviation(transform, nearest)
    tolerances = np.where(nearest == levels, _TOLERANCE_SEEN, _TOLERANCE_UNSEEN)
    ratios = deviations / np.maximum(expected, 1e-6 * deviations)
    return Level(levels, ratios, tolerances) if len(levels) else None


def levels_of(transform: Transform, planes: Iterable[NDArray[Any]]) -> list[Level]:
    """Those of the `planes`, each given as its probes, that can be measured."""
    return [level for probes in planes if (level := level_of(transform, probes))]


def with_levels(transform: Transform, planes: Iterable[NDArray[Any]]) -> Transform:
    """`transform`, knowing how the `planes` of the image that it was fitted to differ."""
    if transform.profile is None or not (levels := levels_of(transform, planes)):
        return transform
    typical = [level.typical for level in levels]
    # A change of gain moves the intensities too, and then passes for one bent response.
    light = [np.median(level.intensities) - transform.span[0] for level in levels]
    is_bent = max(light) > _UNLIKE_BRIGHTNESS * min(light) and not _is_a_line(
        transform, transform.profile.levels
    )
    differ = len(levels) > 1 and (max(typical) > _UNLIKE_NOISE * min(typical) or is_bent)
    known = (min(1.0, *typical), max(1.0, *typical))
    return replace(transform, plane_levels=known, planes_differ=bool(differ))


def _is_a_line(transform: Transform, levels: Floats) -> bool:
    """The variance that was fitted, since texture also bends the profile that was measured."""
    unit, trusted = transform.span[1] - transform.span[0], np.ones(len(levels), bool)
    variances = (_deviation(transform, levels) / unit) ** 2
    measured = Measured((levels - transform.span[0]) / unit, variances, 10.0 * trusted, trusted)
    return not has_noise(measured) or fit_curve(measured).is_a_line


def _other_kind(transform: Transform, patches: NDArray[Any]) -> str | None:
    sample = _prepared(transform, patches)
    if sample is None or len((split := blocks.split(sample)).means) < _FEWEST_TO_COMPARE:
        return None
    if (noise := noise_of(sample, split)) is None:
        return None
    if transform.noiseless:
        return "it has noise, and the fit was made on a channel without"
    seen, fitted = noise.spectrum.correlation, transform.correlation
    for axis, here, there in (("Y", seen.y[0], fitted.y[0]), ("X", seen.x[0], fitted.x[0])):
        if transform.is_guarded and abs(here - there) > _CORRELATION_TOLERANCE:
            return f"its noise's correlation along {axis} is {here:.2f}, the fit's {there:.2f}"
    return None


def mismatch(transform: Transform, planes: Sequence[NDArray[Any]]) -> str | None:
    """How the probes of `planes` show other noise than the fit's; blank or tiny ones do not."""
    levels = [] if transform.noiseless else levels_of(transform, planes)
    if reasons := [why for level in levels if (why := level.mismatch(transform.plane_levels))]:
        where = f"in {len(reasons)} of the {len(levels)} planes examined, " * (len(levels) > 1)
        return where + reasons[len(reasons) // 2]
    # One patch of each plane is usually enough to pass; a refusal needs all of them.
    few = np.stack([probes[n % len(probes), :_GLANCE, :_GLANCE] for n, probes in enumerate(planes)])
    if not transform.noiseless and _other_kind(transform, few) is None:
        return None
    return _other_kind(transform, np.concatenate(planes))


def before_and_after(
    transform: Transform, patches: NDArray[Any]
) -> tuple[NoiseProfile, NoiseProfile] | None:
    """The noise against the image's intensity, raw and stabilised; None if there is none."""
    if transform.noiseless or (sample := _prepared(transform, patches)) is None:
        return None
    if (noise := noise_of(sample, blocks.split(sample))) is None:
        return None
    stabilised = transform.forward(sample.to_image_units(sample.pixels.double().numpy()))
    after = replace(sample, pixels=torch.from_numpy(stabilised).float(), origin=0.0, unit=1.0)
    alike = (
        blocks.split(after) if noise.blocks.kurtoses is not None else blocks.split_tapered(after)
    )
    profile = profile_of(after, alike or noise.blocks, noise.spectrum)
    evened = NoiseProfile(transform.inverse(profile.levels), profile.deviations)
    return profile_of(sample, noise.blocks, noise.spectrum), evened
