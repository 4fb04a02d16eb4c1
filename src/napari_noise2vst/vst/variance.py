"""The closed-form start: how the noise's variance grows with brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.vst.blocks import Blocks, ranked
from napari_noise2vst.vst.spectrum import Spectrum
from napari_noise2vst.vst.transform import KNOTS, Floats

_NO_NOISE = 1e-11  # As a share of the span squared; float32 cannot resolve much less.
_KNEE = 0.25  # In photons: Anscombe's 3/8 plays the same part.
_KNOTS_BELOW, _KNOTS_ABOVE = 6, 32


@dataclass(frozen=True)
class Measured:
    """The noise's variance at several levels of brightness."""

    levels: Floats
    variances: Floats
    weights: Floats


def measure(blocks: Blocks, spectrum: Spectrum) -> Measured:
    """The variance in each group of blocks, leaving out the blocks that hold structure."""

    def variance_in(band: NDArray[np.bool_]) -> Floats:
        return np.asarray(blocks.mean_energy(band) / spectrum.shape[band].mean())

    noise = variance_in(spectrum.band)
    # Judging flatness in other cosines than those measured keeps the choice unbiased.
    structure = variance_in(~spectrum.band & (blocks.frequency > 0))
    rows = []
    for group in blocks.groups:
        own, judged = noise[group], structure[group]
        typical = own[own <= 2 * ranked(own, 0.9)].mean()
        flat = judged <= max(1.6 * typical, ranked(judged, 0.2))
        variance = own[flat].mean()
        purity = min(1.0, 2 * variance / max(judged[flat].mean(), 1e-30))
        weight = max(purity, 0.05) * min(flat.sum(), 200) ** 0.5
        rows.append((blocks.means[group][flat].mean(), variance, weight))
    levels, variances, weights = np.array(rows).T
    # Sparse counts give several groups one brightness, and rounding must not put them out of order.
    return Measured(np.maximum.accumulate(levels), variances, weights)


@dataclass(frozen=True)
class VarianceCurve:
    """A line, as photon and read noise give, bent a little towards the measurements."""

    gain: float
    darkest: float
    base: float  # The line's variance at `darkest`.
    levels: Floats
    log_bend: Floats

    def __call__(self, levels: Floats) -> Floats:
        # Near zero photons the line would make the transform infinitely steep.
        knee = _KNEE * self.gain**2
        line = self.base + self.gain * (levels - self.darkest)
        line = np.maximum(line + knee, 0.6 * knee + 0.3 * self.base)
        return np.asarray(line * np.exp(np.interp(levels, self.levels, self.log_bend)))


def fit_curve(measured: Measured) -> VarianceCurve | None:
    """The curve through `measured`, or None if there is no noise."""
    noisy = measured.variances > _NO_NOISE
    if measured.weights[noisy].sum() < 0.2 * measured.weights.sum():
        return None
    levels, weights = measured.levels[noisy], measured.weights[noisy]
    log_variance = np.log(measured.variances[noisy])
    above = levels - levels[0]
    # Each candidate line is tried, from flat to through zero, under a loss that forgives outliers.
    steepness = np.r_[0, np.geomspace(0.03, 1e5, 160)][:, None]
    errors = log_variance - np.log1p(steepness * above)
    log_base = np.median(errors, 1, keepdims=True)
    for _ in range(6):
        trust = weights / (1 + ((errors - log_base) / 0.2) ** 2)
        log_base = (trust * errors).sum(1, keepdims=True) / trust.sum(1, keepdims=True)
    cost = (weights * np.log1p(((errors - log_base) / 0.2) ** 2)).sum(1)
    # With one level of brightness the slope is a guess, and flat is the safest.
    best = np.argmin(cost + 0.5 * weights.mean() * np.log1p(steepness[:, 0]) / 5)
    residual = (errors - log_base)[best]
    position = np.sqrt(above)
    closeness = weights * np.exp(-0.5 * (np.subtract.outer(position, position) / 0.1) ** 2)
    # Too much variance is more often structure than noise, so it is believed less.
    bend = closeness @ residual.clip(-1.5, 0.4) / (closeness.sum(1) + 4)
    base = float(np.exp(log_base[best, 0]))
    return VarianceCurve(base * float(steepness[best, 0]), levels[0], base, levels, bend)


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
