"""The closed-form start: the transform that the local variances suggest."""

import numpy as np

from napari_noise2vst.noise import blocks
from napari_noise2vst.noise.curve import VarianceCurve, fit_curve
from napari_noise2vst.noise.estimate import estimate_spectrum
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.sample import Sample
from napari_noise2vst.noise.variance import finest_profile, measure
from napari_noise2vst.vst.transform import KNOTS, Transform

_KNOTS_BELOW, _KNOTS_ABOVE = 6, 32


def stabilising_spline(curve: VarianceCurve) -> tuple[Floats, Floats]:
    """Knots and values whose slope is one over the noise's deviation.

    Most knots are evenly spaced in noise deviations across the data. The rest follow the curve
    far beyond it, for planes that are brighter or darker than the sample.
    """
    fine = np.linspace(0, 1, 2000) ** 2
    stabilised = _integrate(fine, curve)
    inside = np.linspace(0, stabilised[-1], KNOTS - _KNOTS_BELOW - _KNOTS_ABOVE)
    knots = np.r_[
        -np.geomspace(2, 0.01, _KNOTS_BELOW),
        np.interp(inside, stabilised, fine),
        1 + np.geomspace(0.03, 1000, _KNOTS_ABOVE),
    ]
    values = _integrate(knots, curve)
    return knots, values - values[_KNOTS_BELOW]


def _integrate(points: Floats, curve: VarianceCurve) -> Floats:
    slopes = curve((points[1:] + points[:-1]) / 2) ** -0.5
    return np.append(0, np.cumsum(slopes * np.diff(points)))


def closed_form(sample: Sample) -> Transform:
    """It has no inverse correction yet."""
    split = blocks.split(sample)
    noise = estimate_spectrum(split, sample.step)
    curve = None if noise is None else fit_curve(measure(split, noise))
    span = (sample.origin, sample.brightest)
    if noise is None or curve is None:
        return Transform.unchanged(*span)
    knots, values = stabilising_spline(curve)
    return Transform(
        knots=sample.to_image_units(knots),
        values=values,
        bias=np.zeros_like(values),
        start=values,
        span=span,
        correlation=noise.correlation,
        guards=sample.guards,
        profile=finest_profile(sample, split),
    )
