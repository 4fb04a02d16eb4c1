"""Periodic patterns: structured light, colour mosaics, offset scan lines.

They copy the specimen's spectrum to other frequencies, where it stands as peaks. Noise and optics
only ever fall away from the coarsest frequency, so the noise is the floor between the peaks.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.blocks import TAPERED_SIDE, Blocks
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import Spectrum

_PEAK = 4.0  # Times the valley before it. The chequering of FMD's widefield camera reaches 2.5.
_QUIETEST_SHARE, _ON_THE_FLOOR = 0.1, 1.25


@cache
def _rays() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each cosine, those on the straight way to it from the coarsest."""
    steps = np.linspace(0.25, 1, 10)
    rows, columns = np.rint(np.indices((TAPERED_SIDE,) * 2)[..., None] * steps).astype(np.intp)
    return rows, columns


def highest_peak(spectrum: Floats) -> float:
    """Over the lowest energy on the way to it. The two coarsest cosines lost the block's mean."""
    spectrum = spectrum.copy()
    spectrum[:3, :3] = spectrum.max()
    return float((spectrum / spectrum[_rays()].min(2)).max())


def mean_spectrum(blocks: Blocks) -> Floats:
    """Each block counts by its own noise, however bright it is."""
    typical = np.median(blocks.energy[:, ::2, 1::2].reshape(len(blocks.means), -1), 1)
    weights = 1 / (typical + 0.1 * np.median(typical) + 1e-12)
    return np.asarray(np.einsum("nij,n->ij", blocks.energy, weights), np.float64) + 1e-30


def floor_under_pattern(blocks: Blocks) -> Spectrum | None:
    """The noise beneath a pattern, or None if the tapered `blocks` show none."""
    spectrum = mean_spectrum(blocks)
    if highest_peak(spectrum) < _PEAK:
        return None
    band = spectrum <= _ON_THE_FLOOR * np.quantile(spectrum, _QUIETEST_SHARE)
    return Spectrum(Correlation(), np.ones_like(spectrum), band & (blocks.frequency > 0))
