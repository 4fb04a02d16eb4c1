"""How the noise's variance grows with brightness: a line, bent towards the measurements."""

from dataclasses import dataclass

import numpy as np

from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.variance import Measured

_NO_NOISE = 1e-11  # As a share of the span squared; float32 cannot resolve much less.
_NOISY_SHARE = 0.2  # With less, what varies is the edges of a clean image.
_KNEE = 0.25  # In photons: Anscombe's 3/8 plays the same part.
_FLOOR_OF_KNEE, _FLOOR_OF_BASE = 0.6, 0.3  # Below the darkest blocks the line stops falling.
_STEEPNESSES = np.r_[0, np.geomspace(0.03, 1e5, 160)]  # From flat to through zero.
_SCATTER = 0.2  # Of log variance between good measurements; farther ones count ever less.
_PREFERENCE_FOR_FLAT = 0.1  # With one level of brightness the slope is a guess.
_BEND_WIDTH, _BEND_PRIOR = 0.1, 4  # In the square root of the span, and in weights.
_BEND_LIMITS = (-1.5, 0.4)  # Too much variance is more often structure than noise.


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
        line = np.maximum(line + knee, _FLOOR_OF_KNEE * knee + _FLOOR_OF_BASE * self.base)
        return np.asarray(line * np.exp(np.interp(levels, self.levels, self.log_bend)))


def has_noise(measured: Measured) -> bool:
    noisy = measured.weights[measured.variances > _NO_NOISE]
    return bool(noisy.sum() >= _NOISY_SHARE * measured.weights.sum())


def best_line(above: Floats, log_variance: Floats, weights: Floats) -> tuple[float, float]:
    """The variance at 0 and its relative slope, under a loss that forgives outliers."""
    errors = log_variance - np.log1p(_STEEPNESSES[:, None] * above)
    log_base = np.median(errors, 1, keepdims=True)
    for _ in range(6):
        trust = weights / (1 + ((errors - log_base) / _SCATTER) ** 2)
        log_base = (trust * errors).sum(1, keepdims=True) / trust.sum(1, keepdims=True)
    cost = (weights * np.log1p(((errors - log_base) / _SCATTER) ** 2)).sum(1)
    best = np.argmin(cost + _PREFERENCE_FOR_FLAT * weights.mean() * np.log1p(_STEEPNESSES))
    return float(np.exp(log_base[best, 0])), float(_STEEPNESSES[best])


def bend_towards(above: Floats, residual: Floats, weights: Floats) -> Floats:
    position = np.sqrt(above)
    closeness = weights * np.exp(-0.5 * (np.subtract.outer(position, position) / _BEND_WIDTH) ** 2)
    return np.asarray(closeness @ residual.clip(*_BEND_LIMITS) / (closeness.sum(1) + _BEND_PRIOR))


def fit_curve(measured: Measured) -> VarianceCurve | None:
    """The curve through `measured`, or None if there is no noise."""
    if not has_noise(measured):
        return None
    noisy = measured.variances > _NO_NOISE
    levels, weights = measured.levels[noisy], measured.weights[noisy]
    above, log_variance = levels - levels[0], np.log(measured.variances[noisy])
    base, steepness = best_line(above, log_variance, weights)
    bend = bend_towards(above, log_variance - np.log(base * (1 + steepness * above)), weights)
    return VarianceCurve(base * steepness, levels[0], base, levels, bend)
