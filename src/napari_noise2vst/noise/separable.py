"""Noise that was mixed along each axis separately, as by a scanner or an interpolation.

A lens passes no detail near the highest frequency of either axis. So the spectrum along X is read
at the highest frequency of Y, and the other way round: there, only noise is left.
"""

import numpy as np

from napari_noise2vst.noise.blocks import FINE, Blocks
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import (
    EDGE,
    INNER,
    RESPONSE,
    Spectrum,
    correlation_of,
    lags_of,
)

_CHEQUERED = 1.5  # Times its neighbours: FMD's widefield camera, in the finest cosine alone.
_ON_BOTH_AXES = 0.04  # Texture correlates both axes; below this one of them is free of it.
_LEVEL, _GROWING = 1.2, 1.6  # Inner over edge correlation: resampled noise, and fine grain.
_PRODUCT, _SUM = 1.6, 2.2  # The cross ratio: blurred noise, and strong grain on white noise.
_FAINTEST, _STANDARD_ERRORS = 0.02, 2.5  # White noise stays below their sum.
_STRONG = 0.4  # Beyond this, four lags no longer give the little energy that is left.
_COARSEST_OVER_NEXT = 1.2  # Noise allows no more; the rest is straight edges.


def without_chequering(spectrum: Floats) -> Floats:
    spectrum, beside = spectrum.copy(), max(spectrum[EDGE, INNER], spectrum[INNER, EDGE])
    if spectrum[EDGE, EDGE] > _CHEQUERED * beside:
        spectrum[EDGE, EDGE] = beside
    return spectrum


def trust_in_levelness(inner_correlation: float, edge_correlation: float) -> float:
    """Texture that reaches the edge grows quickly away from it; noise is the same there."""
    return float(np.interp(inner_correlation / edge_correlation, (_LEVEL, _GROWING), (1, 0)))


def trust_in_separability(spectrum: Floats) -> float:
    """Noise mixed along each axis is a product of the two; texture on a white floor is not."""
    (both_inner, one), (other, both_edge) = spectrum[INNER::2, INNER::2]
    return float(np.interp(both_inner * both_edge / (one * other), (_PRODUCT, _SUM), (1, 0)))


def is_significant(correlation: float, block_count: int) -> bool:
    return bool(abs(correlation) >= _FAINTEST + _STANDARD_ERRORS / np.sqrt(block_count))


def _as_measured(spectrum: Floats) -> tuple[list[Floats], Floats]:
    along_y, along_x = (
        np.r_[min(line[0], _COARSEST_OVER_NEXT * line[1]), line[1:]]
        for line in (spectrum[:, INNER], spectrum[INNER])
    )
    shape = np.outer(along_y / along_y.mean(), along_x / along_x.mean())
    return [lags_of(along_y, 0), lags_of(along_x, 0)], shape


def separable_spectrum(blocks: Blocks, spectrum: Floats) -> Spectrum:
    spectrum = without_chequering(spectrum)
    found = [lags_of(spectrum[:, EDGE]), lags_of(spectrum[EDGE])]
    if min(found[0][1], found[1][1]) > _ON_BOTH_AXES:
        inner = lags_of(spectrum[:, INNER])[1] + lags_of(spectrum[INNER])[1]
        trust = trust_in_levelness(inner, found[0][1] + found[1][1])
        trust *= trust_in_separability(spectrum)
        found = [np.r_[1, trust * lags[1:]] for lags in found]
    for lags in found:
        if not is_significant(lags[1], len(blocks.means)):
            lags[1:] = 0
    shape = np.outer(RESPONSE @ found[0], RESPONSE @ found[1]).clip(0.01)
    if min(found[0][1], found[1][1]) > _STRONG:
        found, shape = _as_measured(spectrum)
    return Spectrum(correlation_of(*found), shape, blocks.frequency > FINE)
