"""Deciding what kind of noise an image has. In doubt it is independent, which removes less."""

from dataclasses import dataclass, replace
from operator import or_

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise import detail
from napari_noise2vst.noise.blocks import FINE, FINER, FINEST, SIDE, Blocks, split_tapered
from napari_noise2vst.noise.curve import has_noise
from napari_noise2vst.noise.flattest import flattest_of, scatter
from napari_noise2vst.noise.hump import hump_is_noise, hump_spectrum
from napari_noise2vst.noise.patches import Patches
from napari_noise2vst.noise.patterns import floor_under_pattern
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.separable import separable_spectrum
from napari_noise2vst.noise.spectrum import (
    COARSEST,
    COLUMN,
    CORNER,
    EDGE,
    HIGHER,
    INNER,
    MIDDLE,
    ROW,
    Spectrum,
    independent,
)
from napari_noise2vst.noise.variance import Measured, measure

_FEWEST_FOR_A_SPECTRUM = 64  # Blocks.
_EXPLAINS_A_HUMP = 0.3  # Correlated this much along both axes, the noise needs no other cause.
_SMOOTHEST_NOISE = 0.8  # Anything more correlated along both axes is a picture.
_MOST_UNEVEN_NOISE = 2.8  # Bright texture and spots are above it; noise has 1.7 to 2.2.
_EDGES_OVER_FINEST = 2  # In a drawing even the flattest blocks that vary are mostly edges,
_PERFECTLY_FLAT = 0.15  # and this share of its blocks does not vary at all.
_ON_BOTH_AXES, _DARK = 0.1, 2  # A correlation, and how many groups make the background.
_MOST_SCATTER = 0.49  # Correlated noise has 0.36 to 0.45; cells at a third of Nyquist have more.
_ENLARGED, _MOST_IF_ENLARGED = 0.65, 0.85  # So correlated, the little fine energy scatters by 0.7.
_MOSTLY_EMPTY = 0.3  # Of the blocks. Beads on a background without a photon leave no noise to see.
_WHITER = 0.4  # Of the log height. Real correlated noise has over 0.6 in the darkest blocks.
_LEVEL_WITHIN, _STANDARD_ERRORS = 1.03, 2  # White noise stays within their sum.


def can_be_noise(correlation: Correlation, unevenness: float) -> bool:
    weaker = min(correlation.y[0], correlation.x[0])
    return weaker <= _SMOOTHEST_NOISE and unevenness <= _MOST_UNEVEN_NOISE


def is_white_in_the_dark(shape: Floats, darkest_height: float) -> bool:
    """Noise has one spectrum at every brightness, so a white background exposes a texture."""
    height = shape[MIDDLE].mean() / shape[CORNER].mean()
    return bool(np.log(darkest_height) < _WHITER * np.log(height))


def is_a_drawing(lowest_height: float, flat_share: float) -> bool:
    """Perfectly flat areas, and between them nothing but edges."""
    return lowest_height > _EDGES_OVER_FINEST and flat_share > _PERFECTLY_FLAT


def widest_level_band(spectrum: Floats, frequency: Floats, block_count: int) -> NDArray[np.bool_]:
    """As many fine cosines as structure leaves level."""
    bands = [frequency > lowest for lowest in (FINE, FINER, FINEST)]
    allowed = spectrum[bands[-1]].mean() * (_LEVEL_WITHIN + _STANDARD_ERRORS / np.sqrt(block_count))
    return next(band for band in bands if spectrum[band].mean() <= allowed)


def estimate_spectrum(blocks: Blocks, step: float, is_raw: bool = False) -> Spectrum | None:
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
    flat_share = float(np.mean(blocks.mean_energy(HIGHER > 0) == 0))
    is_correlated = found.correlation != Correlation() and not is_raw
    if (weaker := min(found.correlation.y[0], found.correlation.x[0])) > _ON_BOTH_AXES:
        is_correlated &= not is_white_in_the_dark(found.shape, levellest.heights[:_DARK].min())
        is_correlated &= flat_share < _MOSTLY_EMPTY
        is_correlated &= scatter(blocks) <= (
            _MOST_IF_ENLARGED if weaker > _ENLARGED else _MOST_SCATTER
        )
    if is_correlated and can_be_noise(found.correlation, smoothest.unevenness):
        return found
    if is_a_drawing(levellest.heights.min(), flat_share):
        return None
    return replace(
        independent(blocks), band=widest_level_band(levellest.pooled, blocks.frequency, count)
    )


@dataclass(frozen=True)
class Noise:
    blocks: Blocks  # Those that show it: tapered, if the image has a pattern.
    is_patterned: bool
    spectrum: Spectrum
    measured: Measured


def noise_of(patches: Patches, blocks: Blocks) -> Noise | None:
    """What the noise of `patches`, which was split into `blocks`, is like; None if it has none."""
    tapered = split_tapered(patches)
    floor = tapered and floor_under_pattern(tapered)
    specimen = detail.show_specimen(blocks, patches.is_raw or bool(floor))
    shown = detail.without(blocks, specimen)
    if (spectrum := estimate_spectrum(shown, patches.step, patches.is_raw)) is None:
        return None
    if min(spectrum.correlation.y[0], spectrum.correlation.x[0]) > _ENLARGED:
        floor = None  # Enlarging leaves side lobes in the spectrum, which are no pattern.
    if tapered and floor:
        spectrum = floor
        suspect = detail.at_like_brightness(specimen, blocks, tapered)
        hidden = detail.hide_the_floor(tapered, floor.band, suspect)
        # A mosaic's site is undersampled, so there even smooth spots reach the floor.
        shown = detail.without(
            tapered, list(map(or_, hidden, suspect)) if patches.is_raw else hidden
        )
    else:
        whitened = replace(shown, energy=np.divide(shown.energy, spectrum.shape, dtype=np.float32))
        shown = detail.without(shown, detail.hide_white_noise(whitened))
    measured = measure(shown, spectrum)
    return Noise(shown, bool(floor), spectrum, measured) if has_noise(measured) else None
