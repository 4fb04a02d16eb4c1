"""Telling correlated noise from fine texture, by the spectrum of the flattest blocks.

A lens passes no detail near the highest frequency of either axis, but a detector or an
interpolation mixes noise along each axis separately. So the spectrum along X is read at the
highest frequency of Y, and the other way round: there, only noise is left.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.denoisers.correlation import Correlation
from napari_noise2vst.vst.blocks import SIDE, Blocks, cosines, ranked
from napari_noise2vst.vst.transform import Floats

_FEWEST_BLOCKS = 64
_SMOOTHEST_NOISE = 0.8  # Anything more correlated along both axes is a picture.
_MOST_UNEVEN_NOISE = 3.8  # The 70th over the 20th centile of blocks' energies; noise has about 2.

_ROW, _COLUMN = np.indices((SIDE, SIDE))
_HIGHER, _LOWER = np.maximum(_ROW, _COLUMN), np.minimum(_ROW, _COLUMN)
_COARSEST = _HIGHER < 2
_MIDDLE = (_HIGHER < 5) & ~_COARSEST
_CORNER = _LOWER >= 6
_INNER, _EDGE = 5, 7
# The energy that each cosine receives from a correlation of 1 at lags 0 to 3.
_RESPONSE = np.stack(
    [np.diag(cosines(SIDE) @ (lag == _HIGHER - _LOWER) @ cosines(SIDE).T) for lag in range(4)], 1
)


@dataclass(frozen=True)
class Spectrum:
    """The noise's energy in each cosine (mean 1), and the band in which to measure it."""

    correlation: Correlation
    shape: Floats
    band: NDArray[np.bool_]


def independent(blocks: Blocks) -> Spectrum:
    return Spectrum(Correlation(), np.ones(blocks.energy.shape[1:]), blocks.frequency > 0.55)


def _lags(energies: Floats, first: int = 1) -> Floats:
    """The correlation at lags 0 to 3. By default cosine 0 is left out: straight edges raise it."""
    lags = np.linalg.lstsq(_RESPONSE[first:], energies[first:], rcond=None)[0]
    return np.asarray(np.clip(lags / max(lags[0], 1e-30), -0.99, 1))


def _correlation(along_y: Floats, along_x: Floats) -> Correlation:
    y, x = ((round(float(lags[1]), 3), round(float(lags[2]), 3)) for lags in (along_y, along_x))
    return Correlation(y, x)


@dataclass(frozen=True)
class _Flattest:
    """The spectrum of the flattest blocks at each brightness, scaled to its finest cosines."""

    spectra: Floats
    weights: Floats
    unevenness: float

    @property
    def pooled(self) -> Floats:
        return np.asarray(np.average(self.spectra, 0, self.weights))

    @property
    def heights(self) -> Floats:
        """At each brightness, the energy of middling detail over that of the finest."""
        return np.asarray(self.spectra[:, _MIDDLE].mean(1) / self.spectra[:, _CORNER].mean(1))


def _flattest(blocks: Blocks, judged_by: NDArray[np.bool_]) -> _Flattest:
    structure = blocks.mean_energy(judged_by & (_HIGHER > 0))
    finest = blocks.mean_energy(_HIGHER == _EDGE)
    spectra, weights, relative = [], [], []
    for group in blocks.groups:
        flat = structure[group] <= ranked(structure[group], 0.45)
        level = finest[group][flat].mean()
        if level > 0:
            spectra.append(blocks.energy[group][flat].mean(0, dtype=np.float64) / level + 1e-12)
            weights.append(flat.sum() * level**0.25)
            relative.append(finest[group] / level)
    if not spectra:
        return _Flattest(np.ones((1, SIDE, SIDE)), np.ones(1), np.inf)
    lower, upper = np.quantile(np.concatenate(relative), [0.2, 0.7])
    return _Flattest(np.array(spectra), np.array(weights), upper / max(lower, 1e-30))


def _from_edges(blocks: Blocks, spectrum: Floats) -> Spectrum:
    """Noise that was mixed along each axis separately."""
    # Some cameras add a faint checkerboard, which lands in the finest cosine alone.
    spectrum = spectrum.copy()
    beside = max(spectrum[_EDGE, _INNER], spectrum[_INNER, _EDGE])
    if spectrum[_EDGE, _EDGE] > 1.5 * beside:
        spectrum[_EDGE, _EDGE] = beside
    found = [_lags(spectrum[:, _EDGE]), _lags(spectrum[_EDGE])]
    if min(found[0][1], found[1][1]) > 0.04:
        # Texture that reaches the edge grows quickly away from it; noise is the same there.
        inner = _lags(spectrum[:, _INNER])[1] + _lags(spectrum[_INNER])[1]
        trust = np.clip(4 - 2.5 * inner / (found[0][1] + found[1][1]), 0, 1)
        # Noise mixed along each axis is a product of the two; texture on a white floor is not.
        (both_inner, one), (other, both_edge) = spectrum[_INNER::2, _INNER::2]
        trust *= np.clip((2.2 - both_inner * both_edge / (one * other)) / 0.6, 0, 1)
        found = [np.r_[1, trust * lags[1:]] for lags in found]
    for lags in found:
        if abs(lags[1]) < 0.02 + 2.5 / np.sqrt(len(blocks.means)):
            lags[1:] = 0
    shape = np.outer(_RESPONSE @ found[0], _RESPONSE @ found[1]).clip(0.01)
    if min(found[0][1], found[1][1]) > 0.4:
        # So little is left at high frequencies that only the measured values are exact enough.
        along_y, along_x = (
            np.r_[min(line[0], 1.2 * line[1]), line[1:]]
            for line in (spectrum[:, _INNER], spectrum[_INNER])
        )
        found = [_lags(along_y, 0), _lags(along_x, 0)]
        shape = np.outer(along_y / along_y.mean(), along_x / along_x.mean())
    return Spectrum(_correlation(*found), shape, blocks.frequency > 0.55)


def _hump_is_noise(blocks: Blocks, flattest: _Flattest, step: float) -> bool:
    """Whether a hump of noise stands on a white floor, as it does in colour cameras.

    Texture makes a hump too, but a narrower one, whose height follows the brightness.
    """
    spectrum = flattest.pooled
    floor = spectrum[_CORNER].mean()
    if spectrum[2:4, 2:4].mean() < 6 * floor:
        return False
    rank = flattest.weights.cumsum() / flattest.weights.sum()
    darkest, dark, bright = np.interp([0, 0.15, 0.9], rank, flattest.heights)
    if darkest > 6 and 0.3 < np.median(blocks.mean_energy(_CORNER)) / (step**2 / 12) < 2:
        return True  # The floor is only rounding.
    hump = (spectrum + spectrum.T) / 2 - floor
    breadth = hump[:3, 5].sum() / hump[:3, 2].sum()
    contrast = np.ptp(np.quantile(blocks.means, [0.01, 0.99]))
    has_contrast = contrast**2 > 1.5 * np.median(blocks.mean_energy(_MIDDLE))
    return bool(breadth > 0.145 and has_contrast and 0.5 < bright / dark < 2.6)


def _from_hump(blocks: Blocks, spectrum: Floats) -> Spectrum:
    """Noise that fills the whole spectrum of the flattest blocks."""
    spectrum = np.where(_COARSEST, (spectrum[:2, 2].mean() + spectrum[2, :2].mean()) / 2, spectrum)
    correlation = _correlation(_lags(spectrum.mean(1), 0), _lags(spectrum.mean(0), 0))
    return Spectrum(correlation, spectrum / spectrum.mean(), blocks.frequency > 0.25)


def _white_floor(blocks: Blocks, flattest: _Flattest) -> Spectrum | None:
    """Independent noise, measured only in as many fine cosines as structure leaves level."""
    if flattest.heights.min() > 2 and np.mean(blocks.mean_energy(_HIGHER > 0) == 0) > 0.15:
        return None  # A drawing: perfectly flat areas, and between them nothing but edges.
    bands = [blocks.frequency > lowest for lowest in (0.55, 0.7, 0.82)]
    levels = [flattest.pooled[band].mean() for band in bands]
    allowed = levels[-1] * (1.03 + 2 / np.sqrt(len(blocks.means)))
    band = next(band for band, level in zip(bands, levels, strict=True) if level <= allowed)
    return replace(independent(blocks), band=band)


def estimate_spectrum(blocks: Blocks, step: float) -> Spectrum | None:
    """The noise's spectrum, or None if there is no noise. In doubt it is independent."""
    if (
        blocks.energy.shape[1:] != (SIDE, SIDE)
        or len(blocks.means) < _FEWEST_BLOCKS
        or blocks.are_holed
    ):
        return independent(blocks)
    unread = ~np.isin(_ROW, (_INNER, _EDGE)) & ~np.isin(_COLUMN, (_INNER, _EDGE))
    smoothest, levellest = (
        _flattest(blocks, judged_by=unread),
        _flattest(blocks, judged_by=_COARSEST),
    )
    found = _from_edges(blocks, smoothest.pooled)
    if min(found.correlation.y[0], found.correlation.x[0]) < 0.3 and _hump_is_noise(
        blocks, levellest, step
    ):
        found = _from_hump(blocks, levellest.pooled)
    weaker = min(found.correlation.y[0], found.correlation.x[0])
    is_noise = weaker <= _SMOOTHEST_NOISE and smoothest.unevenness <= _MOST_UNEVEN_NOISE
    return (
        found
        if is_noise and found.correlation != Correlation()
        else _white_floor(blocks, levellest)
    )
