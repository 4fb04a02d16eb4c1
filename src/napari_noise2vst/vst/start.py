"""The closed-form start: the transform whose slope is one over the noise's deviation."""

from dataclasses import replace

import numpy as np
import torch

from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.estimate import Estimate
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.transform import KNOTS, Transform

_KNOTS_BELOW, _KNOTS_ABOVE = 6, 32
# Of the variance. Noise that detail hides at every brightness may be read many times too high.
_IN_DOUBT = 1 / 16
_TAIL = 4.0  # In noise deviations.
_FINE = np.sin(np.linspace(0, np.pi / 2, 1500)) ** 2  # Densest where the light may end.


def stabilising_spline(estimate: Estimate) -> tuple[Floats, Floats]:
    """Knots in the patches' units, and values.

    Most knots are evenly spaced in noise deviations across the data. The rest follow the model
    far beyond it, for planes that are brighter or darker than the patches.
    """
    model = estimate.model
    darkest, tail = model.levels[0], _TAIL * model.variances[0] ** 0.5

    def integral(points: Floats) -> Floats:
        levels = estimate.patches.to_image_units(points)
        levels = (levels[1:] + levels[:-1]) / 2
        # Just under the darkest level lies only its own noise, whose tail must not be stretched.
        variances = model.stabilised_variance(
            np.maximum(levels, np.minimum(levels + tail, darkest))
        )
        variances *= _IN_DOUBT if model.is_doubtful else 1
        return np.append(0, np.cumsum(np.diff(points) * estimate.patches.unit / variances**0.5))

    stabilised = integral(_FINE)
    inside = np.linspace(0, stabilised[-1], KNOTS - _KNOTS_BELOW - _KNOTS_ABOVE)
    knots = np.r_[
        -np.geomspace(2, 0.01, _KNOTS_BELOW),
        np.interp(inside, stabilised, _FINE),
        1 + np.geomspace(0.03, 1000, _KNOTS_ABOVE),
    ]
    values = integral(knots)
    return knots, values - values[_KNOTS_BELOW]


def closed_form(estimate: Estimate) -> tuple[Transform, torch.Tensor]:
    """The start, without an inverse correction; and the patches' faulty pixels."""
    patches, (knots, values) = estimate.patches, stabilising_spline(estimate)
    stabilised = interpolate(
        patches.pixels, *(torch.from_numpy(v).float() for v in (knots, values))
    )
    spikes = bad_pixels.spikes(stabilised, torch.zeros(()), ~patches.present)
    are_faults = not (estimate.model.bayer or bad_pixels.form_a_pattern(spikes))
    start = Transform(
        knots=patches.to_image_units(knots),
        values=values,
        bias=np.zeros_like(values),
        start=values,
        span=(patches.origin, patches.brightest),
        noise=estimate.model,
        masks=replace(patches.masks, spikes=are_faults),
    )
    return start, spikes & are_faults
