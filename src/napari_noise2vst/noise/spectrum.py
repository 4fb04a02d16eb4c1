"""The noise's spectrum in the cosines of a block, and the correlation that it stands for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.blocks import FINE, SIDE, Blocks, cosines
from napari_noise2vst.noise.records import Floats

INNER, EDGE = 5, 7  # The rows and columns of the spectrum at which correlation is read.
ROW, COLUMN = np.indices((SIDE, SIDE))
HIGHER, LOWER = np.maximum(ROW, COLUMN), np.minimum(ROW, COLUMN)
COARSEST = HIGHER < 2
MIDDLE = (HIGHER < INNER) & ~COARSEST
CORNER = LOWER > INNER
# The energy that each cosine receives from a correlation of 1 at lags 0 to 3.
RESPONSE = np.stack(
    [np.diag(cosines(SIDE) @ (lag == HIGHER - LOWER) @ cosines(SIDE).T) for lag in range(4)], 1
)


@dataclass(frozen=True)
class Spectrum:
    """The noise's energy in each cosine (mean 1), and the band in which to measure it."""

    correlation: Correlation
    shape: Floats
    band: NDArray[np.bool_]


def independent(blocks: Blocks) -> Spectrum:
    return Spectrum(Correlation(), np.ones(blocks.energy.shape[1:]), blocks.frequency > FINE)


def lags_of(energies: Floats, first: int = 1) -> Floats:
    """The correlation at lags 0 to 3. By default cosine 0 is left out: straight edges raise it."""
    lags = np.linalg.lstsq(RESPONSE[first:], energies[first:], rcond=None)[0]
    return np.asarray(np.clip(lags / max(lags[0], 1e-30), -0.99, 1))


def correlation_of(along_y: Floats, along_x: Floats) -> Correlation:
    y, x = ((round(float(lags[1]), 3), round(float(lags[2]), 3)) for lags in (along_y, along_x))
    return Correlation(y, x)
