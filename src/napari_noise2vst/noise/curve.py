"""How the noise's variance grows with brightness: a line, bent as far as the evidence asks."""

import itertools
from dataclasses import dataclass

import numpy as np

from napari_noise2vst.noise.model import Floats

_STEEPNESSES = np.r_[0, np.geomspace(0.03, 1e6, 240)]  # From flat to through zero.
_NOISE_EXTENT = 4.0  # Deviations, by which the darkest pixels lie below the least light.
_PHOTON_OVER_READ_NOISE = 4.0
_BEND_HEIGHTS, _BEND_WIDTHS = (0.02, 0.1, 0.5), (0.07, 0.2)  # In log variance; in `position`.
SURE = 0.3  # An error in log variance.
_TOLD_WITHIN = 0.1  # The slope's relative error, for it to be called a gain.


@dataclass(frozen=True)
class Measured:
    """The noise's variance at rising levels of brightness, which mostly lie from 0 to 1."""

    levels: Floats
    variances: Floats
    errors: Floats  # Of their logarithms.


@dataclass(frozen=True)
class Curve:
    variances: Floats  # At the measured levels.
    slope: float
    is_bent: bool
    tells_the_gain: bool


def _line(measured: Measured, sign: int, corner: float) -> tuple[float, Floats, float]:
    """The cost, the variances and the slope of the best line that rises from `corner`.

    A grid, since the loss forgives outliers and so has several minima.
    """
    shapes = 1 + _STEEPNESSES[:, None] * (sign * (measured.levels - corner)).clip(0)
    # Where the estimator is in doubt it errs low, by more than it expects.
    errors = (
        measured.errors * (SURE**2 + measured.errors**2) / (SURE**2 + measured.errors.min() ** 2)
    )
    logs, weights = np.log(measured.variances / shapes), errors**-2
    log_base = np.median(logs, 1, keepdims=True)
    for _ in range(6):
        trust = weights / (4 + weights * (logs - log_base) ** 2)
        log_base = (trust * logs).sum(1, keepdims=True) / trust.sum(1, keepdims=True)
    cost = 2.5 * np.log1p(weights * (logs - log_base) ** 2 / 4).sum(1)
    # With one level of brightness the slope is a guess, and few images are inverted.
    cost += (0.5 if sign > 0 else 1.5) * np.log1p(_STEEPNESSES)
    below = (corner if sign > 0 else 1 - corner) - _NOISE_EXTENT * measured.variances.min() ** 0.5
    cost[_STEEPNESSES * below > 1] = np.inf  # Where the image has pixels, no variance is negative.
    if sign > 0 and corner > measured.levels[0]:  # Only read noise far below a photon shows one.
        cost[np.exp(log_base[:, 0]) * _STEEPNESSES**2 < _PHOTON_OVER_READ_NOISE**2] = np.inf
    base = np.exp(log_base[best := np.argmin(cost), 0])
    return cost[best], base * shapes[best], sign * base * _STEEPNESSES[best]


def _bend(measured: Measured, line: Floats, height: float, width: float) -> tuple[float, Floats]:
    """Gaussian-process regression of what the `line` leaves: its cost and its result."""
    position = np.sqrt((measured.levels - measured.levels[0]) / (np.ptp(measured.levels) or 1))
    prior = height**2 * np.exp(-0.5 * (np.subtract.outer(position, position) / width) ** 2)
    total, left = prior + np.diag(measured.errors**2), np.log(measured.variances / line)
    solved = np.linalg.solve(total, left)
    return float(left @ solved + np.linalg.slogdet(total)[1]), line * np.exp(prior @ solved)


def fit_curve(measured: Measured) -> Curve:
    levels = measured.levels
    # Blocks without a photon differ in brightness by chance, and the line starts at their last.
    corners = levels[levels <= levels[0] + measured.variances[0] ** 0.5]
    starts = [*((1, corner) for corner in corners[::2]), (-1, levels[-1])]
    _, line, slope = min((_line(measured, *start) for start in starts), key=lambda one: one[0])
    bends = {
        (height, width): _bend(measured, line, height, width)
        for height, width in itertools.product(_BEND_HEIGHTS, _BEND_WIDTHS)
    }
    best = min(bends, key=lambda one: bends[one][0])
    is_bent, weights = best[0] == _BEND_HEIGHTS[-1], (line * measured.errors) ** -2
    weights[measured.errors > SURE / 2] *= 1e-3  # Doubtful readings all err low together.
    leverage = np.sqrt(weights @ (levels - np.average(levels, weights=weights)) ** 2)
    return Curve(
        bends[best][1], slope, is_bent, bool(slope * leverage * _TOLD_WITHIN > 1 and not is_bent)
    )
