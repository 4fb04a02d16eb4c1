"""Offsets of whole rows. Columns are the rows of the transposed plane.

A camera's are additive, independent from row to row, and on nearly every one. What lacks any of
these marks is the specimen's, and stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter

from napari_noise2vst.noise.model import DEVIATIONS_IN_MAD, Floats, NoiseModel

_CELL = 8
# Octaves. In one image coarser ones hold the specimen; less a series' mean, they hold little of it.
BANDS, BANDS_IN_A_SERIES = 5, 7
FEWEST_LINES = 64
_SIGNIFICANT = 5.0  # Standard errors, of the halves' sum scattering more than their difference.
_WORTH_IT = 0.4  # The halves' correlation. Below it, the estimate would be mostly noise.
_MOST_UNLIKE = 3.0  # A coarser band's power over what independent offsets would give it.
_ADDITIVE = 1.25  # Their size in the brighter half of a row over that in the darker.
_ONE_OF_MANY = 4.0  # Deviations. A row beyond is a real line.
_PERIODIC = 0.5  # The share of the power in the highest few frequencies.
_CHANGING = 2.0  # A cell's variance over the noise's, from which the specimen is in it.
_FIRST_COARSE = 4  # From this octave on, a specimen hides most of a fixed offset.


def cells_of(plane: Floats) -> Floats:
    """The means of short runs along each row."""
    whole = plane[:, : plane.shape[1] // _CELL * _CELL]
    return np.asarray(sum(whole[:, n::_CELL] for n in range(_CELL)) / _CELL, float)


def _split(cells: Floats, count: int) -> list[Floats]:
    """Into octaves across the rows, the finest first."""
    bands = []
    for octave in range(count):
        taps = np.zeros(2 ** (octave + 1) + 1)
        taps[:: 2**octave] = 0.25, 0.5, 0.25
        bands.append(cells - (cells := correlate1d(cells, taps, 0, mode="mirror")))
    return bands


@cache
def _shares() -> Floats:
    """Of white noise's variance, in each band."""
    impulse = np.eye(1, 4 * 2**BANDS_IN_A_SERIES, 2 * 2**BANDS_IN_A_SERIES)[0]
    return np.asarray(np.square(_split(impulse, BANDS_IN_A_SERIES)).sum(1))


def _scatter(values: Floats) -> float:
    known = np.abs(values[np.isfinite(values)])
    return DEVIATIONS_IN_MAD * float(np.median(known)) if known.size else 0.0


@dataclass(frozen=True)
class _Band:
    values: Floats
    weights: Floats  # Low where there is structure, and 0 where nothing was measured.

    @classmethod
    def of(cls, values: Floats, noise: Floats, octave: int) -> "_Band":
        is_known = np.isfinite(values)
        band = cls(np.where(is_known, values, 0), is_known / noise)
        for _ in range(3):
            left = (band.values - np.nan_to_num(band.means())[:, None]) * is_known
            energy = gaussian_filter(left**2, (2 ** min(octave + 1, BANDS) + 1, 0.6), truncate=2.5)
            band = cls(band.values, is_known / (noise + 3 * (energy - 1.3 * noise).clip(0)))
        return band

    def means(self, chosen: Floats | float = 1) -> Floats:
        weights = self.weights * chosen
        total = weights.sum(1)
        return np.asarray((weights * self.values).sum(1) / np.where(total > 0, total, np.nan))

    def halves(self) -> Floats:
        is_left = 1.0 * (np.arange(self.values.shape[1]) < self.values.shape[1] // 2)
        return np.array([self.means(is_left), self.means(1 - is_left)])


@dataclass(frozen=True)
class Rows:
    """The evidence in one plane."""

    cells: Floats
    levels: Floats
    variances: Floats  # Of the pixels, at the `levels` of the cells.
    octaves: int

    def _band(self, values: Floats, octave: int) -> _Band:
        noise = np.nan_to_num(self.variances / _CELL, nan=1).clip(1e-30)
        return _Band.of(values, noise * _shares()[octave], octave)

    @cached_property
    def finest(self) -> _Band:
        """It alone tells most planes to be clean."""
        return self._band(_split(self.cells, 1)[0], 0)

    @cached_property
    def bands(self) -> list[_Band]:
        coarser = _split(self.cells, self.octaves)[1:]
        return [self.finest, *map(self._band, coarser, range(1, self.octaves))]

    def responses(self) -> Floats:
        """How each half's darker and brighter cells follow the other half."""
        band, found = self.finest, np.zeros(2)
        halves, middle = band.halves(), self.levels.shape[1] // 2
        for side, other in zip((np.s_[:, :middle], np.s_[:, middle:]), halves[::-1], strict=True):
            ranks, chosen = self.levels[side].argsort(1).argsort(1), np.zeros_like(self.levels)
            for kind, is_of_kind in enumerate((ranks < middle / 3, ranks >= 2 * middle / 3)):
                chosen[side] = is_of_kind
                found[kind] += np.nansum(band.means(chosen) * other)
        return found

    def offsets(self, power: float) -> Floats:
        """The expected ones, if their variance is `power`."""
        total = np.zeros(len(self.levels))
        for band, share in zip(self.bands, _shares(), strict=False):
            means, halves = np.nan_to_num(band.means()), band.halves()
            chance = 1 / band.weights.sum(1).clip(1e-30)
            # Structure goes on from cell to cell, so the halves tell how far the weights hold.
            chance *= max(1, _scatter(np.subtract(*halves) / (2 * np.sqrt(chance))) ** 2)
            expected = power * share + chance
            z = np.abs(means) / np.sqrt(expected)
            total += means * power * share / expected * (_ONE_OF_MANY + 1 - z).clip(0, 1)
        return total


def told_by_the_noise(
    planes: Floats, mean: Floats, levels: Floats, noise: NoiseModel, power: float
) -> Floats:
    """What is left of fixed offsets of that `power` in the cells' `levels`.

    Light brings noise and an offset brings none, so such a row is quieter than its level says.
    """
    squares = np.zeros_like(mean)
    for plane in planes:  # Along the row, so that a specimen that changes adds little.
        squares += np.diff(left := plane - mean, append=left[:, -2:-1]) ** 2
    expected = noise.stabilised_variance(levels)
    ratios = cells_of(squares) / (2 * (len(planes) - 1) * expected)
    if not (is_known := np.isfinite(ratios) & (ratios < _CHANGING)).mean() > 0.5:
        return np.zeros(len(mean))
    # The model's own error goes with the brightness.
    ranks = levels[is_known].argsort().argsort() / is_known.sum()
    ratios[is_known] -= np.polyval(np.polyfit(ranks, ratios[is_known], 4), ranks)
    weights = np.where(is_known, noise.slope / expected, 0)
    offsets = -(np.where(is_known, ratios, 0) * weights).sum(1) / (
        np.square(weights).sum(1) + 1e-30
    )
    bands = _split(offsets, BANDS_IN_A_SERIES)
    # The finest offsets are gone, so what shows there is this estimate's error.
    error, *seen = (band.var() / share for band, share in zip(bands, _shares(), strict=True))
    left = np.where(
        np.arange(1, len(bands)) < _FIRST_COARSE, np.clip(seen - error, 0, power), power
    )
    return np.asarray(left / (left + error + 1e-30) @ bands[1:])


def _is_periodic(planes: Sequence[Rows]) -> bool:
    means = np.nan_to_num([rows.finest.means() for rows in planes])
    powers = np.sort(np.abs(np.fft.rfft(means * np.hanning(means.shape[1]))) ** 2)
    return bool(powers[:, -4:].sum() > _PERIODIC * powers.sum())


def _powers(bands: Sequence[_Band]) -> tuple[float, float, int]:
    """That of the sum of the rows' halves, and of their difference; and the rows."""
    left, right = np.hstack([band.halves() for band in bands])
    known = int(np.isfinite(left + right).sum())
    return _scatter(left + right) ** 2, _scatter(left - right) ** 2, known


def power_of(planes: Sequence[Rows]) -> float:
    """The variance of the camera's offsets in these planes; 0 unless they are significant."""
    together, apart, count = _powers([rows.finest for rows in planes])
    least = max(np.exp(_SIGNIFICANT * 4 / np.sqrt(count + 1)), (1 + _WORTH_IT) / (1 - _WORTH_IT))
    if not together > least * apart > 0:
        return 0.0
    found = [(together, apart), *(_powers([rows.bands[n] for rows in planes])[:2] for n in (1, 2))]
    powers = [(one[0] - one[1]) / 4 / share for one, share in zip(found, _shares(), strict=False)]
    dark, bright = np.sum([rows.responses() for rows in planes], 0)
    is_additive = dark / _ADDITIVE < bright < dark * _ADDITIVE
    is_white = max(powers[1:]) < _MOST_UNLIKE * powers[0] and powers[0] < _MOST_UNLIKE * powers[1]
    return float(powers[0]) if is_additive and is_white and not _is_periodic(planes) else 0.0
