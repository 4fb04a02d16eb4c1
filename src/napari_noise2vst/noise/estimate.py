"""Deciding what kind of noise an image has. In doubt it is independent, which removes less."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.blocks import SIDE, Blocks, split_tapered
from napari_noise2vst.noise.curve import has_noise
from napari_noise2vst.noise.flattest import flattest_of
from napari_noise2vst.noise.hump import hump_is_noise, hump_spectrum
from napari_noise2vst.noise.patterns import floor_under_pattern
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.sample import Sample
from napari_noise2vst.noise.separable import separable_spectrum
from napari_noise2vst.noise.spectrum import (
    COARSEST,
    COLUMN,
    EDGE,
    FINE,
    HIGHER,
    INNER,
    ROW,
    Spectrum,
    independent,
)
from napari_noise2vst.noise.variance import Measured, measure

_FEWEST_FOR_A_SPECTRUM = 64  # Blocks.
_EXPLAINS_A_HUMP = 0.3  # Correlated this much along both axes, the noise needs no other cause.
_SMOOTHEST_NOISE = 0.8  # Anything more correlated along both axes is a picture.
_MOST_UNEVEN_NOISE = 3.8  # Bright spots among stray photons are above it; noise has about 2.
_EDGES_OVER_FINEST = 2  # In a drawing even the flattest blocks that vary are mostly edges,
_PERFECTLY_FLAT = 0.15  # and this share of its blocks does not vary at all.
_BANDS = (FINE, 0.7, 0.82)  # Ever narrower, for texture that is ever finer.
_LEVEL_WITHIN, _STANDARD_ERRORS = 1.03, 2  # White noise stays within their sum.


def can_be_noise(correlation: Correlation, unevenness: float) -> bool:
    weaker = min(correlation.y[0], correlation.x[0])
    return weaker <= _SMOOTHEST_NOISE and unevenness <= _MOST_UNEVEN_NOISE


def is_a_drawing(lowest_height: float, flat_share: float) -> bool:
    """Perfectly flat areas, and between them nothing but edges."""
    return lowest_height > _EDGES_OVER_FINEST and flat_share > _PERFECTLY_FLAT


def widest_level_band(spectrum: Floats, frequency: Floats, block_count: int) -> NDArray[np.bool_]:
    """As many fine cosines as structure leaves level."""
    bands = [frequency > lowest for lowest in _BANDS]
    allowed = spectrum[bands[-1]].mean() * (_LEVEL_WITHIN + _STANDARD_ERRORS / np.sqrt(block_count))
    return next(band for band in bands if spectrum[band].mean() <= allowed)


def estimate_spectrum(blocks: Blocks, step: float) -> Spectrum | None:
    """The noise's spectrum, or None if there is no noise."""
    count = len(blocks.means)
    if (
        blocks.energy.shape[1:] != (SIDE, SIDE)
        or count < _FEWEST_FOR_A_SPECTRUM
        or blocks.are_holed
    ):
        return independent(blocks)
    # Blocks are chosen by other cosines than those that are read, so that the choice is unbiased.
    unread = ~np.isin(ROW, (INNER, EDGE)) & ~np.isin(COLUMN, (INNER, EDGE))
    smoothest, levellest = flattest_of(blocks, unread), flattest_of(blocks, COARSEST)
    found = separable_spectrum(blocks, smoothest.pooled)
    weaker = min(found.correlation.y[0], found.correlation.x[0])
    if weaker < _EXPLAINS_A_HUMP and hump_is_noise(blocks, levellest, step):
        found = hump_spectrum(blocks, levellest.pooled)
    if found.correlation != Correlation() and can_be_noise(found.correlation, smoothest.unevenness):
        return found
    if is_a_drawing(levellest.heights.min(), float(np.mean(blocks.mean_energy(HIGHER > 0) == 0))):
        return None
    return replace(
        independent(blocks), band=widest_level_band(levellest.pooled, blocks.frequency, count)
    )


@dataclass(frozen=True)
class Noise:
    blocks: Blocks  # Tapered, if the image has a pattern.
    spectrum: Spectrum
    measured: Measured


def noise_of(sample: Sample, blocks: Blocks) -> Noise | None:
    """What the noise of `sample`, which was split into `blocks`, is like; None if it has none."""
    if (spectrum := estimate_spectrum(blocks, sample.step)) is None:
        return None
    if (tapered := split_tapered(sample)) and (floor := floor_under_pattern(tapered)):
        blocks, spectrum = tapered, floor
    measured = measure(blocks, spectrum)
    return Noise(blocks, spectrum, measured) if has_noise(measured) else None
