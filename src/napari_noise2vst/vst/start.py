"""The closed-form start: the transform that the local variances suggest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from napari_noise2vst.noise import blocks
from napari_noise2vst.noise.curve import VarianceCurve, fit_curve
from napari_noise2vst.noise.estimate import Noise, noise_of
from napari_noise2vst.noise.patches import Patches
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.variance import finest_profile, measure
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.transform import KNOTS, Transform

_KNOTS_BELOW, _KNOTS_ABOVE = 6, 32
_FINE = np.sin(np.linspace(0, np.pi / 2, 1500)) ** 2  # Densest where the light may end.
_ROUNDS, _FINE_GROUPS = 4, 24
_LARGEST_CORRECTION = 9.0  # Of the variance, in one round.
_BIN, _NARROW, _WIDE = 0.04, 0.15, 0.6  # In noise deviations.
_PRIOR_COUNT = 30.0  # In each bin, so that a sparse tail moves nothing.
_MOSTLY_NOISE = 0.8  # Of the levels of brightness. With fewer, texture would be evened out too.
_LEAST_SPAN = 4.0  # In noise deviations, between the darkest blocks and the brightest.
_DOUBT = 1.0  # A measurement of this weight is followed halfway.


def stabilising_spline(curve: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Knots and values whose slope is one over the noise's deviation.

    Most knots are evenly spaced in noise deviations across the data. The rest follow the curve
    far beyond it, for planes that are brighter or darker than the sample.
    """
    stabilised = _integrate(_FINE, curve)
    inside = np.linspace(0, stabilised[-1], KNOTS - _KNOTS_BELOW - _KNOTS_ABOVE)
    knots = np.r_[
        -np.geomspace(2, 0.01, _KNOTS_BELOW),
        np.interp(inside, stabilised, _FINE),
        1 + np.geomspace(0.03, 1000, _KNOTS_ABOVE),
    ]
    values = _integrate(knots, curve)
    return knots, values - values[_KNOTS_BELOW]


def _integrate(points: Floats, curve: Callable[[Floats], Any]) -> Floats:
    slopes = curve((points[1:] + points[:-1]) / 2) ** -0.5
    return np.append(0, np.cumsum(slopes * np.diff(points)))


def _crowding(stabilised: NDArray[np.float32], points: Floats) -> Floats:
    """How much denser the values are at `points` than nearby.

    Unit noise leaves no narrow feature in a histogram, so one marks a knee in the response.
    """
    counts, edges = np.histogram(
        stabilised, int(np.clip(points[-1] / _BIN, 1, 20_000)), (0, points[-1])
    )
    fine, wide = (
        gaussian_filter1d(counts + _PRIOR_COUNT, width / _BIN) for width in (_NARROW, _WIDE)
    )
    # Sharpened, so that the rounded shape that any histogram has is not taken for crowding.
    wide = wide**2 / gaussian_filter1d(wide, _WIDE / _BIN)
    return np.asarray(np.interp(points, (edges[1:] + edges[:-1]) / 2, fine / wide))


def evened(patches: Patches, noise: Noise, curve: VarianceCurve) -> Callable[[Floats], Floats]:
    """`curve`, corrected until the stabilised sample has the same noise at every brightness."""
    variances = curve(_FINE)
    for _ in range(_ROUNDS):
        values = _integrate(_FINE, partial(np.interp, xp=_FINE, fp=variances))
        knots, stabilised = (torch.from_numpy(part).float() for part in (_FINE, values))
        after = replace(patches, pixels=interpolate(patches.pixels, knots, stabilised))
        measured = measure(blocks.split(after, groups=_FINE_GROUPS), noise.spectrum)
        log_variance = np.log(measured.variances.clip(1 / _LARGEST_CORRECTION, _LARGEST_CORRECTION))
        trust = measured.weights / (measured.weights + _DOUBT)
        variances = variances * np.exp(np.interp(values, measured.levels, trust * log_variance))
        variances /= _crowding(after.pixels[patches.present].numpy(), values) ** 2
    inside = partial(np.interp, xp=_FINE, fp=variances / curve(_FINE))
    return lambda levels: curve(levels) * inside(levels)


def can_show_a_bend(curve: VarianceCurve) -> bool:
    """Among single photons the variance strays by chance, and their histogram has steps."""
    return bool(_integrate(curve.levels, curve)[-1] > _LEAST_SPAN)


def closed_form(patches: Patches) -> tuple[Transform, bool]:
    """The start, without an inverse correction, and whether the detector's response may be bent."""
    split, span = blocks.split(patches), (patches.origin, patches.brightest)
    if (noise := noise_of(patches, split)) is None:
        return Transform.unchanged(*span), False
    curve = fit_curve(noise.measured)
    is_bent = (
        not (curve.is_a_line or noise.is_patterned)
        and len(noise.blocks.groups) > _MOSTLY_NOISE * len(split.groups)
        and can_show_a_bend(curve)
    )
    knots, values = stabilising_spline(evened(patches, noise, curve) if is_bent else curve)
    start = Transform(
        knots=patches.to_image_units(knots),
        values=values,
        bias=np.zeros_like(values),
        start=values,
        span=span,
        correlation=noise.spectrum.correlation,
        masks=patches.masks,
        profile=finest_profile(patches, split),
        patterned=noise.is_patterned,
    )
    return start, curve.strays > 0
