"""A hump of noise on a white floor, as colour cameras leave.

Texture makes a hump too, but a narrower one, whose height follows the brightness.
"""

import numpy as np

from napari_noise2vst.noise.blocks import Blocks
from napari_noise2vst.noise.flattest import Flattest
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import (
    COARSEST,
    CORNER,
    MIDDLE,
    Spectrum,
    correlation_of,
    lags_of,
)

_TALL = 6  # Times the floor. The flattest blocks of confocal images stay below it.
_LIKE_ROUNDING = (0.3, 2)  # The floor over the variance of rounding, as in enlarged images.
_BROAD = 0.145  # Cosine 5 over cosine 2: above for FMD's widefield noise, below for blurred grain.
_ENOUGH_CONTRAST = 1.5  # With less, brightness varies only by the hump itself, and tells nothing.
_LIKE_THE_FLOOR = (0.5, 2.6)  # The hump's height in bright blocks over that in dark ones.
_DARKEST, _DARK, _BRIGHT = 0, 0.15, 0.9  # Ranks among the blocks.
_WITH_BLOTCHES = 1.45  # Of the variance. FMD's colour camera has blotches larger than a block.
_MEASURED_ABOVE = 0.25  # Of `Blocks.frequency`: the hump leaves too little in the fine cosines.


def stands_out(spectrum: Floats) -> bool:
    return bool(spectrum[2:4, 2:4].mean() >= _TALL * spectrum[CORNER].mean())


def floor_is_rounding(darkest_height: float, floor: float, step: float) -> bool:
    rounding = step**2 / 12
    return (
        darkest_height > _TALL
        and _LIKE_ROUNDING[0] * rounding < floor < _LIKE_ROUNDING[1] * rounding
    )


def is_broader_than_optics(spectrum: Floats) -> bool:
    hump = (spectrum + spectrum.T) / 2 - spectrum[CORNER].mean()
    return bool(hump[:3, 5].sum() / hump[:3, 2].sum() > _BROAD)


def has_contrast(means: Floats, hump_variance: float) -> bool:
    return bool(np.ptp(np.quantile(means, [0.01, 0.99])) ** 2 > _ENOUGH_CONTRAST * hump_variance)


def ignores_brightness(dark_height: float, bright_height: float) -> bool:
    return _LIKE_THE_FLOOR[0] < bright_height / dark_height < _LIKE_THE_FLOOR[1]


def hump_is_noise(blocks: Blocks, flattest: Flattest, step: float) -> bool:
    if not stands_out(flattest.pooled):
        return False
    rank = flattest.weights.cumsum() / flattest.weights.sum()
    darkest, dark, bright = np.interp([_DARKEST, _DARK, _BRIGHT], rank, flattest.heights).tolist()
    if floor_is_rounding(darkest, float(np.median(blocks.mean_energy(CORNER))), step):
        return True
    return (
        is_broader_than_optics(flattest.pooled)
        and has_contrast(blocks.means, float(np.median(blocks.mean_energy(MIDDLE))))
        and ignores_brightness(dark, bright)
    )


def hump_spectrum(blocks: Blocks, spectrum: Floats) -> Spectrum:
    """Noise that fills the whole spectrum of the flattest blocks."""
    spectrum = np.where(COARSEST, (spectrum[:2, 2].mean() + spectrum[2, :2].mean()) / 2, spectrum)
    correlation = correlation_of(lags_of(spectrum.mean(1), 0), lags_of(spectrum.mean(0), 0))
    return Spectrum(
        correlation, spectrum / spectrum.mean() / _WITH_BLOTCHES, blocks.frequency > _MEASURED_ABOVE
    )
