"""The spectrum of the blocks that hold the least structure, at each brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.blocks import SIDE, Blocks, ranked
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import CORNER, EDGE, HIGHER, MIDDLE

_FLATTEST_SHARE = 0.45
_WEIGHT_OF_NOISE = 0.25  # An exponent: a little more trust where noise stands above rounding.
_UNEVENNESS_CENTILES = (0.2, 0.7)


@dataclass(frozen=True)
class Flattest:
    """One spectrum for each brightness, scaled to its finest cosines."""

    spectra: Floats
    weights: Floats
    unevenness: float  # How much the finest energy differs between blocks; about 2 for noise.

    @property
    def pooled(self) -> Floats:
        return np.asarray(np.average(self.spectra, 0, self.weights))

    @property
    def heights(self) -> Floats:
        """At each brightness, the energy of middling detail over that of the finest."""
        return np.asarray(self.spectra[:, MIDDLE].mean(1) / self.spectra[:, CORNER].mean(1))


def flattest_of(blocks: Blocks, judged_by: NDArray[np.bool_]) -> Flattest:
    structure = blocks.mean_energy(judged_by & (HIGHER > 0))
    finest = blocks.mean_energy(HIGHER == EDGE)
    spectra, weights, relative = [], [], []
    for group in blocks.groups:
        flat = structure[group] <= ranked(structure[group], _FLATTEST_SHARE)
        level = finest[group][flat].mean()
        if level > 0:
            spectra.append(blocks.energy[group][flat].mean(0, dtype=np.float64) / level + 1e-12)
            weights.append(flat.sum() * level**_WEIGHT_OF_NOISE)
            relative.append(finest[group] / level)
    if not spectra:
        return Flattest(np.ones((1, SIDE, SIDE)), np.ones(1), np.inf)
    lower, upper = np.quantile(np.concatenate(relative), _UNEVENNESS_CENTILES)
    return Flattest(np.array(spectra), np.array(weights), upper / max(lower, 1e-30))
