"""From a channel's raw patches to its noise model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.curve import SURE, Measured, fit_curve
from napari_noise2vst.noise.model import Floats, Masks, NoiseModel
from napari_noise2vst.noise.mosaics import is_a_mosaic, phases_apart
from napari_noise2vst.noise.patches import Patches, prepare
from napari_noise2vst.noise.profile import fine_profile
from napari_noise2vst.noise.readings import Readings, read_blocks

_NO_NOISE = 1e-11  # As a share of the span squared; float32 cannot resolve much less.
_MOST_UNLIKE = 2.0  # The noise of a mosaic's phases, under a white balance of up to 4.
_PLAINEST = 0.1  # Of the levels of brightness.
_UNEVEN, _UNEVEN_SHARE = 0.6, 0.1  # In log variance; and of the places where that is sure.


@dataclass(frozen=True)
class Estimate:
    model: NoiseModel
    patches: Patches  # Of a mosaic, its phases apart.
    measured: Measured  # In the patches' units.
    is_bent: bool


def _bayer(phases: NDArray[Any], masks: Masks, model: NoiseModel) -> tuple[float, ...]:
    """By their finest detail, where the specimen adds least to it."""
    found = []
    for own in (fine_profile(phase, masks) for phase in np.split(phases, 4)):
        if own is None:
            return (1.0,) * 4
        ratios = own.deviations / np.sqrt(model.stabilised_variance(own.levels))
        found.append(np.quantile(ratios, _PLAINEST))
    ratios = np.array(found) / (np.sort(found)[1] or 1)
    return tuple(ratios.clip(1 / _MOST_UNLIKE, _MOST_UNLIKE).round(3).tolist())


def _varies_across_field(readings: Readings, levels: Floats, variances: Floats) -> bool:
    ratios, errors = readings.log_ratios(np.interp(readings.levels, levels, variances))
    is_sure = errors < SURE
    return bool(np.sum(is_sure & (np.abs(ratios) > _UNEVEN)) > _UNEVEN_SHARE * is_sure.sum() + 4)


def estimate_noise(raw: NDArray[Any], next_frames: NDArray[Any] | None = None) -> Estimate | None:
    """Of (N, H, W) patches, which `next_frames` may show again. None if they have no noise."""
    if is_mosaic := is_a_mosaic(whole := raw):
        raw, next_frames = phases_apart(raw), None
    if (patches := prepare(raw, next_frames)) is None or (read := read_blocks(patches)) is None:
        return None
    readings, correlation = read
    if is_mosaic and (together := prepare(whole)) and (other := read_blocks(together)):
        # A phase alone is undersampled, so its detail can pass for noise. Together they show it.
        most = 2 * other[0].variances.mean() * (together.unit / patches.unit) ** 2
        readings = readings.scaled(min(1, most / readings.variances.mean()))
    measured = readings.by_brightness()
    if measured.variances.max() < _NO_NOISE:
        return None
    curve, unit = fit_curve(measured), patches.unit
    correlation = Correlation() if is_mosaic else correlation  # Its pixels are raw.
    model = NoiseModel(
        patches.to_image_units(measured.levels),
        curve.variances * unit**2,
        curve.slope * unit,
        correlation,
        curve.slope * unit * correlation.coarse_deviation**2 if curve.tells_the_gain else None,
        is_doubtful=bool(measured.errors.min() > SURE),
        fine=fine_profile(raw, patches.masks, 4096),
    )
    if is_mosaic:
        model = replace(model, bayer=_bayer(raw, patches.masks, model))
    elif _varies_across_field(readings, measured.levels, curve.variances):
        model = replace(model, varies_across_field=True)
    return Estimate(model, patches, measured, curve.is_bent)
