"""How the noise's variance grows with brightness: a line, bent towards the measurements."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.variance import Measured

_NO_NOISE = 1e-11  # As a share of the span squared; float32 cannot resolve much less.
_NOISY_SHARE = 0.2  # With less, what varies is the edges of a clean image.
_KNEE = 0.25  # In photons: Anscombe's 3/8 plays the same part.
_FLOOR_OF_KNEE, _FLOOR_OF_BASE = 0.6, 0.3  # Below the darkest blocks the line stops falling.
_STEEPNESSES = np.r_[0, np.geomspace(0.03, 1e5, 160)]  # From flat to through zero.
_NOISE_REACH = 4.0  # Deviations, by which the darkest pixels lie below the least light.
_SCATTER = 0.2  # Of log variance between good measurements; farther ones count ever less.
_PREFERENCE_FOR_FLAT = 0.1  # With one level of brightness the slope is a guess.
_CLEARLY_BETTER = 0.5  # Of the plain line's loss. Clipping alone makes the variance fall too.
_ONLY_READ_NOISE = 0.3  # In log variance above the darkest blocks'.
_OFF_THE_LINE = 0.45  # In log variance; FMD's pure measurements stay within it.
_BEND_WIDTH, _BEND_PRIOR = 0.1, 4  # In the square root of the span, and in weights.
_BEND_LIMITS = (-1.5, 0.4)  # Too much variance is more often structure than noise.


@dataclass(frozen=True)
class VarianceCurve:
    """A line, as photon and read noise give, bent a little towards the measurements."""

    gain: float
    darkest: float  # The level of the least light: the highest, in an inverted image.
    base: float  # The line's variance there.
    levels: Floats
    log_bend: Floats
    strays: int  # How many pure measurements lie off the line.

    @property
    def is_a_line(self) -> bool:
        """If not, something has bent the response. One stray may be clipping or the dark end."""
        return self.strays < 2

    def __call__(self, levels: Floats) -> Floats:
        # Near zero photons the line would make the transform infinitely steep.
        knee = _KNEE * self.gain**2
        line = self.base + self.gain * (levels - self.darkest)
        line = np.maximum(line + knee, _FLOOR_OF_KNEE * knee + _FLOOR_OF_BASE * self.base)
        return np.asarray(line * np.exp(np.interp(levels, self.levels, self.log_bend)))


def has_noise(measured: Measured) -> bool:
    noisy = measured.weights[measured.variances > _NO_NOISE]
    return bool(noisy.sum() >= _NOISY_SHARE * measured.weights.sum())


def best_line(
    above: Floats, log_variance: Floats, weights: Floats, below: float = 0
) -> tuple[float, float, float]:
    """A loss that forgives outliers, the variance at 0, and its relative slope.

    The image reaches `below` 0, where the variance cannot be negative.
    """
    errors = log_variance - np.log1p(_STEEPNESSES[:, None] * above)
    log_base = np.median(errors, 1, keepdims=True)
    for _ in range(6):
        trust = weights / (1 + ((errors - log_base) / _SCATTER) ** 2)
        log_base = (trust * errors).sum(1, keepdims=True) / trust.sum(1, keepdims=True)
    cost = (weights * np.log1p(((errors - log_base) / _SCATTER) ** 2)).sum(1)
    cost += _PREFERENCE_FOR_FLAT * weights.mean() * np.log1p(_STEEPNESSES)
    cost[_STEEPNESSES * (below - _NOISE_REACH * np.exp(log_variance.min() / 2)) > 1] = np.inf
    best = np.argmin(cost)
    return float(cost[best]), float(np.exp(log_base[best, 0])), float(_STEEPNESSES[best])


def bend_towards(above: Floats, residual: Floats, weights: Floats) -> Floats:
    position = np.sqrt(above)
    closeness = weights * np.exp(-0.5 * (np.subtract.outer(position, position) / _BEND_WIDTH) ** 2)
    return np.asarray(closeness @ residual.clip(*_BEND_LIMITS) / (closeness.sum(1) + _BEND_PRIOR))


def strays_from_the_line(residual: Floats, is_pure: NDArray[np.bool_]) -> int:
    return int(np.sum(is_pure & (np.abs(residual) > _OFF_THE_LINE)))


def top_of_background(levels: Floats, log_variance: Floats) -> float:
    """Blocks without a photon differ in brightness by chance, and their line starts at the last."""
    is_alike = log_variance < log_variance[0] + _ONLY_READ_NOISE
    is_near = levels - levels[0] < np.exp(log_variance[0] / 2)
    return float(levels[np.logical_and.accumulate(is_alike & is_near)][-1])


def fit_curve(measured: Measured) -> VarianceCurve:
    noisy = measured.variances > _NO_NOISE
    levels, weights = measured.levels[noisy], measured.weights[noisy]
    log_variance = np.log(measured.variances[noisy])
    sign, darkest = 1, levels[0]
    loss, base, steepness = best_line(levels - darkest, log_variance, weights, darkest)
    for other_sign, other in ((1, top_of_background(levels, log_variance)), (-1, levels[-1])):
        below = other if other_sign > 0 else 1 - other
        line = best_line((other_sign * (levels - other)).clip(0), log_variance, weights, below)
        if line[0] < _CLEARLY_BETTER * loss:
            (loss, base, steepness), sign, darkest = line, other_sign, other
    above, gain = (sign * (levels - darkest)).clip(0), sign * base * steepness
    residual = log_variance - np.log(base * (1 + steepness * above))
    strays = strays_from_the_line(residual, measured.is_pure[noisy])
    return VarianceCurve(
        gain, darkest, base, levels, bend_towards(above, residual, weights), strays
    )
